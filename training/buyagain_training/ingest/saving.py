"""The one path from an importer's tables into the database."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
import polars as pl

from buyagain.engine.history import Orders, pack
from buyagain.engine.kernel import Ints, Mask
from buyagain.engine.lines import Lines
from buyagain.errors import InputError
from buyagain.limits import MAX_ORDER_LINES
from buyagain.platforms.events import Account, Platform
from buyagain.store.database import Database
from buyagain.store.importing import Import, Outcome, importing
from buyagain.store.orders.moves import ExportIds, Numbering
from buyagain.store.orders.versions import NEVER, State, Version
from buyagain.store.platforms.exported import ExportedId
from buyagain.store.records import Calendar, OrderToPredict
from buyagain_training.runtime.collector import collector_paused
from buyagain_training.runtime.progress import step

_CHUNK = 50_000


@dataclass
class ShopData:
    """`orders` has a row for each order of each export, cancelled ones too, with a customer's rows together.

    Its columns are `customer_id`, `order_id`, `placed_at`, `offset`, `sequence`, `as_of`, `has_id` and `state`, as in
    a `Version`; the number of its `export`; and whether it is `replaced` by another export of this import.
    """

    timezone: str | None
    products: pl.DataFrame  # id, name, category, department, described_at; holds every product of `lines`
    orders: pl.DataFrame
    lines: Lines  # by order, then cart; orders and products are row numbers in the above
    numbering: list[Numbering]  # by export
    to_predict: list[OrderToPredict] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # rows left out, by reason
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)  # What to remember, by layout.
    spellings: dict[str, list[str]] = field(default_factory=dict)  # Of the phone numbers, by their hashes.
    platform: Platform | None = None
    platform_ids: dict[str, str] = field(default_factory=dict)  # By order id, the one that webhooks have.

    def __post_init__(self) -> None:
        self.starts = np.searchsorted(self.lines.orders, np.arange(len(self.orders) + 1, dtype=np.int32))
        if (sizes := np.diff(self.starts)).max(initial=0) > MAX_ORDER_LINES:
            order_id = self.orders["order_id"][int(sizes.argmax())]
            raise InputError(f"order {order_id!r} has {sizes.max():,} products; the limit is {MAX_ORDER_LINES:,}")

    @property
    def purchases(self) -> Mask:
        """By order: whether it is neither cancelled nor replaced."""
        return ((self.orders["state"] == State.PLACED.value) & ~self.orders["replaced"]).to_numpy()

    def fingerprint(self) -> str:
        """It is the same when the same files are read in the same way."""
        digest = hashlib.sha256(repr((self.timezone, self.to_predict)).encode())
        for frame in (self.products.drop("former_id", "cart_id", "listing_id", strict=False), self.orders):
            digest.update(frame.with_columns(pl.col(pl.Enum).to_physical()).hash_rows().to_numpy().data)
        for column in self.lines:
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()


class Source(Protocol):
    """Files that have been read and checked."""

    @property
    def calendar(self) -> Calendar: ...

    @property
    def description(self) -> str: ...

    def data(self, stored: Import | None) -> ShopData:
        """Fitted to what is stored already, if there is anything."""


def save(source: Source, database: Database) -> tuple[ShopData, Counter[Outcome]]:
    """Gives what was written, and what became of its orders."""
    with importing(database, source.calendar) as writes:
        data = source.data(writes)
        with step("Writing orders", len(data.orders)) as advance, collector_paused():
            as_of = int(data.orders["as_of"].to_numpy().max())
            first_serial = writes.begin(
                source.description, data.fingerprint(), len(data.numbering), as_of, data.timezone
            )
            writes.remember_layouts(data.answers)
            writes.spellings, writes.platform = data.spellings, data.platform
            writes.remember_order_ids(_exported_ids(data))
            keys = np.array(writes.put_products(data.products.iter_rows(named=True)), np.int32)
            for first, end in _chunks(data.orders):
                versions = _versions(data, first, end, keys, first_serial)
                writes.put_orders({one: list(theirs) for one, theirs in groupby(versions, itemgetter(0))})
                advance(end - first)
            # Instacart's times are made up for each customer, so they are no evidence that two orders are one.
            if source.calendar != "weekdays":
                writes.settle_moves(_export_ids(data))
            if data.platform == "shopify":
                # Matrixify's export knows customers by Shopify's numbers.
                numbers = data.orders.filter(pl.col("customer_id").str.contains(r"^\d{1,20}$"))["customer_id"].unique()
                writes.link_shopify_accounts(Account(number, [number]) for number in numbers)
            writes.put_orders_to_predict(data.to_predict)
    return data, writes.outcomes


def _exported_ids(data: ShopData) -> list[ExportedId]:
    if not data.platform_ids:
        return []
    orders = data.orders.filter(pl.col("state") != State.RETURN.value, pl.col("placed_at") != NEVER)
    times = dict(orders.select("order_id", "placed_at").rows())
    return [ExportedId(number, order_id, times.get(order_id)) for order_id, number in data.platform_ids.items()]


def _chunks(orders: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. No customer is divided between two."""
    ends, first = orders["customer_id"].rle().struct.field("len").cum_sum().to_numpy(), 0
    while first < len(orders):
        end = int(ends[min(int(np.searchsorted(ends, first + _CHUNK)), len(ends) - 1)])
        yield first, end
        first = end


def _versions(data: ShopData, first: int, end: int, keys: Ints, first_serial: int) -> Iterator[Version]:
    orders, bounds = data.orders[first:end], data.starts[first : end + 1]
    lines = slice(bounds[0], bounds[-1])
    packed = pack(
        Orders(
            times=np.array(orders["placed_at"], np.int64),
            offsets=np.array(orders["offset"], np.int32),
            starts=bounds - bounds[0],
            products=keys[data.lines.products[lines]],
            quantities=data.lines.quantities[lines],
            prices=data.lines.prices[lines],
        )
    )
    before = (orders[name].to_list() for name in ("customer_id", "order_id", "placed_at", "sequence"))
    serial = pl.col("export").cast(pl.Int64) + first_serial
    after = (column.to_list() for column in orders.select("as_of", serial, "has_id", pl.lit(False), "state"))
    return map(Version, *before, packed, *after)


def _export_ids(data: ShopData) -> list[ExportIds]:
    by_export = data.orders.filter("has_id").select("export", "order_id").partition_by("export", as_dict=True)
    return [ExportIds(set(ids["order_id"]), data.numbering[export]) for (export,), ids in by_export.items()]
