"""What a PUT of an order means: which order it is a version of, and how new that version is."""

from operator import attrgetter
from typing import Literal

from buyagain import clock
from buyagain.errors import DeletedError
from buyagain.store.orders.identity import Order
from buyagain.store.orders.ledger import Changes, Ledger
from buyagain.store.orders.returns import quantities_of
from buyagain.store.orders.versions import NEVER, State, Version

PutStatus = Literal["created", "replaced", "unchanged", "outdated"]


def deleted_error() -> DeletedError:
    return DeletedError("this order was deleted, or was placed before its customer was erased")


def put_version(
    ledger: Ledger, order: Order | None, sent: Version, latest_time: int, changes: Changes
) -> tuple[PutStatus, Version]:
    """Adds what was sent to the ledger, as a version of `order` if there is one. Also gives that version.

    No version counts as newer than `latest_time`. Where exports have made-up times, that is the latest export's.
    """
    if order is None:
        as_of = NEVER if sent.updated_at is None else min(sent.updated_at, latest_time)
        version = sent._replace(as_of=as_of, serial=1)
    elif order.latest.state == State.DELETED:
        raise deleted_error()
    else:
        version = _as_version_of(order, sent, ledger, latest_time)
    ledger.versions[version.digest] = version
    after = next(one for one in ledger.settle(changes) if any(own.digest == version.digest for own in one.versions))
    if after.latest.state == State.DELETED:
        raise deleted_error()
    if not after.is_served or after.current.packed != sent.packed:
        return "outdated", version
    if order is None or not order.is_served:
        return "created", version
    return "unchanged" if order.current.packed == sent.packed else "replaced", version


def _as_version_of(order: Order, sent: Version, ledger: Ledger, latest_time: int) -> Version:
    puts = sorted((one for one in order.versions if one.from_api), key=attrgetter("rank"))
    sent_for, order_id = ledger.address_of(order)
    version = sent._replace(
        sent_for=sent_for,
        order_id=order_id,
        sequence=order.current.sequence,
        serial=1 + max((one.serial for one in puts), default=0),
        previous_day=None if puts and order.is_near(sent) else order.latest.day,
    )
    same = ledger.versions.get(version.digest)
    if same and _is_retry(order, sent, same, puts[-1]):
        return same
    if same:
        version = version._replace(previous_day=same.previous_day, updated_at=_latest_given([same, sent]))

    last_given = _latest_given(puts) or NEVER
    last_export = max((one.as_of for one in order.versions if not one.from_api), default=NEVER)
    if sent.updated_at is None:
        as_of = min(max(_time_without_updated_at(order, version), last_given), latest_time)
    elif sent.updated_at < last_given:
        # It is outdated, but kept all the same, since an export without order ids may hold this version.
        return same or version._replace(as_of=min(sent.updated_at, puts[-1].as_of - 1))
    else:
        as_of = min(sent.updated_at, latest_time)
    if same and same == puts[-1]:
        as_of = max(as_of, same.as_of)
    if as_of >= last_export:
        # Between the API's own versions the later arrival wins, whatever time was assumed for the earlier ones.
        for one in puts:
            ledger.versions[one.digest] = one._replace(as_of=min(one.as_of, as_of))
    return version._replace(as_of=as_of)


def _latest_given(versions: list[Version]) -> int | None:
    return max((one.updated_at for one in versions if one.updated_at is not None), default=None)


def _is_retry(order: Order, sent: Version, same: Version, last_put: Version) -> bool:
    """A PUT that repeats an earlier one is a retry, unless it is newer or takes back the latest edit."""
    if sent.updated_at is not None:
        return same == last_put and sent.updated_at == same.updated_at
    latest = order.latest
    last_put_stands = latest.state == State.PLACED and (latest.from_api or latest.products == last_put.products)
    return same == last_put or not last_put_stands


def _time_without_updated_at(order: Order, version: Version) -> int:
    """A PUT that changes the order is an edit that is made now."""
    latest = order.latest
    is_same = quantities_of(latest.packed) == quantities_of(version.packed)
    if latest.state == State.PLACED and not latest.from_api and is_same:
        # Two systems may well differ on a price or a few seconds, so this is no edit.
        return latest.as_of
    if latest.state in (State.CANCELLED, State.MOVED) and latest.products & version.products:
        # It tells of the order as it was placed, so it is late. An unpaid order, though, may have been paid since.
        return NEVER
    return max(clock.now(), latest.as_of)
