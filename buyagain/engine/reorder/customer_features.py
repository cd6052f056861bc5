"""The feature columns that come from the customer's own orders alone."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.history import DAY, Orders, local_day, weekday_and_hour
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, kernel
from buyagain.engine.reorder.columns import CUSTOMER_COLUMNS, Clock, Feature

UNKNOWN = -1.0  # the forest kernel takes sentinels, not NaN

_RECENT = 5  # orders
_RATES = int(Feature.rate)
_RATE_COUNT = Feature.purchases - Feature.rate


class Timeline(NamedTuple):
    """A history seen from the time of a request. `ages`, `weekdays` and `hours` end with the request's."""

    starts: Longs
    candidates: Ints  # each line's row in the feature matrix
    ages: Doubles  # days before the request
    weekdays: Doubles
    hours: Doubles
    recency: Doubles  # weights that sum to 1 and fall by a fifth with each older order


@kernel
def timeline(orders: Orders, candidates: Ints, at: int, offset: int, clock: int) -> Timeline:
    count = len(orders.times)
    ages, weekdays, hours = np.zeros(count + 1), np.zeros(count + 1), np.zeros(count + 1)
    recency = np.zeros(count)
    weekdays[count], hours[count] = weekday_and_hour(at, offset)
    weight = 0.2 / (1 - 0.8**count)
    for order in range(count - 1, -1, -1):
        ages[order] = (at - orders.times[order]) / DAY
        weekdays[order], hours[order] = weekday_and_hour(orders.times[order], orders.offsets[order])
        recency[order] = weight
        weight *= 0.8
        if clock == Clock.days:
            ages[order] = max(local_day(at, offset) - local_day(orders.times[order], orders.offsets[order]), 0)
        elif clock == Clock.sequence:
            ages[order] = count - order
    if clock != Clock.hours:
        hours[:] = 0
    if clock == Clock.sequence:
        weekdays[:] = 0
    return Timeline(orders.starts, candidates, ages, weekdays, hours, recency)


@kernel
def size_of(past: Timeline, order: int) -> int:
    size: int = past.starts[order + 1] - past.starts[order]
    return size


@kernel
def _apart(a: float, b: float, period: float) -> float:
    return min(abs(a - b), period - abs(a - b))


@kernel
def customer_columns(x: Floats, past: Timeline) -> None:
    row, count, ages = x[0], len(past.recency), past.ages
    mean_gap = (ages[0] - ages[count - 1]) / max(count - 1, 1)
    row[Feature.orders] = count
    row[Feature.tenure] = ages[0]
    row[Feature.gap] = ages[count - 1]
    row[Feature.previous_gap] = ages[count - 2] - ages[count - 1] if count > 1 else UNKNOWN
    row[Feature.mean_gap] = mean_gap if count > 1 else UNKNOWN
    row[Feature.gap_ratio] = (ages[count - 1] + 1) / (mean_gap + 1) if count > 1 else UNKNOWN
    row[Feature.weekday] = past.weekdays[count]
    row[Feature.hour] = np.floor(past.hours[count])
    row[Feature.hours_from_last] = np.rint(_apart(past.hours[count], past.hours[count - 1], 24.0))
    row[Feature.distinct_products] = len(x)
    row[Feature.mean_size] = len(past.candidates) / count
    row[Feature.last_size] = past.starts[count] - past.starts[count - 1]
    _reorder_columns(row, past, len(x))
    for c in range(1, len(x)):
        for column in range(CUSTOMER_COLUMNS):
            x[c, column] = row[column]


@kernel
def _reorder_columns(row: Floats, past: Timeline, candidates: int) -> None:
    count, latest = len(past.recency), np.full(candidates, -2)
    carried = nones = 0
    share = recent_size = recent_share = recent_reorders = recent_nones = 0.0
    for order in range(count):
        size, weight, reorders = size_of(past, order), past.recency[order], 0
        for line in range(past.starts[order], past.starts[order + 1]):
            c = past.candidates[line]
            reorders += latest[c] >= 0
            carried += latest[c] == order - 1
            latest[c] = order
        share = reorders / size
        recent_size += weight * size
        recent_share += weight * share
        recent_reorders += weight * reorders
        if order > 0 and reorders == 0:
            nones += 1
            recent_nones += weight
    row[Feature.recent_size] = recent_size
    # A first order cannot hold a reorder, so it counts in none of these.
    known, lines, later = count > 1, len(past.candidates), 1 - past.recency[0]
    row[Feature.reorder_share] = (lines - candidates) / (lines - past.starts[1]) if known else UNKNOWN
    row[Feature.recent_reorder_share] = recent_share / later if known else UNKNOWN
    row[Feature.last_reorder_share] = share if known else UNKNOWN
    row[Feature.recent_reorders] = recent_reorders / later if known else UNKNOWN
    row[Feature.carry_over] = carried / past.starts[count - 1] if known else UNKNOWN
    row[Feature.none_rate] = nones / (count - 1) if known else UNKNOWN
    row[Feature.recent_none_rate] = recent_nones / later if known else UNKNOWN


@kernel
def _order_weights(past: Timeline) -> Doubles:
    """[order, rate]: how much each order counts towards each rate, before scaling."""
    count, ages = len(past.recency), past.ages
    weights = np.empty((count, _RATE_COUNT))
    quick = slow = 1.0
    for order in range(count - 1, -1, -1):
        older = ages[order] - ages[count - 1]
        hours_apart = _apart(past.hours[order], past.hours[count], 24.0)
        days_apart = _apart(past.weekdays[order], past.weekdays[count], 7.0)
        gap = ages[order - 1] - ages[order] if order else ages[count - 1]
        similarity = (min(gap, ages[count - 1]) + 2) / (max(gap, ages[count - 1]) + 2)
        weights[order, Feature.rate - _RATES] = 1
        weights[order, Feature.rate_2_orders - _RATES] = quick
        weights[order, Feature.rate_5_orders - _RATES] = past.recency[order]
        weights[order, Feature.rate_15_orders - _RATES] = slow
        weights[order, Feature.rate_14_days - _RATES] = np.exp2(-older / 14)
        weights[order, Feature.rate_60_days - _RATES] = np.exp2(-older / 60)
        weights[order, Feature.rate_at_hour - _RATES] = slow / (1 + hours_apart**2 / 4)
        weights[order, Feature.rate_on_weekday - _RATES] = slow / (1 + 2 * days_apart)
        weights[order, Feature.rate_in_small_orders - _RATES] = slow / size_of(past, order)
        weights[order, Feature.rate_in_large_orders - _RATES] = slow * size_of(past, order)
        weights[order, Feature.rate_after_like_gap - _RATES] = slow * similarity**2
        weights[order, Feature.rate_in_season - _RATES] = 1 / (
            1 + (_apart(ages[order] % 365.25, 0.0, 365.25) / 20) ** 2
        )
        quick *= 1 / 2
        slow *= 14 / 15
    return weights


@kernel
def rate_columns(x: Floats, past: Timeline) -> None:
    weights, totals = _order_weights(past), np.zeros(_RATE_COUNT)
    for order in range(len(weights)):
        for rate in range(_RATE_COUNT):
            totals[rate] += weights[order, rate]
    shares = np.empty(_RATE_COUNT, np.float32)
    for order in range(len(weights)):
        for rate in range(_RATE_COUNT):
            shares[rate] = weights[order, rate] / totals[rate]
        for line in range(past.starts[order], past.starts[order + 1]):
            c = past.candidates[line]
            for rate in range(_RATE_COUNT):
                x[c, _RATES + rate] += shares[rate]
    size = total = 0.0
    for order in range(len(weights)):
        weight = weights[order, Feature.rate_at_hour - _RATES] * weights[order, Feature.rate_on_weekday - _RATES]
        weight *= weights[order, Feature.rate_after_like_gap - _RATES] ** 0.5
        size += weight * np.log(size_of(past, order))
        total += weight
    x[:, Feature.size_at_this_time.value] = np.exp(size / total)
    best = np.float32(0)
    for c in range(len(x)):
        best = max(best, x[c, Feature.rate_5_orders])
    for c in range(len(x)):
        x[c, Feature.rate_against_best] = x[c, Feature.rate_5_orders] / best


@kernel
def purchase_columns(x: Floats, past: Timeline, quantities: Floats, prices: Floats) -> None:
    count = len(past.recency)
    for order in range(count):
        start, size = past.starts[order], size_of(past, order)
        age, orders_since = past.ages[order], count - 1 - order
        for position in range(size):
            c = past.candidates[start + position]
            if x[c, Feature.purchases] == 0:
                x[c, Feature.orders_since_first], x[c, Feature.days_since_first] = orders_since, age
                x[c, Feature.days_since_previous] = x[c, Feature.own_longest_gap] = UNKNOWN
                x[c, Feature.own_last_gap] = UNKNOWN
            else:
                gap = x[c, Feature.days_since_last] - age
                x[c, Feature.days_since_previous] = x[c, Feature.days_since_last]
                x[c, Feature.own_last_gap] = gap
                x[c, Feature.own_longest_gap] = max(x[c, Feature.own_longest_gap], gap)
            unbroken = x[c, Feature.orders_since_last] == orders_since + 1
            x[c, Feature.streak] = x[c, Feature.streak] * unbroken + 1
            x[c, Feature.longest_streak] = max(x[c, Feature.longest_streak], x[c, Feature.streak])
            x[c, Feature.purchases] += 1
            x[c, Feature.recent_purchases] += orders_since < _RECENT
            x[c, Feature.orders_since_last], x[c, Feature.days_since_last] = orders_since, age
            x[c, Feature.mean_cart_position] += (position + 0.5) / size
            x[c, Feature.last_cart_position], x[c, Feature.last_order_size] = position, size
            x[c, Feature.last_quantity] = quantities[start + position]
            x[c, Feature.mean_quantity] += quantities[start + position]
            if not np.isnan(prices[start + position]):  # the product's columns turn it into a ratio
                x[c, Feature.last_price_ratio] = prices[start + position]
    _rhythm_columns(x)


@kernel
def _rhythm_columns(x: Floats) -> None:
    for c in range(len(x)):
        purchases = x[c, Feature.purchases]
        days, orders = x[c, Feature.days_since_last], x[c, Feature.orders_since_last]
        days_apart = (x[c, Feature.days_since_first] - days) / (purchases - 1)
        orders_apart = (x[c, Feature.orders_since_first] - orders) / (purchases - 1)
        earlier_quantity = x[c, Feature.mean_quantity] - x[c, Feature.last_quantity]
        lasts_for = (x[c, Feature.days_since_first] - days) * x[c, Feature.last_quantity] / max(earlier_quantity, 1e-9)
        x[c, Feature.overdue_for_quantity] = (days + 1) / (lasts_for + 1) if purchases > 1 else UNKNOWN
        x[c, Feature.mean_quantity] /= purchases
        x[c, Feature.mean_cart_position] /= purchases
        x[c, Feature.rate_since_first] = (purchases - 0.7) / (x[c, Feature.orders_since_first] + 1)
        opportunities = min(x[c, Feature.orders_since_first] + 1, _RECENT)
        x[c, Feature.recent_chance_rate] = x[c, Feature.recent_purchases] / opportunities
        x[c, Feature.overdue_for_longest] = days - x[c, Feature.own_longest_gap]
        x[c, Feature.own_mean_gap] = days_apart if purchases > 1 else UNKNOWN
        x[c, Feature.overdue_days] = (days + 1) / (days_apart + 1) if purchases > 1 else UNKNOWN
        x[c, Feature.overdue_orders] = (orders + 1) / orders_apart if purchases > 1 else UNKNOWN
