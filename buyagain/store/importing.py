"""The writes of one import. They are one transaction: all of it lands, or none."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from buyagain import clock
from buyagain.errors import InputError
from buyagain.store import schema
from buyagain.store.database import Database, new_epoch, read_shop
from buyagain.store.markers import Deletions
from buyagain.store.products import Fields, put_products
from buyagain.store.records import OrderRow, OrderToPredict


class Import:
    def __init__(self, database: Database, connection: sa.Connection, dated: bool, timezone: str) -> None:
        self._database, self._connection = database, connection
        self.changed_orders = self.deleted_orders = 0
        shop = read_shop(connection)
        self._deletions = Deletions(connection, shop.secret)
        self.anchor = shop.anchor or clock.now()
        if shop.dated is None:
            connection.execute(schema.shop.update().values(dated=dated, timezone=timezone, anchor=self.anchor))
        elif (shop.dated, shop.timezone) != (dated, timezone):
            raise InputError(
                f"the database {database.name} holds another shop's orders. "
                "Set BUYAGAIN_DATABASE_URL to a new database, or work in another folder."
            )

    def stored_times(self) -> Iterator[Sequence[sa.Row[str, str, int]]]:
        """Customer id, order id and time of all stored orders, some at a time."""
        c = schema.orders.c
        query = sa.select(c.customer_id, c.order_id, c.placed_at).execution_options(yield_per=50_000)
        return self._connection.execute(query).partitions()

    def put_products(self, products: Iterable[Fields]) -> list[int]:
        """Each one's key. A file never clears a field, so one that is None keeps its stored value."""
        given = [{name: value for name, value in one.items() if value is not None} for one in products]
        return put_products(self._connection, given)

    def put_orders(self, rows: Iterable[OrderRow]) -> None:
        if self._deletions:
            rows = filter(self._kept, rows)
        self.changed_orders += self._database.load_orders(self._connection, rows)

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
            same = (column == sa.bindparam(column.name) for column in table.primary_key)
            self._connection.execute(table.delete().where(*same), rows)
            self._connection.execute(table.insert(), rows)
        arrived = sa.exists().where(*(column == known.c[column.name] for column in table.primary_key))
        self._connection.execute(table.delete().where(arrived))


@contextmanager
def importing(database: Database, dated: bool, timezone: str) -> Iterator[Import]:
    """When the block has ended, no running service answers from an older history."""
    with database.exclusively() as connection:
        writes = Import(database, connection, dated, timezone)
        yield writes
        if writes.changed_orders:
            connection.execute(schema.shop.update().values(epoch=new_epoch()))
    time.sleep(database.lease)
