"""The writes of one import. They are one transaction: all of it lands, or none."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from buyagain import clock
from buyagain.chunks import in_chunks
from buyagain.errors import InputError
from buyagain.store import schema
from buyagain.store.database import Database, new_epoch, read_shop
from buyagain.store.markers import Deletions
from buyagain.store.products import Fields, put_products
from buyagain.store.records import Calendar, OrderRow, OrderToPredict

_KINDS = {"dates": "dates", "weekdays": "Instacart's weekdays", "sequence": "no dates"}


class Import:
    def __init__(self, database: Database, connection: sa.Connection, calendar: Calendar) -> None:
        self._database, self._connection = database, connection
        self.changed_orders = self.deleted_orders = self.cancelled_orders = 0
        shop = read_shop(connection)
        self._deletions = Deletions(connection, shop.secret)
        self.anchor, self.timezone = shop.anchor or clock.now(), shop.timezone
        if shop.calendar is None:
            connection.execute(schema.shop.update().values(calendar=calendar, anchor=self.anchor))
        elif shop.calendar != calendar:
            raise InputError(
                f"the orders in the database {database.name} have {_KINDS[shop.calendar]}, and these have "
                f"{_KINDS[calendar]}. For another shop, set BUYAGAIN_DATABASE_URL or work in another folder."
            )

    def set_timezone(self, timezone: str | None) -> None:
        if timezone and timezone != self.timezone:
            self._connection.execute(schema.shop.update().values(timezone=timezone))

    def cancel_orders(self, orders: Sequence[tuple[str, str]]) -> None:
        """By customer id and order id. No marker is kept, since a failed order may be paid later."""
        table = schema.orders
        for some in in_chunks(orders, 10_000):
            ids = [{"customer_id": one, "order_id": other} for one, other in some]
            self.cancelled_orders += self._connection.execute(_delete_by_key(table), ids).rowcount

    def stored_times(self) -> Iterator[Sequence[sa.Row[str, str, int]]]:
        """Customer id, order id and time of all stored orders, some at a time."""
        c = schema.orders.c
        query = sa.select(c.customer_id, c.order_id, c.placed_at).execution_options(yield_per=50_000)
        return self._connection.execute(query).partitions()

    def put_products(self, products: Iterable[Fields]) -> list[int]:
        """Each one's key. A file never clears a field, so one that is None keeps its stored value."""
        given = [{name: value for name, value in one.items() if value is not None} for one in products]
        return put_products(self._connection, given)

    def put_orders(self, rows: Iterable[OrderRow], horizon: int) -> None:
        """`horizon` is the time of the export's last order."""
        if self._deletions:
            rows = filter(self._kept, rows)
        self.changed_orders += self._database.load_orders(self._connection, rows, horizon)

    def _kept(self, row: OrderRow) -> bool:
        deleted = self._deletions.cover(*row[:3])
        self.deleted_orders += deleted
        return not deleted

    def put_orders_to_predict(self, orders: Iterable[OrderToPredict]) -> None:
        """Call after `put_orders`: an order whose lines have arrived is no longer one to predict."""
        table, known = schema.orders_to_predict, schema.orders
        stored = {OrderToPredict(*row) for row in self._connection.execute(table.select())}
        new = (order for order in orders if order not in stored and not self._deletions.cover(*order))
        if rows := [order._asdict() for order in new]:
            self._connection.execute(_delete_by_key(table), rows)
            self._connection.execute(table.insert(), rows)
        arrived = sa.exists().where(*(column == known.c[column.name] for column in table.primary_key))
        self._connection.execute(table.delete().where(arrived))


def _delete_by_key(table: sa.Table) -> sa.Delete:
    return table.delete().where(*(column == sa.bindparam(column.name) for column in table.primary_key))


@contextmanager
def importing(database: Database, calendar: Calendar) -> Iterator[Import]:
    """When the block has ended, no running service answers from an older history."""
    with database.exclusively() as connection:
        writes = Import(database, connection, calendar)
        yield writes
        if writes.changed_orders or writes.cancelled_orders:
            connection.execute(schema.shop.update().values(epoch=new_epoch()))
    time.sleep(database.lease)
