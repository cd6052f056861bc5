"""Backups. One is a SQLite file with the same tables, whichever database it was made from."""

import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import sqlalchemy as sa

from buyagain.errors import InputError
from buyagain.store import schema
from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.database import Database
from buyagain.store.migrating import REVISION, VERSION_TABLE, migrate

_BATCH = 20_000
_SQLITE_HEADER = b"SQLite format 3"


class Contents(NamedTuple):
    customers: int
    orders: int
    products: int


def count_contents(connection: sa.Connection) -> Contents:
    customers, orders = connection.execute(
        sa.select(sa.func.count(schema.orders.c.customer_id.distinct()), sa.func.count())
    ).one()
    return Contents(customers, orders, connection.scalar(sa.select(sa.func.count(schema.products.c.id))) or 0)


def copy_table(table: sa.Table, source: sa.Connection, database: Database, target: sa.Connection) -> None:
    """In order of key, so that a customer's orders lie together."""
    query = table.select().order_by(*table.primary_key).execution_options(yield_per=_BATCH)
    for rows in source.execute(query).partitions():
        database.upsert(target, table, list(map(tuple, rows)))


def write_backup(database: Database, path: Path) -> Contents:
    """What is at `path` stays as it was unless the whole backup is written."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"cannot write {path}: it must name a file in a folder that exists")
    target = path.resolve()
    if isinstance(database, Sqlite) and str(target).removesuffix("-wal").removesuffix("-shm") == str(
        database.path.resolve()
    ):
        raise InputError(f"{path} is the database itself. Give the backup another name.")
    if Path(f"{target}-wal").exists():
        raise InputError(f"{path} is a database that is in use. Give the backup another name.")
    if target.exists() and target.stat().st_size:
        with target.open("rb") as file:
            if file.read(len(_SQLITE_HEADER)) != _SQLITE_HEADER:
                raise InputError(f"{path} exists, and is not a backup. Give the backup another name.")
    draft = target.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        contents = _copy_to(database, draft)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        for leftover in draft.parent.glob(f"{draft.name}*"):
            leftover.unlink()
    return contents


def _copy_to(database: Database, path: Path) -> Contents:
    with Sqlite(path) as backup:
        migrate(backup, create=True)
        with backup.transaction() as connection:
            # Without a write-ahead log the backup is one file, and can be read where nothing can be written.
            connection.exec_driver_sql("PRAGMA journal_mode = DELETE")
        with database.snapshot() as source, backup.exclusive_transaction() as target:
            target.execute(schema.shop.delete())
            for table in schema.metadata.sorted_tables:
                copy_table(table, source, backup, target)
            return count_contents(target)


@contextmanager
def open_backup(path: Path) -> Iterator[Sqlite]:
    """A backup, or any buyagain database in SQLite. The file is checked, and never changed."""
    if not path.is_file():
        raise InputError(f"{path} does not exist" if not path.exists() else f"{path} is not a file")
    if _checked_revision(path) == REVISION:
        with Sqlite(path) as backup:
            yield backup
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        with closing(_connect(path)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
        with Sqlite(copy) as backup:
            backup.name = str(path)
            migrate(backup, create=False)
            yield backup


def _checked_revision(path: Path) -> str:
    try:
        with closing(_connect(path)) as connection:
            revision: str = connection.execute(f"SELECT max(version_num) FROM {VERSION_TABLE}").fetchone()[0]
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise InputError(f"{path} is not a buyagain backup, or is damaged ({verdict.splitlines()[-1]})")
    return revision


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)
