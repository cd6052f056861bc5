"""The reorder features that come from the customer's own orders alone.

Each `fill_` function writes its columns into `x`, which has a row for each candidate and starts as zeros.
"""

from typing import NamedTuple

import numpy as np

from buyagain.engine.history import DAY, Orders, local_day, weekday_and_hour
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, kernel
from buyagain.engine.reorder.columns import CUSTOMER_COLUMNS, Clock, Feature

UNKNOWN = -1.0  # This marks a missing value, because the forest kernel does not handle NaN.

# The shortest and the longest usual gaps between a customer's orders, in days.
GapRange = tuple[float, float]
ANY_GAP = (0.0, np.inf)  # With this range, the time since the last order is taken as it is.

_RECENT_ORDERS = 5
# A customer has a rhythm if their latest gaps, of which there are enough, are within this ratio of each other.
_RHYTHM_GAPS, _MIN_RHYTHM_GAPS, _REGULAR_RATIO = 12, 5, 1.6
_DAYS_PER_YEAR = 365.25
# The weighted purchase rates are adjacent columns, so that one loop can fill them all.
_FIRST_RATE = int(Feature.rate)
_RATE_COUNT = Feature.purchases - Feature.rate


class Timeline(NamedTuple):
    """A history as seen from the time of a request, oldest order first.

    `ages`, `weekdays` and `hours` have an entry for each order, and one more at the end for the request itself.
    """

    starts: Longs  # Order `i` owns the lines `starts[i]:starts[i + 1]`.
    candidates: Ints  # The product on each line, numbered by first purchase. That is its row in the reorder features.
    ages: Doubles  # Days before the request. Without dates, each order counts as one day.
    weekdays: Doubles
    hours: Doubles
    recency_weights: Doubles  # These sum to 1, and each order weighs 0.8 times as much as the one after it.


@kernel
def build_timeline(orders: Orders, candidates: Ints, at: int, offset: int, clock: int, gaps: GapRange) -> Timeline:
    """Hides any detail of time that is finer than the `Clock`, since the model was trained without it."""
    order_count = len(orders.times)
    ages = np.zeros(order_count + 1)
    weekdays = np.zeros(order_count + 1)
    hours = np.zeros(order_count + 1)
    recency_weights = np.zeros(order_count)
    weekdays[order_count], hours[order_count] = weekday_and_hour(at, offset)

    weight = 0.2 / (1 - 0.8**order_count)
    for order in range(order_count - 1, -1, -1):
        order_time, order_offset = orders.times[order], orders.offsets[order]
        weekdays[order], hours[order] = weekday_and_hour(order_time, order_offset)
        if clock == Clock.days:
            ages[order] = max(local_day(at, offset) - local_day(order_time, order_offset), 0)
        elif clock == Clock.sequence:
            ages[order] = order_count - order
        else:
            ages[order] = (at - order_time) / DAY
        recency_weights[order] = weight
        weight *= 0.8

    if order_count and gaps[1] < np.inf:
        shift = _familiar_gap(ages[:order_count], gaps) - ages[order_count - 1]
        ages[:order_count] += shift
    if clock != Clock.hours:
        hours[:] = 0
    if clock == Clock.sequence:
        weekdays[:] = 0
    return Timeline(orders.starts, candidates, ages, weekdays, hours, recency_weights)


@kernel
def _familiar_gap(ages: Doubles, gaps: GapRange) -> float:
    """Returns the days since the last order, brought within the range that the model has seen such customers order in.

    Trees answer at random where they have seen nothing, as on day 15 for customers who order every 30 days.
    """
    shortest, longest = gaps
    recent = ages[-_RHYTHM_GAPS - 1 :]
    if len(recent) > _MIN_RHYTHM_GAPS:
        own_gaps = recent[:-1] - recent[1:]
        if own_gaps.max() <= _REGULAR_RATIO * own_gaps.min():
            shortest, longest = own_gaps.min(), own_gaps.max()
    gap: float = min(max(ages[-1], shortest), longest)
    return gap


@kernel
def order_size(past: Timeline, order: int) -> int:
    size: int = past.starts[order + 1] - past.starts[order]
    return size


@kernel
def _circular_distance(a: float, b: float, period: float) -> float:
    return min(abs(a - b), period - abs(a - b))


@kernel
def fill_customer_columns(x: Floats, past: Timeline) -> None:
    """These columns are the same for every candidate, so they are computed in the first row and then copied."""
    row, ages = x[0], past.ages
    order_count = len(past.starts) - 1
    last, request = order_count - 1, order_count
    has_gaps = order_count > 1
    mean_gap = (ages[0] - ages[last]) / max(order_count - 1, 1)

    row[Feature.orders] = order_count
    row[Feature.tenure] = ages[0]
    row[Feature.gap] = ages[last]
    row[Feature.previous_gap] = ages[last - 1] - ages[last] if has_gaps else UNKNOWN
    row[Feature.mean_gap] = mean_gap if has_gaps else UNKNOWN
    row[Feature.gap_ratio] = (ages[last] + 1) / (mean_gap + 1) if has_gaps else UNKNOWN
    row[Feature.weekday] = past.weekdays[request]
    row[Feature.hour] = np.floor(past.hours[request])
    row[Feature.hours_from_last] = np.rint(_circular_distance(past.hours[request], past.hours[last], 24.0))
    row[Feature.distinct_products] = len(x)
    row[Feature.mean_size] = len(past.candidates) / order_count
    row[Feature.last_size] = order_size(past, last)
    _fill_reorder_history(row, past, len(x))

    for candidate in range(1, len(x)):
        for column in range(CUSTOMER_COLUMNS):
            x[candidate, column] = row[column]


@kernel
def _fill_reorder_history(row: Floats, past: Timeline, candidate_count: int) -> None:
    """Fills the columns that say how much of the customer's orders were reorders."""
    order_count = len(past.starts) - 1
    latest_order = np.full(candidate_count, -2)  # With -1, the first order would seem to repeat an order before it.
    carried_over = none_orders = 0
    reorder_share = recent_size = recent_share = recent_reorders = recent_nones = 0.0
    for order in range(order_count):
        reorders = 0
        for line in range(past.starts[order], past.starts[order + 1]):
            candidate = past.candidates[line]
            reorders += latest_order[candidate] >= 0
            carried_over += latest_order[candidate] == order - 1
            latest_order[candidate] = order
        size, weight = order_size(past, order), past.recency_weights[order]
        reorder_share = reorders / size
        recent_size += weight * size
        recent_share += weight * reorder_share
        recent_reorders += weight * reorders
        if order > 0 and reorders == 0:
            none_orders += 1
            recent_nones += weight
    row[Feature.recent_size] = recent_size

    # A first order cannot hold a reorder, so the remaining columns are averages over the later orders.
    has_later = order_count > 1
    later_weight = 1 - past.recency_weights[0]
    later_lines = len(past.candidates) - past.starts[1]
    reordered_lines = len(past.candidates) - candidate_count
    lines_before_last_order = past.starts[order_count - 1]
    row[Feature.reorder_share] = reordered_lines / later_lines if has_later else UNKNOWN
    row[Feature.recent_reorder_share] = recent_share / later_weight if has_later else UNKNOWN
    row[Feature.last_reorder_share] = reorder_share if has_later else UNKNOWN
    row[Feature.recent_reorders] = recent_reorders / later_weight if has_later else UNKNOWN
    row[Feature.carry_over] = carried_over / lines_before_last_order if has_later else UNKNOWN
    row[Feature.none_rate] = none_orders / (order_count - 1) if has_later else UNKNOWN
    row[Feature.recent_none_rate] = recent_nones / later_weight if has_later else UNKNOWN


@kernel
def _order_weights(past: Timeline) -> Doubles:
    """Returns a table whose entry [order, rate] is that order's weight in that purchase rate, before normalising."""
    ages = past.ages
    order_count = len(past.starts) - 1
    request = order_count
    current_gap = ages[order_count - 1]
    weights = np.empty((order_count, _RATE_COUNT))
    fast_decay = slow_decay = 1.0
    for order in range(order_count - 1, -1, -1):
        size = order_size(past, order)
        days_before_last = ages[order] - current_gap
        hours_apart = _circular_distance(past.hours[order], past.hours[request], 24.0)
        weekdays_apart = _circular_distance(past.weekdays[order], past.weekdays[request], 7.0)
        days_of_year_apart = _circular_distance(ages[order] % _DAYS_PER_YEAR, 0.0, _DAYS_PER_YEAR)
        # No gap comes before the first order, so it counts as a perfect match.
        gap = ages[order - 1] - ages[order] if order else current_gap
        gap_similarity = (min(gap, current_gap) + 2) / (max(gap, current_gap) + 2)

        weights[order, Feature.rate - _FIRST_RATE] = 1
        weights[order, Feature.rate_2_orders - _FIRST_RATE] = fast_decay
        weights[order, Feature.rate_5_orders - _FIRST_RATE] = past.recency_weights[order]
        weights[order, Feature.rate_15_orders - _FIRST_RATE] = slow_decay
        weights[order, Feature.rate_14_days - _FIRST_RATE] = np.exp2(-days_before_last / 14)
        weights[order, Feature.rate_60_days - _FIRST_RATE] = np.exp2(-days_before_last / 60)
        weights[order, Feature.rate_at_hour - _FIRST_RATE] = slow_decay / (1 + hours_apart**2 / 4)
        weights[order, Feature.rate_on_weekday - _FIRST_RATE] = slow_decay / (1 + 2 * weekdays_apart)
        weights[order, Feature.rate_in_small_orders - _FIRST_RATE] = slow_decay / size
        weights[order, Feature.rate_in_large_orders - _FIRST_RATE] = slow_decay * size
        weights[order, Feature.rate_after_like_gap - _FIRST_RATE] = slow_decay * gap_similarity**2
        weights[order, Feature.rate_in_season - _FIRST_RATE] = 1 / (1 + (days_of_year_apart / 20) ** 2)
        fast_decay *= 1 / 2
        slow_decay *= 14 / 15
    return weights


@kernel
def fill_rate_columns(x: Floats, past: Timeline) -> None:
    """Fills the purchase rates. Each is a weighted share of the customer's orders that hold the candidate."""
    weights = _order_weights(past)
    order_count = len(weights)
    totals = np.zeros(_RATE_COUNT)
    for order in range(order_count):
        for rate in range(_RATE_COUNT):
            totals[rate] += weights[order, rate]

    shares = np.empty(_RATE_COUNT, np.float32)
    for order in range(order_count):
        for rate in range(_RATE_COUNT):
            shares[rate] = weights[order, rate] / totals[rate]
        for line in range(past.starts[order], past.starts[order + 1]):
            candidate = past.candidates[line]
            for rate in range(_RATE_COUNT):
                x[candidate, _FIRST_RATE + rate] += shares[rate]

    x[:, Feature.size_at_this_time.value] = _size_at_similar_times(past, weights)

    best_rate = np.float32(0)
    for candidate in range(len(x)):
        best_rate = max(best_rate, x[candidate, Feature.rate_5_orders])
    for candidate in range(len(x)):
        x[candidate, Feature.rate_against_best] = x[candidate, Feature.rate_5_orders] / best_rate


@kernel
def _size_at_similar_times(past: Timeline, weights: Doubles) -> float:
    """Returns a geometric mean of order sizes that favours orders with the request's hour, weekday and gap."""
    log_size_sum = total_weight = 0.0
    for order in range(len(weights)):
        hour_weight = weights[order, Feature.rate_at_hour - _FIRST_RATE]
        weekday_weight = weights[order, Feature.rate_on_weekday - _FIRST_RATE]
        gap_weight = weights[order, Feature.rate_after_like_gap - _FIRST_RATE]
        weight = hour_weight * weekday_weight * gap_weight**0.5
        log_size_sum += weight * np.log(order_size(past, order))
        total_weight += weight
    size: float = np.exp(log_size_sum / total_weight)
    return size


@kernel
def fill_purchase_columns(x: Floats, past: Timeline, quantities: Floats, prices: Floats) -> None:
    """Replays the purchases from the oldest on, and keeps each candidate's running values in its own row."""
    order_count = len(past.starts) - 1
    for order in range(order_count):
        size, age = order_size(past, order), past.ages[order]
        first_line = past.starts[order]
        orders_since = order_count - 1 - order
        for position in range(size):
            line = first_line + position
            candidate = past.candidates[line]

            # Until they are updated below, `days_since_last` and `orders_since_last` describe the previous purchase.
            if x[candidate, Feature.purchases] == 0:
                x[candidate, Feature.orders_since_first] = orders_since
                x[candidate, Feature.days_since_first] = age
                x[candidate, Feature.days_since_previous] = UNKNOWN
                x[candidate, Feature.own_last_gap] = UNKNOWN
                x[candidate, Feature.own_longest_gap] = UNKNOWN
            else:
                gap = x[candidate, Feature.days_since_last] - age
                x[candidate, Feature.days_since_previous] = x[candidate, Feature.days_since_last]
                x[candidate, Feature.own_last_gap] = gap
                x[candidate, Feature.own_longest_gap] = max(x[candidate, Feature.own_longest_gap], gap)
            in_previous_order = x[candidate, Feature.orders_since_last] == orders_since + 1
            x[candidate, Feature.streak] = x[candidate, Feature.streak] * in_previous_order + 1
            x[candidate, Feature.longest_streak] = max(
                x[candidate, Feature.longest_streak], x[candidate, Feature.streak]
            )

            x[candidate, Feature.purchases] += 1
            x[candidate, Feature.recent_purchases] += orders_since < _RECENT_ORDERS
            x[candidate, Feature.orders_since_last] = orders_since
            x[candidate, Feature.days_since_last] = age
            x[candidate, Feature.last_cart_position] = position
            x[candidate, Feature.last_order_size] = size
            x[candidate, Feature.last_quantity] = quantities[line]
            # These two hold sums until `_finish_purchase_columns` divides them.
            x[candidate, Feature.mean_cart_position] += (position + 0.5) / size
            x[candidate, Feature.mean_quantity] += quantities[line]
            # This holds the price itself until the product's columns are filled, which divides it by the usual price.
            if not np.isnan(prices[line]):
                x[candidate, Feature.last_price_ratio] = prices[line]
    _finish_purchase_columns(x)


@kernel
def _finish_purchase_columns(x: Floats) -> None:
    """Turns the sums into means, and compares the time since the last purchase with the usual gap."""
    for candidate in range(len(x)):
        purchases = x[candidate, Feature.purchases]
        days_since_last = x[candidate, Feature.days_since_last]
        orders_since_last = x[candidate, Feature.orders_since_last]
        orders_since_first = x[candidate, Feature.orders_since_first]
        days_spanned = x[candidate, Feature.days_since_first] - days_since_last
        total_quantity = x[candidate, Feature.mean_quantity]
        last_quantity = x[candidate, Feature.last_quantity]

        x[candidate, Feature.mean_quantity] = total_quantity / purchases
        x[candidate, Feature.mean_cart_position] /= purchases
        x[candidate, Feature.overdue_for_longest] = days_since_last - x[candidate, Feature.own_longest_gap]
        # The first purchase is what made it a candidate, so it counts as only 0.3 of a purchase.
        x[candidate, Feature.rate_since_first] = (purchases - 0.7) / (orders_since_first + 1)
        recent_opportunities = min(orders_since_first + 1, _RECENT_ORDERS)
        x[candidate, Feature.recent_chance_rate] = x[candidate, Feature.recent_purchases] / recent_opportunities

        has_gaps = purchases > 1
        mean_gap_days = days_spanned / (purchases - 1)
        mean_gap_orders = (orders_since_first - orders_since_last) / (purchases - 1)
        # Everything before the last purchase was used up in `days_spanned`, which gives the rate of consumption.
        days_of_supply = days_spanned * last_quantity / max(total_quantity - last_quantity, 1e-9)
        overdue_for_quantity = (days_since_last + 1) / (days_of_supply + 1)
        x[candidate, Feature.own_mean_gap] = mean_gap_days if has_gaps else UNKNOWN
        x[candidate, Feature.overdue_days] = (days_since_last + 1) / (mean_gap_days + 1) if has_gaps else UNKNOWN
        x[candidate, Feature.overdue_orders] = (orders_since_last + 1) / mean_gap_orders if has_gaps else UNKNOWN
        x[candidate, Feature.overdue_for_quantity] = overdue_for_quantity if has_gaps else UNKNOWN
