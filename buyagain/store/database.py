"""What SQLite and Postgres have in common: transactions and reads."""

import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby
from operator import itemgetter
from typing import Self, cast

import sqlalchemy as sa

from buyagain.errors import BusyError, TooLittleDataError, UnavailableError
from buyagain.store import schema
from buyagain.store.records import OrderRow, OrderToPredict, Product, Shop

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
        """Each customer's packed history, empty for an unknown customer."""

    @abstractmethod
    def exclusively(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that no other import or migration runs beside."""

    @abstractmethod
    def writing(self, customer_id: str | None, deleting: bool = False) -> AbstractContextManager[sa.Connection]:
        """A short transaction that holds the customer's lock, or raises `BusyError`.

        One that is `deleting` also keeps imports out, which could bring back what it deletes.
        """

    @abstractmethod
    def is_busy(self, error: BaseException) -> bool:
        """Whether the driver's error means that a lock could not be had in time."""

    @abstractmethod
    def load_orders(self, connection: sa.Connection, rows: Iterable[OrderRow], horizon: int) -> int:
        """Adds or replaces orders in bulk, and counts those that were new or different.

        An order that was edited through the API after `horizon` stays as it is.
        """

    def drop_traces(self, connection: sa.Connection, customer_id: str) -> None:  # noqa: B027
        """Of an erased customer, from anywhere that the database keeps values by itself."""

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
        query = sa.select(c.customer_id, c.packed).order_by(c.customer_id, c.placed_at, c.sequence, c.order_id)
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
        """The first so many ids, each with its number of orders."""
        column = schema.orders.c.customer_id
        query = sa.select(column, sa.func.count()).where(column >= prefix, column <= prefix + chr(sys.maxunicode))
        with self.transaction() as connection:
            return [
                (one, orders)
                for one, orders in connection.execute(query.group_by(column).order_by(column).limit(count))
            ]

    def customer_count(self) -> int:
        with self.transaction() as connection:
            return connection.scalar(sa.select(sa.func.count(schema.orders.c.customer_id.distinct()))) or 0

    def last_order_time(self, enough: int) -> int | None:
        """Or the first that is found to be later than `enough`, which spares reading all the orders."""
        column = schema.orders.c.placed_at
        with self.transaction() as connection:
            recent = connection.scalar(sa.select(column).where(column > enough).limit(1))
            return cast(int | None, recent or connection.scalar(sa.select(sa.func.max(column))))

    def latest_orders(self, customer_id: str, offset: int, count: int) -> list[tuple[str, bytes]]:
        """Ids and packed orders, newest first."""
        c = schema.orders.c
        query = sa.select(c.order_id, c.packed).where(c.customer_id == customer_id).offset(offset).limit(count)
        with self.transaction() as connection:
            rows = connection.execute(query.order_by(c.placed_at.desc(), c.sequence.desc(), c.order_id.desc()))
            return [(order_id, packed) for order_id, packed in rows]

    def orders_to_predict(self) -> list[OrderToPredict]:
        """In order of id, as numbers where they are numbers."""
        table = schema.orders_to_predict
        query = table.select().order_by(sa.func.length(table.c.order_id), table.c.order_id, table.c.customer_id)
        with self.transaction() as connection:
            return [OrderToPredict(*row) for row in connection.execute(query)]


def read_shop(connection: sa.Connection) -> Shop:
    return Shop(*connection.execute(schema.shop.select()).one())


def new_epoch() -> int:
    """Random, so that an epoch never comes round again after a restore from backup."""
    return secrets.randbits(48)


def read_products(connection: sa.Connection, where: sa.ColumnElement[bool]) -> list[tuple[int, Product]]:
    c = schema.products.c
    query = sa.select(c.key, *(c[field] for field in Product._fields)).where(where).order_by(c.key)
    rows = connection.execute(query.execution_options(yield_per=1_000))
    return [
        (
            key,
            Product(product_id, name, category and sys.intern(category), department and sys.intern(department), *rest),
        )
        for key, product_id, name, category, department, *rest in rows
    ]


def upsert_orders_sql(source: str, horizon: int) -> str:
    """Both databases take this. An order that has not changed is not written."""
    return f"""
        INSERT INTO orders (customer_id, order_id, placed_at, sequence, packed) {source}
        ON CONFLICT (customer_id, order_id) DO UPDATE
        SET placed_at = excluded.placed_at, sequence = excluded.sequence, packed = excluded.packed
        WHERE (orders.packed <> excluded.packed OR orders.sequence <> excluded.sequence)
        AND (orders.edited_at IS NULL OR orders.edited_at < {horizon:d})
    """
