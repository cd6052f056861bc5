"""Postgres, for production."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, cast

import psycopg
import sqlalchemy as sa

from buyagain.store.database import LEASE, LOCK_MILLISECONDS, Database, upsert_orders_sql
from buyagain.store.records import OrderRow

# The first half of an advisory lock's key says what the second half stands for.
_WHOLE_SHOP, _CUSTOMER = 0x62757900, 0x62757901

# A server that vanishes from the network must not hold a thread for the kernel's default of minutes.
_CONNECTION = {"connect_timeout": "2", "keepalives_idle": "5", "keepalives_interval": "5", "tcp_user_timeout": "30000"}

# The inner SELECT hides the number of ids from the planner, which would otherwise plan each call afresh.
_HISTORIES = """
    SELECT (SELECT string_agg(packed, '' ORDER BY placed_at, sequence, order_id)
            FROM orders WHERE customer_id = wanted.id)
    FROM unnest((SELECT %b::text[])) WITH ORDINALITY AS wanted (id, position) ORDER BY position
"""
_NOT_BEING_WRITTEN = f"""
    SELECT pg_try_advisory_xact_lock_shared({_CUSTOMER}, hashtext(id))
    FROM unnest((SELECT %b::text[])) WITH ORDINALITY AS wanted (id, position) ORDER BY position
"""
_SAMPLED = """
    SELECT 1 FROM pg_stats WHERE tablename = 'orders' AND attname = 'customer_id'
    AND %s = ANY (most_common_vals::text::text[] || histogram_bounds::text::text[])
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
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WHOLE_SHOP}, 0)")
            yield connection

    @contextmanager
    def writing(self, customer_id: str | None, deleting: bool = False) -> Iterator[sa.Connection]:
        with self.transaction() as connection:
            # The second keeps a worker that froze from holding a customer's lock for ever.
            connection.exec_driver_sql(
                f"SET LOCAL lock_timeout = {LOCK_MILLISECONDS}; SET LOCAL idle_in_transaction_session_timeout = '10s'"
            )
            if deleting:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock_shared({_WHOLE_SHOP}, 0)")
            if customer_id is not None:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_CUSTOMER}, hashtext(%s))", (customer_id,))
            yield connection

    def drop_traces(self, connection: sa.Connection, customer_id: str) -> None:
        if connection.exec_driver_sql(_SAMPLED, (customer_id,)).first():
            connection.exec_driver_sql("ANALYZE orders (customer_id)")

    def is_busy(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected)

    def load_orders(self, connection: sa.Connection, rows: Iterable[OrderRow], horizon: int) -> int:
        driver = connection.connection.driver_connection
        assert isinstance(driver, psycopg.Connection)
        with closing(driver.cursor()) as cursor:
            cursor.execute("CREATE TEMPORARY TABLE incoming (LIKE orders) ON COMMIT DROP")
            cursor.execute("ALTER TABLE incoming DROP edited_at, DROP updated_at")
            with cursor.copy("COPY incoming FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(["text", "text", "int8", "int8", "bytea"])
                for row in rows:
                    copy.write_row(row)
            changed = cursor.execute(upsert_orders_sql("SELECT * FROM incoming", horizon)).rowcount
            if changed:
                cursor.execute("ANALYZE orders")
            return changed
