"""The embedded default. It reads a history faster than Redis can, so it takes no cache."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import orjson
import sqlalchemy as sa

from buyagain.errors import UnavailableError
from buyagain.store.backends.sqlite_file import FileWatch
from buyagain.store.database import LOCK_MILLISECONDS, Database, upsert_sql
from buyagain.store.records import Shop

_HISTORY = """
    SELECT packed FROM (
        SELECT packed, placed_at, sequence, order_id FROM orders
        WHERE customer_id = coalesce((SELECT customer_id FROM aliases WHERE alias = :id), :id) LIMIT :most
    ) ORDER BY placed_at, sequence, order_id
"""
_SHORT = 500  # orders
_IMPORT_LOCK_MILLISECONDS = 60_000
_READER_MILLISECONDS = 100  # How long a deletion waits for readers, so that it can empty the write-ahead log.


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._file = FileWatch(self.path)
        url = sa.URL.create("sqlite", database=str(self.path))
        super().__init__(sa.create_engine(url, creator=self._connect, hide_parameters=True), str(path))

    def _connect(self) -> sqlite3.Connection:
        # The driver's own transactions leave out DDL and take the write lock late, so we begin our own.
        address = f"{self.path.as_uri()}?mode=rw"
        connection = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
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
            self._file.create()
        yield
        with self.transaction() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait for a writer

    def check(self) -> None:
        if self._file.is_gone():
            # While our connections are open, SQLite's shared index of the old file would be used for a new one.
            # The reader may be in use on another thread, so it is left to close when that has let go of it.
            self.__dict__.pop("_reader", None)
            self.engine.dispose()
            raise UnavailableError(
                f"the database file {self.name} was deleted or replaced while it was in use. Start buyagain again. "
                "`buyagain restore` replaces the contents safely, also under a running service."
            )

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        self.check()
        with super().transaction() as connection:
            yield connection

    def shop(self) -> Shop:
        """A service calls this several times a second, which makes it the place to look after the file."""
        with self.transaction() as connection:
            self._file.compare(_driver(connection))
            if self._file.has_log():
                _empty_log(_driver(connection), 0)
        return super().shop()

    @cached_property
    def _reader(self) -> sqlite3.Connection:
        """The raw driver, for the event loop alone: SQLAlchemy would take longer than the query."""
        return self._connect()

    def short_histories(self, customer_ids: Sequence[str]) -> list[bytes | None]:
        """None where a history is too long to read on an event loop."""
        self.check()
        with self.explaining(), self._reader as reader:
            reader.execute("BEGIN")  # takes the file's locks once for all
            found = [reader.execute(_HISTORY, {"id": one, "most": _SHORT}).fetchall() for one in customer_ids]
        return [b"".join([row[0] for row in rows]) if len(rows) < _SHORT else None for rows in found]

    def histories(self, customer_ids: Sequence[str]) -> list[bytes]:
        with self.transaction() as connection:
            read = _driver(connection).execute
            return [b"".join([row[0] for row in read(_HISTORY, {"id": one, "most": -1})]) for one in customer_ids]

    def exclusively(self) -> AbstractContextManager[sa.Connection]:
        return self._locked(_IMPORT_LOCK_MILLISECONDS, _READER_MILLISECONDS)

    def writing(self, customer_id: str | None, deleting: bool = False) -> AbstractContextManager[sa.Connection]:
        return self._locked(LOCK_MILLISECONDS, _READER_MILLISECONDS if deleting else 0)

    @contextmanager
    def _locked(self, milliseconds: int, reader_milliseconds: int) -> Iterator[sa.Connection]:
        """SQLite has one lock for everything. The block succeeds only if the write is in the file at our path."""
        with self.transaction() as connection:
            driver = _driver(connection)
            driver.execute(f"PRAGMA busy_timeout = {milliseconds}")
            self._file.compare(driver)
            driver.execute("BEGIN IMMEDIATE")
            self.check()
            yield connection
            self._file.commit(driver)
            _empty_log(driver, reader_milliseconds)
        self.check()

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            _driver(connection).execute("BEGIN")
            yield connection

    def is_busy(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")

    def among(self, column: sa.ColumnElement[str], values: Collection[str]) -> sa.ColumnElement[bool]:
        listed = sa.func.json_each(orjson.dumps(list(values)).decode()).table_valued("value")
        return column.in_(sa.select(listed.c.value))

    def upsert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        _driver(connection).executemany(upsert_sql(table, f"VALUES ({', '.join('?' * len(table.c))})"), rows)


def _empty_log(driver: sqlite3.Connection, milliseconds: int) -> None:
    """Moves the write-ahead log into the file. While it is being read, it stays for next time.

    The file alone is then the whole database. A log that was left would also hold erased pages, and would damage
    another file that is put in this one's place.
    """
    driver.execute(f"PRAGMA busy_timeout = {milliseconds}")
    with suppress(sqlite3.OperationalError):
        driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    driver.execute(f"PRAGMA busy_timeout = {LOCK_MILLISECONDS}")


def _driver(connection: sa.Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)
