"""From a URL to a database that is ready to use."""

from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from buyagain.errors import InputError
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
