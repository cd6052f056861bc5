"""Seeded random products and histories as plain objects, and their conversion to the engine's arrays.

The plain twins read the objects and the kernels read the arrays, so a comparison also checks the tables' layout.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone
from random import Random
from typing import NamedTuple

import numpy as np

from buyagain.clock import to_engine_time
from buyagain.engine.history import END_OF_TIME, Orders, pack
from buyagain.engine.kernel import frozen
from buyagain.engine.reorder.columns import REORDER_NAMES, Clock, Statistic, steps_for
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.suggestions.item_graph import Availability, Demand, ItemGraph

LINKS_BY_KIND = {"rules": 24, "peers": 20, "neighbours": 10, "follows": 8, "switches": 4}


@dataclass(eq=False)
class Item:
    key: int  # This is 0 for a product that the model knows and the catalogue no longer has.
    row: int  # This is 0 for a product that is newer than the model.
    aisle: int
    department: int
    offered: bool
    statistics: dict[str, float] = field(repr=False)
    demand: dict[str, float] = field(repr=False)
    weekday_lifts: list[float] = field(repr=False)
    hour_lifts: list[float] = field(repr=False)  # There is one for each three hours.
    wait_lifts: list[float] = field(repr=False)
    embedding: np.ndarray = field(repr=False)
    factors: np.ndarray = field(repr=False)
    links: dict[str, dict["Item", float]] = field(repr=False)  # For each kind of link, each target's strength.


class Line(NamedTuple):
    quantity: float
    price: float | None


class Order(NamedTuple):
    placed: datetime
    lines: dict[Item, Line]  # These are in cart order.


class Request(NamedTuple):
    orders: list[Order]
    at: datetime
    clock: Clock
    use_quantities: bool
    tables_as_of: datetime | None


class Shop:
    """A catalogue and a model's tables that do not quite match it, as happens between two trainings."""

    def __init__(self, seed=0, known=400, removed=10, newer=20):
        random = Random(seed)
        self.by_row = [_random_item(random, row) for row in range(known + 1)]
        default, modelled = self.by_row[0], self.by_row[1:]
        default.embedding, default.factors = np.zeros_like(default.embedding), np.zeros_like(default.factors)
        default.offered = False
        for item in modelled:
            # Links lead to nearby rows, so that a customer's products are often linked to each other.
            nearby = [other for other in modelled if 0 < abs(other.row - item.row) <= 30]
            for kind, max_count in LINKS_BY_KIND.items():
                targets = random.sample(nearby, random.choice([0, max_count // 2, max_count, max_count]))
                item.links[kind] = {target: random.uniform(0.01, 0.5) for target in targets}
        for item in modelled[:removed]:
            item.offered = False
        self.newer = [replace(default, aisle=1 + number % 12, department=1, offered=True) for number in range(newer)]
        self.catalogue = random.sample(modelled[removed:] + self.newer, known - removed + newer)
        for key, item in enumerate(self.catalogue, 1):
            item.key = key
        self.popular = random.sample(modelled, known * 7 // 8)
        self._build_arrays()

    def _build_arrays(self):
        by_key = [self.by_row[0], *self.catalogue]
        self._product_arrays = (
            _array([item.row for item in by_key], np.int32),
            _array([item.aisle for item in by_key], np.int32),
            _array([item.department for item in by_key], np.int32),
            _array([_statistics_row(item) for item in self.by_row], np.float32),
            _array([item.embedding for item in self.by_row], np.float32),
            _array([_link_rows(item, ["switches"]) for item in self.by_row], np.int32),
        )
        self.graph = ItemGraph(
            _array([[item.demand[name] for name in Demand.names()] for item in self.by_row], np.float32),
            _array([_link_rows(item, LINKS_BY_KIND) for item in self.by_row], np.int32),
            _array([_link_strengths(item, LINKS_BY_KIND) for item in self.by_row], np.float32),
            _array([item.factors for item in self.by_row], np.float32),
            _array([item.row for item in self.popular], np.int32),
        )
        self.availability = Availability(
            _array([item.key for item in self.by_row], np.int32), _array([item.offered for item in by_key], np.bool_)
        )

    def tables(self, request):
        as_of = to_engine_time(request.tables_as_of, None)[0] if request.tables_as_of else END_OF_TIME
        steps = steps_for(REORDER_NAMES)
        return ProductTables(*self._product_arrays, as_of, int(request.clock), request.use_quantities, steps)

    def items(self, keys):
        return [self.catalogue[key - 1] for key in keys]

    def related_items(self, random, count):
        """Returns products that are often linked to each other, sometimes with two that are newer than the model."""
        centre = random.randrange(len(self.by_row))
        nearest = sorted((item for item in self.catalogue if item.row), key=lambda item: abs(item.row - centre))
        return random.sample(nearest[: count + 10], count) + random.sample(self.newer, random.choice([0, 0, 2]))


def _random_item(random, row):
    def numbers(count):
        return [random.uniform(0.1, 2) for _ in range(count)]

    def vector(dimensions):
        is_missing = random.random() < 0.15
        return np.array([0 if is_missing else random.gauss(0, 1) for _ in range(dimensions)], float)

    statistics = dict(zip(Statistic.names(), numbers(len(Statistic)), strict=True))
    statistics["product_price"] = random.choice([-1, 2.5, 4, 9])
    embedding, aisle = vector(6), random.randrange(13)
    return Item(
        key=0,
        row=row,
        aisle=aisle,
        department=aisle % 4,
        offered=random.random() < 0.9,
        statistics=statistics,
        demand={name: random.uniform(0.001, 0.2) for name in Demand.names()},
        weekday_lifts=numbers(7),
        hour_lifts=numbers(8),
        wait_lifts=numbers(8),
        embedding=embedding / (np.linalg.norm(embedding) or 1),
        factors=vector(5),
        links={kind: {} for kind in LINKS_BY_KIND},
    )


def _array(values, dtype):
    return frozen(np.array(values, dtype))


def _padded(values, kind):
    return [*values, *[0] * (LINKS_BY_KIND[kind] - len(values))]


def _link_rows(item, kinds):
    return [row for kind in kinds for row in _padded([target.row for target in item.links[kind]], kind)]


def _link_strengths(item, kinds):
    return [strength for kind in kinds for strength in _padded(item.links[kind].values(), kind)]


def _statistics_row(item):
    statistics = [item.statistics[name] for name in Statistic.names()]
    return [*statistics, *item.weekday_lifts, *item.hour_lifts, *item.wait_lifts, *_link_strengths(item, ["switches"])]


def random_request(random, items, order_count, max_size):
    """Returns a history of the items, with gaps from minutes to months and a clock that changes for the summer."""
    has_amounts = random.random() < 0.7
    winter_offset = timedelta(minutes=random.choice([0, -480, 345]))

    def later(time):
        max_days = random.choice([0.2, 3, 10, 10, 30, 200])
        time += timedelta(seconds=random.randrange(60, int(max_days * 86_400)))
        return time.astimezone(timezone(winter_offset + timedelta(hours=4 <= time.month <= 10)))

    def line():
        if not has_amounts:
            return Line(1, None)
        return Line(random.choice([1, 1, 2, 0.5, 6]), random.choice([None, 0, 1.5, 3, 8]))

    time, orders = datetime(2023, 1, 1, tzinfo=UTC), []
    for _ in range(order_count):
        time = later(time)
        size = random.randint(1, min(max_size, len(items)))
        orders.append(Order(time, {item: line() for item in random.sample(items, size)}))
    at = later(time)
    tables_as_of = random.choice([None, at + timedelta(days=random.uniform(-40, 10))])
    clock = random.choice([Clock.hours, Clock.hours, Clock.days, Clock.sequence])
    return Request(orders, at, clock, random.random() < 0.8, tables_as_of)


def packed_history(orders):
    times = [to_engine_time(order.placed, None) for order in orders]
    lines = [(item, line) for order in orders for item, line in order.lines.items()]
    columns = Orders(
        times=np.array([time for time, _ in times], np.int64),
        offsets=np.array([offset for _, offset in times], np.int32),
        starts=np.cumsum([0, *(len(order.lines) for order in orders)]),
        products=keys_of(item for item, _ in lines),
        quantities=np.array([line.quantity for _, line in lines], np.float32),
        prices=np.array([np.nan if line.price is None else line.price for _, line in lines], np.float32),
    )
    return b"".join(pack(columns))


def keys_of(items):
    return np.array([item.key for item in items], np.int32)
