"""Pools of connections to Postgres that follow a failover, and work behind a pooler such as PgBouncer."""

import math
import re
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

from buyagain.errors import InputError
from buyagain.store.urls import postgres_url

# With the kernel's defaults, a server that vanishes from the network would block a thread for minutes.
_TIMEOUTS = {"connect_timeout": "2", "keepalives_idle": "5", "keepalives_interval": "5", "tcp_user_timeout": "30000"}
# Where psycopg has tried several addresses, its error has such a line for each.
_FAILED_ATTEMPT = re.compile(r"^- host: '(.*?)', port: .*?, hostaddr: \S+: (.*)", re.MULTILINE)

# This is true on a standby, and on a primary that has been told to refuse writes.
IS_READ_ONLY = "current_setting('transaction_read_only') = 'on'"
_PING = f"SELECT {IS_READ_ONLY}, extract(epoch FROM pg_postmaster_start_time())::text"

# A connection to a read-only server is replaced at this age, since the address may lead to the primary by then.
_READ_ONLY_CONNECTION_SECONDS = 1.0
# What was read from a read-only server is distrusted for this long, which is more than a request waits for a read.
_DISTRUST_SECONDS = 2.0
# Resets are at least this far apart, or a server that is slow to connect to would never get a lasting connection.
_MIN_SECONDS_BETWEEN_RESETS = 4.0


class Connections:
    def __init__(self, url_text: str) -> None:
        options = [option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()]
        url = postgres_url(url_text, options)
        if unknown := sorted(url.query.keys() - options):
            raise InputError(f"BUYAGAIN_DATABASE_URL has the option {unknown[0]!r}, which libpq lacks. Leave it out.")
        hosts = ",".join(url.normalized_query.get("host", [url.host or "this machine"]))
        self.name = f"{url.database!r} on {hosts}"
        # With one host this is left out, because PgBouncer may go on reporting the role that its server first had.
        find_primary = {"target_session_attrs": "read-write"} if "," in hosts else {}
        url = url.set(drivername="postgresql+psycopg", query={**_TIMEOUTS, **find_primary, **url.query})

        create_engine = partial(sa.create_engine, url, pool_size=8, max_overflow=-1, hide_parameters=True)
        # The cache protocol needs each statement to see everything that was committed before it.
        self.engine = create_engine(isolation_level="READ COMMITTED")
        # History reads have their own pool, which saves the round trips of a ping and a transaction.
        self._read_engine = create_engine(isolation_level="AUTOCOMMIT")
        for engine in (self.engine, self._read_engine):
            sa.event.listen(engine, "do_connect", self._connect)
        sa.event.listen(self.engine, "checkout", self._ping)

        self.server_run = ""  # When the primary started. It changes with a restart or a failover.
        self._last_address = "", ""  # The host and port of the latest connection.
        self._read_only_at = -math.inf
        self._reset_at = -math.inf
        self._read_pool_is_suspect = False

    @property
    def met_read_only_server(self) -> bool:
        return time.monotonic() - self._read_only_at < _DISTRUST_SECONDS

    def close(self) -> None:
        self.engine.dispose()
        self._read_engine.dispose()

    def reset(self) -> None:
        """Drops the pooled connections. If their server has vanished, each would otherwise hang in its turn."""
        if time.monotonic() - self._reset_at > _MIN_SECONDS_BETWEEN_RESETS:
            self._reset_at = time.monotonic()
            self.close()

    def query_each(self, query: str, customer_ids: Sequence[str]) -> list[tuple[Any, ...]]:
        """Runs a query whose rows each hold one customer's values and then `IS_READ_ONLY`, and returns the rows."""
        try:
            return self._execute_raw(query, customer_ids)
        except psycopg.OperationalError:
            # The pooled connections may date from before a restart of Postgres, so retry once on a new one.
            self._read_engine.dispose()
            return self._execute_raw(query, customer_ids)

    def _execute_raw(self, query: str, customer_ids: Sequence[str]) -> list[tuple[Any, ...]]:
        """Uses psycopg directly, because SQLAlchemy's overhead is greater than the query's own time."""
        with closing(self._read_engine.raw_connection()) as connection:
            driver = cast(psycopg.Connection, connection.driver_connection)
            try:
                rows = driver.execute(query, (list(customer_ids),), binary=True).fetchall()
            except psycopg.Error:
                connection.invalidate()
                raise
            if rows and rows[0][-1]:
                self._read_only_at = time.monotonic()
                self._read_pool_is_suspect = True
                if _is_due_for_replacement(connection.info):
                    connection.invalidate()
            return rows

    def _connect(
        self, _: object, entry: ConnectionPoolEntry, arguments: list[Any], parameters: dict[str, Any]
    ) -> psycopg.Connection:
        try:
            driver = psycopg.connect(*arguments, **self._with_last_address_first(parameters))
        except psycopg.OperationalError as error:
            # Only an error's first line is shown. That is about the last host, which may just be the standby.
            if failures := _FAILED_ATTEMPT.findall(str(error)):
                raise type(error)("; ".join(f"{host}: {reason}" for host, reason in failures)) from None
            raise
        try:
            (server_pid,) = _fetch_row(driver, "SELECT pg_backend_pid()")
        except BaseException:
            driver.close()
            raise
        # A pooler makes up the process id that it announces. It may run each transaction in another server process,
        # which would not know this connection's prepared statements.
        if server_pid != driver.info.backend_pid:
            driver.prepare_threshold = None
        self._last_address = driver.info.host, str(driver.info.port)
        entry.info["connected_at"] = time.monotonic()
        return driver

    def _with_last_address_first(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Otherwise every new connection would first wait for a former primary that no longer answers."""
        hosts, ports = (str(parameters.get(name, "")).split(",") for name in ("host", "port"))
        if len(hosts) == 1 or len(hosts) != len(ports) or "hostaddr" in parameters:
            return parameters
        addresses = [(host, port or "5432") for host, port in zip(hosts, ports, strict=True)]
        addresses.sort(key=lambda address: address != self._last_address)
        sorted_hosts, sorted_ports = zip(*addresses, strict=True)
        return parameters | {"host": ",".join(sorted_hosts), "port": ",".join(sorted_ports)}

    def _ping(self, driver: psycopg.Connection, entry: ConnectionPoolEntry, _: object) -> None:
        """Checks a connection as it leaves the pool. On SQLAlchemy's two exceptions the pool tries a new one."""
        was_used = entry.info.get("was_used")
        entry.info["was_used"] = True
        try:
            is_read_only, started_at = _fetch_row(driver, _PING)
        except psycopg.Error as error:
            if not was_used:
                raise  # Another new connection would do no better, and this error says why.
            raise sa.exc.InvalidatePoolError from error
        if not is_read_only:
            if self._read_pool_is_suspect or started_at != self.server_run:
                # The primary has been found, but idle connections of the other pool may still lead elsewhere.
                self._read_pool_is_suspect = False
                self._read_engine.dispose()
            self.server_run = started_at
        elif was_used and _is_due_for_replacement(entry.info):
            raise sa.exc.DisconnectionError
        else:
            self._read_only_at = time.monotonic()


def _is_due_for_replacement(info: dict[Any, Any]) -> bool:
    return bool(time.monotonic() - info["connected_at"] > _READ_ONLY_CONNECTION_SECONDS)


def _fetch_row(driver: psycopg.Connection, query: str) -> tuple[Any, ...]:
    """Runs a query without opening a transaction."""
    driver.autocommit = True
    (row,) = driver.execute(query).fetchall()
    driver.autocommit = False
    return row
