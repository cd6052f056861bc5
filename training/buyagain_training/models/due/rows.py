"""Makes the hazard models' training rows, from snapshots of customers at random moments.

A snapshot gives a row for each interval until the event has happened. An interval that reaches past the end of the data
is censored: it gives no row, whether or not the event is known to fall in it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from buyagain.engine.due.columns import ORDER_EDGES, PRODUCT_EDGES, OrderFeature, ProductFeature
from buyagain.engine.due.model import SHORTLIST, DueModel
from buyagain.engine.due.orders import Population, order_rows
from buyagain.engine.due.products import fill_interval_columns, product_rows
from buyagain.engine.history import DAY, Orders, unpack
from buyagain.engine.kernel import Floats, Ints, Longs, Mask, kernel
from buyagain.engine.reorder.features import ProductTables
from buyagain_training.data.dataset import Dataset
from buyagain_training.presets import DueParams

_MIN_DAYS_APART = 4  # Snapshots that are closer together would only repeat each other.
_AT_30_DAYS = int(ORDER_EDGES.searchsorted(30))
_MAX_YEARS = 3  # Older habits say little of today's.
_MIN_KEEP_PROBABILITY = 0.04
_ALWAYS_KEPT = 0.4  # A product's row is always kept if it is bought about so many times a week.


class HazardRows(NamedTuple):
    x: Floats
    happened: Mask
    snapshot_times: Longs
    known_at: Longs  # When the row's interval ended.

    def only(self, kept: Mask) -> "HazardRows":
        return HazardRows(self.x[kept], self.happened[kept], self.snapshot_times[kept], self.known_at[kept])


class Snapshot(NamedTuple):
    customer: int
    at: int
    past: Orders
    offset: int
    next_order: int  # Its index in the dataset. It is another customer's if this one has no further order.


def snapshot_at(dataset: Dataset, customer: int, at: int) -> Snapshot:
    """The customer must have an earlier order. The shop's clock is taken to be as it was at their last."""
    past = unpack(dataset.histories[customer], at)
    return Snapshot(customer, at, past, int(past.offsets[-1]), int(dataset.first_orders[customer]) + len(past.times))


def _snapshots(dataset: Dataset, start: int, end: int, per_order: float, most: int) -> Iterator[Snapshot]:
    """Yields moments drawn evenly from all the time that customers have been customers, between the two times."""
    first_times = dataset.orders.times[dataset.first_orders[:-1]]
    spans = np.maximum(end - np.maximum(first_times + 1, max(start, end - _MAX_YEARS * 365 * DAY)), 0) / DAY
    order_count = int((dataset.orders.times < end).sum())
    count = min(int(spans.sum() / _MIN_DAYS_APART), int(per_order * order_count), most)
    if not count:
        return
    random = np.random.default_rng(0)
    active = np.flatnonzero(spans)
    # Even steps cover every customer's time better than independent draws, and the jitter varies the hour and weekday.
    positions = (np.arange(count) + random.random(count)) * (spans[active].sum() / count)
    bounds = spans[active].cumsum()
    places = np.minimum(bounds.searchsorted(positions), len(active) - 1)
    days_before_end = np.clip(bounds[places] - positions, 0, spans[active[places]])
    times = np.maximum(end - (days_before_end * DAY).astype(np.int64), first_times[active[places]] + 1)
    for index in random.permutation(count).tolist():
        yield snapshot_at(dataset, int(active[places[index]]), int(times[index]))


def _gather(blocks: Iterator[tuple[Floats, Mask, int, Longs]], width: int, max_rows: int) -> HazardRows:
    """Joins blocks of rows, labels, the snapshot's time and the intervals' ends, until there are enough."""
    taken, row_count = [(np.zeros((0, width), np.float32), np.zeros(0, np.bool_), 0, np.zeros(0, np.int64))], 0
    for block in blocks:
        taken.append(block)
        row_count += len(block[0])
        if row_count >= max_rows:
            break
    xs, labels, times, ends = zip(*taken, strict=True)
    snapshot_times = np.repeat(times, list(map(len, xs)))
    return HazardRows(np.concatenate(xs), np.concatenate(labels), snapshot_times, np.concatenate(ends))


def rows_for_orders(dataset: Dataset, population: Population, end: int, params: DueParams) -> HazardRows:
    edges, times = (ORDER_EDGES * DAY).astype(np.int64), dataset.orders.times
    snapshots = _snapshots(dataset, int(times.min()), end, params.snapshots_per_order, params.max_rows // 2)

    def blocks() -> Iterator[tuple[Floats, Mask, int, Longs]]:
        for customer, at, past, offset, next_order in snapshots:
            next_time = times[next_order] if next_order < dataset.first_orders[customer + 1] else end
            bounds = at + edges
            count = min(bounds[:-1].searchsorted(next_time, "right"), bounds[1:].searchsorted(end, "right"))
            ends = bounds[1 : count + 1]
            yield order_rows(past, at, offset, population)[:count].copy(), next_time < ends, at, ends

    return _gather(blocks(), len(OrderFeature), params.max_rows)


def rows_for_products(
    dataset: Dataset,
    model: DueModel,
    table_times: Sequence[int],
    tables_at: Callable[[int], ProductTables],
    end: int,
    params: DueParams,
) -> HazardRows:
    """Each snapshot reads the latest product tables that were computed before it, at one of `table_times`.

    It gives rows for the first interval and for one later one. Most products are bought so seldom that they teach
    little, so they are sampled. That needs no weights, because it depends on the features alone.
    """
    random, goods = np.random.default_rng(0), dataset.catalogue.recommendable
    edges = (PRODUCT_EDGES * DAY).astype(np.int64).tolist()
    snapshots = _snapshots(dataset, table_times[0], end, params.snapshots_per_order / 3, params.max_rows // 4)

    def blocks() -> Iterator[tuple[Floats, Mask, int, Longs]]:
        for customer, at, past, offset, next_order in snapshots:
            intervals = [one for one in (0, int(random.integers(1, len(edges) - 1))) if at + edges[one + 1] <= end]
            if not intervals:
                continue
            timing = model.timing(past, at, offset)
            tables = tables_at(max([table_times[0], *(time for time in table_times if time <= at)]))
            keys, x = product_rows(past, at, timing.customer, tables, goods, SHORTLIST)
            weekly = np.exp(x[:, ProductFeature.log_share]) * (7 / 30 * timing.hazards[_AT_30_DAYS])
            kept = random.random(len(keys)) < np.maximum(weekly / _ALWAYS_KEPT, _min_keep_probability(len(keys)))
            next_times = next_purchases(dataset.orders, next_order, dataset.first_orders[customer + 1], keys[kept], end)
            for interval in intervals:
                waiting = next_times >= at + edges[interval]
                rows, interval_end = x[kept][waiting], at + edges[interval + 1]
                fill_interval_columns(rows, interval, timing.hazards)
                yield rows, next_times[waiting] < interval_end, at, np.full(len(rows), interval_end)

    return _gather(blocks(), len(ProductFeature), params.max_rows)


def _min_keep_probability(product_count: int) -> float:
    """Where customers buy few products, there is room for all their rows."""
    return max(_MIN_KEEP_PROBABILITY, 4 / max(product_count, 1))


@kernel
def next_purchases(orders: Orders, first: int, last: int, keys: Ints, end: int) -> Longs:
    """Returns when each product is first bought in the orders `first:last`, or `end` if that is earlier."""
    times = np.full(len(keys), end)
    for order in range(first, last):
        for line in range(orders.starts[order], orders.starts[order + 1]):
            for place in range(len(keys)):
                if keys[place] == orders.products[line]:
                    times[place] = min(times[place], orders.times[order])
    return times
