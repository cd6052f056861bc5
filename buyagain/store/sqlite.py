"""The embedded default. It reads a history faster than Redis can, so it takes no cache."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import sqlalchemy as sa

from buyagain.store.database import Database, upsert_orders_sql
from buyagain.store.records import OrderRow

_HISTORY = "SELECT packed FROM orders WHERE customer_id = ? ORDER BY placed_at, sequence, order_id"


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        url = sa.URL.create("sqlite", database=str(self.path))
        super().__init__(sa.create_engine(url, creator=self._connect, hide_parameters=True), str(path))

    def _connect(self) -> sqlite3.Connection:
        # The driver's own transactions leave out DDL and take the write lock late, so we begin our own.
        connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    def __exit__(self, *_: object) -> None:
        if reader := self.__dict__.pop("_reader", None):
            reader.close()
        super().__exit__()

    def migrate(self, create: bool) -> None:
        if not create and not self.path.exists():
            raise self.empty()
        super().migrate(create)
        with self.transaction() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait for a writer

    @cached_property
    def _reader(self) -> sqlite3.Connection:
        """The raw driver: SQLAlchemy would take longer than the query."""
        return self._connect()

    def histories(self, customer_ids: Sequence[str]) -> list[bytes]:
        with self.explaining():
            read = self._reader.execute
            return [b"".join([row[0] for row in read(_HISTORY, (one,))]) for one in customer_ids]

    @contextmanager
    def exclusively(self) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def load_orders(self, connection: sa.Connection, rows: Iterable[OrderRow]) -> int:
        driver = connection.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)
        return driver.executemany(upsert_orders_sql("VALUES (?, ?, ?, ?, ?)"), rows).rowcount

    def outlast_caches(self) -> None:
        """There are none."""
