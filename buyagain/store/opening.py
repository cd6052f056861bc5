"""From a URL to a database that is ready to use."""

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

_SHARED = "every worker must reach the same database by BUYAGAIN_DATABASE_URL."
_BAD_URL = "BUYAGAIN_DATABASE_URL must look like sqlite:///buyagain.db or postgresql://user:password@host/name"


def open_database(url: str, create: bool = False, may_be_empty: bool = False) -> "Sqlite | Postgres":
    """Without `create` the tables must be there, and unless it `may_be_empty` they must have had an import."""
    database = database_for(url)
    try:
        migrate(database, create)
        if not (create or may_be_empty) and database.shop().calendar is None:
            with database.transaction() as connection:
                if not has_orders(connection):  # The API's orders stay when the only import is undone.
                    raise database.empty()
    except BaseException:
        database.__exit__()
        raise
    return database


@dataclass(frozen=True)
class Address:
    """How another process finds the same shop."""

    url: str = field(repr=False)
    anchor: int | None

    @classmethod
    def of(cls, database: Database) -> "Address":
        return cls(database.engine.url.render_as_string(hide_password=False), database.shop().anchor)


_kept: dict[Address, Database] = {}
_opening = Lock()


def database_at(address: Address) -> Database:
    """Kept open for the process's next task."""
    with _opening:
        if address not in _kept:
            try:
                database = open_database(address.url)
            except BuyagainError as error:
                raise UnavailableError(f"{_SHARED} A worker says: {error}") from error
            if database.shop().anchor != address.anchor:
                raise InputError(f"{_SHARED} To a worker, {database.name} is another shop's.")
            _kept[address] = database
        return _kept[address]


def close_kept_databases() -> None:
    """Frees its connections, which the service may need. A task that is still running opens others."""
    while _kept:
        _kept.popitem()[1].__exit__()


def database_for(url: str) -> "Sqlite | Postgres":
    """It has not been connected to yet, and may have no tables."""
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(_BAD_URL) from None  # the cause would show the password
    backend = parsed.get_backend_name()
    if backend == "sqlite" and parsed.database and parsed.database != ":memory:":
        return Sqlite(Path(parsed.database))
    if backend in ("postgresql", "postgres"):
        from buyagain.store.backends.postgres import Postgres  # psycopg is slow to import

        return Postgres(parsed)
    raise InputError(_BAD_URL)
