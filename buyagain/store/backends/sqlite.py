"""The SQLite backend, which is the default. It reads a history faster than Redis does, so it is never cached."""

import os
import shutil
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, cast

import orjson
import sqlalchemy as sa

from buyagain.errors import InputError, UnavailableError
from buyagain.store.backends.sqlite_file import FileWatch
from buyagain.store.database import LOCK_MILLISECONDS, Database, upsert_sql
from buyagain.store.records import OwnedHistory, Shop

_HISTORY = """
    SELECT packed FROM (
        SELECT packed, placed_at, sequence, order_id FROM orders WHERE customer_id = ? LIMIT ?
    ) ORDER BY placed_at, sequence, order_id
"""
_OWNER = "SELECT customer_id FROM aliases WHERE alias = ?"
_LONG_HISTORY_ORDERS = 500  # A history with this many orders is too long to read on the event loop.
_IMPORT_LOCK_MILLISECONDS = 60_000
# After a deletion or an import, the checkpoint waits this long for readers, so that it can empty the write-ahead log.
_CHECKPOINT_MILLISECONDS = 100
_MIN_VERSION = 3, 35  # This release added DROP COLUMN and RETURNING.
_MIN_FREE_BYTES = 2**20  # A disk with less room counts as full.


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _MIN_VERSION:
            raise InputError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and buyagain needs 3.35 or later. "
                "`uv python install` gives a Python that has it."
            )
        self.path = path.absolute()
        self._file = FileWatch(self.path)
        url = sa.URL.create("sqlite", database=str(self.path))
        super().__init__(sa.create_engine(url, creator=self._connect, hide_parameters=True), str(path))

    def _connect(self) -> sqlite3.Connection:
        # The driver's implicit transactions leave out DDL and take the write lock late, so we begin our own.
        uri = f"{self.path.as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    def __exit__(self, *_: object) -> None:
        if reader := self.__dict__.pop("_reader", None):
            reader.close()
        super().__exit__()

    @contextmanager
    def around_migration(self, create: bool) -> Iterator[None]:
        if not self.path.exists():
            if not create:
                raise self.empty()
            self._file.create()
        yield
        with self.transaction() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # In this mode readers never wait for a writer.

    def check(self) -> None:
        if self._file.is_gone():
            # Drop our connections. While they are open, SQLite would use the old file's shared index for a new file.
            # Another thread may be using the reader, so it is left to close when its last reference goes.
            self.__dict__.pop("_reader", None)
            self.engine.dispose()
            raise UnavailableError(
                f"the database file {self.name} was deleted or replaced while it was in use. Start buyagain again. "
                "`buyagain restore` replaces the contents safely, also under a running service."
            )

    def check_space(self) -> None:
        self.check()
        disk = shutil.disk_usage(self.path)
        if disk.total and disk.free < _MIN_FREE_BYTES:  # Some file systems report no size at all.
            raise UnavailableError(f"cannot write to the database {self.name}: its disk is full")

    def try_writing(self) -> None:
        # An empty write can fit where an order does not, so first try a file. That also meets any quota.
        try:
            with TemporaryFile(dir=self.path.resolve().parent) as file:
                file.write(os.urandom(_MIN_FREE_BYTES))
        except OSError as error:
            raise UnavailableError(f"cannot write to the database {self.name}: {error.strerror}") from error
        with self.writing(None):
            pass

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        self.check()
        with super().transaction() as connection:
            yield connection

    def shop(self) -> Shop:
        """A service calls this several times a second, so it also checks the file and empties any leftover log."""
        with self.transaction() as connection:
            self._file.check_header(_driver(connection))
            if self._file.has_wal():
                _checkpoint(_driver(connection), wait_milliseconds=0)
        return super().shop()

    @cached_property
    def _reader(self) -> sqlite3.Connection:
        """The event loop's own connection. It bypasses SQLAlchemy, which would take longer than the query."""
        return self._connect()

    def short_histories(self, customer_ids: Sequence[str]) -> list[OwnedHistory | None]:
        """Like `owned_histories`, but quick enough for the event loop. It gives None for one that is too long."""
        self.check()
        with self.translating_errors(), self._reader as reader:
            reader.execute("BEGIN")  # One transaction takes the file's locks once for all the reads.
            found = [_read_history(reader, customer_id, _LONG_HISTORY_ORDERS) for customer_id in customer_ids]
        return [history if order_count < _LONG_HISTORY_ORDERS else None for history, order_count in found]

    def owned_histories(self, customer_ids: Sequence[str]) -> list[OwnedHistory]:
        with self.snapshot() as connection:
            driver = _driver(connection)
            return [_read_history(driver, customer_id)[0] for customer_id in customer_ids]

    def exclusive_transaction(self) -> AbstractContextManager[sa.Connection]:
        return self._write_transaction(_IMPORT_LOCK_MILLISECONDS, _CHECKPOINT_MILLISECONDS)

    def writing(self, customer_id: str | None, deleting: bool = False) -> AbstractContextManager[sa.Connection]:
        return self._write_transaction(LOCK_MILLISECONDS, _CHECKPOINT_MILLISECONDS if deleting else 0)

    @contextmanager
    def _write_transaction(self, lock_milliseconds: int, checkpoint_milliseconds: int) -> Iterator[sa.Connection]:
        """Holds SQLite's one write lock, and commits at the end of the block.

        It checks the file before and after, so that a write to a deleted or replaced file is not taken for a success.
        """
        with self.transaction() as connection:
            driver = _driver(connection)
            driver.execute(f"PRAGMA busy_timeout = {lock_milliseconds}")
            self._file.check_header(driver)
            driver.execute("BEGIN IMMEDIATE")
            self.check()
            yield connection
            self._file.commit(driver)
            _checkpoint(driver, checkpoint_milliseconds)
        self.check()

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            _driver(connection).execute("BEGIN")
            yield connection

    def is_busy(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")

    def among(self, column: sa.ColumnElement[str], values: Collection[str]) -> sa.ColumnElement[bool]:
        # SQLite limits the number of parameters, so the values travel as one JSON array.
        values_table = sa.func.json_each(orjson.dumps(list(values)).decode()).table_valued("value")
        return column.in_(sa.select(values_table.c.value))

    def upsert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        placeholders = ", ".join(["?"] * len(table.c))
        _driver(connection).executemany(upsert_sql(table, f"VALUES ({placeholders})"), rows)


def _read_history(driver: sqlite3.Connection, customer_id: str, max_orders: int = -1) -> tuple[OwnedHistory, int]:
    """Also returns the number of orders that it read. A limit of -1 means none."""
    rows = driver.execute(_HISTORY, (customer_id, max_orders)).fetchall()
    # An alias has no orders of its own, so most reads need not look for one.
    if not rows and (alias := driver.execute(_OWNER, (customer_id,)).fetchone()):
        (customer_id,) = alias
        rows = driver.execute(_HISTORY, (customer_id, max_orders)).fetchall()
    return OwnedHistory(customer_id, b"".join([row[0] for row in rows])), len(rows)


def _checkpoint(driver: sqlite3.Connection, wait_milliseconds: int) -> None:
    """Moves the write-ahead log into the database file and empties it. If readers prevent that, a later call does it.

    The file alone is then the whole database. A leftover log would also keep copies of erased data, and would corrupt
    any other database file that is put at this path.
    """
    driver.execute(f"PRAGMA busy_timeout = {wait_milliseconds}")
    with suppress(sqlite3.OperationalError):
        driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    driver.execute(f"PRAGMA busy_timeout = {LOCK_MILLISECONDS}")


def _driver(connection: sa.Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)
