"""What a PUT of an order means: which order it is a version of, and how new that version is."""

from typing import Literal

from buyagain import clock
from buyagain.errors import DeletedError
from buyagain.store.orders.identity import Order
from buyagain.store.orders.ledger import Changes, Ledger
from buyagain.store.orders.versions import NEVER, State, Version

PutStatus = Literal["created", "replaced", "unchanged", "outdated"]


def deleted_error() -> DeletedError:
    return DeletedError("this order was deleted, or was placed before its customer was erased")


def put_version(ledger: Ledger, order: Order | None, sent: Version, changes: Changes) -> tuple[PutStatus, Version]:
    """Adds what was sent to the ledger, as a version of `order` if there is one. Also gives that version."""
    if order is None:
        version = sent._replace(as_of=NEVER if sent.updated_at is None else sent.updated_at, serial=1)
    elif order.latest.state == State.DELETED:
        raise deleted_error()
    else:
        version = _as_version_of(order, sent, ledger)
    ledger.versions[version.digest] = version
    after = next(one for one in ledger.settle(changes) if any(own.digest == version.digest for own in one.versions))
    if after.latest.state == State.DELETED:
        raise deleted_error()
    if not after.is_served or after.current.packed != sent.packed:
        return "outdated", version
    if order is None or not order.is_served:
        return "created", version
    return "unchanged" if order.current.packed == sent.packed else "replaced", version


def _as_version_of(order: Order, sent: Version, ledger: Ledger) -> Version:
    sent_for, order_id = ledger.address_of(order)
    earlier = sorted((one for one in order.versions if one.from_api), key=lambda one: one.rank)
    previous_day = None if order.is_near(sent) and earlier else order.latest.day
    serial = 1 + max((one.serial for one in earlier), default=0)
    version = sent._replace(sent_for=sent_for, order_id=order_id, sequence=order.current.sequence, serial=serial)
    version = version._replace(previous_day=previous_day)
    same = ledger.versions.get(version.digest)
    if same:
        given = [time for time in (same.updated_at, sent.updated_at) if time is not None]
        version = version._replace(previous_day=same.previous_day, updated_at=max(given, default=None))
    last_given = max((one.updated_at for one in earlier if one.updated_at is not None), default=NEVER)
    last_export = max((one.as_of for one in order.versions if not one.from_api), default=NEVER)
    if sent.updated_at is not None and sent.updated_at < max(last_given, last_export):
        # It is outdated. It is kept all the same, since the export may be undone.
        return version._replace(
            as_of=max(sent.updated_at, same.as_of if same else NEVER), serial=(same or version).serial
        )
    if sent.updated_at is not None:
        as_of = max(sent.updated_at, same.as_of) if same and same == earlier[-1] else sent.updated_at
    elif same and _is_retry(order, same, earlier[-1]):
        return same
    else:
        as_of = max(_time_without_updated_at(order, version), last_given)
    # Between the API's own versions the later arrival wins, whatever time was assumed for the earlier ones.
    for one in earlier:
        ledger.versions[one.digest] = one._replace(as_of=min(one.as_of, as_of))
    return version._replace(as_of=as_of)


def _is_retry(order: Order, same: Version, last_put: Version) -> bool:
    """A PUT that repeats an earlier one is a retry, unless it takes back the edit that the order has now."""
    latest = order.latest
    last_put_stands = latest.state == State.PLACED and (latest.from_api or latest.products == last_put.products)
    return same == last_put or not last_put_stands


def _time_without_updated_at(order: Order, version: Version) -> int:
    """A PUT that changes the order is an edit that is made now."""
    latest = order.latest
    if latest.state == State.PLACED and order.current.packed == version.packed:
        return latest.as_of
    if latest.state in (State.CANCELLED, State.MOVED) and latest.products == version.products:
        # It tells of the order as it was placed, so it is late. An unpaid order, though, may have been paid since.
        return NEVER
    return max(clock.now(), latest.as_of)
