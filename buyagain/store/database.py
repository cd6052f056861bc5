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
from buyagain.store.records import NO_PRODUCT, OrderToPredict, Product, Shop

# How long a worker trusts the epoch that it last read, in seconds.
LEASE = 1.0
# How long a write waits for a lock. Postgres looks for deadlocks after 1 s, so it is never an import that loses.
LOCK_MILLISECONDS = 750


class Database(ABC):
    lease = 0.0  # seconds after a new epoch in which a worker may still read from the old one's cache

    def __init__(self, engine: sa.Engine, name: str) -> None:
        self.engine, self.name = engine, name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    @abstractmethod
    def histories(self, customer_ids: Sequence[str]) -> list[bytes]:
        """Each customer's packed history, empty for an unknown customer. An alias gives its owner's."""

    @abstractmethod
    def exclusively(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that no other import or migration runs beside."""

    @abstractmethod
    def writing(self, customer_id: str | None, deleting: bool = False) -> AbstractContextManager[sa.Connection]:
        """A short transaction that holds the customer's lock, or raises `BusyError`.

        One that is `deleting` also keeps imports out, which could bring back what it deletes.
        """

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[sa.Connection]:
        """A transaction whose reads all see the same moment, while writes go on."""

    @abstractmethod
    def is_busy(self, error: BaseException) -> bool:
        """Whether the driver's error means that a lock could not be had in time."""

    @abstractmethod
    def among(self, column: sa.ColumnElement[str], values: Collection[str]) -> sa.ColumnElement[bool]:
        """Like `column.in_(values)`, for any number of values."""

    @abstractmethod
    def upsert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """Adds rows, or replaces those with the same primary key."""

    def delete(self, connection: sa.Connection, table: sa.Table, keys: Sequence[tuple[Any, ...]]) -> None:
        """Deletes rows by their primary keys."""
        names = [column.name for column in table.primary_key]
        if keys:
            by_key = table.delete().where(*(table.c[name] == sa.bindparam(name) for name in names))
            connection.execute(by_key, [dict(zip(names, key, strict=True)) for key in keys])

    # SQLite has one lock for everything, so only Postgres needs the next three.

    def lock_customer(self, connection: sa.Connection, customer_id: str) -> None:  # noqa: B027
        """Takes another customer's lock, in a transaction that is `writing`."""

    def stop_writes(self, connection: sa.Connection) -> None:  # noqa: B027
        """Waits for the writes that are under way, and keeps others out until this exclusive transaction ends."""

    def is_importing(self, connection: sa.Connection) -> bool:
        """Whether an import runs beside this write. If none does, none starts until the write has ended."""
        return False

    def after_bulk_write(self, connection: sa.Connection) -> None:  # noqa: B027
        """Lets the query planner know that the tables have changed."""

    def check(self) -> None:  # noqa: B027
        """Raises `UnavailableError` if the database is known to be gone. It is quick enough for an event loop."""

    def drop_traces(self, connection: sa.Connection, customer_ids: Sequence[str]) -> None:  # noqa: B027
        """Removes an erased customer's ids from anywhere that the database keeps values by itself."""

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the driver's failures into ours."""
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = getattr(error, "orig", error)
            if self.is_busy(cause):
                raise BusyError("another write or an import holds the lock") from error
            # Only the first line: the rest may quote the statement's values.
            reason = str(cause).partition("\n")[0]
            raise UnavailableError(f"cannot use the database {self.name}: {reason}") from error

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.explaining(), self.engine.begin() as connection:
            yield connection

    def around_migration(self, create: bool) -> AbstractContextManager[None]:
        """What the database needs before and after its tables are brought up to date."""
        return nullcontext()

    def wait_for_workers(self, catalogue: bool = False) -> None:
        """After a new epoch, waits until no worker reads the old cache or, if asked, has the old catalogue."""
        time.sleep(LEASE if catalogue else self.lease)

    def empty(self) -> TooLittleDataError:
        return TooLittleDataError(f"the database {self.name} has no orders. Run `buyagain import PATH` first.")

    def shop(self) -> Shop:
        with self.transaction() as connection:
            return read_shop(connection)

    def products(self, after_version: int = -1) -> list[tuple[int, Product]]:
        """Keys and products, in order of key."""
        with self.transaction() as connection:
            return read_products(connection, schema.products.c.version > after_version)

    def all_histories(self) -> Iterator[tuple[str, bytes]]:
        """Every customer and their packed history, as they stood at one moment."""
        c = schema.orders.c
        query = sa.select(c.customer_id, c.packed).where(_is_not_from_the_future())
        query = query.order_by(c.customer_id, c.placed_at, c.sequence, c.order_id)
        with self.transaction() as connection:
            rows = connection.execution_options(yield_per=10_000).execute(query)
            for customer_id, orders in groupby(rows, itemgetter(0)):
                yield customer_id, b"".join(map(itemgetter(1), orders))

    def customers(self, after: str, count: int) -> list[str]:
        """The next so many ids."""
        column = schema.orders.c.customer_id
        with self.transaction() as connection:
            return list(
                connection.scalars(sa.select(column).distinct().where(column > after).order_by(column).limit(count))
            )

    def customers_in_chunks(self, size: int) -> Iterator[list[str]]:
        ids = [""]
        while ids := self.customers(ids[-1], size):
            yield ids

    def history_bytes(self) -> int:
        """Of all the customers."""
        with self.transaction() as connection:
            return int(connection.scalar(sa.select(sa.func.sum(sa.func.length(schema.orders.c.packed)))) or 0)

    def customers_starting(self, prefix: str, count: int) -> list[tuple[str, int]]:
        """The first so many ids, each with its number of orders. A whole alias finds its owner first."""
        column = schema.orders.c.customer_id
        query = sa.select(column, sa.func.count()).group_by(column).order_by(column).limit(count)
        conditions = column == _owner_of(prefix), (column >= prefix) & (column <= prefix + chr(sys.maxunicode))
        with self.transaction() as connection:
            found = {one: orders for where in conditions for one, orders in connection.execute(query.where(where))}
        return list(found.items())[:count]

    def customer_count(self) -> int:
        with self.transaction() as connection:
            return connection.scalar(sa.select(sa.func.count(schema.orders.c.customer_id.distinct()))) or 0

    def last_order_time(self, enough: int) -> int | None:
        """Or the first that is found to be later than `enough`, which spares reading all the orders."""
        column, possible = schema.orders.c.placed_at, _is_not_from_the_future()
        with self.transaction() as connection:
            recent = connection.scalar(sa.select(column).where(column > enough, possible).limit(1))
            return cast(int | None, recent or connection.scalar(sa.select(sa.func.max(column)).where(possible)))

    def latest_orders(self, customer_id: str, offset: int, count: int) -> list[tuple[str, bytes]]:
        """Ids and packed orders, newest first."""
        c = schema.orders.c
        query = sa.select(c.order_id, c.packed).where(c.customer_id == _owner_of(customer_id))
        query = query.offset(offset).limit(count)
        with self.transaction() as connection:
            rows = connection.execute(query.order_by(c.placed_at.desc(), c.sequence.desc(), c.order_id.desc()))
            return [(order_id, packed) for order_id, packed in rows]

    def orders_to_predict(self) -> list[OrderToPredict]:
        """In order of id, as numbers where they are numbers."""
        table = schema.orders_to_predict
        query = table.select().order_by(sa.func.length(table.c.order_id), table.c.order_id, table.c.customer_id)
        with self.transaction() as connection:
            return [OrderToPredict(*row) for row in connection.execute(query)]


def _owner_of(customer_id: str) -> sa.ColumnElement[str]:
    alias, owner = schema.aliases.c
    return sa.func.coalesce(sa.select(owner).where(alias == customer_id).scalar_subquery(), customer_id)


def _is_not_from_the_future() -> sa.ColumnElement[bool]:
    """Revision 1 let such orders in. They stay in their customers' histories, but count for nothing else."""
    return schema.orders.c.placed_at <= clock.latest_possible()


def has_orders(connection: sa.Connection) -> bool:
    return connection.execute(sa.select(schema.orders.c.placed_at).limit(1)).first() is not None


def read_shop(connection: sa.Connection) -> Shop:
    return Shop(*connection.execute(schema.shop.select()).one())


def new_epoch() -> int:
    """Random, so that an epoch never comes round again after a restore from backup."""
    return secrets.randbits(48)


def read_products(connection: sa.Connection, where: sa.ColumnElement[bool]) -> list[tuple[int, Product]]:
    c = schema.products.c
    query = sa.select(c.key, *(c[field] for field in Product._fields)).where(where).order_by(c.key)
    rows = connection.execute(query.execution_options(yield_per=1_000))
    return [(key, NO_PRODUCT if fields[0] is None else _product(*fields)) for key, *fields in rows]


def _product(product_id: str, name: str | None, category: str | None, department: str | None, *rest: Any) -> Product:
    """Many products share a category, so its text is kept once."""
    return Product(product_id, name, category and sys.intern(category), department and sys.intern(department), *rest)


def upsert_sql(table: sa.Table, source: str) -> str:
    """Both databases take this. `source` is VALUES or a SELECT."""
    keys = ", ".join(column.name for column in table.primary_key)
    updates = ", ".join(f"{column.name} = excluded.{column.name}" for column in table.c if not column.primary_key)
    action = f"UPDATE SET {updates}" if updates else "NOTHING"
    return f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) {source} ON CONFLICT ({keys}) DO {action}"
