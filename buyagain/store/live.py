"""The writes that arrive one at a time. Each is one transaction, and can be repeated without harm."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np
import sqlalchemy as sa

from buyagain import clock
from buyagain.engine.history import Orders, pack
from buyagain.engine.lines import merge_lines
from buyagain.errors import DeletedError
from buyagain.store import schema
from buyagain.store.database import Database, new_epoch, read_shop
from buyagain.store.markers import Deletions, marker
from buyagain.store.products import TEXTS, Fields, put_products
from buyagain.store.records import Shop

Change = Literal["created", "replaced", "unchanged", "outdated", "deleted"]


class Written(NamedTuple):
    change: Change
    epoch: int  # a worker that is still in an earlier one may hold an older history


class Item(NamedTuple):
    product_id: str
    quantity: float
    price: float | None


class NewOrder(NamedTuple):
    customer_id: str
    order_id: str
    placed_at: int
    offset: int
    items: list[Item]
    updated_at: int | None


class Writer:
    """`forget(marker, identity)` empties a customer's key, and says whether it did so in that very cache."""

    def __init__(self, database: Database, forget: Callable[[bytes, str], bool] | None = None) -> None:
        self._database, self._forget = database, forget

    def put_order(self, order: NewOrder) -> Written:
        with self._database.writing(order.customer_id) as connection:
            shop = read_shop(connection)
            return self._written(connection, shop, order.customer_id, _put_order(connection, shop, order))

    def delete_order(self, customer_id: str, order_id: str) -> Written:
        """Also of an order that has not arrived yet."""
        with self._database.writing(customer_id, deleting=True) as connection:
            shop = read_shop(connection)
            _delete(connection, customer_id, order_id)
            _mark(connection, [marker(shop.secret, customer_id, order_id)], None)
            return self._written(connection, shop, customer_id, "deleted")

    def erase(self, customer_id: str) -> Written:
        with self._database.writing(customer_id, deleting=True) as connection:
            # Locked, or a cache could be claimed and swept of erased customers before this one is among them.
            shop = Shop(*connection.execute(schema.shop.select().with_for_update()).one())
            # Each order too, since one may be dated after the erasure or come again with another time.
            order_ids = _delete(connection, customer_id, None)
            _mark(connection, (marker(shop.secret, customer_id, one) for one in order_ids), None)
            _mark(connection, [marker(shop.secret, customer_id)], clock.now())
            self._database.drop_traces(connection, customer_id)
            return self._written(connection, shop, customer_id, "deleted")

    def put_product(self, fields: Fields) -> None:
        with self._database.writing(None) as connection:
            described = {"described_at": clock.now()} if fields.keys() & TEXTS else {}
            put_products(connection, [{**fields, **described}])

    def claim_cache(self, identity: str, epoch: int) -> None:
        """Starts a new epoch in which that Redis is the cache, unless another worker has just started one."""
        with self._database.writing(None) as connection:
            claim = schema.shop.update().values(cache=identity, epoch=new_epoch())
            connection.execute(claim.where(schema.shop.c.epoch == epoch))

    def erased_since(self, time: int) -> list[bytes]:
        with self._database.transaction() as connection:
            c = schema.deletions.c
            return list(connection.scalars(sa.select(c.marker).where(c.erased_at >= time)))

    def _written(self, connection: sa.Connection, shop: Shop, customer_id: str, change: Change) -> Written:
        """Empties the customer's key, before the commit. If that fails, an epoch with no cache begins.

        `shop` was read under the customer's lock, so a cache that is claimed after it cannot fill past us.
        """
        if not shop.cache or (self._forget and self._forget(marker(shop.secret, customer_id), shop.cache)):
            return Written(change, shop.epoch)
        epoch = new_epoch()
        connection.execute(schema.shop.update().values(cache=None, epoch=epoch))
        return Written(change, epoch)


def _put_order(connection: sa.Connection, shop: Shop, order: NewOrder) -> Change:
    ids, table = (order.customer_id, order.order_id), schema.orders
    if Deletions(connection, shop.secret, only=ids).cover(*ids, order.placed_at):
        raise DeletedError("this order was deleted, or was placed before its customer was erased")
    old = connection.execute(sa.select(table.c.packed, table.c.updated_at).where(_is(table, *ids))).first()
    if old and None not in (old.updated_at, order.updated_at) and order.updated_at < old.updated_at:
        return "outdated"
    packed = _packed(order, put_products(connection, [{"id": item.product_id} for item in order.items]))
    values = {"placed_at": order.placed_at, "packed": packed}
    if order.updated_at is not None:
        values["updated_at"] = values["edited_at"] = order.updated_at
    elif old and old.packed != packed:
        values["edited_at"] = clock.now()
    if old:
        connection.execute(table.update().where(_is(table, *ids)).values(values))
        return "unchanged" if old.packed == packed else "replaced"
    connection.execute(table.insert(), {"customer_id": ids[0], "order_id": ids[1], "sequence": clock.now(), **values})
    connection.execute(schema.orders_to_predict.delete().where(_is(schema.orders_to_predict, *ids)))
    return "created"


def _is(table: sa.Table, customer_id: str, order_id: str | None) -> sa.ColumnElement[bool]:
    theirs = table.c.customer_id == customer_id
    return theirs if order_id is None else theirs & (table.c.order_id == order_id)


def _delete(connection: sa.Connection, customer_id: str, order_id: str | None) -> set[str]:
    """One order, or all. Gives the ids that went."""
    deleted: set[str] = set()
    for table in (schema.orders, schema.orders_to_predict):
        deleted.update(
            connection.scalars(table.delete().where(_is(table, customer_id, order_id)).returning(table.c.order_id))
        )
    return deleted


def _mark(connection: sa.Connection, markers: Iterable[bytes], erased_at: int | None) -> None:
    upsert = "INSERT INTO deletions VALUES (:marker, :time) ON CONFLICT (marker) DO UPDATE SET erased_at = :time"
    if rows := [{"marker": one, "time": erased_at} for one in markers]:
        connection.execute(sa.text(upsert), rows)


def _packed(order: NewOrder, keys: list[int]) -> bytes:
    quantities = np.array([item.quantity for item in order.items], np.float32)
    prices = np.array([item.price for item in order.items], np.float32)  # None becomes NaN
    lines = merge_lines(np.zeros(len(keys), np.int32), np.array(keys, np.int32), quantities, prices)
    times, offsets = np.array([order.placed_at], np.int64), np.array([order.offset], np.int32)
    return pack(
        Orders(
            times, offsets, np.array([0, len(lines.products)], np.int64), lines.products, lines.quantities, lines.prices
        )
    )[0]


def warm_kernels() -> None:
    """Or the first write would wait for the compiler, holding its lock."""
    _packed(NewOrder("", "", 0, 0, [Item("", 1, None)], None), [1])
