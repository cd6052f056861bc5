"""The record of whom the exports of an audience have listed, and with which products."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from buyagain import clock
from buyagain.chunks import in_chunks
from buyagain.engine.history import DAY
from buyagain.limits import MAX_PAUSE_DAYS
from buyagain.store.database import Database
from buyagain.store.orders.aliases import Aliases
from buyagain.store.schema import orders, reminders

_CHUNK_SIZE = 5_000  # Other writes wait while a chunk is recorded.

_Row = tuple[str, str, int, Iterable[str]]


def first_listed_at(database: Database, audience: str, start: int, end: int) -> int | None:
    """Returns the time that the audience's first list from `start` up to `end` was made for."""
    with database.transaction() as connection:
        query = sa.select(sa.func.min(reminders.c.listed_at)).where(_between(audience, start, end))
        first: int | None = connection.scalar(query)
    return first


def listed_in(
    database: Database, audience: str, customer_ids: Sequence[str], periods: Iterable[tuple[int, int]]
) -> dict[str, set[str]]:
    """Returns those of the customers who were listed in any of the periods, each with the products' ids."""
    in_a_period = sa.or_(*(_between(audience, start, end) for start, end in periods))
    query = sa.select(reminders.c.customer_id, reminders.c.product_ids).where(in_a_period)
    listed: dict[str, set[str]] = defaultdict(set)
    with database.transaction() as connection:
        for customer_id, products in connection.execute(query.where(database.among(reminders.c[0], customer_ids))):
            listed[customer_id].update(json.loads(products))
    return dict(listed)


def record_listed(database: Database, audience: str, at: int, products: Mapping[str, Sequence[str]]) -> None:
    """Records the products' ids by customer, and forgets what is older than any pause."""
    for customer_ids in in_chunks(sorted(products), _CHUNK_SIZE):
        with database.exclusive_transaction() as connection:
            # A customer may have been merged or erased since the list was made.
            database.stop_writes(connection)
            aliases = Aliases(database, connection, customer_ids)
            owners = {one: aliases.owner_of(one) for one in customer_ids}
            with_orders = sa.select(orders.c.customer_id).where(database.among(orders.c[0], set(owners.values())))
            known = set(connection.scalars(with_orders.distinct()))
            rows = [(owner, audience, at, products[one]) for one, owner in owners.items() if owner in known]
            _add(database, connection, rows)
    with database.exclusive_transaction() as connection:
        oldest = min(at, clock.now()) - (MAX_PAUSE_DAYS + 1) * DAY
        connection.execute(reminders.delete().where(reminders.c.listed_at < oldest))


def move_reminders(database: Database, connection: sa.Connection, old_id: str, new_id: str) -> None:
    moved = connection.execute(reminders.delete().where(reminders.c.customer_id == old_id).returning(*reminders.c))
    _add(database, connection, [(new_id, audience, at, json.loads(ids)) for _, audience, at, ids in moved.all()])


def _add(database: Database, connection: sa.Connection, rows: Sequence[_Row]) -> None:
    """A row that is there already keeps its products too, since either list may have been sent."""
    products: dict[tuple[str, str, int], set[str]] = defaultdict(set)
    for customer_id, audience, at, product_ids in rows:
        products[customer_id, audience, at].update(product_ids)
    same_customers = database.among(reminders.c.customer_id, {row[0] for row in rows})
    stored = reminders.select().where(same_customers, reminders.c.listed_at.in_({row[2] for row in rows}))
    for customer_id, audience, at, product_json in connection.execute(stored) if rows else ():
        products[customer_id, audience, at].update(json.loads(product_json))
    database.upsert(connection, reminders, [(*key, json.dumps(sorted(ids))) for key, ids in products.items()])


def _between(audience: str, start: int, end: int) -> sa.ColumnElement[bool]:
    return sa.and_(reminders.c.audience == audience, reminders.c.listed_at >= start, reminders.c.listed_at < end)
