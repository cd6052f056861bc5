"""Applies an event in one transaction."""

from typing import NamedTuple

from buyagain.errors import BusyError
from buyagain.platforms.events import (
    AccountEvent,
    AccountMerge,
    AccountRemoval,
    Change,
    Erasure,
    ListingChange,
    ListingEvent,
    ListingRemoval,
    OrderEvent,
    OrderRemoval,
    OrderRestore,
    ParentEvent,
    Platform,
    RefundEvent,
    Variant,
    qualified,
)
from buyagain.store.live import NewOrder, Write, Writer
from buyagain.store.orders.tombstones import Tombstone
from buyagain.store.platforms.accounts import Accounts
from buyagain.store.platforms.conventions import Conventions, read_conventions
from buyagain.store.platforms.listings import Listings
from buyagain.store.platforms.orders import OrderEvents, Status

# Whose an event is shows only once it is under way, so all events take this customer's lock first, one at a time.
_ALL_EVENTS = "\x01events"


class Applied(NamedTuple):
    status: Status
    epoch: int
    sale: NewOrder | None


def apply_event(writer: Writer, platform: Platform, event: Change) -> Applied:
    erases = isinstance(event, Erasure | AccountRemoval) or (isinstance(event, OrderRemoval) and event.is_for_good)
    sale = None
    with writer.writing(_ALL_EVENTS, deleting=erases) as write:
        if write.database.is_importing(write.connection):
            # The import reads what events have said of its orders, and would miss this one.
            raise BusyError("an import is under way")
        conventions = read_conventions(write.connection, platform)
        status: Status
        match event:
            case OrderEvent():
                order = OrderEvents(write, conventions, event.order_id)
                status, sale = order.update(event), order.sale
            case RefundEvent():
                status = OrderEvents(write, conventions, event.order_id).refund(event)
            case OrderRemoval():
                status = OrderEvents(write, conventions, event.order_id).remove(event)
            case OrderRestore():
                status = OrderEvents(write, conventions, event.order_id).restore()
            case AccountEvent():
                status = "applied" if Accounts(write, conventions).update(event) else "ignored"
            case AccountMerge():
                status = "applied" if Accounts(write, conventions).merge(event) else "ignored"
            case AccountRemoval():
                status = "applied" if Accounts(write, conventions).unlink(event.account) else "ignored"
            case Erasure():
                status = _erase(write, conventions, event)
            case _:
                status = _change_listing(write, conventions, event)
    return Applied(status, write.epoch, sale)


def _erase(write: Write, conventions: Conventions, event: Erasure) -> Status:
    accounts = Accounts(write, conventions)
    ids = accounts.ids_of(event.account)
    ids += [one for one in event.addresses if not ids or not accounts.is_anothers(one, ids[0])]
    for customer_id in dict.fromkeys(write.lock(one)[0] for one in ids):
        write.erase(customer_id)
    # They may have ordered under other addresses too.
    for order_id in event.order_ids:
        OrderEvents(write, conventions, order_id).remove(OrderRemoval(order_id, is_for_good=True))
    return "applied"


def _change_listing(write: Write, conventions: Conventions, event: ListingChange) -> Status:
    subject = f"\0listing\0{qualified(conventions.platform, event.listing_id)}"
    if write.tombstones.find([subject]):
        return "outdated"
    variants = event.variants if isinstance(event, ListingEvent) else []
    variants = [Variant(None, None, event.sku, None, {})] if isinstance(event, ParentEvent) else variants
    listings = Listings(write.database, write.connection, conventions, variants, [event.listing_id])
    match event:
        case ListingEvent():
            listings.describe(event)
        case ParentEvent():
            listings.describe_parent(event)
        case ListingRemoval():
            listings.remove(event.listing_id)
            if event.is_for_good:
                write.tombstones.add({subject: Tombstone(None, None)})
    write.put_products(listings.changes)
    return "applied" if listings.changes else "unchanged"
