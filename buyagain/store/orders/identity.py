"""Decides which of a customer's versions are one order, and what that order is called.

The result depends on the versions alone, and not on the order in which they arrived. docs/orders.md states the rules.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import count, product
from operator import attrgetter

from buyagain.clock import to_datetime
from buyagain.engine.history import DAY, with_time_of
from buyagain.store.orders.versions import Rank, State, Version

# Where a customer has one id for several orders, the later ones have their time added to it: "17 2026-12-08".
_WITH_TIME = re.compile(r"(.+) (\d{4}-\d\d-\d\d)(T\d\d:\d\d:\d\d)?", re.DOTALL)
# A short id that ends in a number under 1,000. Both Python and polars can read this pattern.
COUNTER_PATTERN = r"^(?:.{0,11}\D)?0*\d{1,3}\D{0,3}$"
_ROOM_FOR_AN_ID = 170  # With its time, an id must stay within the API's limit.


@dataclass(eq=False)
class Order:
    versions: list[Version]
    name: str = ""  # Its id in the API.
    is_repeat: bool = False  # It has no id, and other orders hold the same purchase.
    returned: dict[int, float] = field(default_factory=dict)  # By product key, how much has come back.

    @property
    def latest(self) -> Version:
        return self.versions[0] if len(self.versions) == 1 else max(self.versions, key=self.rank_of)

    def rank_of(self, version: Version) -> Rank:
        """An export with dates alone was still made after the time of day of each order in it."""
        if not (timed := self._timed_twin(version)):
            return version.rank
        if version.state == State.CANCELLED:
            # It may have been made at any time on its last day, and a cancellation wins a tie.
            return version._replace(as_of=version.as_of + DAY - 1).rank
        return version._replace(as_of=max(version.as_of, timed.placed_at)).rank

    @property
    def current(self) -> Version:
        """The latest version. If it has only a date, it takes the time of day from an earlier one."""
        latest = self.latest
        if timed := self._timed_twin(latest):
            packed = with_time_of(latest.packed, timed.packed)
            return latest._replace(placed_at=timed.placed_at, sequence=timed.sequence, packed=packed)
        return latest

    @property
    def is_served(self) -> bool:
        return self.latest.state == State.PLACED and not self.is_repeat

    @property
    def has_id(self) -> bool:
        return any(version.has_id for version in self.versions)

    @property
    def written(self) -> Version | None:
        """A version that the API has put or deleted, if there is one. Any that has a time in its id goes first."""
        written = [one for one in self.versions if one.from_api or one.state == State.DELETED]
        return max(written, key=lambda one: (len(one.order_id), one.rank)) if written else None

    @property
    def api_id(self) -> str | None:
        return written.order_id if (written := self.written) else None

    def is_near(self, version: Version) -> bool:
        return any(version.is_near(own) or version.day == own.previous_day for own in self.versions)

    def is_on(self, day: int | None) -> bool:
        return day is not None and any(day in (own.day, own.previous_day) for own in self.versions)

    def answers_to(self, order_id: str) -> bool:
        if order_id == self.name or any(order_id == own.order_id for own in self.versions):
            return True
        bare_id, day = split_id(order_id)
        return self.is_on(day) and any(bare_id == own.order_id for own in self.versions)

    def _timed_twin(self, version: Version) -> Version | None:
        if len(self.versions) == 1 or version.from_api or version.has_time:
            return None
        timed = (one for one in self.versions if one.has_time and one.day == version.day)
        return max(timed, key=attrgetter("rank"), default=None)


def split_id(order_id: str) -> tuple[str, int | None]:
    """The id without any time that was added to it, and the day of that time."""
    if " " in order_id and (match := _WITH_TIME.fullmatch(order_id)):
        try:
            return match[1], (date.fromisoformat(match[2]) - date(1970, 1, 1)).days
        except ValueError:
            pass
    return order_id, None


def could_be_a_counter(order_id: str) -> bool:
    """Whether the id is like a till's 17 or T2-0017. Any other id is unlikely to be used twice."""
    return bool(re.match(COUNTER_PATTERN, order_id))


def id_with_time(order_id: str, clock_time: int) -> str:
    time = f"{to_datetime(clock_time):%Y-%m-%dT%H:%M:%S}".removesuffix("T00:00:00")
    return f"{order_id[:_ROOM_FOR_AN_ID]} {time}"


def find_orders(customer_id: str, versions: Iterable[Version], dated: bool) -> list[Order]:
    """`dated` says whether the shop's exports have real dates. Without them an id alone identifies an order."""
    by_bare_id = defaultdict(list)
    for version in versions:
        by_bare_id[split_id(version.order_id)[0]].append(version)
    orders = []
    for alike in by_bare_id.values():
        orders += [Order(alike)] if len(alike) == 1 else _orders_of_one_id(alike, dated)
    if dated:
        _mark_repeats(orders)
    _give_names(customer_id, orders)
    return orders


def _orders_of_one_id(versions: list[Version], dated: bool) -> list[Order]:
    by_sender = defaultdict(list)
    for version in sorted(versions, key=attrgetter("placed_at", "order_id", "rank")):
        by_sender[version.sent_for].append(version)
    orders: list[Order] = []
    for sender in sorted(by_sender):
        # Customers who were merged may each have had an order 1. Those are one order only if they look alike.
        earlier = list(orders)
        for order in _orders_of_one_sender(by_sender[sender], dated):
            if twin := next((other for other in earlier if _look_alike(order, other, dated)), None):
                twin.versions += order.versions
                earlier.remove(twin)
            else:
                orders.append(order)
    return orders


def _look_alike(order: Order, other: Order, dated: bool) -> bool:
    for version, theirs in product(order.versions, other.versions):
        same_time = version.is_same_visit(theirs) if dated else version.placed_at == theirs.placed_at
        if not same_time or version.is_from_same_export(theirs):
            continue
        if not version.has_id:
            alike = version.products == theirs.products
        else:
            alike = bool(version.products & theirs.products) or not could_be_a_counter(version.order_id)
        if alike:
            return True
    return False


def _orders_of_one_sender(versions: list[Version], dated: bool) -> list[Order]:
    """The versions are in order of time, and their ids differ at most by a time that was added."""
    from_files: dict[str, list[Version]] = defaultdict(list)
    from_api: dict[str, list[Version]] = defaultdict(list)
    for version in versions:
        is_put = version.from_api and version.state != State.DELETED
        (from_api if is_put else from_files)[version.order_id].append(version)
    bare_id = split_id(versions[0].order_id)[0]
    orders = _split_by_time(from_files.pop(bare_id, []), dated)
    by_day = _OrdersByDay(orders)
    named: dict[str, Order] = {}
    # In the API an id is one order, whatever its date. The same holds for an id that has its time added.
    for order_id, alike in (*sorted(from_files.items()), *sorted(from_api.items())):
        host = named.get(order_id) or _host_for(alike, by_day)
        if not host and order_id == bare_id and by_day.orders and not (dated and by_day.orders[0].has_id):
            host = by_day.orders[0]
        if host:
            host.versions += alike
        else:
            orders.append(host := Order(alike))
        named[order_id] = host
    return orders


def _split_by_time(versions: list[Version], dated: bool) -> list[Order]:
    """A till's receipt numbers start again, so in a file an id means one order only around one time."""
    if not dated or not all(version.has_id for version in versions):
        return [Order(versions)] if versions else []
    orders: list[Order] = []
    for version in versions:
        if order := next((one for one in orders[:-3:-1] if _belongs_to(version, one)), None):
            order.versions.append(version)
        else:
            orders.append(Order([version]))
    for version in versions:
        if version.previous_day is not None:
            first, *others = (one for one in orders if version in one.versions or one.is_on(version.previous_day))
            for other in others:
                first.versions += other.versions
                orders.remove(other)
    return orders


def _belongs_to(version: Version, order: Order) -> bool:
    """Two tills may each have a receipt 17 on one day, so such an id needs the same time or a product in common."""
    near = [other for other in order.versions if version.is_near(other)]
    if not near or not could_be_a_counter(version.order_id) or any(map(version.is_same_visit, near)):
        return bool(near)
    return any(version.products & other.products for other in near) and not any(map(version.is_from_same_export, near))


class _OrdersByDay:
    """Finds the orders around a day without a search, since a till's shared account may have thousands."""

    def __init__(self, orders: Sequence[Order]) -> None:
        self.orders: list[Order] = []
        self._by_day: dict[int, dict[Order, None]] = defaultdict(dict)
        for order in orders:
            self.add(order)

    def add(self, order: Order) -> None:
        self.orders.append(order)
        for version in order.versions:
            self._by_day[version.day][order] = None
            if version.previous_day is not None:
                self._by_day[version.previous_day][order] = None

    def around(self, day: int) -> list[Order]:
        """Those on the day itself come first."""
        return [order for one in (day, day - 1, day + 1) for order in self._by_day.get(one, ())]


def _host_for(versions: list[Version], by_day: _OrdersByDay) -> Order | None:
    """The order from the files that these are versions of: the one at their latest time, or else at an earlier one."""
    named_day = split_id(versions[0].order_id)[1]
    days = [named_day]
    for version in sorted(versions, key=attrgetter("serial"), reverse=True):
        days.append(version.previous_day)
        # An id with its time added names a day. That may be the day in UTC, and so be one off.
        if named_day is None or abs(named_day - version.day) <= 1:
            for order in by_day.around(version.day):
                if order.is_near(version):
                    return order
    return next((order for day in days if day is not None for order in by_day.around(day) if order.is_on(day)), None)


def _mark_repeats(orders: list[Order]) -> None:
    """An order without an id gives way to one that has an id, and never the other way round."""
    without_id = [order for order in orders if not order.has_id]
    if not without_id:
        return
    known = _OrdersByDay([order for order in orders if order.has_id])

    def precedence(order: Order) -> tuple[bool, bool, Rank]:
        return order.latest.state == State.DELETED, order.latest.has_time, order.latest.rank

    for order in sorted(without_id, key=precedence, reverse=True):
        latest = order.latest
        order.is_repeat = latest.state != State.DELETED and _is_repeat(latest, known.around(latest.day))
        if not order.is_repeat:
            known.add(order)


def _is_repeat(version: Version, nearby: list[Order]) -> bool:
    others = [one for order in nearby for one in order.versions if not version.is_from_same_export(one)]
    baskets = [other.products for other in others if version.is_same_visit(other)]
    products = version.products
    if version.serial == 0 and any(_is_read_anew(version, other) for other in others):
        return True
    # Without ids, all the orders of a visit were read as one. With dates alone, that is all those of the day.
    return bool(baskets) and frozenset().union(*(basket for basket in baskets if basket <= products)) == products


def _is_read_anew(migrated: Version, other: Version) -> bool:
    """Revision 1 may have missed a file's order ids and misread its products too, so its time alone must tell."""
    if other.from_api or not other.has_id or other.serial == 0 or other.local_time != migrated.local_time:
        return False
    return migrated.has_time or bool(migrated.products & other.products)


def _give_names(customer_id: str, orders: list[Order]) -> None:
    """Of the orders that share an id, the one that the API knows by it keeps it, or else the earliest."""
    by_id = defaultdict(list)
    for order in orders:
        by_id[order.api_id or max((one.order_id for one in order.versions), key=len)].append(order)

    def claim(order: Order) -> tuple[bool, bool, int, str]:
        merged_in = all(version.sent_for != customer_id for version in order.versions)
        return merged_in, order.api_id is None, order.current.placed_at, order.latest.sent_for

    taken = set(by_id)
    for order_id, rivals in by_id.items():
        first, *others = sorted(rivals, key=claim) if len(rivals) > 1 else rivals
        first.name = order_id
        for order in others:
            name = id_with_time(order_id, order.current.local_time)
            options = (f"{name} ({number})" if number > 1 else name for number in count(1))
            order.name = next(option for option in options if option not in taken)
            taken.add(order.name)
