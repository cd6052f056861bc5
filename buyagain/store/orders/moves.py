"""Finds the orders that an export has moved to another customer or another date.

Two stored orders with one id are either one order that has moved, or two receipts from a till whose numbers start
again. Only the evidence tells them apart: their times and products, the id itself, and whether other ids repeat too.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from itertools import combinations, groupby, product
from operator import itemgetter
from typing import NamedTuple

import sqlalchemy as sa

from buyagain import clock
from buyagain.chunks import in_chunks
from buyagain.engine.history import DAY, MINUTE
from buyagain.store import schema
from buyagain.store.orders.identity import Order, could_be_a_counter
from buyagain.store.orders.ledger import Ledger, Ledgers
from buyagain.store.orders.versions import SAME_OCCASION, State, Version

_MAX_HOLDERS = 4  # An id that is used by more customers, or on more days, is a counter.
_MAX_SHARE_REPEATED = 0.05  # Of an export's ids. Past this, they are a counter.


class Numbering(Enum):
    """What is known of an export's order ids."""

    UNIQUE = auto()  # The platform that wrote it never gives two orders one id.
    TILL = auto()  # They may start again, however long they are.
    UNKNOWN = auto()


class ExportIds(NamedTuple):
    order_ids: set[str]
    numbering: Numbering


class Held(NamedTuple):
    ledger: Ledger
    order: Order


class Move(NamedTuple):
    older: Held
    newer: Held
    is_certain: bool  # It holds even where ids repeat.


def find_moves(ledgers: Ledgers, exports: Sequence[ExportIds], first_serial: int) -> list[Move]:
    """Call once the exports are stored. Their serials start at `first_serial`."""
    repeated: set[str] = set()
    suspects: dict[str, Collection[str]] = {}
    for order_id, holders in _shared_ids(ledgers, set().union(*(export.order_ids for export in exports))):
        if len({(customer_id, time // DAY) for customer_id, time in holders}) > _MAX_HOLDERS:
            repeated.add(order_id)
            holders = _in_the_same_second(holders)
        if holders:
            suspects[order_id] = {customer_id for customer_id, _ in holders}
    numberings = {one: export.numbering for export in exports for one in export.order_ids & suspects.keys()}
    possible: dict[str, list[Move]] = {}
    for order_id, held in _orders_with(ledgers, suspects).items():
        verdicts = [_as_move(*pair, numberings[order_id], first_serial) for pair in combinations(held, 2)]
        if None in verdicts:
            repeated.add(order_id)
        if any(verdicts):
            possible[order_id] = list(filter(None, verdicts))
    doubtful = set(repeated)
    for order_ids, numbering in exports:
        repeats, moves = len(order_ids & repeated), len(order_ids & possible.keys() - repeated)
        if numbering is not Numbering.UNIQUE and repeats > max(moves, _MAX_SHARE_REPEATED * len(order_ids)):
            doubtful |= order_ids & possible.keys()
    return [move for one, moves in possible.items() for move in moves if move.is_certain or one not in doubtful]


def record_move(move: Move, first_serial: int) -> None:
    """Changes the ledgers so that only the newer order is served."""
    (old_ledger, older), (new_ledger, newer) = move.older, move.newer
    if old_ledger is new_ledger:
        # The link goes on a version that this import brought, so that it is undone with it.
        exported, other = (newer, older) if _serials(newer) and max(_serials(newer)) >= first_serial else (older, newer)
        version = max((one for one in exported.versions if not one.from_api), key=lambda one: one.serial)
        stored = old_ledger.versions[version.digest]
        old_ledger.versions[version.digest] = stored._replace(previous_day=other.latest.day)
    elif newer.latest.state == State.DELETED:
        old_ledger.delete(older)
    else:
        as_of = newer.rank_of(newer.latest)[1]
        serial = max(first_serial, *_serials(older), *_serials(newer))
        notice = moved_away(older, new_ledger.customer_id, as_of, serial)
        old_ledger.add_exported(notice, notice.digest)


def moved_away(order: Order, to_customer_id: str, as_of: int, serial: int) -> Version:
    """The version that takes an order out of its former customer's history."""
    latest = order.latest
    content = latest.sent_for, latest.order_id, latest.placed_at, latest.sequence, latest.packed
    return Version(*content, as_of, serial, state=State.MOVED, moved_to=to_customer_id)


def _shared_ids(ledgers: Ledgers, order_ids: set[str]) -> Iterator[tuple[str, list[tuple[str, int]]]]:
    """Those that are stored for two customers or at two times, each with these customers and times."""
    for some in in_chunks(sorted(order_ids), 1_000_000):
        selects = (
            sa.select(table.c.order_id, table.c.customer_id, table.c.placed_at).where(
                ledgers.database.among(table.c.order_id, some), table.c.has_id
            )
            for table in (schema.orders, schema.order_versions)
        )
        rows = sa.union_all(*selects).cte()
        two_customers = sa.func.min(rows.c.customer_id) != sa.func.max(rows.c.customer_id)
        two_times = sa.func.max(rows.c.placed_at) - sa.func.min(rows.c.placed_at) > SAME_OCCASION
        shared = sa.select(rows.c.order_id).group_by(rows.c.order_id).having(two_customers | two_times)
        query = rows.select().where(rows.c.order_id.in_(shared.correlate(None))).order_by(rows.c.order_id)
        for order_id, found in groupby(
            ledgers.connection.execute(query.execution_options(yield_per=10_000)), itemgetter(0)
        ):
            yield order_id, list({(customer_id, placed_at) for _, customer_id, placed_at in found})


def _in_the_same_second(holders: list[tuple[str, int]]) -> list[tuple[str, int]]:
    customers_by_time = Counter(time for _, time in holders)
    return [(customer_id, time) for customer_id, time in holders if time % MINUTE and customers_by_time[time] > 1]


def _orders_with(ledgers: Ledgers, suspects: dict[str, Collection[str]]) -> dict[str, list[Held]]:
    """By id, the orders of the suspected customers that have not moved away already."""
    held = defaultdict(list)
    for customer_id, ledger in ledgers.read(sorted(set().union(*suspects.values())), suspects.keys()).items():
        for order in ledger.orders():
            for order_id in {version.order_id for version in order.versions if version.has_id}:
                if customer_id in suspects.get(order_id, ()) and order.latest.state != State.MOVED:
                    held[order_id].append(Held(ledger, order))
    return held


def _as_move(one: Held, other: Held, numbering: Numbering, first_serial: int) -> Move | None:
    """None if they are two orders."""
    pairs = list(product(one.order.versions, other.order.versions))
    pairs = [(a, b) for a, b in pairs if State.MOVED not in (a.state, b.state)]
    if any(a.is_from_same_export(b) for a, b in pairs):
        return None
    if not any(serial >= first_serial for held in (one, other) for serial in _serials(held.order)):
        return None
    if _was_judged(one, first_serial) and _was_judged(other, first_serial):
        return None
    older, newer = sorted((one, other), key=lambda held: held.order.rank_of(held.order.latest))
    if one.ledger is other.ledger:
        return Move(older, newer, False) if any(_has_new_date(a, b, numbering) for a, b in pairs) else None
    if not any(_has_new_customer(a, b, numbering, one.ledger.dated) for a, b in pairs):
        return None
    to_the_second = (a.placed_at == b.placed_at and a.placed_at % MINUTE and a.products & b.products for a, b in pairs)
    return Move(older, newer, one.ledger.dated and any(to_the_second))


def _serials(order: Order) -> list[int]:
    """Of the latest export to hold each of its versions."""
    return [version.serial for version in order.versions if not version.from_api]


def _was_judged(held: Held, first_serial: int) -> bool:
    """Whether an earlier import stored it, and so compared it with the others that were there."""
    as_stored = [held.ledger.versions[version.digest] for version in held.order.versions]
    imported_before = any(not version.from_api and 0 < version.serial < first_serial for version in as_stored)
    return imported_before and all(version.state != State.MOVED for version in as_stored)


def _has_new_date(a: Version, b: Version, numbering: Numbering) -> bool:
    """One customer has the id at two times. Any two of these signs make it one order."""
    if a.sent_for != b.sent_for:
        return False
    if max(a.placed_at, b.placed_at) > clock.latest_possible():
        return True
    by_id_alone = numbering is Numbering.UNIQUE or a.from_api or b.from_api
    long_id = numbering is not Numbering.TILL and not could_be_a_counter(a.order_id)
    signs = by_id_alone, long_id, bool(a.products & b.products)
    return sum(signs) >= 2


def _has_new_customer(a: Version, b: Version, numbering: Numbering, dated: bool) -> bool:
    """Two customers have the id. At about one time, any two of these signs make it one order."""
    long_id = numbering is not Numbering.TILL and not could_be_a_counter(a.order_id)
    telling_id, same_product = numbering is Numbering.UNIQUE or long_id, bool(a.products & b.products)
    if not dated:
        return telling_id and same_product
    same_time = a.has_time and a.local_time == b.local_time
    if a.is_near(b) and sum((telling_id, same_product, same_time)) >= 2:
        return True
    # Dates alone cannot agree more closely than by the day, and a storefront may take its time from another event.
    times_are_rough = not (a.has_time and b.has_time) or a.from_api or b.from_api
    return times_are_rough and a.is_same_visit(b) and a.products == b.products
