"""Postgres, for production."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, cast

import psycopg
import sqlalchemy as sa

from buyagain.store import schema
from buyagain.store.database import LEASE, LOCK_MILLISECONDS, Database, upsert_sql

# The first half of an advisory lock's key says what the second half stands for.
_IMPORT, _CUSTOMER, _WRITES = 0x62757900, 0x62757901, 0x62757902

_MIN_ROWS_TO_COPY = 200
_COPY_TYPES = {str: "text", bytes: "bytea", bool: "bool"}

# A server that vanishes from the network must not hold a thread for the kernel's default of minutes.
_CONNECTION = {"connect_timeout": "2", "keepalives_idle": "5", "keepalives_interval": "5", "tcp_user_timeout": "30000"}

# The inner SELECT hides the number of ids from the planner, which would otherwise plan each call afresh.
_HISTORIES = """
    SELECT (SELECT string_agg(packed, '' ORDER BY placed_at, sequence, order_id)
            FROM orders
            WHERE customer_id = coalesce((SELECT customer_id FROM aliases WHERE alias = wanted.id), wanted.id))
    FROM unnest((SELECT %b::text[])) WITH ORDINALITY AS wanted (id, position) ORDER BY position
"""
_NOT_BEING_WRITTEN = f"""
    SELECT pg_try_advisory_xact_lock_shared({_CUSTOMER}, hashtext(id))
    FROM unnest((SELECT %b::text[])) WITH ORDINALITY AS wanted (id, position) ORDER BY position
"""
_IS_ALIAS = """
    SELECT EXISTS (SELECT FROM aliases WHERE alias = wanted.id)
    FROM unnest((SELECT %b::text[])) WITH ORDINALITY AS wanted (id, position) ORDER BY position
"""
_SAMPLED = """
    SELECT tablename FROM pg_stats WHERE tablename = ANY (%s) AND attname = 'customer_id'
    AND %s::text[] && (most_common_vals::text::text[] || histogram_bounds::text::text[])
"""


class Postgres(Database):
    lease = LEASE

    def __init__(self, url: sa.URL) -> None:
        url = url.set(drivername="postgresql+psycopg", query={**_CONNECTION, **url.query})
        connect = partial(sa.create_engine, url, pool_size=8, max_overflow=-1, hide_parameters=True)
        # The cache protocol needs each statement to see all that was committed before it.
        engine = connect(isolation_level="READ COMMITTED", pool_pre_ping=True)
        self._readers = connect(isolation_level="AUTOCOMMIT")
        super().__init__(engine, f"{url.database!r} on {url.host or 'this machine'}")

    def __exit__(self, *_: object) -> None:
        self._readers.dispose()
        super().__exit__()

    def histories(self, customer_ids: Sequence[str]) -> list[bytes]:
        return [history or b"" for history in self._ask_of_each(_HISTORIES, customer_ids)]

    def at_rest(self, customer_ids: Sequence[str]) -> list[bool]:
        """Whether each customer is free of writes that have begun but not ended."""
        return self._ask_of_each(_NOT_BEING_WRITTEN, customer_ids)

    def are_aliases(self, customer_ids: Sequence[str]) -> list[bool]:
        return self._ask_of_each(_IS_ALIAS, customer_ids)

    def _ask_of_each(self, query: str, customer_ids: Sequence[str]) -> list[Any]:
        with self.explaining():
            try:
                return self._ask(query, customer_ids)
            except psycopg.OperationalError:  # the pool's connections may be from before a restart
                self._readers.dispose()
                return self._ask(query, customer_ids)

    def _ask(self, query: str, customer_ids: Sequence[str]) -> list[Any]:
        """Through the driver itself: SQLAlchemy would take longer than the query."""
        with closing(self._readers.raw_connection()) as connection:
            driver = cast(psycopg.Connection, connection.driver_connection)
            try:
                return [row[0] for row in driver.execute(query, (list(customer_ids),), binary=True).fetchall()]
            except psycopg.Error:
                connection.invalidate()
                raise

    @contextmanager
    def exclusively(self) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_IMPORT}, 0)")
            yield connection

    @contextmanager
    def writing(self, customer_id: str | None, deleting: bool = False) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            # The second keeps a worker that froze from holding a customer's lock for ever.
            connection.exec_driver_sql(
                f"SET LOCAL lock_timeout = {LOCK_MILLISECONDS}; SET LOCAL idle_in_transaction_session_timeout = '10s';"
                + (f"SELECT pg_advisory_xact_lock_shared({_IMPORT}, 0);" if deleting else "")
                + f"SELECT pg_advisory_xact_lock_shared({_WRITES}, 0)"
            )
            if customer_id is not None:
                self.lock_customer(connection, customer_id)
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield connection

    def lock_customer(self, connection: sa.Connection, customer_id: str) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_CUSTOMER}, hashtext(%s))", (customer_id,))

    def stop_writes(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITES}, 0)")

    def is_importing(self, connection: sa.Connection) -> bool:
        return not connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock_shared({_IMPORT}, 0)").scalar()

    def after_bulk_write(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("ANALYZE orders, order_versions, confirmations")

    def drop_traces(self, connection: sa.Connection, customer_ids: Sequence[str]) -> None:
        tables = [table.name for table in schema.BY_CUSTOMER]
        for table in connection.exec_driver_sql(_SAMPLED, (tables, list(customer_ids))).scalars().all():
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
                cursor.executemany(upsert_sql(table, f"VALUES ({', '.join(['%s'] * len(table.c))})"), rows)


def _upsert_by_copy(cursor: psycopg.Cursor, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """COPY is many times as fast as INSERT, but cannot replace a row, so it goes by way of a temporary table."""
    types = {column.name: _COPY_TYPES.get(column.type.python_type, "int8") for column in table.c}
    cursor.execute(f"CREATE TEMPORARY TABLE incoming ({', '.join(map(' '.join, types.items()))})")
    with cursor.copy("COPY incoming FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(list(types.values()))
        for row in rows:
            copy.write_row(row)
    cursor.execute(upsert_sql(table, "SELECT * FROM incoming"), prepare=False)
    cursor.execute("DROP TABLE incoming")
