"""What SQLite and Postgres have in common: transactions and reads."""

import secrets
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby
from operator import itemgetter
from typing import Any, Self, cast

import sqlalchemy as sa

from buyagain import clock
from buyagain.errors import BusyError, TooLittleDataError, UnavailableError
from buyagain.store import schema
from buyagain.store.records import NO_PRODUCT, OrderToPredict, OwnedHistory, Product, Shop

# A worker trusts the cache epoch that it last read for this many seconds. See docs/architecture.md.
LEASE = 1.0
# A write waits this long for a lock. Postgres looks for deadlocks only after 1 s, so in a deadlock with an import the
# write normally gives up first.
LOCK_MILLISECONDS = 750


class Database(ABC):
    # For this many seconds after a new epoch starts, a worker may still read the old epoch's cache entries. It is zero
    # for a database that is never cached.
    lease = 0.0

    def __init__(self, engine: sa.Engine, name: str) -> None:
        self.engine = engine
        self.name = name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    @abstractmethod
    def owned_histories(self, customer_ids: Sequence[str]) -> list[OwnedHistory]:
        """Returns each customer's packed history, which is empty for an unknown one. An alias gets its owner's."""

    def histories(self, customer_ids: Sequence[str]) -> list[bytes]:
        return [history.packed for history in self.owned_histories(customer_ids)]

    @abstractmethod
    def exclusive_transaction(self) -> AbstractContextManager[sa.Connection]:
        """Opens a transaction that never overlaps another exclusive one, such as an import or a migration."""

    @abstractmethod
    def writing(self, customer_id: str | None, deleting: bool = False) -> AbstractContextManager[sa.Connection]:
        """Opens a short transaction that holds the customer's lock. Raises `BusyError` if the lock is not free in time.

        With `deleting` it also keeps imports out, because an import could bring back what it deletes.
        """

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[sa.Connection]:
        """Opens a transaction whose reads all see the database as of one moment, without blocking writes."""

    @abstractmethod
    def try_writing(self) -> None:
        """Raises what a write that needs new space would raise now. It changes no data."""

    @abstractmethod
    def is_busy(self, error: BaseException) -> bool:
        """Whether the driver's error means that a lock could not be acquired in time."""

    @abstractmethod
    def among(self, column: sa.ColumnElement[str], values: Collection[str]) -> sa.ColumnElement[bool]:
        """Like `column.in_(values)`, but with no limit on the number of values."""

    @abstractmethod
    def upsert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """Adds rows, or replaces those with the same primary key."""

    def delete(self, connection: sa.Connection, table: sa.Table, keys: Sequence[tuple[Any, ...]]) -> None:
        """Deletes rows by their primary keys."""
        names = [column.name for column in table.primary_key]
        if keys:
            by_key = table.delete().where(*(table.c[name] == sa.bindparam(name) for name in names))
            connection.execute(by_key, [dict(zip(names, key, strict=True)) for key in keys])

    # SQLite has one write lock for the whole database, so only Postgres overrides the next three methods.

    def lock_customer(self, connection: sa.Connection, customer_id: str) -> None:  # noqa: B027
        """Takes a further customer's lock, inside a transaction from `writing`."""

    def stop_writes(self, connection: sa.Connection) -> None:  # noqa: B027
        """Waits for the writes in progress, and blocks new ones until this exclusive transaction ends."""

    def is_importing(self, connection: sa.Connection) -> bool:
        """Whether an import is running during this write. If none is, none can start until the write has ended."""
        return False

    def after_bulk_write(self, connection: sa.Connection) -> None:  # noqa: B027
        """Updates the query planner's statistics after the tables have changed a lot."""

    @property
    def is_read_only(self) -> bool:
        """Whether a recent read came from a server that takes no writes, and so may lack those that another took."""
        return False

    @property
    def server_run(self) -> str:
        """A text that changes when the server restarts or another takes its place."""
        return ""

    def reset_connections(self) -> None:  # noqa: B027
        """Makes the next calls connect afresh, because the server has stopped answering."""

    def check_space(self) -> None:  # noqa: B027
        """Raises `UnavailableError` if the disk is known to be full. Only a local file's disk can be known."""

    def check(self) -> None:  # noqa: B027
        """Raises `UnavailableError` if the database is known to be gone. It is quick enough for an event loop."""

    def purge_statistics(self, connection: sa.Connection, customer_ids: Sequence[str]) -> None:  # noqa: B027
        """Removes an erased customer's ids from the database's own copies of values, such as planner statistics."""

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Turns the driver's exceptions into `BusyError` or `UnavailableError`."""
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = getattr(error, "orig", error)
            if self.is_busy(cause):
                raise BusyError("another write or an import holds the lock") from error
            # Keep only the first line, because the rest may quote the statement's values.
            reason = str(cause).partition("\n")[0]
            raise UnavailableError(f"cannot use the database {self.name}: {reason}") from error

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.translating_errors(), self.engine.begin() as connection:
            yield connection

    def around_migration(self, create: bool) -> AbstractContextManager[None]:
        """Wraps a migration in whatever the backend must do before and after it."""
        return nullcontext()

    def wait_for_workers(self, catalogue: bool = False) -> None:
        """Waits until no worker can still be using the old epoch's cache or, with `catalogue`, the old catalogue."""
        time.sleep(LEASE if catalogue else self.lease)

    def empty(self) -> TooLittleDataError:
        """Returns the error to raise for a database that has no orders."""
        return TooLittleDataError(f"the database {self.name} has no orders. Run `buyagain import PATH` first.")

    def shop(self) -> Shop:
        with self.transaction() as connection:
            return read_shop(connection)

    def products(self, after_version: int = -1) -> list[tuple[int, Product]]:
        """Returns (key, product) pairs in order of key, for the products changed after that catalogue version."""
        with self.transaction() as connection:
            return read_products(connection, schema.products.c.version > after_version)

    def all_histories(self) -> Iterator[tuple[str, bytes]]:
        """Yields every customer's id and packed history, all as of one moment."""
        c = schema.orders.c
        query = sa.select(c.customer_id, c.packed).where(_is_not_from_the_future())
        query = query.order_by(c.customer_id, c.placed_at, c.sequence, c.order_id)
        with self.transaction() as connection:
            rows = connection.execution_options(yield_per=10_000).execute(query)
            for customer_id, orders in groupby(rows, itemgetter(0)):
                yield customer_id, b"".join(map(itemgetter(1), orders))

    def customers(self, after: str, count: int) -> list[str]:
        """Returns the first `count` customer ids that sort after `after`."""
        customer_id = schema.orders.c.customer_id
        query = sa.select(customer_id).distinct().where(customer_id > after).order_by(customer_id).limit(count)
        with self.transaction() as connection:
            return list(connection.scalars(query))

    def customers_in_chunks(self, size: int) -> Iterator[list[str]]:
        last_id = ""
        while ids := self.customers(last_id, size):
            yield ids
            last_id = ids[-1]

    def history_bytes(self) -> int:
        """Returns the total size of all customers' packed histories."""
        query = sa.select(sa.func.sum(sa.func.length(schema.orders.c.packed)))
        with self.transaction() as connection:
            return int(connection.scalar(query) or 0)

    def customers_with_prefix(self, prefix: str, count: int) -> list[tuple[str, int]]:
        """Returns the first `count` ids that start with the prefix, each with its number of orders.

        If the prefix is a whole alias, the customer that it was merged into comes first.
        """
        customer_id = schema.orders.c.customer_id
        query = sa.select(customer_id, sa.func.count()).group_by(customer_id).order_by(customer_id).limit(count)
        is_exact_match = customer_id == _owner_of(prefix)
        has_prefix = (customer_id >= prefix) & (customer_id <= prefix + chr(sys.maxunicode))
        order_counts: dict[str, int] = {}
        with self.transaction() as connection:
            for condition in (is_exact_match, has_prefix):
                for found_id, order_count in connection.execute(query.where(condition)):
                    order_counts[found_id] = order_count
        return list(order_counts.items())[:count]

    def customer_count(self) -> int:
        with self.transaction() as connection:
            return connection.scalar(sa.select(sa.func.count(schema.orders.c.customer_id.distinct()))) or 0

    def last_order_time(self, enough: int) -> int | None:
        """Returns the time of the latest order, or None if there are no orders.

        If some order is later than `enough`, it returns the first such time that it finds, which avoids a full scan.
        """
        placed_at = schema.orders.c.placed_at
        not_future = _is_not_from_the_future()
        any_recent = sa.select(placed_at).where(placed_at > enough, not_future).limit(1)
        latest = sa.select(sa.func.max(placed_at)).where(not_future)
        with self.transaction() as connection:
            return cast(int | None, connection.scalar(any_recent) or connection.scalar(latest))

    def last_order_time_since(self, time: int) -> int | None:
        """Like `last_order_time`, for the orders that the API has created since that time. It uses an index."""
        c = schema.orders.c
        with self.transaction() as connection:
            times = connection.scalars(sa.select(c.placed_at).where(schema.IS_FROM_API, c.sequence > time))
            return max(times, default=None)

    def latest_orders(self, customer_id: str, offset: int, count: int) -> list[tuple[str, bytes]]:
        """Returns a page of the customer's (order id, packed order) pairs, newest first."""
        c = schema.orders.c
        query = sa.select(c.order_id, c.packed).where(c.customer_id == _owner_of(customer_id))
        query = query.offset(offset).limit(count)
        with self.transaction() as connection:
            rows = connection.execute(query.order_by(c.placed_at.desc(), c.sequence.desc(), c.order_id.desc()))
            return [(order_id, packed) for order_id, packed in rows]

    def orders_to_predict(self) -> list[OrderToPredict]:
        """Returns them in order of order id. Shorter ids come first, so that numeric ids sort as numbers."""
        table = schema.orders_to_predict
        query = table.select().order_by(sa.func.length(table.c.order_id), table.c.order_id, table.c.customer_id)
        with self.transaction() as connection:
            return [OrderToPredict(*row) for row in connection.execute(query)]


def _owner_of(customer_id: str) -> sa.ColumnElement[str]:
    """SQL for the id under which the customer's orders are stored, which differs from `customer_id` for an alias."""
    alias, owner = schema.aliases.c
    return sa.func.coalesce(sa.select(owner).where(alias == customer_id).scalar_subquery(), customer_id)


def _is_not_from_the_future() -> sa.ColumnElement[bool]:
    """Schema revision 1 accepted orders dated in the future. They stay in histories, but are otherwise ignored."""
    return schema.orders.c.placed_at <= clock.latest_possible()


def has_orders(connection: sa.Connection) -> bool:
    return connection.execute(sa.select(schema.orders.c.placed_at).limit(1)).first() is not None


def read_shop(connection: sa.Connection) -> Shop:
    return Shop(*connection.execute(schema.shop.select()).one())


def new_epoch() -> int:
    """Epochs are random rather than counted, so that restoring a backup cannot lead to an old one being reused."""
    return secrets.randbits(48)


def read_products(connection: sa.Connection, where: sa.ColumnElement[bool]) -> list[tuple[int, Product]]:
    c = schema.products.c
    query = sa.select(c.key, *(c[field] for field in Product._fields)).where(where).order_by(c.key)
    rows = connection.execute(query.execution_options(yield_per=1_000))
    # The first field is the product's id, which is null if the product was removed.
    return [(key, NO_PRODUCT if fields[0] is None else _product(*fields)) for key, *fields in rows]


def _product(product_id: str, name: str | None, category: str | None, department: str | None, *rest: Any) -> Product:
    """Interns the category and department to save memory, since many products share them."""
    return Product(product_id, name, category and sys.intern(category), department and sys.intern(department), *rest)


def upsert_sql(table: sa.Table, source: str) -> str:
    """Builds an upsert that works in both SQLite and Postgres. `source` is a VALUES clause or a SELECT."""
    columns = ", ".join(table.c.keys())
    keys = ", ".join(column.name for column in table.primary_key)
    updates = ", ".join(f"{column.name} = excluded.{column.name}" for column in table.c if not column.primary_key)
    action = f"UPDATE SET {updates}" if updates else "NOTHING"
    return f"INSERT INTO {table.name} ({columns}) {source} ON CONFLICT ({keys}) DO {action}"
