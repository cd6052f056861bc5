"""What is known of each order by its platform's id: where it is stored, and what the events so far have said."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from buyagain.store import schema
from buyagain.store.database import Database
from buyagain.store.orders.ledger import Ledger
from buyagain.store.orders.versions import NEVER, State

_MARK_BYTES = 4


class KnownLine(NamedTuple):
    line_id: str
    product_id: str  # Keys would not survive a restore.
    quantity: float
    removed: float = 0
    price: float | None = None


class KnownRefund(NamedTuple):
    made_at: int | None
    lines: list[KnownLine]


@dataclass
class Facts:
    """Up to `counted_refunds`, these are from the newest event that held the whole order."""

    updated_at: int = NEVER
    state: str = State.PLACED
    offset: int = 0
    lines: list[KnownLine] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)  # Of the customer ids that an export may give the order.
    counted_refunds: list[str] = field(default_factory=list)
    refunds: dict[str, KnownRefund] = field(default_factory=dict)
    sent_for: str = ""
    binned_at: int | None = None  # When the event arrived, since it has no time of its own.
    awaits_restore: bool = False
    restored_at: int = NEVER
    early_restore_at: int | None = None  # When a restore arrived ahead of the move to the bin that it takes back.
    is_gone: bool = False

    @property
    def precedence(self) -> tuple[int, int, float]:
        """Times are in whole seconds. Within one, an order is paid before it is cancelled, and only loses lines."""
        progress = [State.UNPAID, State.PLACED, State.CANCELLED].index(State(self.state))
        return self.updated_at, progress, sum(line.removed for line in self.lines)

    def taken_off(self) -> dict[str, float]:
        """By product id, how much was edited out or refunded. What both the order and a refund say counts once."""
        products = {line.line_id: line.product_id for line in self.lines if line.line_id}
        by_order: dict[str, float] = defaultdict(float)
        by_refunds: dict[str, float] = defaultdict(float)
        for line in self.lines:
            by_order[line.product_id] += line.removed
        for refund_id, refund in self.refunds.items():
            is_news = refund_id not in self.counted_refunds and (refund.made_at or NEVER) > self.updated_at
            for line in refund.lines:
                if product_id := products.get(line.line_id, line.product_id):
                    by_refunds[product_id] += line.quantity
                    by_order[product_id] += line.quantity if is_news else 0
        most = {one: max(quantity, by_refunds[one]) for one, quantity in by_order.items()}
        return {one: quantity for one, quantity in most.items() if quantity > 0}


@dataclass
class KnownOrder:
    """A row of `platform_orders`."""

    platform_id: str
    customer_id: str = ""  # This is empty until an event has been written to a ledger.
    order_id: str = ""
    other_id: str = ""  # WooCommerce's exports have an order's id or its number, and a plugin may make them differ.
    placed_at: int | None = None
    facts: Facts = field(default_factory=Facts)

    @property
    def ids(self) -> list[str]:
        return [one for one in (self.order_id, self.other_id) if one]

    def mark_of(self, customer_id: str) -> str:
        """It is enough to confirm an id, and too short to find one. An import would not keep the id itself."""
        return hashlib.blake2b(f"{self.platform_id}\0{customer_id}".encode(), digest_size=_MARK_BYTES).hexdigest()

    def forgotten(self) -> "KnownOrder":
        """Only the order's ids and time stay, to keep it out of later exports."""
        return replace(self, customer_id="", facts=Facts(is_gone=True))

    def as_row(self) -> tuple[Any, ...]:
        facts = None if self.facts == Facts() else orjson.dumps(asdict(self.facts), default=list).decode()
        return self.platform_id, self.customer_id, self.order_id, self.other_id, self.placed_at, facts


def read_known_orders(connection: sa.Connection, where: sa.ColumnElement[bool]) -> list[KnownOrder]:
    rows = connection.execute(schema.platform_orders.select().where(where))
    return [KnownOrder(*row[:-1], facts=_facts(row.facts)) for row in rows]  # type: ignore[misc]


def forget_removed_orders(database: Database, connection: sa.Connection, ledgers: Iterable[Ledger]) -> None:
    """Drops what events have said of these customers' orders, where an order has been deleted or erased since."""
    table = schema.platform_orders
    held = {
        ledger.customer_id: {one.order_id for one in ledger.versions.values() if one.state != State.DELETED}
        for ledger in ledgers
        if ledger.customer_id
    }
    known = read_known_orders(connection, database.among(table.c.customer_id, held))
    gone = [one for one in known if one.order_id not in held[one.customer_id]]
    database.upsert(connection, table, [one.forgotten().as_row() for one in gone])


def _facts(text: str | None) -> Facts:
    facts = Facts(**orjson.loads(text or "{}"))
    facts.lines = _lines(facts.lines)
    facts.refunds = {one: KnownRefund(made_at, _lines(lines)) for one, (made_at, lines) in facts.refunds.items()}
    return facts


def _lines(rows: Iterable[Iterable[Any]]) -> list[KnownLine]:
    return [KnownLine(*row) for row in rows]
