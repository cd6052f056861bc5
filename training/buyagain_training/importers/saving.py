"""The one path from an importer's tables into the database."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl

from buyagain.engine.history import Orders, pack
from buyagain.engine.kernel import Ints
from buyagain.engine.lines import Lines
from buyagain.errors import InputError
from buyagain.limits import MAX_ORDER_LINES
from buyagain.store.database import Database
from buyagain.store.importing import Import, importing
from buyagain.store.records import Calendar, OrderRow, OrderToPredict
from buyagain_training.progress import Advance, step

_CHUNK = 50_000


@dataclass
class ShopData:
    timezone: str | None
    products: pl.DataFrame  # id, name, category, department, described_at; holds every product of `lines`
    orders: pl.DataFrame  # customer_id, order_id, placed_at, offset, sequence; each has a line
    lines: Lines  # by order, then cart; orders and products are row numbers in the above
    to_predict: list[OrderToPredict] = field(default_factory=list)
    cancelled: list[tuple[str, str]] = field(default_factory=list)  # customer id and order id
    skipped: dict[str, int] = field(default_factory=dict)  # rows left out, by reason

    def __post_init__(self) -> None:
        self.starts = np.searchsorted(self.lines.orders, np.arange(len(self.orders) + 1, dtype=np.int32))
        if (sizes := np.diff(self.starts)).max(initial=0) > MAX_ORDER_LINES:
            order_id = self.orders["order_id"][int(sizes.argmax())]
            raise InputError(f"order {order_id!r} has {sizes.max():,} products; the limit is {MAX_ORDER_LINES:,}")


class Source(Protocol):
    """Files that have been read and checked."""

    @property
    def calendar(self) -> Calendar: ...

    def data(self, stored: Import | None) -> ShopData:
        """Fitted to what is stored already, if there is anything."""


@dataclass
class Summary:
    customers: int
    orders: int
    lines: int
    skipped: int  # rows
    skipped_by_reason: dict[str, int]
    orders_to_predict: int
    timezone: str | None
    # These three are None in a dry run.
    new_or_changed_orders: int | None = None
    cancelled_orders: int | None = None  # that were stored, and are now removed
    deleted_orders: int | None = None  # in the files, but deleted or erased through the API, and so left out


def summarise(data: ShopData) -> Summary:
    return Summary(
        customers=data.orders["customer_id"].n_unique(),
        orders=len(data.orders),
        lines=len(data.lines.orders),
        skipped=sum(data.skipped.values()),
        skipped_by_reason={reason: rows for reason, rows in data.skipped.items() if rows},
        orders_to_predict=len(data.to_predict),
        timezone=data.timezone,
    )


def save(source: Source, database: Database) -> Summary:
    with importing(database, source.calendar) as writes:
        data = source.data(writes)
        with step("Writing orders", len(data.orders)) as advance:
            writes.set_timezone(data.timezone)
            keys = np.array(writes.put_products(data.products.iter_rows(named=True)), np.int32)
            writes.put_orders(_rows(data, keys, advance), int(data.orders["placed_at"].to_numpy().max(initial=0)))
            writes.put_orders_to_predict(data.to_predict)
            writes.cancel_orders(data.cancelled)
    return replace(
        summarise(data),
        new_or_changed_orders=writes.changed_orders,
        cancelled_orders=writes.cancelled_orders,
        deleted_orders=writes.deleted_orders,
    )


def modified_at(path: Path) -> int:
    """When a catalogue was exported, as near as can be told."""
    return path.stat().st_mtime_ns // 1000


def _rows(data: ShopData, keys: Ints, advance: Advance) -> Iterator[OrderRow]:
    for first in range(0, len(data.orders), _CHUNK):
        orders, bounds = data.orders[first : first + _CHUNK], data.starts[first : first + _CHUNK + 1]
        lines = slice(bounds[0], bounds[-1])
        columns = Orders(
            times=np.array(orders["placed_at"], np.int64),
            offsets=np.array(orders["offset"], np.int32),
            starts=bounds - bounds[0],
            products=keys[data.lines.products[lines]],
            quantities=data.lines.quantities[lines],
            prices=data.lines.prices[lines],
        )
        fields = (orders[name].to_list() for name in ("customer_id", "order_id", "placed_at", "sequence"))
        yield from zip(*fields, pack(columns), strict=True)
        advance(len(orders))
