"""Writes that concern a whole customer: merging two ids, and erasure. The caller holds the customers' locks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import sqlalchemy as sa

from buyagain import clock
from buyagain.ids import is_hashed_address
from buyagain.store import schema
from buyagain.store.database import read_products
from buyagain.store.orders.identity import Order, could_be_a_counter
from buyagain.store.orders.ledger import Ledger, Ledgers
from buyagain.store.orders.tombstones import Tombstone, Tombstones, day_subject, order_subject, purchase_subjects
from buyagain.store.orders.versions import NEVER, State, Version
from buyagain.store.records import Shop
from buyagain.store.reminders import move_reminders

_MAX_ADDRESSES = 3
_TO_PREDICT = schema.orders_to_predict, schema.replaced_orders_to_predict


def merge_customers(ledgers: Ledgers, owner: str, other: str) -> None:
    """Moves all that is stored under `other` to `owner`, and leaves `other` as an alias."""
    database, connection = ledgers.database, ledgers.connection
    joined, folded = ledgers.read([owner, other]).values()
    joined.versions |= folded.versions
    for export, digests in folded.confirmations.items():
        joined.confirmations[export] = joined.confirmations.get(export, b"") + digests
    # An order that had moved from one of the two to the other is now simply the joined customer's.
    joined.versions = {key: one for key, one in joined.versions.items() if one.moved_to not in (owner, other)}
    folded.versions, folded.confirmations = {}, {}
    ledgers.save([folded, joined])

    ledgers.edit(former_customers(connection, other), lambda ledger: ledger.rewrite(partial(_redirected, other, owner)))
    for table in _TO_PREDICT:
        rows = connection.execute(table.delete().where(table.c.customer_id == other).returning(*table.c)).all()
        database.upsert(connection, table, [(owner, *row[1:]) for row in rows])
    move_reminders(database, connection, other, owner)
    for table in (schema.aliases, schema.imported_links, schema.platform_orders):
        connection.execute(table.update().where(table.c.customer_id == other).values(customer_id=owner))
    connection.execute(schema.aliases.insert().values(alias=other, customer_id=owner))


def _redirected(old_id: str, new_id: str, version: Version) -> Version:
    return version._replace(moved_to=new_id) if version.moved_to == old_id else version


def _could_be_one_person(customer_ids: Sequence[str]) -> bool:
    """Before they registered, a person may have ordered under a few addresses, and perhaps one other id."""
    addresses = sum(map(is_hashed_address, customer_ids))
    return addresses <= _MAX_ADDRESSES and len(customer_ids) - addresses <= 1


def erase_customer(ledgers: Ledgers, shop: Shop, customer_ids: Sequence[str]) -> None:
    """`customer_ids` are all the customer's ids, with the owner's first."""
    connection, owner, now = ledgers.connection, customer_ids[0], clock.now()
    ledger, tombstones = ledgers.read_one(owner), Tombstones(ledgers.database, connection, shop.secret)
    orders = ledger.orders()
    until = now if shop.calendar != "sequence" else _last_number(shop, ledger, tombstones)
    found = dict.fromkeys(customer_ids, Tombstone(now, until))
    # Each order has a tombstone too, since it may be dated after the erasure or come again with another time.
    found |= _of_orders(orders, now)
    former_ids = former_customers(connection, owner)
    if _could_be_one_person(former_ids):
        found |= _of_purchases(connection, orders, ledger.dated)
        found |= _of_orders(forget_moves_to(ledgers, owner), now)
    else:
        # A wrong column has gathered other people's orders under this id. An undo must be able to give them back.
        ledgers.edit(former_ids, lambda former: former.rewrite(partial(_redirected, owner, "")))
    to_predict = schema.orders_to_predict
    for order_id in connection.scalars(sa.select(to_predict.c.order_id).where(to_predict.c.customer_id == owner)):
        found[order_subject(owner, order_id)] = Tombstone(None, now)
    tombstones.add(found)
    for table in schema.BY_CUSTOMER:
        connection.execute(table.delete().where(table.c.customer_id == owner))
    ledgers.database.purge_statistics(connection, customer_ids)


def forget_moves_to(ledgers: Ledgers, owner: str, order_ids: set[str] | None = None) -> list[Order]:
    """Removes the owner's orders from the ledgers of the customers that they came from, and gives them."""
    removed = []
    for customer_id in former_customers(ledgers.connection, owner):
        ledger = ledgers.read_one(customer_id)
        theirs = [order for order in ledger.orders() if order.latest.moved_to == owner]
        theirs = [order for order in theirs if order_ids is None or order.latest.order_id in order_ids]
        for order in theirs:
            ledger.remove(order)
        if order_ids is None:
            ledger.versions = {key: one for key, one in ledger.versions.items() if one.moved_to != owner}
        ledgers.save([ledger])
        if theirs:  # They may have come to this customer from yet another.
            removed += theirs + forget_moves_to(ledgers, customer_id, {order.latest.order_id for order in theirs})
    return removed


def delete_with_former_copies(ledgers: Ledgers, ledger: Ledger, order: Order) -> None:
    """Deletes the order, also for any customer that it came from, since an undo would give it back to them."""
    ledger.delete(order)
    ledgers.save([ledger])
    order_ids = {version.order_id for version in order.versions}
    for former in ledgers.read(former_customers(ledgers.connection, ledger.customer_id)).values():
        for copy in former.orders():
            if copy.latest.moved_to == ledger.customer_id and copy.latest.order_id in order_ids:
                delete_with_former_copies(ledgers, former, copy)


def former_customers(connection: sa.Connection, owner: str) -> Sequence[str]:
    c = schema.order_versions.c
    return connection.scalars(sa.select(c.customer_id).distinct().where(c.moved_to == owner)).all()


def _last_number(shop: Shop, ledger: Ledger, tombstones: Tombstones) -> int:
    """Without dates, an order's made-up time stands for its number, and a higher number than any so far is new."""
    if times := [version.placed_at for version in ledger.versions.values() if not version.from_api]:
        return max(times)
    if (earlier := tombstones.find([ledger.customer_id])) and earlier.until is not None:
        return earlier.until
    # Orders from the API have tombstones of their own. Of an unknown customer, any order so far may be old.
    return NEVER if ledger.versions else shop.last_export_at


def _of_orders(orders: Iterable[Order], now: int) -> dict[str, Tombstone]:
    found: dict[str, Tombstone] = {}
    for order in orders:
        for version in order.versions:
            for subject in (order_subject(version.sent_for, one) for one in (version.order_id, order.name)):
                tombstone = Tombstone(None, max(now, version.placed_at))
                found[subject] = tombstone.joined(found.get(subject, tombstone))
    return found


def _of_purchases(connection: sa.Connection, orders: list[Order], dated: bool) -> dict[str, Tombstone]:
    """Without dates, many customers have an order 1 with the same products, so a small number gets none."""
    versions = [version for order in orders if order.latest.state != State.MOVED for version in order.versions]
    versions = [one for one in versions if one.has_id and (dated or not could_be_a_counter(one.order_id))]
    ids_of = product_ids_for(connection, versions)
    subjects = (subject for one in versions for subject in (day_subject(one), *purchase_subjects(one, ids_of(one))))
    return dict.fromkeys(subjects, Tombstone(None, None))


def product_ids_for(connection: sa.Connection, versions: Iterable[Version]) -> Callable[[Version], list[str]]:
    """A function that gives the product ids of any of these versions."""
    keys = sorted(set().union(*(version.products for version in versions)))
    wanted = schema.products.c.key.in_(keys) if len(keys) < 10_000 else sa.true()
    ids = {key: product.id for key, product in read_products(connection, wanted)}
    return lambda version: [ids[key] for key in version.products]
