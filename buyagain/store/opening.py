"""Opens a database from its URL, and brings its tables up to date."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import sqlalchemy as sa

from buyagain.errors import BuyagainError, InputError, UnavailableError
from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.database import Database, has_orders
from buyagain.store.migrating import migrate

if TYPE_CHECKING:
    from buyagain.store.backends.postgres import Postgres

_SAME_DATABASE_ADVICE = "every worker must reach the same database by BUYAGAIN_DATABASE_URL."
_BAD_URL = "BUYAGAIN_DATABASE_URL must look like sqlite:///buyagain.db or postgresql://user:password@host/name"


def open_database(url: str, create: bool = False, may_be_empty: bool = False) -> "Sqlite | Postgres":
    """`create` makes any missing tables. Without it they must exist and, unless `may_be_empty`, hold data."""
    database = database_for(url)
    try:
        migrate(database, create)
        needs_data = not (create or may_be_empty)
        if needs_data and database.shop().calendar is None:
            # There has been no import, or it was undone. Orders from the API survive an undo, so look for those.
            with database.transaction() as connection:
                if not has_orders(connection):
                    raise database.empty()
    except BaseException:
        database.__exit__()
        raise
    return database


@dataclass(frozen=True)
class Address:
    """What another process needs to open the same database."""

    url: str = field(repr=False)
    anchor: int | None  # The time of the first import, which tells this shop from another one at the same URL.

    @classmethod
    def of(cls, database: Database) -> "Address":
        return cls(database.engine.url.render_as_string(hide_password=False), database.shop().anchor)


_open_databases: dict[Address, Database] = {}
_open_lock = Lock()


def database_at(address: Address) -> Database:
    """Opens the database in a worker process, and keeps it open for that process's later tasks."""
    with _open_lock:
        if address not in _open_databases:
            try:
                database = open_database(address.url)
            except BuyagainError as error:
                raise UnavailableError(f"{_SAME_DATABASE_ADVICE} A worker says: {error}") from error
            if database.shop().anchor != address.anchor:
                raise InputError(f"{_SAME_DATABASE_ADVICE} To a worker, {database.name} is another shop's.")
            _open_databases[address] = database
        return _open_databases[address]


def close_worker_databases() -> None:
    """Closes what `database_at` opened, since the service may need the connections. A running task opens new ones."""
    while _open_databases:
        _, database = _open_databases.popitem()
        database.__exit__()


def database_for(url: str) -> "Sqlite | Postgres":
    """It has not been connected to yet, and may have no tables."""
    backend = url.partition("://")[0].partition("+")[0]
    # The parsers' own errors are dropped, because they could show the password.
    with suppress(sa.exc.ArgumentError, ValueError):
        if backend in ("postgresql", "postgres"):
            from buyagain.store.backends.postgres import Postgres  # psycopg is slow to import.

            return Postgres(url)
        if backend == "sqlite" and (path := sa.make_url(url).database) and path != ":memory:":
            return Sqlite(Path(path))
    raise InputError(_BAD_URL)
