"""The writes that arrive one at a time. Each is one transaction, and can be repeated without harm."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from buyagain import clock, schemas
from buyagain.engine.history import END_OF_TIME, Orders, pack, unpack
from buyagain.engine.lines import merge_lines
from buyagain.errors import InputError
from buyagain.ids import stored_id
from buyagain.limits import MAX_HOURS_AHEAD
from buyagain.store import schema
from buyagain.store.database import Database, new_epoch, read_shop
from buyagain.store.orders.aliases import Aliases
from buyagain.store.orders.customers import delete_with_former_copies, erase_customer, merge_customers
from buyagain.store.orders.identity import Order
from buyagain.store.orders.ledger import Changes, Ledger, Ledgers
from buyagain.store.orders.moves import moved_away
from buyagain.store.orders.puts import PutStatus, deleted_error, put_version
from buyagain.store.orders.tombstones import Tombstone, Tombstones, keyed_hash, order_subject
from buyagain.store.orders.versions import NEVER, Version
from buyagain.store.products import TEXTS, Fields, put_products
from buyagain.store.records import Shop
from buyagain.store.undo import keep_past_undo

# It empties a customer's key, given their marker and a cache's identity, and says whether it did so in that cache.
Forget = Callable[[bytes, str], bool]


class Written(NamedTuple):
    result: str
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

    @classmethod
    def of(cls, user_id: str, order_id: str, order: schemas.Order, zone: tzinfo | None) -> "NewOrder":
        updated_at = clock.to_engine_time(order.updated_at, zone)[0] if order.updated_at else None
        items = [Item(item.product_id, item.quantity, item.price) for item in order.items]
        return cls(stored_id(user_id), order_id, *clock.to_engine_time(order.placed_at, zone), items, updated_at)


class _Write:
    """One transaction, and the customers whose locks it holds."""

    def __init__(self, database: Database, connection: sa.Connection, customer_id: str) -> None:
        self.database, self.connection = database, connection
        self._locked, self.owners = {customer_id}, set[str]()
        self.ids = self.lock(customer_id)
        self.shop = read_shop(connection)
        self.ledgers = Ledgers(database, connection, dated=self.shop.calendar in ("dates", None))
        self.tombstones = Tombstones(database, connection, self.shop.secret)
        self.epoch = self.shop.epoch

    def lock(self, customer_id: str) -> list[str]:
        """Locks the customer, and gives all their ids with the owner's first. A merge may change it until then."""
        while (ids := Aliases(self.database, self.connection, [customer_id]).ids_of(customer_id))[
            0
        ] not in self._locked:
            self.database.lock_customer(self.connection, ids[0])
            self._locked.add(ids[0])
        self.owners.add(ids[0])
        return ids

    def follow(self, order: Order | None) -> Iterator[tuple[Ledger, Order]]:
        """The same order at each customer that it has moved to."""
        seen = {self.ids[0]}
        while order and (moved_to := order.latest.moved_to) and moved_to not in seen:
            seen.add(moved_to)
            ledger = self.ledgers.read_one(self.lock(moved_to)[0])
            if order := ledger.find(moved_to, order.latest.order_id, order.latest):
                yield ledger, order


class Writer:
    def __init__(self, database: Database, forget: Forget | None = None) -> None:
        self._database, self._forget = database, forget

    def put_order(self, order: NewOrder) -> Written:
        """The result is a `PutStatus`."""
        for field, time in (("placed_at", order.placed_at), ("updated_at", order.updated_at)):
            if time is not None and time > clock.latest_possible():
                raise InputError(f"{field}: must not be more than {MAX_HOURS_AHEAD} hours in the future")
        with self._writing(order.customer_id) as write:
            status = _put_order(write, order)
        return Written(status, write.epoch)

    def delete_order(self, customer_id: str, order_id: str) -> Written:
        """Also of an order that has not arrived yet."""
        with self._writing(customer_id, deleting=True) as write:
            _delete_order(write, customer_id, order_id)
        return Written("deleted", write.epoch)

    def erase(self, customer_id: str) -> Written:
        with self._writing(customer_id, deleting=True) as write:
            # Locked, or a cache could be claimed and swept of erased customers before this one is among them.
            write.shop = Shop(*write.connection.execute(schema.shop.select().with_for_update()).one())
            erase_customer(write.ledgers, write.shop, write.ids)
        return Written("deleted", write.epoch)

    def merge(self, customer_id: str, other_id: str) -> Written:
        """Folds the other customer into this one. The result is the id under which both are now stored."""
        with self._writing(customer_id, deleting=True) as write:
            owner, other = write.ids[0], write.lock(other_id)[0]
            if other != owner:
                merge_customers(write.ledgers, owner, other)
        return Written(owner, write.epoch)

    def put_product(self, fields: Fields) -> None:
        with self._database.writing(None) as connection:
            fields = {**fields, "described_at": clock.now()} if fields.keys() & TEXTS else fields
            put_products(connection, [fields])
            keep_past_undo(self._database, connection, fields)

    def claim_cache(self, identity: str, epoch: int) -> None:
        """Starts a new epoch in which that Redis is the cache, unless another worker has just started one."""
        with self._database.writing(None) as connection:
            claim = schema.shop.update().values(cache=identity, epoch=new_epoch())
            connection.execute(claim.where(schema.shop.c.epoch == epoch))

    def erased_since(self, time: int) -> list[bytes]:
        with self._database.transaction() as connection:
            c = schema.tombstones.c
            return list(connection.scalars(sa.select(c.keyed_hash).where(c.erased_at >= time)))

    @contextmanager
    def _writing(self, customer_id: str, deleting: bool = False) -> Iterator[_Write]:
        with self._database.writing(customer_id, deleting) as connection:
            write = _Write(self._database, connection, customer_id)
            yield write
            if self._database.is_importing(connection):
                self._database.upsert(connection, schema.unsettled_customers, [(one,) for one in write.owners])
            write.epoch = self._empty_cache(write)

    def _empty_cache(self, write: _Write) -> int:
        """Empties the customers' keys, before the commit. If that fails, an epoch with no cache begins.

        The shop is read under the customers' locks, so a cache that is claimed after it cannot fill past us.
        """
        shop = read_shop(write.connection) if len(write.owners) > 1 else write.shop
        hashes = (keyed_hash(shop.secret, owner) for owner in write.owners)
        if not shop.cache or (self._forget and all(self._forget(one, shop.cache) for one in hashes)):
            return shop.epoch
        epoch = new_epoch()
        write.connection.execute(schema.shop.update().values(cache=None, epoch=epoch))
        return epoch


def _put_order(write: _Write, new: NewOrder) -> PutStatus:
    product_ids = [item.product_id for item in new.items]
    keys = put_products(write.connection, [{"id": product_id} for product_id in product_ids]).keys
    content = new.placed_at, clock.now(), _packed(new, keys)
    sent = Version(new.customer_id, new.order_id, *content, NEVER, 0, from_api=True, updated_at=new.updated_at)
    ledger, changes = write.ledgers.read_one(write.ids[0], new.order_id), Changes()
    if write.tombstones.refuses_put(sent, write.ids, product_ids) and not ledger.holds(sent):
        raise deleted_error()
    order = ledger.find(new.customer_id, new.order_id, sent)
    latest_time = write.shop.last_export_at if write.shop.calendar == "sequence" else END_OF_TIME
    status, version = put_version(ledger, order, sent, latest_time, changes)
    if status == "created":
        changes.deleted[schema.orders_to_predict].append((ledger.customer_id, new.order_id))
        # This is newer than the export that moved the order away, so the order comes back.
        for other_ledger, same_order in write.follow(order):
            notice = moved_away(same_order, ledger.customer_id, max(version.as_of, same_order.latest.as_of), 0)
            notice = notice._replace(from_api=True, serial=1 + max(one.serial for one in same_order.versions))
            other_ledger.versions[notice.digest] = notice
            other_ledger.settle(changes)
    changes.apply(write.database, write.connection)
    return status


def _delete_order(write: _Write, customer_id: str, order_id: str) -> None:
    ledger = write.ledgers.read_one(write.ids[0], order_id)
    order = ledger.find(customer_id, order_id)
    # A repeated DELETE must not go on to another order that once had the same receipt number.
    if order and order.name != order_id and write.tombstones.has_order(order_id, [customer_id]):
        return
    for one, same_order in [(ledger, order), *write.follow(order)] if order else []:
        delete_with_former_copies(write.ledgers, one, same_order)
    # The ledger now keeps a known order out of exports. An unknown one may have any date up to now.
    until = None if order else clock.latest_possible()
    write.tombstones.add({order_subject(customer_id, order_id): Tombstone(None, until)})
    for table in (schema.orders_to_predict, schema.replaced_orders_to_predict):
        write.connection.execute(
            table.delete().where(table.c.customer_id == write.ids[0], table.c.order_id == order_id)
        )


def _packed(order: NewOrder, keys: list[int]) -> bytes:
    quantities = np.array([item.quantity for item in order.items], np.float32)
    prices = np.array([item.price for item in order.items], np.float32)  # None becomes NaN
    lines = merge_lines(np.zeros(len(keys), np.int32), np.array(keys, np.int32), quantities, prices)
    times, offsets = np.array([order.placed_at], np.int64), np.array([order.offset], np.int32)
    starts = np.array([0, len(lines.products)], np.int64)
    return pack(Orders(times, offsets, starts, lines.products, lines.quantities, lines.prices))[0]


def warm_kernels() -> None:
    """Or the first write would wait for the compiler, holding its lock."""
    unpack(_packed(NewOrder("", "", 0, 0, [Item("", 1, None)], None), [1]))
