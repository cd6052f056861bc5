"""The Postgres backend, for production."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sa

from buyagain.store import schema
from buyagain.store.backends.postgres_connections import IS_READ_ONLY, Connections
from buyagain.store.database import LEASE, LOCK_MILLISECONDS, Database, upsert_sql
from buyagain.store.records import OwnedHistory

# An advisory lock's key is two integers. The first is one of these, and says what kind of lock it is.
_IMPORT_LOCK = 0x62757900  # An import holds it exclusively. A write that must not overlap an import shares it.
_CUSTOMER_LOCK = 0x62757901  # A write holds it exclusively. The second integer is a hash of the customer's id.
_WRITES_LOCK = 0x62757902  # Every write shares it, so that `stop_writes` can take it exclusively.

_MIN_ROWS_TO_COPY = 200
_COPY_TYPES = {str: "text", bytes: "bytea", bool: "bool", float: "float8"}

# The next two queries take an array of customer ids, and return one row for each, in the same order. The SELECT
# inside `unnest` hides the array's length from the planner, which would otherwise plan each call afresh.
_HISTORIES = f"""
    SELECT owner,
           (SELECT string_agg(packed, '' ORDER BY placed_at, sequence, order_id) FROM orders WHERE customer_id = owner),
           {IS_READ_ONLY}
    FROM (
        SELECT coalesce((SELECT customer_id FROM aliases WHERE alias = wanted.id), wanted.id) AS owner, position
        FROM unnest((SELECT %b::text[])) WITH ORDINALITY AS wanted (id, position)
        OFFSET 0 -- Without this, the planner would look up the owner once for each of its uses.
    ) AS owners ORDER BY position
"""
_IS_UNLOCKED = f"""
    SELECT pg_try_advisory_xact_lock_shared({_CUSTOMER_LOCK}, hashtext(id)), {IS_READ_ONLY}
    FROM unnest((SELECT %b::text[])) WITH ORDINALITY AS wanted (id, position) ORDER BY position
"""
# Finds the tables whose planner statistics include any of the given customer ids.
_TABLES_WITH_SAMPLED_IDS = """
    SELECT tablename FROM pg_stats WHERE tablename = ANY (%s) AND attname = 'customer_id'
    AND %s::text[] && (most_common_vals::text::text[] || histogram_bounds::text::text[])
"""
# A write that needs new space on the disk, and leaves nothing behind.
_TRIAL_WRITE = "CREATE TEMPORARY TABLE trial ON COMMIT DROP AS SELECT generate_series(1, 10000)"


class Postgres(Database):
    lease = LEASE

    def __init__(self, url: str) -> None:
        self._connections = Connections(url)
        super().__init__(self._connections.engine, self._connections.name)

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    @property
    def is_read_only(self) -> bool:
        return self._connections.met_read_only_server

    @property
    def server_run(self) -> str:
        return self._connections.server_run

    def reset_connections(self) -> None:
        self._connections.reset()

    def try_writing(self) -> None:
        with self.writing(None) as connection:
            connection.exec_driver_sql(_TRIAL_WRITE)

    def owned_histories(self, customer_ids: Sequence[str]) -> list[OwnedHistory]:
        return [OwnedHistory(owner, packed or b"") for owner, packed, _ in self._query_each(_HISTORIES, customer_ids)]

    def are_unlocked(self, customer_ids: Sequence[str]) -> list[bool]:
        """For each customer, whether their lock is free, which means that no write to their orders is in progress."""
        return [is_unlocked for is_unlocked, _ in self._query_each(_IS_UNLOCKED, customer_ids)]

    def _query_each(self, query: str, customer_ids: Sequence[str]) -> list[tuple[Any, ...]]:
        with self.translating_errors():
            return self._connections.query_each(query, customer_ids)

    @contextmanager
    def exclusive_transaction(self) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_IMPORT_LOCK}, 0)")
            yield connection

    @contextmanager
    def writing(self, customer_id: str | None, deleting: bool = False) -> Iterator[sa.Connection]:
        statements = [
            f"SET LOCAL lock_timeout = {LOCK_MILLISECONDS}",
            # This stops a frozen worker from holding a customer's lock for ever.
            "SET LOCAL idle_in_transaction_session_timeout = '10s'",
        ]
        if deleting:
            statements.append(f"SELECT pg_advisory_xact_lock_shared({_IMPORT_LOCK}, 0)")
        statements.append(f"SELECT pg_advisory_xact_lock_shared({_WRITES_LOCK}, 0)")
        with self.transaction() as connection:
            connection.exec_driver_sql("; ".join(statements))
            if customer_id is not None:
                self.lock_customer(connection, customer_id)
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield connection

    def lock_customer(self, connection: sa.Connection, customer_id: str) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_CUSTOMER_LOCK}, hashtext(%s))", (customer_id,))

    def stop_writes(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITES_LOCK}, 0)")

    def is_importing(self, connection: sa.Connection) -> bool:
        return not connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock_shared({_IMPORT_LOCK}, 0)").scalar()

    def after_bulk_write(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("ANALYZE orders, order_versions, confirmations")

    def purge_statistics(self, connection: sa.Connection, customer_ids: Sequence[str]) -> None:
        # ANALYZE replaces the planner's sample of ids with a new one from the rows that are left.
        tables = [table.name for table in schema.BY_CUSTOMER]
        sampled = connection.exec_driver_sql(_TABLES_WITH_SAMPLED_IDS, (tables, list(customer_ids))).scalars().all()
        for table in sampled:
            connection.exec_driver_sql(f"ANALYZE {table} (customer_id)")

    def is_busy(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected)

    def among(self, column: sa.ColumnElement[str], values: Collection[str]) -> sa.ColumnElement[bool]:
        if len(values) == 1:
            return column == next(iter(values))
        return column.in_(sa.select(sa.func.unnest(sa.literal(list(values), sa.ARRAY(sa.Text)))))

    def upsert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        driver = cast(psycopg.Connection, connection.connection.driver_connection)
        with closing(driver.cursor()) as cursor:
            if len(rows) >= _MIN_ROWS_TO_COPY:
                _upsert_by_copy(cursor, table, rows)
            elif rows:
                placeholders = ", ".join(["%s"] * len(table.c))
                cursor.executemany(upsert_sql(table, f"VALUES ({placeholders})"), rows)


def _upsert_by_copy(cursor: psycopg.Cursor, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """COPY is many times faster than INSERT, but it cannot replace rows, so they go through a temporary table."""
    types = {column.name: _COPY_TYPES.get(column.type.python_type, "int8") for column in table.c}
    columns = ", ".join(f"{name} {sql_type}" for name, sql_type in types.items())
    cursor.execute(f"CREATE TEMPORARY TABLE incoming ({columns})")
    with cursor.copy("COPY incoming FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(list(types.values()))
        for row in rows:
            copy.write_row(row)
    cursor.execute(upsert_sql(table, "SELECT * FROM incoming"), prepare=False)
    cursor.execute("DROP TABLE incoming")
