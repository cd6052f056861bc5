"""What an import has understood, in figures and examples by which a person can see a mistake."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import polars as pl

from buyagain.clock import to_datetime
from buyagain.inference.catalogue import kind_of_non_good
from buyagain.store.importing import Outcome
from buyagain.store.orders.versions import State
from buyagain.store.records import Product
from buyagain_training.ingest.saving import ShopData, Source
from buyagain_training.ingest.sources.order_files import OrderFiles

_MAX_ITEMS = 5
_MANY_ORDERS, _MANY_DAYS = 50, 28  # In this many orders over this long, somebody is bound to come back.
# The roles whose absence a person should check, each with the others that can stand in for it.
_NOTABLE_ROLES = {
    "order": [],
    "date": [],
    "quantity": [],
    "price": ["total"],
    "name": [],
    "category": ["department"],
    "status": ["payment", "cancelled", "kind", "line_status"],
}


@dataclass
class ExampleItem:
    product_id: str
    name: str | None
    quantity: float
    price: float | None


@dataclass
class ExampleOrder:
    user_id: str
    order_id: str
    placed_at: str | None
    lines: int
    items: list[ExampleItem]  # The first few.


@dataclass
class NonGood:
    product_id: str
    name: str | None
    kind: str


@dataclass
class Summary:
    customers: int
    orders: int
    lines: int
    products: int
    units: float
    first_order: str | None  # In ISO 8601, on the shop's clock. It is None where the orders have no dates.
    last_order: str | None
    largest_customer: str | None
    largest_customer_share: float  # Of the orders.
    example_orders: list[ExampleOrder]
    skipped: int  # Rows.
    skipped_by_reason: dict[str, int]
    returned_lines: int  # These are netted against the purchases, which the other counts are of.
    not_goods: list[NonGood]  # The most frequent first.
    orders_to_predict: int
    timezone: str | None
    columns: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # By table, and then by role.
    missing_roles: list[str] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)
    shared_product_ids: list[str] = field(default_factory=list)
    # The rest count the `Outcome`s, and are None in a dry run.
    new_or_changed_orders: int | None = None
    cancelled_orders: int | None = None
    deleted_orders: int | None = None
    outdated_orders: int | None = None
    repeated_orders: int | None = None
    moved_orders: int | None = None

    @property
    def warnings(self) -> list[str]:
        """What looks wrong, but is not sure enough to stop an import."""
        times = [datetime.fromisoformat(one) for one in (self.first_order, self.last_order) if one]
        is_brief = bool(times) and (times[-1] - times[0]).days < _MANY_DAYS
        if self.orders < _MANY_ORDERS or self.customers < self.orders or is_brief:
            return []
        return [
            f"Nobody has ordered twice in these {self.orders:,} orders, so the customer ids may be new in each order. "
            "If so, name the column that identifies a person, or add the table of customers that has it."
        ]


def summarise(source: Source, data: ShopData, outcomes: Counter[Outcome] | None = None) -> Summary:
    purchases = data.orders.with_row_index().filter(data.purchases).select("index", "customer_id", "placed_at")
    bought = data.purchases[data.lines.orders]
    by_customer = purchases["customer_id"].value_counts().sort("count", "customer_id", descending=[True, False])
    by_time = purchases["index"].gather(purchases["placed_at"].arg_sort())
    shown = sorted({0, len(by_time) // 2, len(by_time) - 1}) if len(by_time) else []
    examples = [_example(data, by_time[place], source.calendar == "dates") for place in shown]
    is_return = (data.orders["state"] == State.RETURN.value) & ~data.orders["replaced"]
    sales = np.bincount(data.lines.products[bought])
    by_sales = np.argsort(-sales, kind="stable")
    summary = Summary(
        customers=len(by_customer),
        orders=len(purchases),
        lines=int(bought.sum()),
        products=int(np.count_nonzero(sales)),
        units=_tidy(data.lines.quantities.sum(dtype=np.float64, where=bought)),
        first_order=examples[0].placed_at if examples else None,
        last_order=examples[-1].placed_at if examples else None,
        largest_customer=by_customer["customer_id"][0] if examples else None,
        largest_customer_share=round(by_customer["count"][0] / len(purchases), 4) if examples else 0,
        example_orders=examples,
        skipped=sum(data.skipped.values()),
        skipped_by_reason={reason: rows for reason, rows in data.skipped.items() if rows},
        returned_lines=int(np.diff(data.starts)[is_return.to_numpy()].sum()),
        not_goods=non_goods_in(data.products[by_sales[: np.count_nonzero(sales)]]),
        orders_to_predict=len(data.to_predict),
        timezone=data.timezone,
    )
    if isinstance(source, OrderFiles):
        _add_columns(summary, source)
    if outcomes is not None:
        summary.new_or_changed_orders = outcomes[Outcome.CHANGED]
        summary.cancelled_orders = outcomes[Outcome.CANCELLED]
        summary.deleted_orders = outcomes[Outcome.DELETED]
        summary.outdated_orders = outcomes[Outcome.OUTDATED]
        summary.repeated_orders = outcomes[Outcome.REPEATED]
        summary.moved_orders = outcomes[Outcome.MOVED]
    return summary


def non_goods_in(products: pl.DataFrame) -> list[NonGood]:
    """Those that will not be offered unless the shop says otherwise."""
    found = (Product(*fields) for fields in products.select("id", "name", "category").iter_rows())
    return [NonGood(one.id, one.name, kind) for one in found if (kind := kind_of_non_good(one))]


def _add_columns(summary: Summary, source: OrderFiles) -> None:
    tables = source.tables
    summary.columns = {table.name: reading.sources for reading in tables.readings for table in reading.tables}
    unused = (name for reading in tables.lines + tables.orders for name in reading.mappings()[0].unused_columns)
    summary.unused_columns = list(dict.fromkeys(unused))
    roles = source.roles.union(*(reading.sources for reading in tables.catalogue))
    summary.missing_roles = [role for role, others in _NOTABLE_ROLES.items() if not roles & {role, *others}]
    summary.shared_product_ids = source.product_ids.shared


def _example(data: ShopData, position: int, dated: bool) -> ExampleOrder:
    order, lines = data.orders.row(position, named=True), range(*data.starts[position : position + 2])
    items = []
    for line in lines[:_MAX_ITEMS]:
        product_id, name = data.products.select(pl.col("id"), "name").row(int(data.lines.products[line]))
        price = data.lines.prices[line]
        quantity = _tidy(data.lines.quantities[line])
        items.append(ExampleItem(product_id, name, quantity, None if np.isnan(price) else _tidy(price)))
    placed_at = to_datetime(order["placed_at"], order["offset"]).isoformat() if dated else None
    return ExampleOrder(order["customer_id"], order["order_id"], placed_at, len(lines), items)


def _tidy(amount: float) -> float:
    """Without the noise of single precision, and whole where it is."""
    rounded = round(float(amount), 3)
    return int(rounded) if rounded.is_integer() else rounded
