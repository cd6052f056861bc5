"""Brings a database's tables up to date."""

from pathlib import Path

import sqlalchemy as sa

from buyagain.errors import InputError
from buyagain.store import schema
from buyagain.store.database import Database

REVISION = "2"
VERSION_TABLE = "buyagain_revision"


def migrate(database: Database, create: bool) -> None:
    """Upgrades the tables to `REVISION`. If there are none, it makes them with `create` and raises without."""
    with database.around_migration(create):
        with database.transaction() as connection:
            tables = set(sa.inspect(connection).get_table_names())
            revision = revision_of(connection)
        conflicts = sorted(tables & set(schema.metadata.tables))
        if revision is None and conflicts:
            raise InputError(
                f"the database {database.name} has another program's table {conflicts[0]!r}. "
                "Give buyagain a database of its own."
            )
        if revision is None and not create:
            raise database.empty()
        if revision != REVISION:
            _upgrade(database)


def revision_of(connection: sa.Connection) -> str | None:
    """Returns the schema's revision, or None if buyagain has not made its tables."""
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


def _upgrade(database: Database) -> None:
    """All the steps run in one transaction, so a migration that is killed leaves the database as it was."""
    from alembic import command, config, util  # Alembic is slow to import, and seldom needed.

    scripts = str(Path(__file__).with_name("migrations"))
    alembic_config = config.Config()
    alembic_config.set_main_option("script_location", scripts.replace("%", "%%"))  # Alembic interpolates "%".
    with database.exclusive_transaction() as connection:
        alembic_config.attributes.update(connection=connection, version_table=VERSION_TABLE)
        try:
            command.upgrade(alembic_config, "head")
        except util.CommandError as error:
            raise InputError(f"the database {database.name} was written by a newer buyagain") from error
