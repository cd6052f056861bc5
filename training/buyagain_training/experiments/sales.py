"""Reads what each order was worth. Returns are already taken off, and what is not goods is left out."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import ArrayLike

from buyagain.engine.history import unpack
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask
from buyagain.experiment_schemas import Metric
from buyagain.inference.catalogue import Catalogue
from buyagain.store import schema
from buyagain.store.database import Database
from buyagain_training.runtime.progress import step

UNDATED = -(2**62)  # This stands for the time of an order that has no real date, so that it falls in no period.
_CHUNK_SIZE = 5_000
_MIN_PRICED_SHARE = 0.5  # Of the lines. With fewer prices, revenue says too little.


class Sales(NamedTuple):
    """The arrays have an entry for each order, sorted by customer and then by time."""

    customer_ids: list[str]
    customers: Longs  # Positions in `customer_ids`.
    times: Longs
    is_first: Mask
    # The metric that decides the verdict comes first. A shop without prices has no revenue.
    amounts: dict[Metric, Doubles]
    unpriced_share: float  # Of the lines, those whose product has no price anywhere.

    @property
    def main_metric(self) -> Metric:
        return next(iter(self.amounts))

    def dated_times(self) -> Longs:
        return np.asarray(self.times[self.times != UNDATED])


class _Lines(NamedTuple):
    orders: Ints  # Positions in their chunk.
    products: Ints
    quantities: Floats


class _Chunk(NamedTuple):
    """Some customers' orders. `revenue` still lacks the lines that have no price of their own."""

    order_counts: Longs
    times: Longs
    lines: Doubles
    reordered_lines: Doubles
    revenue: Doubles
    unpriced: _Lines


def sums_by(positions: ArrayLike, values: ArrayLike, size: int) -> Doubles:
    """Adds up the values at each position from 0 to `size`."""
    return np.bincount(positions, values, size).astype(np.float64, copy=False)


def read_sales(database: Database) -> Sales:
    real_times = None if database.shop().calendar in ("dates", None) else _times_from_api(database)
    customer_ids: list[str] = []
    chunks = []
    prices = _Prices(database)
    with step("Reading orders"):
        for histories in _histories_in_chunks(database):
            customer_ids += histories
            chunks.append(_read_chunk(histories, prices, real_times))
    if not chunks:
        raise database.empty()

    usual_prices, revenues, unpriced_lines = prices.usual(), [], 0
    for chunk in chunks:
        values = usual_prices[chunk.unpriced.products] * chunk.unpriced.quantities
        revenues.append(chunk.revenue + sums_by(chunk.unpriced.orders, np.nan_to_num(values), len(chunk.times)))
        unpriced_lines += int(np.isnan(values).sum())
    order_counts = np.concatenate([chunk.order_counts for chunk in chunks])
    lines = np.concatenate([chunk.lines for chunk in chunks])
    amounts: dict[Metric, Doubles] = {
        "revenue": np.concatenate(revenues),
        "orders": (lines > 0).astype(np.float64),  # A stop for fuel is not an order.
        "reordered_lines": np.concatenate([chunk.reordered_lines for chunk in chunks]),
    }
    unpriced_share = unpriced_lines / max(float(lines.sum()), 1)
    if 1 - unpriced_share < _MIN_PRICED_SHARE or not amounts["revenue"].any():
        del amounts["revenue"]
    customers = np.repeat(np.arange(len(customer_ids)), order_counts)
    times = np.concatenate([chunk.times for chunk in chunks])
    return Sales(customer_ids, customers, times, np.diff(customers, prepend=-1) > 0, amounts, unpriced_share)


def _histories_in_chunks(database: Database) -> Iterator[dict[str, bytes]]:
    histories = database.all_histories()
    while chunk := dict(islice(histories, _CHUNK_SIZE)):
        yield chunk


def _times_from_api(database: Database) -> set[tuple[str, int]]:
    """Where a shop's files have no real dates, the orders that the API has created still have."""
    query = sa.select(schema.orders.c.customer_id, schema.orders.c.placed_at).where(schema.IS_FROM_API)
    with database.transaction() as connection:
        return {(customer_id, placed_at) for customer_id, placed_at in connection.execute(query)}


class _Prices:
    """Gathers what was paid for each product, for the lines that came without a price."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._catalogue = Catalogue()
        self._paid, self._units = np.zeros(0), np.zeros(0)

    def goods_among(self, products: Longs) -> Mask:
        if products.max() >= len(self._catalogue.products):  # Orders may bring new products while they are read.
            self._catalogue = Catalogue(self._database.products())
        return self._catalogue.recommendable[products]

    def add(self, products: Longs, paid: Doubles, units: Doubles) -> None:
        size = len(self._catalogue.products)
        self._paid = np.pad(self._paid, (0, size - len(self._paid))) + sums_by(products, paid, size)
        self._units = np.pad(self._units, (0, size - len(self._units))) + sums_by(products, units, size)

    def usual(self) -> Doubles:
        """By product key, the mean price that was paid, or else the catalogue's, or else NaN."""
        listed = np.array([product.price for product in self._catalogue.products], np.float64)
        return np.divide(self._paid, self._units, out=listed, where=self._units > 0)


def _read_chunk(histories: dict[str, bytes], prices: _Prices, real_times: set[tuple[str, int]] | None) -> _Chunk:
    orders = unpack(b"".join(histories.values()))
    order_counts = np.array([len(unpack(history).times) for history in histories.values()])
    order_count, times = len(orders.times), orders.times
    order_customers = np.repeat(np.arange(len(histories)), order_counts)
    if real_times is not None:
        owners = np.array(list(histories), object)[order_customers]
        times = np.where([pair in real_times for pair in zip(owners, times.tolist(), strict=True)], times, UNDATED)

    line_orders = np.repeat(np.arange(order_count), np.diff(orders.starts))
    products = orders.products.astype(np.int64)
    is_goods = prices.goods_among(products)
    is_reorder = is_goods.copy()
    _, first_purchases = np.unique(order_customers[line_orders] << 32 | products, return_index=True)
    is_reorder[first_purchases] = False

    units = orders.quantities.astype(np.float64)
    paid = units * orders.prices
    priced, unpriced = is_goods & ~np.isnan(paid), is_goods & np.isnan(paid)
    prices.add(products[priced], paid[priced], units[priced])
    return _Chunk(
        order_counts=order_counts,
        times=times,
        lines=sums_by(line_orders, is_goods, order_count),
        reordered_lines=sums_by(line_orders, is_reorder, order_count),
        revenue=sums_by(line_orders[priced], paid[priced], order_count),
        unpriced=_Lines(line_orders[unpriced].astype(np.int32), orders.products[unpriced], orders.quantities[unpriced]),
    )
