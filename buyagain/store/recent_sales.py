"""Reads the shop's latest orders, which show whether a product is still selling."""

from collections.abc import Sequence

import sqlalchemy as sa

from buyagain import clock
from buyagain.store import schema
from buyagain.store.database import Database

MAX_ORDERS = 250_000

Sale = tuple[str, str, bytes]  # A customer's id, an order's id and the packed order.


def latest_sales(database: Database) -> Sequence[Sale]:
    """At most `MAX_ORDERS`, in no order."""
    c = schema.orders.c
    is_past = c.placed_at <= clock.latest_possible()
    with database.transaction() as connection:
        # Sorting the times alone is much quicker than sorting whole orders.
        times = sa.select(c.placed_at).where(is_past).order_by(c.placed_at.desc())
        too_old = connection.scalar(times.offset(MAX_ORDERS).limit(1))
        is_recent = sa.true() if too_old is None else c.placed_at > too_old
        rows = connection.execute(sa.select(c.customer_id, c.order_id, c.packed).where(is_past, is_recent))
        return list(map(tuple, rows))


def sales_put_since(database: Database, time: int) -> Sequence[Sale]:
    """The orders that the API has created since that time. Their `sequence` is the time at which they arrived."""
    c = schema.orders.c
    query = sa.select(c.customer_id, c.order_id, c.packed).where(schema.IS_FROM_API, c.sequence > time)
    with database.transaction() as connection:
        return list(map(tuple, connection.execute(query)))
