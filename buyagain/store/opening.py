"""From a URL to a database that is ready to use."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from buyagain.errors import InputError
from buyagain.store.database import Database
from buyagain.store.sqlite import Sqlite

if TYPE_CHECKING:
    from buyagain.store.postgres import Postgres

_BAD_URL = "BUYAGAIN_DATABASE_URL must look like sqlite:///buyagain.db or postgresql://user:password@host/name"


def open_database(url: str, create: bool = False) -> "Sqlite | Postgres":
    """Without `create`, a database that has had no import is an error."""
    database = _database(url)
    try:
        database.migrate(create)
        if not create and database.shop().calendar is None:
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


@lru_cache(maxsize=1)
def database_at(address: Address) -> Database:
    """Kept open for the process's next task."""
    database = open_database(address.url)
    if database.shop().anchor != address.anchor:
        raise InputError(f"to a worker, the database {database.name} is another shop's. Name a host that all share.")
    return database


def _database(url: str) -> "Sqlite | Postgres":
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(_BAD_URL) from None  # the cause would show the password
    backend = parsed.get_backend_name()
    if backend == "sqlite" and parsed.database and parsed.database != ":memory:":
        return Sqlite(Path(parsed.database))
    if backend in ("postgresql", "postgres"):
        from buyagain.store.postgres import Postgres  # psycopg is slow to import

        return Postgres(parsed)
    raise InputError(_BAD_URL)
