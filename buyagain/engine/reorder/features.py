"""Builds the reorder model's feature matrix. Training and serving both call this, so their features cannot differ."""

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
    WAIT_BUCKETS,
    WEEKDAY_LIFTS,
    Feature,
    Statistic,
)
from buyagain.engine.reorder.consumption_features import fill_consumption_columns, fill_median_gap_columns
from buyagain.engine.reorder.cooccurrence_features import fill_cooccurrence_columns
from buyagain.engine.reorder.customer_features import (
    ANY_GAP,
    UNKNOWN,
    GapRange,
    Timeline,
    build_timeline,
    fill_customer_columns,
    fill_purchase_columns,
    fill_rate_columns,
)

_FEATURE_COUNT = len(REORDER_NAMES)
_STATISTICS_START = len(Feature)
_STATISTIC_COUNT = len(Statistic)
# A candidate is compared with only this many products of the last order, which keeps the cost linear in the history.
_MAX_COMPARED_PRODUCTS = 32


class ProductTables(NamedTuple):
    """What a model knows about each product.

    `rows`, `aisles` and `departments` are indexed by product key. `statistics`, `vectors` and `substitutes` are indexed
    by the row that `rows` gives.
    """

    rows: Ints  # A product that is newer than the model has row 0, which holds the defaults.
    aisles: Ints
    departments: Ints
    statistics: Floats  # `columns.py` describes the layout of a row.
    vectors: Floats  # The item2vec embeddings. Each has unit length, or is zero if the product has none.
    substitutes: Ints  # The rows of the products that customers switch to, padded with 0.
    as_of: int  # The time of the last order that the tables count, or `END_OF_TIME` if orders have no real dates.
    clock: int  # A `Clock`.
    quantities: bool  # Whether the training data had quantities. If it had none, all quantities are read as 1.
    steps: int  # The optional steps to run, as the bit mask that `steps_for` returns.
    gaps: GapRange = ANY_GAP


class UnknownProductError(LookupError):
    """A history holds a product key that is newer than the tables."""


def candidate_features(history: bytes, at: int, offset: int, tables: ProductTables) -> tuple[Ints, Floats]:
    """Returns the keys of the products bought strictly before `at`, and a row of features for each.

    The products are in order of first purchase. `offset` is the minutes that the shop's clock is ahead of UTC at `at`.
    """
    return _candidate_features(np.frombuffer(history, np.int32), at, offset, tables)


@kernel
def _candidate_features(words: Ints, at: int, offset: int, tables: ProductTables) -> tuple[Ints, Floats]:
    orders = unpack_words(words, at)
    candidate_of_line, keys = renumber(orders.products)
    x = np.zeros((len(keys), _FEATURE_COUNT), np.float32)
    if len(keys) == 0:
        return keys, x
    rows = look_up(tables.rows, keys)
    past = build_timeline(orders, candidate_of_line, at, offset, tables.clock, tables.gaps)
    if not tables.quantities:
        orders.quantities[:] = 1

    # The order matters, because the later steps read columns that the first three fill.
    fill_customer_columns(x, past)
    fill_rate_columns(x, past)
    fill_purchase_columns(x, past, orders.quantities, orders.prices)
    fill_consumption_columns(x, past)
    x[:, Feature.tables_age.value] = tables_age(tables, at)
    _fill_product_columns(x, past, tables.statistics, rows)
    _fill_category_columns(x, past, look_up(tables.aisles, keys), Feature.aisle_rate.value)
    _fill_category_columns(x, past, look_up(tables.departments, keys), Feature.department_rate.value)

    if tables.steps & (1 << Need.MEDIAN_GAP.value):
        fill_median_gap_columns(x, past)
    if tables.steps & (1 << Need.COOCCURRENCE.value):
        fill_cooccurrence_columns(x, past)
    if tables.steps & (1 << Need.REPLACEMENT.value):
        _fill_replacement_columns(x, tables, rows)
    if tables.steps & (1 << Need.EMBEDDINGS.value):
        _fill_embedding_columns(x, past, tables.vectors, rows)
    return keys, x


@kernel
def look_up(table: Ints, keys: Ints) -> Ints:
    """Returns `table[keys]` with a bounds check, which Numba's own indexing does not have."""
    values = np.empty(len(keys), np.int32)
    for i, key in enumerate(keys):
        if not 0 <= key < len(table):
            raise UnknownProductError
        values[i] = table[key]
    return values


@kernel
def tables_age(tables: ProductTables, at: int) -> float:
    """Returns the days since the last order that the tables count, or 0 for an earlier time."""
    return max(at / DAY - tables.as_of / DAY, 0)


@kernel
def day_part(hour: float) -> int:
    """Returns which of the day's `DAY_PARTS` equal parts an hour falls in."""
    return int(hour * DAY_PARTS / 24)


@kernel
def wait_bucket(days: float) -> int:
    """Buckets the days since a purchase. The first bucket ends at 1.5 days, and each limit is 1.85 times the last."""
    bucket, limit = 0, 1.5
    while days >= limit and bucket < WAIT_BUCKETS - 1:
        bucket += 1
        limit *= 1.85
    return bucket


@kernel
def _fill_product_columns(x: Floats, past: Timeline, statistics: Floats, rows: Ints) -> None:
    weekday = int(past.weekdays[-1])
    part_of_day = day_part(past.hours[-1])
    for candidate, row in enumerate(rows):
        for statistic in range(_STATISTIC_COUNT):
            x[candidate, _STATISTICS_START + statistic] = statistics[row, statistic]

        days_since_last = x[candidate, Feature.days_since_last]
        x[candidate, Feature.product_weekday_lift] = statistics[row, WEEKDAY_LIFTS + weekday]
        x[candidate, Feature.product_hour_lift] = statistics[row, HOUR_LIFTS + part_of_day]
        x[candidate, Feature.product_timing_lift] = statistics[row, TIMING_LIFTS + wait_bucket(days_since_last)]
        usual_gap = statistics[row, Statistic.product_gap]
        x[candidate, Feature.overdue_for_product] = (days_since_last + 1) / (usual_gap + 1)

        last_price = x[candidate, Feature.last_price_ratio]  # `fill_purchase_columns` left the price here.
        usual_price = statistics[row, Statistic.product_price]
        x[candidate, Feature.last_price_ratio] = last_price / usual_price if last_price > 0 and usual_price > 0 else 1


@kernel
def _fill_category_columns(x: Floats, past: Timeline, category_codes: Ints, first_column: int) -> None:
    """Fills the six aisle columns or the six department columns, whichever start at `first_column`."""
    categories, distinct = renumber(category_codes)
    category_count = len(distinct)

    # A visit is an order that holds any product of the category.
    last_visit = np.full(category_count, -1)
    visits = np.zeros(category_count)
    visit_rates = np.zeros(category_count)
    visits_at_last_purchase = np.zeros(len(x))
    for order in range(len(past.starts) - 1):
        for line in range(past.starts[order], past.starts[order + 1]):
            candidate = past.candidates[line]
            category = categories[candidate]
            if last_visit[category] != order:
                last_visit[category] = order
                visits[category] += 1
                visit_rates[category] += past.recency_weights[order]
            visits_at_last_purchase[candidate] = visits[category]

    products = np.zeros(category_count)
    purchases = np.zeros(category_count)
    rate_sums = np.zeros(category_count)
    for candidate, category in enumerate(categories):
        products[category] += 1
        purchases[category] += x[candidate, Feature.purchases]
        rate_sums[category] += x[candidate, Feature.rate_5_orders]

    shift = first_column - Feature.aisle_rate
    for candidate, category in enumerate(categories):
        loyalty = x[candidate, Feature.rate_5_orders] / (rate_sums[category] + 1e-6)
        x[candidate, Feature.aisle_rate + shift] = visit_rates[category]
        x[candidate, Feature.aisle_days_since + shift] = past.ages[last_visit[category]]
        x[candidate, Feature.aisle_products + shift] = products[category]
        x[candidate, Feature.aisle_loyalty + shift] = loyalty
        x[candidate, Feature.aisle_reorder_share + shift] = 1 - products[category] / purchases[category]
        x[candidate, Feature.aisle_orders_without + shift] = visits[category] - visits_at_last_purchase[candidate]


@kernel
def _fill_replacement_columns(x: Floats, tables: ProductTables, rows: Ints) -> None:
    """Fills the columns about a candidate's substitutes that the customer has also bought."""
    # Renumbering the candidates' rows followed by their substitutes' rows finds each substitute among the candidates.
    candidate_count = len(rows)
    all_rows = np.empty(candidate_count * (1 + SUBSTITUTES), np.int32)
    for candidate, row in enumerate(rows):
        # Row 0 is both the padding and the row of every product newer than the model, so those get unique negatives.
        all_rows[candidate] = row if row else -1 - candidate
        for rank in range(SUBSTITUTES):
            all_rows[candidate_count + candidate * SUBSTITUTES + rank] = tables.substitutes[row, rank]
    numbers, _ = renumber(all_rows)
    substitutes = numbers[candidate_count:]

    for candidate, row in enumerate(rows):
        for rank in range(SUBSTITUTES):
            substitute = substitutes[candidate * SUBSTITUTES + rank]
            if substitute >= candidate_count:
                continue
            x[candidate, Feature.substitutes_rate] += x[substitute, Feature.rate_5_orders]
            if x[substitute, Feature.orders_since_last] < x[candidate, Feature.orders_since_last]:
                switch_rate = tables.statistics[row, SWITCH_RATES + rank]
                x[candidate, Feature.replaced] = max(x[candidate, Feature.replaced], switch_rate)


@kernel
def _write_cosines(embeddings: Floats, direction: Floats, cosines: Floats) -> None:
    """Writes into `cosines` the cosine between `direction` and each unit-length column of `embeddings`."""
    squared_norm = np.float32(1e-12)
    for value in direction:
        squared_norm += value * value
    cosines[:] = 0
    for axis in range(len(direction)):
        weight = direction[axis] / np.sqrt(squared_norm)
        for candidate in range(len(cosines)):
            cosines[candidate] += weight * embeddings[axis, candidate]


@kernel
def _fill_embedding_columns(x: Floats, past: Timeline, vectors: Floats, rows: Ints) -> None:
    dimensions = vectors.shape[1]
    # This is transposed, so that the inner loop of `_write_cosines` runs over candidates and is vectorised.
    embeddings = np.empty((dimensions, len(x)), np.float32)
    customer_vector = np.zeros(dimensions, np.float32)
    last_order_vector = np.zeros(dimensions, np.float32)
    for candidate, row in enumerate(rows):
        rate = x[candidate, Feature.rate_5_orders]
        in_last_order = np.float32(x[candidate, Feature.orders_since_last] == 0)
        for axis in range(dimensions):
            embeddings[axis, candidate] = vectors[row, axis]
            customer_vector[axis] += rate * vectors[row, axis]
            last_order_vector[axis] += in_last_order * vectors[row, axis]

    cosines = np.empty(len(x), np.float32)
    _write_cosines(embeddings, customer_vector, cosines)
    for candidate in range(len(x)):
        x[candidate, Feature.like_usual] = cosines[candidate]
    _write_cosines(embeddings, last_order_vector, cosines)
    for candidate in range(len(x)):
        x[candidate, Feature.like_last_order] = cosines[candidate]

    closest = Feature.like_closest_in_last_order.value
    x[:, closest] = UNKNOWN
    last_order = past.candidates[past.starts[-2] :]
    for other in last_order[:_MAX_COMPARED_PRODUCTS]:
        # The copy is writable like the two vectors above, so Numba compiles `_write_cosines` only once.
        _write_cosines(embeddings, vectors[rows[other]].copy(), cosines)
        cosines[other] = UNKNOWN  # A product is not compared with itself.
        for candidate in range(len(x)):
            x[candidate, closest] = max(x[candidate, closest], cosines[candidate])
