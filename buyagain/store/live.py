"""The API's writes, as opposed to bulk imports. Each is one transaction, and is safe to repeat."""

from collections.abc import Callable, Iterator, Sequence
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
from buyagain.store.platforms.known_orders import forget_removed_orders
from buyagain.store.products import TEXTS, Fields, filling_gaps, put_products, stamped
from buyagain.store.records import Shop
from buyagain.store.undo import preserve_across_undo

# Takes a customer's keyed hash and a cache's identity. It deletes the customer's key in that cache, and returns
# whether it succeeded.
InvalidateCache = Callable[[bytes, str], bool]


class WriteResult(NamedTuple):
    result: str
    epoch: int  # A worker that is still in an earlier cache epoch may serve the history from before the write.


class Item(NamedTuple):
    product_id: str
    quantity: float
    price: float | None
    texts: Fields = {}  # noqa: RUF012 -- Any of the product's name, category and department.


class NewOrder(NamedTuple):
    customer_id: str
    order_id: str
    placed_at: int
    offset: int
    items: list[Item]
    updated_at: int | None

    @classmethod
    def of(cls, user_id: str, order_id: str, order: schemas.Order, zone: tzinfo | None) -> "NewOrder":
        placed_at, offset = clock.to_engine_time(order.placed_at, zone)
        updated_at = clock.to_engine_time(order.updated_at, zone)[0] if order.updated_at else None
        items = [
            Item(item.product_id, item.quantity, item.price, item.model_dump(include=TEXTS, exclude_none=True))
            for item in order.items
        ]
        return cls(stored_id(user_id), order_id, placed_at, offset, items, updated_at)


class Write:
    """One write's transaction, and the customers whose locks it holds.

    After a merge a customer has several ids. The owner is the id under which their orders are stored, and the others
    are its aliases.
    """

    def __init__(self, database: Database, connection: sa.Connection, customer_id: str) -> None:
        self.database = database
        self.connection = connection
        self._locked_ids = {customer_id}  # `Database.writing` has taken this lock already.
        self.owners: set[str] = set()  # These are the customers whose histories the write may change.
        self.ids = self.lock(customer_id)
        self.owner = self.ids[0]
        self.shop = read_shop(connection)
        self.ledgers = Ledgers(database, connection, dated=self.shop.calendar in ("dates", None))
        self.tombstones = Tombstones(database, connection, self.shop.secret)
        self.epoch = self.shop.epoch

    def lock(self, customer_id: str) -> list[str]:
        """Locks the customer's owner id, and returns all their ids with the owner first."""
        # A concurrent merge can change the owner until we hold its lock, so look it up again after locking.
        while True:
            ids = Aliases(self.database, self.connection, [customer_id]).ids_of(customer_id)
            owner = ids[0]
            if owner in self._locked_ids:
                self.owners.add(owner)
                return ids
            self.database.lock_customer(self.connection, owner)
            self._locked_ids.add(owner)

    def erase(self, customer_id: str) -> None:
        ids = self.lock(customer_id)
        # Lock the shop row. Otherwise a worker could start a new cache epoch and purge the erased customers from
        # Redis before this erasure has committed, and so miss this customer.
        self.shop = Shop(*self.connection.execute(schema.shop.select().with_for_update()).one())
        erase_customer(self.ledgers, self.shop, ids)

    def put_products(self, products: Sequence[Fields]) -> None:
        if products:
            _put_products(self.database, self.connection, products)

    def moved_copies(self, order: Order | None) -> Iterator[tuple[Ledger, Order]]:
        """Follows an order through the customers that it has moved to. It locks each, and yields their copy."""
        visited = {self.owner}
        while order:
            moved_to = order.latest.moved_to
            if not moved_to or moved_to in visited:
                return
            visited.add(moved_to)
            new_owner = self.lock(moved_to)[0]
            ledger = self.ledgers.read_one(new_owner)
            order = ledger.find(moved_to, order.latest.order_id, order.latest)
            if order:
                yield ledger, order


class Writer:
    def __init__(self, database: Database, invalidate_cache: InvalidateCache | None = None) -> None:
        self._database = database
        self._invalidate_cache = invalidate_cache

    def put_order(self, order: NewOrder) -> WriteResult:
        """Stores or replaces an order. The result is a `PutStatus`."""
        for field, time in (("placed_at", order.placed_at), ("updated_at", order.updated_at)):
            if time is not None and time > clock.latest_possible():
                raise InputError(f"{field}: must not be more than {MAX_HOURS_AHEAD} hours in the future")
        with self.writing(order.customer_id) as write:
            status = _put_order(write, order)
        return WriteResult(status, write.epoch)

    def delete_order(self, customer_id: str, order_id: str) -> WriteResult:
        """Deletes an order permanently, even one that has not arrived yet."""
        with self.writing(customer_id, deleting=True) as write:
            _delete_order(write, customer_id, order_id)
        return WriteResult("deleted", write.epoch)

    def erase(self, customer_id: str) -> WriteResult:
        with self.writing(customer_id, deleting=True) as write:
            write.erase(customer_id)
        return WriteResult("deleted", write.epoch)

    def merge(self, customer_id: str, other_id: str) -> WriteResult:
        """Merges the other customer into this one. The result is the id under which both are now stored."""
        with self.writing(customer_id, deleting=True) as write:
            other_owner = write.lock(other_id)[0]
            if other_owner != write.owner:
                merge_customers(write.ledgers, write.owner, other_owner)
        return WriteResult(write.owner, write.epoch)

    def put_products(self, products: Sequence[Fields]) -> None:
        """Adds products, or changes the given fields. All of them are written, or none."""
        products = list(map(stamped, products))
        with self._database.writing(None) as connection:
            _put_products(self._database, connection, products)

    def claim_cache(self, identity: str, epoch: int) -> None:
        """Starts a new epoch with that Redis as the cache, unless another worker has already replaced `epoch`."""
        with self._database.writing(None) as connection:
            claim = schema.shop.update().values(cache=identity, epoch=new_epoch())
            connection.execute(claim.where(schema.shop.c.epoch == epoch))

    def erased_since(self, time: int) -> list[bytes]:
        """Returns the keyed hashes of the customers who were erased at or after that time."""
        with self._database.transaction() as connection:
            c = schema.tombstones.c
            return list(connection.scalars(sa.select(c.keyed_hash).where(c.erased_at >= time)))

    @contextmanager
    def writing(self, customer_id: str, deleting: bool = False) -> Iterator[Write]:
        with self._database.writing(customer_id, deleting) as connection:
            write = Write(self._database, connection, customer_id)
            yield write
            if self._database.is_importing(connection):
                # The import may not have seen this write, so it must work out these customers' orders again.
                self._database.upsert(connection, schema.unsettled_customers, [(owner,) for owner in write.owners])
            write.epoch = self._invalidate(write)

    def _invalidate(self, write: Write) -> int:
        """Deletes the customers' cache keys before the commit, and returns the epoch that the write belongs to.

        If a key cannot be deleted, it starts a new epoch with no cache.
        """
        # The shop row must be read while all the customers' locks are held. A cache that is turned on after that read
        # cannot store their old histories, because readers cache only the customers whose lock is free.
        shop = read_shop(write.connection) if len(write.owners) > 1 else write.shop
        if not shop.cache:
            return shop.epoch
        invalidate = self._invalidate_cache
        if invalidate and all(invalidate(keyed_hash(shop.secret, owner), shop.cache) for owner in write.owners):
            return shop.epoch
        epoch = new_epoch()
        write.connection.execute(schema.shop.update().values(cache=None, epoch=epoch))
        return epoch


def _put_products(database: Database, connection: sa.Connection, products: Sequence[Fields]) -> None:
    put_products(connection, products)
    preserve_across_undo(database, connection, products)


def _put_order(write: Write, new: NewOrder) -> PutStatus:
    product_ids = [item.product_id for item in new.items]
    # An order names the products that have no name yet. It does not overwrite what the shop's catalogue says.
    products = [
        {"id": item.product_id, **{name: text for name, text in item.texts.items() if text}} for item in new.items
    ]
    keys = put_products(write.connection, products, filling_gaps).keys
    sent = Version(
        sent_for=new.customer_id,
        order_id=new.order_id,
        placed_at=new.placed_at,
        sequence=clock.now(),  # Orders that were placed at the same time sort by arrival.
        packed=pack_order(new, keys),
        as_of=NEVER,  # `put_version` sets this and the serial.
        serial=0,
        from_api=True,
        updated_at=new.updated_at,
    )
    ledger = write.ledgers.read_one(write.owner, new.order_id)
    if write.tombstones.refuses_put(sent, write.ids, product_ids) and not ledger.holds(sent):
        raise deleted_error()
    order = ledger.find(new.customer_id, new.order_id, sent)
    latest_time = write.shop.last_export_at if write.shop.calendar == "sequence" else END_OF_TIME
    changes = Changes()
    status, version = put_version(ledger, order, sent, latest_time, changes)
    if status == "created":
        changes.deleted[schema.orders_to_predict].append((ledger.customer_id, new.order_id))
        # If an export had moved this order to another customer, this write is newer, so the order moves back.
        for other_ledger, copy in write.moved_copies(order):
            as_of = max(version.as_of, copy.latest.as_of)
            serial = 1 + max(stored.serial for stored in copy.versions)
            move = moved_away(copy, ledger.customer_id, as_of, serial)._replace(from_api=True)
            other_ledger.versions[move.digest] = move
            other_ledger.settle(changes)
    changes.apply(write.database, write.connection)
    return status


def _delete_order(write: Write, customer_id: str, order_id: str) -> None:
    ledger = write.ledgers.read_one(write.owner, order_id)
    order = ledger.find(customer_id, order_id)
    if order:
        # A repeated DELETE must not go on to delete another order that once had the same receipt number.
        if order.name != order_id and write.tombstones.has_order(order_id, [customer_id]):
            return
        copies = [(ledger, order), *write.moved_copies(order)]
        for copy_ledger, copy in copies:
            delete_with_former_copies(write.ledgers, copy_ledger, copy)
            whole = write.ledgers.read_one(copy_ledger.customer_id)
            forget_removed_orders(write.database, write.connection, [whole])
    # The ledger itself stops an export from bringing back a known order. The date of an unknown order could be any
    # that is not in the future, so its tombstone must cover them all.
    until = None if order else clock.latest_possible()
    write.tombstones.add({order_subject(customer_id, order_id): Tombstone(None, until)})
    for table in (schema.orders_to_predict, schema.replaced_orders_to_predict):
        write.connection.execute(table.delete().where(table.c.customer_id == write.owner, table.c.order_id == order_id))


def pack_order(order: NewOrder, keys: list[int]) -> bytes:
    quantities = np.array([item.quantity for item in order.items], np.float32)
    prices = np.array([item.price for item in order.items], np.float32)  # None becomes NaN.
    order_indices = np.zeros(len(keys), np.int32)  # All the lines belong to one order.
    lines = merge_lines(order_indices, np.array(keys, np.int32), quantities, prices)
    times = np.array([order.placed_at], np.int64)
    offsets = np.array([order.offset], np.int32)
    starts = np.array([0, len(lines.products)], np.int64)
    return pack(Orders(times, offsets, starts, lines.products, lines.quantities, lines.prices))[0]


def warm_kernels() -> None:
    """Compiles the kernels that a write uses. Otherwise the first write would hold its lock while they compile."""
    dummy_order = NewOrder("", "", 0, 0, [Item("", 1, None)], None)
    unpack(pack_order(dummy_order, [1]))
