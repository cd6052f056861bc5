"""The reorder features about how fast the customer uses products up. They read the customer features' columns."""

import numpy as np

from buyagain.engine.kernel import Floats, kernel
from buyagain.engine.reorder.columns import Feature
from buyagain.engine.reorder.customer_features import UNKNOWN, Timeline, order_size

_STOCK_HALF_LIFE_DAYS = 5
_MAX_MEDIAN_GAPS = 9  # The median is taken over this many of the latest gaps.


@kernel
def fill_consumption_columns(x: Floats, past: Timeline) -> None:
    order_count, line_count = len(past.starts) - 1, len(past.candidates)
    mean_size = x[0, Feature.mean_size]
    volume_half_life = max(x[0, Feature.mean_gap], 1)

    log_size_sum = log_size_squares = recent_lines = days_since_large = 0.0
    for order in range(order_count):
        size, age = order_size(past, order), past.ages[order]
        log_size = np.log(size)
        log_size_sum += log_size
        log_size_squares += log_size**2
        recent_lines += size * np.exp2(-age / volume_half_life)
        # An order is large if it has at least the mean size. Comparing integers avoids any rounding.
        if size * order_count >= line_count:
            days_since_large = age
        share_left = np.exp2(-age / _STOCK_HALF_LIFE_DAYS)
        for line in range(past.starts[order], past.starts[order + 1]):
            x[past.candidates[line], Feature.stock] += share_left
    log_size_variance = log_size_squares / order_count - (log_size_sum / order_count) ** 2
    size_spread = np.sqrt(max(log_size_variance, 0))

    repeated = repeatable = last_order_rates = 0.0
    for candidate in range(len(x)):
        repeated += x[candidate, Feature.purchases] > 1
        repeatable += x[candidate, Feature.orders_since_first] > 0
        in_last_order = x[candidate, Feature.orders_since_last] == 0
        last_order_rates += x[candidate, Feature.rate_15_orders] * in_last_order

    for candidate in range(len(x)):
        x[candidate, Feature.size_spread] = size_spread
        x[candidate, Feature.days_since_large] = days_since_large
        x[candidate, Feature.recent_volume] = recent_lines / mean_size
        x[candidate, Feature.second_rate] = repeated / repeatable if repeatable else UNKNOWN
        x[candidate, Feature.last_order_rate] = last_order_rates / x[candidate, Feature.last_size]

        # Volume is the number of lines bought after a purchase, in units of the customer's mean order.
        order_after_first = order_count - int(x[candidate, Feature.orders_since_first])
        order_after_last = order_count - int(x[candidate, Feature.orders_since_last])
        volume_since_first = (line_count - past.starts[order_after_first]) / mean_size
        volume_since_last = (line_count - past.starts[order_after_last]) / mean_size
        repeats = x[candidate, Feature.purchases] - 1
        overdue = (volume_since_last + 1) * repeats / (volume_since_first - volume_since_last)
        x[candidate, Feature.lines_since_last] = volume_since_last
        x[candidate, Feature.overdue_lines] = overdue if repeats else UNKNOWN

        # Both rates are smoothed with a prior of 0.3 repeats, in 1.5 orders or in 14 days.
        gap = x[candidate, Feature.gap]
        days_observed = x[candidate, Feature.days_since_first] - gap
        x[candidate, Feature.line_rate_since_first] = (repeats + 0.3) / (volume_since_first + 1.5)
        x[candidate, Feature.expected_in_gap] = (gap + 1) * (repeats + 0.3) / (days_observed + 14)


@kernel
def fill_median_gap_columns(x: Floats, past: Timeline) -> None:
    # The purchases are read from the newest back, and an insertion sort keeps each candidate's gaps in order.
    gaps = np.empty((len(x), _MAX_MEDIAN_GAPS), np.float32)
    gap_counts = np.full(len(x), -1)  # The first purchase that is met ends no gap, and brings this to 0.
    next_purchase_age = np.empty(len(x))
    order_count = len(past.starts) - 1
    for order in range(order_count - 1, -1, -1):
        for line in range(past.starts[order], past.starts[order + 1]):
            candidate = past.candidates[line]
            position = gap_counts[candidate]
            if position == _MAX_MEDIAN_GAPS:
                continue
            if position >= 0:
                gap = past.ages[order] - next_purchase_age[candidate]
                while position and gaps[candidate, position - 1] > gap:
                    gaps[candidate, position] = gaps[candidate, position - 1]
                    position -= 1
                gaps[candidate, position] = gap
            gap_counts[candidate] += 1
            next_purchase_age[candidate] = past.ages[order]

    for candidate, count in enumerate(gap_counts):
        if count:
            median = (gaps[candidate, (count - 1) // 2] + gaps[candidate, count // 2]) / 2
            x[candidate, Feature.own_median_gap] = median
            x[candidate, Feature.overdue_for_median] = (x[candidate, Feature.days_since_last] + 1) / (median + 1)
        else:
            x[candidate, Feature.own_median_gap] = UNKNOWN
            x[candidate, Feature.overdue_for_median] = UNKNOWN
