"""A database that lives in memory, so that the library can import as the commands do and leave no file."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.database import Database
from buyagain.store.migrating import migrate
from buyagain.store.records import Shop


class InMemory(Sqlite):
    def __init__(self) -> None:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        # There is one connection, so threads take turns at it.
        pool = {"poolclass": sa.QueuePool, "pool_size": 1, "max_overflow": 0}
        Database.__init__(self, sa.create_engine("sqlite://", creator=lambda: connection, **pool), "in memory")
        migrate(self, create=True)

    def around_migration(self, create: bool) -> AbstractContextManager[None]:  # type: ignore[override]
        return Database.around_migration(self, create)

    def check(self) -> None:
        pass

    def shop(self) -> Shop:
        return Database.shop(self)

    @contextmanager
    def _locked(self, milliseconds: int, reader_milliseconds: int) -> Iterator[sa.Connection]:
        with self.snapshot() as connection:
            yield connection
