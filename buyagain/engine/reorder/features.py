"""The one feature function. Training calls it at past cut points and serving calls it now."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.declarations import Need
from buyagain.engine.history import DAY, unpack_words
from buyagain.engine.kernel import Floats, Ints, kernel
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import (
    DAY_PARTS,
    HOUR_LIFTS,
    REORDER_NAMES,
    SUBSTITUTES,
    SWITCH_RATES,
    TIMING_LIFTS,
    WAITS,
    WEEKDAY_LIFTS,
    Feature,
    Statistic,
)
from buyagain.engine.reorder.consumption_features import median_gap_columns, volume_columns
from buyagain.engine.reorder.cooccurrence_features import cooccurrence_columns
from buyagain.engine.reorder.customer_features import (
    UNKNOWN,
    Timeline,
    customer_columns,
    purchase_columns,
    rate_columns,
    timeline,
)

_WIDTH = len(REORDER_NAMES)
_STATISTICS = len(Feature)
_CLOSEST_AMONG = 32  # products of the last order; a bound keeps the cost linear in the history


class ProductTables(NamedTuple):
    """What is known of each product. `rows`, `aisles` and `departments` are by product key, the tables by row."""

    rows: Ints  # 0, the row of defaults, for a product that is newer than the model
    aisles: Ints
    departments: Ints
    statistics: Floats
    vectors: Floats  # of unit length, or zero where the product has none
    substitutes: Ints  # rows; 0 where there are no more
    as_of: int  # the time of the last order that they saw; `END_OF_TIME` where times are made up
    clock: int  # a `Clock`
    quantities: bool  # whether the model was trained on any
    steps: int  # as `steps_for` gives them


class UnknownProductError(LookupError):
    """A history holds a product key that is newer than the tables."""


def candidate_features(history: bytes, at: int, offset: int, tables: ProductTables) -> tuple[Ints, Floats]:
    """The keys of the products bought strictly before `at`, and a row of features for each."""
    return _candidate_features(np.frombuffer(history, np.int32), at, offset, tables)


@kernel
def _candidate_features(words: Ints, at: int, offset: int, tables: ProductTables) -> tuple[Ints, Floats]:
    orders = unpack_words(words, at)
    candidates, keys = renumber(orders.products)
    x = np.zeros((len(keys), _WIDTH), np.float32)
    if len(keys) == 0:
        return keys, x
    rows = look_up(tables.rows, keys)
    past = timeline(orders, candidates, at, offset, tables.clock)
    if not tables.quantities:
        orders.quantities[:] = 1
    customer_columns(x, past)
    rate_columns(x, past)
    purchase_columns(x, past, orders.quantities, orders.prices)
    volume_columns(x, past)
    x[:, Feature.tables_age.value] = tables_age(tables, at)
    _product_columns(x, past, tables.statistics, rows)
    _category_columns(x, past, look_up(tables.aisles, keys), Feature.aisle_rate.value)
    _category_columns(x, past, look_up(tables.departments, keys), Feature.department_rate.value)
    if tables.steps >> Need.MEDIAN_GAP.value & 1:
        median_gap_columns(x, past)
    if tables.steps >> Need.COOCCURRENCE.value & 1:
        cooccurrence_columns(x, past)
    if tables.steps >> Need.REPLACEMENT.value & 1:
        _replacement_columns(x, tables, rows)
    if tables.steps >> Need.EMBEDDINGS.value & 1:
        _embedding_columns(x, past, tables.vectors, rows)
    return keys, x


@kernel
def look_up(table: Ints, keys: Ints) -> Ints:
    values = np.empty(len(keys), np.int32)
    for i, key in enumerate(keys):
        if not 0 <= key < len(table):
            raise UnknownProductError
        values[i] = table[key]
    return values


@kernel
def tables_age(tables: ProductTables, at: int) -> float:
    return max(at / DAY - tables.as_of / DAY, 0)


@kernel
def day_part(hour: float) -> int:
    return int(hour * DAY_PARTS / 24)


@kernel
def wait_class(days: float) -> int:
    """Under 1.5 days, then under 3, 5, 9 and so on, each nearly twice as long."""
    wait, limit = 0, 1.5
    while days >= limit and wait < WAITS - 1:
        wait, limit = wait + 1, limit * 1.85
    return wait


@kernel
def _product_columns(x: Floats, past: Timeline, statistics: Floats, rows: Ints) -> None:
    weekday, part = int(past.weekdays[-1]), day_part(past.hours[-1])
    for c, row in enumerate(rows):
        for column in range(WEEKDAY_LIFTS):
            x[c, _STATISTICS + column] = statistics[row, column]
        x[c, Feature.product_weekday_lift] = statistics[row, WEEKDAY_LIFTS + weekday]
        x[c, Feature.product_hour_lift] = statistics[row, HOUR_LIFTS + part]
        x[c, Feature.product_timing_lift] = statistics[row, TIMING_LIFTS + wait_class(x[c, Feature.days_since_last])]
        paid, usual_price = x[c, Feature.last_price_ratio], statistics[row, Statistic.product_price]
        x[c, Feature.last_price_ratio] = paid / usual_price if paid > 0 and usual_price > 0 else 1
        usual_gap = statistics[row, Statistic.product_gap]
        x[c, Feature.overdue_for_product] = (x[c, Feature.days_since_last] + 1) / (usual_gap + 1)


@kernel
def _category_columns(x: Floats, past: Timeline, categories: Ints, first_column: int) -> None:
    groups, distinct = renumber(categories)
    latest, visits = np.full(len(distinct), -1), np.zeros(len(distinct))
    rates, visits_at_purchase = np.zeros(len(distinct)), np.zeros(len(x))
    for order in range(len(past.starts) - 1):
        for line in range(past.starts[order], past.starts[order + 1]):
            c = past.candidates[line]
            group = groups[c]
            if latest[group] != order:
                latest[group] = order
                visits[group] += 1
                rates[group] += past.recency[order]
            visits_at_purchase[c] = visits[group]
    products, purchases, volumes = np.zeros(len(distinct)), np.zeros(len(distinct)), np.zeros(len(distinct))
    for c, group in enumerate(groups):
        products[group] += 1
        purchases[group] += x[c, Feature.purchases]
        volumes[group] += x[c, Feature.rate_5_orders]
    shift = first_column - Feature.aisle_rate
    for c, group in enumerate(groups):
        x[c, Feature.aisle_rate + shift] = rates[group]
        x[c, Feature.aisle_days_since + shift] = past.ages[latest[group]]
        x[c, Feature.aisle_products + shift] = products[group]
        x[c, Feature.aisle_loyalty + shift] = x[c, Feature.rate_5_orders] / (volumes[group] + 1e-6)
        x[c, Feature.aisle_reorder_share + shift] = 1 - products[group] / purchases[group]
        x[c, Feature.aisle_orders_without + shift] = visits[group] - visits_at_purchase[c]


@kernel
def _replacement_columns(x: Floats, tables: ProductTables, rows: Ints) -> None:
    wanted = np.empty(len(rows) * (1 + SUBSTITUTES), np.int32)
    for c, row in enumerate(rows):
        wanted[c] = row if row else -1 - c  # products newer than the model share row 0
        for rank in range(SUBSTITUTES):
            wanted[len(rows) + c * SUBSTITUTES + rank] = tables.substitutes[row, rank]
    found = renumber(wanted)[0][len(rows) :]
    for c, row in enumerate(rows):
        for rank in range(SUBSTITUTES):
            other = found[c * SUBSTITUTES + rank]
            if other < len(x):
                x[c, Feature.substitutes_rate] += x[other, Feature.rate_5_orders]
                if x[other, Feature.orders_since_last] < x[c, Feature.orders_since_last]:
                    x[c, Feature.replaced] = max(x[c, Feature.replaced], tables.statistics[row, SWITCH_RATES + rank])


@kernel
def _cosines(axes: Floats, direction: Floats, cosines: Floats) -> None:
    """Between a direction and each unit column of `axes`. The inner loop vectorises over candidates."""
    length = np.float32(1e-12)
    for value in direction:
        length += value * value
    cosines[:] = 0
    for axis in range(len(direction)):
        weight = direction[axis] / np.sqrt(length)
        for c in range(len(cosines)):
            cosines[c] += weight * axes[axis, c]


@kernel
def _embedding_columns(x: Floats, past: Timeline, vectors: Floats, rows: Ints) -> None:
    size = vectors.shape[1]
    axes = np.empty((size, len(x)), np.float32)
    usual, last = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for c, row in enumerate(rows):
        weight, in_last = x[c, Feature.rate_5_orders], np.float32(x[c, Feature.orders_since_last] == 0)
        for axis in range(size):
            axes[axis, c] = vectors[row, axis]
            usual[axis] += weight * vectors[row, axis]
            last[axis] += in_last * vectors[row, axis]
    cosines = np.empty(len(x), np.float32)
    for column, direction in ((Feature.like_usual.value, usual), (Feature.like_last_order.value, last)):
        _cosines(axes, direction, cosines)
        for c in range(len(x)):
            x[c, column] = cosines[c]
    x[:, Feature.like_closest_in_last_order.value] = UNKNOWN
    for other in past.candidates[past.starts[-2] :][:_CLOSEST_AMONG]:
        _cosines(axes, vectors[rows[other]].copy(), cosines)
        cosines[other] = UNKNOWN
        for c in range(len(x)):
            x[c, Feature.like_closest_in_last_order] = max(x[c, Feature.like_closest_in_last_order], cosines[c])
