"""The embedded default. It reads a history faster than Redis can, so it takes no cache."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import cast

import sqlalchemy as sa

from buyagain.store.database import LOCK_MILLISECONDS, Database, upsert_orders_sql
from buyagain.store.records import OrderRow

_HISTORY = """
    SELECT packed FROM (SELECT * FROM orders WHERE customer_id = ? LIMIT ?) ORDER BY placed_at, sequence, order_id
"""
_SHORT = 500  # orders
_IMPORT_LOCK_MILLISECONDS = 60_000


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        url = sa.URL.create("sqlite", database=str(self.path))
        super().__init__(sa.create_engine(url, creator=self._connect, hide_parameters=True), str(path))

    def _connect(self) -> sqlite3.Connection:
        # The driver's own transactions leave out DDL and take the write lock late, so we begin our own.
        connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    def __exit__(self, *_: object) -> None:
        if reader := self.__dict__.pop("_reader", None):
            reader.close()
        super().__exit__()

    @contextmanager
    def around_migration(self, create: bool) -> Iterator[None]:
        if not create and not self.path.exists():
            raise self.empty()
        if not self.path.exists():
            self.path.touch(0o600)  # order histories are personal data
        yield
        with self.transaction() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait for a writer

    @cached_property
    def _reader(self) -> sqlite3.Connection:
        """The raw driver, for the event loop alone: SQLAlchemy would take longer than the query."""
        return self._connect()

    def short_histories(self, customer_ids: Sequence[str]) -> list[bytes | None]:
        """None where a history is too long to read on an event loop."""
        with self.explaining(), self._reader as reader:
            reader.execute("BEGIN")  # takes the file's locks once for all
            found = [reader.execute(_HISTORY, (one, _SHORT)).fetchall() for one in customer_ids]
        return [b"".join([row[0] for row in rows]) if len(rows) < _SHORT else None for rows in found]

    def histories(self, customer_ids: Sequence[str]) -> list[bytes]:
        with self.transaction() as connection:
            read = _driver(connection).execute
            return [b"".join([row[0] for row in read(_HISTORY, (one, -1))]) for one in customer_ids]

    def exclusively(self) -> AbstractContextManager[sa.Connection]:
        return self._locked(_IMPORT_LOCK_MILLISECONDS)

    def writing(self, customer_id: str | None, deleting: bool = False) -> AbstractContextManager[sa.Connection]:
        return self._locked(LOCK_MILLISECONDS)

    @contextmanager
    def _locked(self, milliseconds: int) -> Iterator[sa.Connection]:
        """SQLite has one lock for everything."""
        with self.transaction() as connection:
            _driver(connection).execute(f"PRAGMA busy_timeout = {milliseconds}")
            _driver(connection).execute("BEGIN IMMEDIATE")
            yield connection

    def is_busy(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")

    def load_orders(self, connection: sa.Connection, rows: Iterable[OrderRow], horizon: int) -> int:
        return _driver(connection).executemany(upsert_orders_sql("VALUES (?, ?, ?, ?, ?)", horizon), rows).rowcount


def _driver(connection: sa.Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)
