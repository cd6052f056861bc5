"""The writes of one import. They are one transaction: all of it lands, or none."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from buyagain import clock
from buyagain.errors import InputError
from buyagain.store import schema
from buyagain.store.database import Database, read_products, read_shop
from buyagain.store.records import OrderRow, OrderToPredict, Product


class Import:
    def __init__(self, database: Database, connection: sa.Connection, dated: bool, timezone: str) -> None:
        self._database, self._connection = database, connection
        self.changed_orders = 0
        shop = read_shop(connection)
        self.anchor = shop.anchor or clock.now()
        if shop.dated is None:
            connection.execute(
                schema.shop.update().values(dated=dated, timezone=timezone, anchor=self.anchor)
            )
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

    def put_products(self, products: Iterable[Product]) -> list[int]:
        """Each one's key. A field that is None keeps its stored value."""
        stored = {product.id: (key, product) for key, product in read_products(self._connection, sa.true())}
        keys, changed = [], {}
        for product in products:
            key, old = stored.get(product.id) or (len(stored) + 1, None)
            new = Product(*(a or b for a, b in zip(product, old or product, strict=True)))
            if new != old:
                stored[product.id], changed[key] = (key, new), new
            keys.append(key)
        if changed:
            shop, table = schema.shop, schema.products
            raised = shop.update().values(catalogue_version=shop.c.catalogue_version + 1)
            version = self._connection.scalar(raised.returning(shop.c.catalogue_version))
            rows = [{"key": key, "version": version, **product._asdict()} for key, product in changed.items()]
            self._connection.execute(table.delete().where(table.c.key == sa.bindparam("key")), rows)
            self._connection.execute(table.insert(), rows)
        return keys

    def put_orders(self, rows: Iterable[OrderRow]) -> None:
        self.changed_orders += self._database.load_orders(self._connection, rows)

    def put_orders_to_predict(self, orders: Iterable[OrderToPredict]) -> None:
        """Call after `put_orders`: an order whose lines have arrived is no longer one to predict."""
        table, known = schema.orders_to_predict, schema.orders
        stored = {OrderToPredict(*row) for row in self._connection.execute(table.select())}
        if rows := [order._asdict() for order in orders if order not in stored]:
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
            # Random, so that an epoch never comes round again after a restore from backup.
            connection.execute(schema.shop.update().values(epoch=secrets.randbits(48)))
    if writes.changed_orders:
        database.outlast_caches()
