"""Writes what is known of an order into its customer's ledger, as one version and the quantities taken off it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from buyagain import clock
from buyagain.engine.history import DAY, END_OF_TIME, HOUR, offset_of
from buyagain.store import schema
from buyagain.store.live import Item, NewOrder, Write, pack_order
from buyagain.store.orders.customers import forget_moves_to, former_customers
from buyagain.store.orders.identity import Order
from buyagain.store.orders.ledger import Ledger
from buyagain.store.orders.moves import Held
from buyagain.store.orders.tombstones import Tombstone, order_subject
from buyagain.store.orders.versions import NEVER, State, Version
from buyagain.store.platforms.known_orders import KnownOrder
from buyagain.store.products import filling_gaps, put_products

# An export that was imported without its time zone has its orders up to this far from their true times.
SAME_ORDER = DAY + 2 * HOUR
_FARTHEST_WEST = 12 * HOUR
_MAX_HOLDERS = 10


class Clue(NamedTuple):
    """What an event says of where an export may have stored its order."""

    order_ids: Sequence[str]
    customer_ids: Sequence[str] = ()
    placed_at: int | None = None
    offset: int = 0
    other_spellings: Sequence[str] = ()  # The shop's own database or code may know #1001 as 1001, or by its long id.


def locate(write: Write, known: KnownOrder, clue: Clue) -> Held | None:
    """The ledger that holds the order now, whether an event, an export or a PUT brought it."""
    order_ids = list(dict.fromkeys([*known.ids, *clue.order_ids]))
    times = [one for one in (known.placed_at, clue.placed_at) if one is not None]
    # Where an order has two ids, either may be another order's too.
    is_ambiguous = len(order_ids) > 1 and write.ledgers.dated
    for customer_id in filter(None, dict.fromkeys([known.customer_id, *clue.customer_ids])):
        for held in _held_by(write, customer_id, [*order_ids, *clue.other_spellings]):
            gaps = [abs(version.placed_at - time) for version in held.order.versions for time in times]
            is_sure = not is_ambiguous and any(map(held.order.answers_to, order_ids))
            if is_sure or min(gaps, default=0) <= SAME_ORDER:
                return _followed(write, held)
    exported_until = write.shop.last_export_at + (0 if write.shop.timezone else _FARTHEST_WEST)
    if known.customer_id or not order_ids or min(times, default=0) > exported_until:
        return None
    return _search(write, order_ids, times, clue.offset)


def _held_by(write: Write, customer_id: str, order_ids: Sequence[str]) -> list[Held]:
    owner = write.lock(customer_id)[0]
    ledger = write.ledgers.read([owner], order_ids)[owner]
    return [Held(ledger, order) for order_id in order_ids for order in ledger.orders() if order.answers_to(order_id)]


def _followed(write: Write, held: Held) -> Held:
    return Held(*[held, *write.moved_copies(held.order)][-1])


def _search(write: Write, order_ids: Sequence[str], times: Sequence[int], offset: int) -> Held | None:
    """Among all customers. Orders' ids have no index, but each order is searched for once at most."""
    selects = []
    for table in (schema.orders, schema.order_versions):
        select = sa.select(table.c.customer_id).where(table.c.order_id.in_(order_ids))
        is_near = sa.or_(sa.false(), *(table.c.placed_at.between(one - SAME_ORDER, one + SAME_ORDER) for one in times))
        selects.append(select.where(is_near) if times and write.ledgers.dated else select)
    customer_ids = write.connection.scalars(sa.union(*selects).limit(_MAX_HOLDERS)).all()
    found = [held for one in sorted(customer_ids) for held in _held_by(write, one, order_ids)]
    found = [held for held in found if held.order.latest.state != State.MOVED]
    if times:
        # A till may have given another customer's receipt the same number that day.
        probes = [Version("", "", time, 0, _pack(time, offset, [Item("", 1, None)], [1]), NEVER, 0) for time in times]
        found = [held for held in found if any(map(held.order.current.is_same_visit, probes))]
    return found[0] if len(found) == 1 else None


def place(write: Write, known: KnownOrder, held: Held | None, customer_id: str | None = None) -> bool:
    """Says whether the order may be stored. Without `customer_id` it stays where it is held."""
    facts = known.facts
    if held and held.order.latest.state == State.DELETED:
        return False
    owner = write.lock(customer_id)[0] if customer_id else None
    if held and owner in (None, held.ledger.customer_id):
        ledger = held.ledger
        facts.sent_for, order_id = ledger.address_of(held.order)
        _name(known, order_id)
        _drop_events(ledger, held.order)
        exported = _exported(held.order)
    elif owner:
        _name(known, held.order.latest.order_id if held else known.order_id)
        facts.sent_for = owner
        ledger, exported = _taken_over(write, known, held, owner)
    else:
        return True
    known.customer_id = ledger.customer_id
    versions = _versions(write, known, held.order if held else None, exported)
    product_ids = [line.product_id for line in facts.lines]
    if not held and versions and write.tombstones.refuses_put(versions[0], write.lock(ledger.customer_id), product_ids):
        return False
    ledger.versions |= {version.digest: version for version in versions}
    write.ledgers.save([ledger])
    return True


def remove(write: Write, held: Held) -> None:
    """Leaves nothing of the order, also with any customer that it came from."""
    _take_out(write, held)
    subjects = (order_subject(version.sent_for, version.order_id) for version in held.order.versions)
    write.tombstones.add(dict.fromkeys(subjects, Tombstone(None, held.order.latest.placed_at + SAME_ORDER)))


def _name(known: KnownOrder, order_id: str) -> None:
    if order_id == known.other_id:
        known.other_id = known.order_id
    known.order_id = order_id


def _exported(order: Order) -> list[Version]:
    return [version for version in order.versions if not version.from_api and version.state != State.MOVED]


def _drop_events(ledger: Ledger, order: Order) -> None:
    """Removes what events and PUTs have written of the order."""
    refunds = (credit.latest for credit in ledger.returns() if order.answers_to(credit.latest.order_id))
    for version in (*order.versions, *refunds):
        if version.from_api:
            del ledger.versions[version.digest]


def _take_out(write: Write, held: Held) -> None:
    ledger, order = held
    _drop_events(ledger, order)
    for version in order.versions:
        ledger.versions.pop(version.digest, None)
    write.ledgers.save([ledger])
    for customer_id in former_customers(write.connection, ledger.customer_id):
        write.lock(customer_id)
    forget_moves_to(write.ledgers, ledger.customer_id, {version.order_id for version in order.versions})


def _taken_over(write: Write, known: KnownOrder, held: Held | None, owner: str) -> tuple[Ledger, list[Version]]:
    """The owner's ledger, with the exports' versions as if they had been imported after this event."""
    exported = _exported(held.order) if held else []
    # Each is added as its first export and as its latest one had it, so that an undo of either leaves the other.
    copies = [one for version in exported for one in (held.ledger.versions[version.digest], version)] if held else []
    if held:
        _take_out(write, held)
    ledger = write.ledgers.read_one(owner)
    for version in copies:
        copy = version._replace(sent_for=owner, order_id=known.order_id, first_serial=0)
        ledger.add_exported(copy, copy.digest)
    return ledger, exported


def _versions(write: Write, known: KnownOrder, order: Order | None, exported: list[Version]) -> list[Version]:
    facts = known.facts
    sequence = order.current.sequence if order and order.is_served else clock.now()
    if facts.lines and known.placed_at is not None:
        items = [Item(line.product_id, line.quantity, line.price) for line in facts.lines]
        placed_at, packed = known.placed_at, _packed(write, known.placed_at, facts.offset, items)
    elif order:
        placed_at, packed = order.current.placed_at, order.current.packed
    else:
        return []
    as_of, state = (facts.binned_at, State.CANCELLED) if facts.binned_at else (facts.updated_at, facts.state)
    as_of = min(as_of, write.shop.last_export_at if write.shop.calendar == "sequence" else END_OF_TIME)
    version = Version(facts.sent_for, known.order_id, placed_at, sequence, packed, as_of, 1, from_api=True, state=state)
    if exported and not any(map(version.is_near, exported)):
        version = version._replace(previous_day=exported[0].day)
    # After a refund alone, an export is all that is known of the order's lines.
    versions = [version] if as_of != NEVER or not exported else []
    if taken_off := [Item(product_id, quantity, None) for product_id, quantity in facts.taken_off().items()]:
        credit = _packed(write, placed_at, offset_of(packed), taken_off)
        versions.append(version._replace(packed=credit, state=State.RETURN, previous_day=None))
    return versions


def _packed(write: Write, placed_at: int, offset: int, items: list[Item]) -> bytes:
    keys = put_products(write.connection, [{"id": item.product_id} for item in items], filling_gaps).keys
    return _pack(placed_at, offset, items, keys)


def _pack(placed_at: int, offset: int, items: Iterable[Item], keys: list[int]) -> bytes:
    return pack_order(NewOrder("", "", placed_at, offset, list(items), None), keys)
