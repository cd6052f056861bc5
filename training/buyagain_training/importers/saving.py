"""The one path from an importer's tables into the database."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from buyagain.engine.history import Orders, pack
from buyagain.errors import InputError
from buyagain.limits import MAX_ORDER_LINES
from buyagain.store.importing import Import
from buyagain.store.records import OrderRow, OrderToPredict
from buyagain_training.progress import Advance, step

_CHUNK = 50_000


@dataclass
class ShopData:
    products: pl.DataFrame  # id, name, category, department; holds every product of `lines`
    orders: pl.DataFrame  # customer_id, order_id, placed_at, offset, sequence; each has a line
    lines: pl.DataFrame  # order, product (row numbers in the above), quantity?, price?; by order, then cart
    to_predict: list[OrderToPredict] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # rows left out, by reason


@dataclass
class Summary:
    customers: int
    orders: int
    lines: int
    orders_to_predict: int
    new_or_changed_orders: int
    deleted_orders: int  # in the files, but deleted or erased through the API, and so left out
    skipped: dict[str, int]


def save(data: ShopData, writes: Import) -> Summary:
    sizes = np.bincount(data.lines["order"].to_numpy(), minlength=len(data.orders))
    if sizes.max(initial=0) > MAX_ORDER_LINES:
        order_id = data.orders["order_id"][int(sizes.argmax())]
        raise InputError(f"order {order_id!r} has {sizes.max():,} products; the limit is {MAX_ORDER_LINES:,}")
    with step("Writing orders", len(data.orders)) as advance:
        keys = writes.put_products(data.products.iter_rows(named=True))
        writes.put_orders(_rows(data, np.array(keys, np.int32), np.append(0, sizes.cumsum()), advance))
        writes.put_orders_to_predict(data.to_predict)
    return Summary(
        customers=data.orders["customer_id"].n_unique(),
        orders=len(data.orders),
        lines=len(data.lines),
        orders_to_predict=len(data.to_predict),
        new_or_changed_orders=writes.changed_orders,
        deleted_orders=writes.deleted_orders,
        skipped={reason: rows for reason, rows in data.skipped.items() if rows},
    )


def _rows(data: ShopData, keys: np.ndarray, starts: np.ndarray, advance: Advance) -> Iterator[OrderRow]:
    for first in range(0, len(data.orders), _CHUNK):
        orders, bounds = data.orders[first : first + _CHUNK], starts[first : first + _CHUNK + 1]
        lines = data.lines[int(bounds[0]) : int(bounds[-1])]
        columns = Orders(
            times=np.array(orders["placed_at"], np.int64),
            offsets=np.array(orders["offset"], np.int32),
            starts=bounds - bounds[0],
            products=keys[lines["product"].to_numpy()],
            quantities=_column_or(lines, "quantity", 1),
            prices=_column_or(lines, "price", np.nan),
        )
        fields = (orders[name].to_list() for name in ("customer_id", "order_id", "placed_at", "sequence"))
        yield from zip(*fields, pack(columns), strict=True)
        advance(len(orders))


def _column_or(lines: pl.DataFrame, name: str, default: float) -> np.ndarray:
    if name in lines.columns:
        return np.array(lines[name].fill_null(default), np.float32)
    return np.full(len(lines), default, np.float32)
