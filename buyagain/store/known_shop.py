"""What the database knows already, for an import to read its files the same way as the earlier ones."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import orjson
import sqlalchemy as sa

from buyagain.errors import UnavailableError
from buyagain.store import schema
from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.database import Database
from buyagain.store.migrating import revision_of
from buyagain.store.opening import database_for


class KnownShop:
    """It takes any revision as it is, so that a dry run changes nothing. With no database it is empty."""

    def __init__(self, database: Database | None = None) -> None:
        self._database: Database | None = None
        self.timezone: str | None = None
        self.product_names: dict[str, str | None] = {}  # By id.
        self.former_ids: dict[str, str] = {}  # By a product's former id, its present one.
        self.cart_ids: dict[str, str] = {}  # By product id, for those that have one.
        self.layouts: list[dict[str, Any]] = []  # What each import settled about a layout, newest first.
        if database:
            with database.transaction() as connection:
                if revision := revision_of(connection):
                    self._database = database
                    self._read(connection, revision)

    def _read(self, connection: sa.Connection, revision: str) -> None:
        c = schema.products.c
        self.timezone = connection.scalar(sa.select(schema.shop.c.timezone))
        self.product_names = dict(connection.execute(sa.select(c.id, c.name).where(c.id.is_not(None))).all())
        if revision != "1":
            renamed = sa.select(c.former_id, c.id).where(c.former_id.is_not(None))
            self.former_ids = dict(connection.execute(renamed).all())
            self.cart_ids = dict(connection.execute(sa.select(c.id, c.cart_id).where(c.cart_id.is_not(None))).all())
            layouts = sa.select(schema.layouts.c.answers).order_by(schema.layouts.c.first_serial.desc())
            self.layouts = list(map(orjson.loads, connection.scalars(layouts)))

    def count_customers(self, ids: Collection[str]) -> int:
        """How many of these ids have orders under that very id."""
        if not self._database:
            return 0
        column = schema.orders.c.customer_id
        query = sa.select(sa.func.count(column.distinct())).where(self._database.among(column, ids))
        with self._database.transaction() as connection:
            return connection.scalar(query) or 0

    def customer_ids(self) -> list[str]:
        """Of all who have orders."""
        if not self._database:
            return []
        with self._database.transaction() as connection:
            return list(connection.scalars(sa.select(schema.orders.c.customer_id).distinct()))

    def count_products(self, ids: Collection[str]) -> int:
        return sum(one in self.product_names or one in self.former_ids for one in ids)


@contextmanager
def known_shop(url: str, may_be_down: bool = False) -> Iterator[KnownShop]:
    with database_for(url) as database:
        is_missing = isinstance(database, Sqlite) and not database.path.exists()
        try:
            known = KnownShop(None if is_missing else database)
        except UnavailableError:
            if not may_be_down:
                raise
            known = KnownShop()
        yield known
