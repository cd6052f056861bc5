"""An in-memory database. It lets the library run the same import as the commands, without leaving a file."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.database import Database
from buyagain.store.migrating import migrate
from buyagain.store.records import Shop


class InMemory(Sqlite):
    """SQLite, without the checks and upkeep that a file needs."""

    def __init__(self) -> None:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        # The data lives in this one connection, so the pool lends it to one thread at a time.
        pool_options = {"poolclass": sa.QueuePool, "pool_size": 1, "max_overflow": 0}
        engine = sa.create_engine("sqlite://", creator=lambda: connection, **pool_options)
        Database.__init__(self, engine, "in memory")
        migrate(self, create=True)

    def around_migration(self, create: bool) -> AbstractContextManager[None]:  # type: ignore[override]
        return Database.around_migration(self, create)

    def check(self) -> None:
        pass

    def shop(self) -> Shop:
        return Database.shop(self)

    @contextmanager
    def _write_transaction(self, lock_milliseconds: int, checkpoint_milliseconds: int) -> Iterator[sa.Connection]:
        with self.snapshot() as connection:
            yield connection
