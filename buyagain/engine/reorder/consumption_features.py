"""The feature columns about how fast the customer gets through things."""

import numpy as np

from buyagain.engine.kernel import Floats, kernel
from buyagain.engine.reorder.columns import Feature
from buyagain.engine.reorder.customer_features import UNKNOWN, Timeline, size_of

_HALF_LIFE = 5  # days, of `stock`
_LATEST_GAPS = 9  # that the median is taken from


@kernel
def volume_columns(x: Floats, past: Timeline) -> None:
    count, total, mean_size = len(past.recency), len(past.candidates), x[0, Feature.mean_size]
    half_life = max(x[0, Feature.mean_gap], 1)
    logs = squares = volume = since_large = 0.0
    for order in range(count):
        size, age = size_of(past, order), past.ages[order]
        log_size, left = np.log(size), np.exp2(-age / _HALF_LIFE)
        logs, squares = logs + log_size, squares + log_size**2
        volume += size * np.exp2(-age / half_life)
        if size * count >= total:
            since_large = age
        for line in range(past.starts[order], past.starts[order + 1]):
            x[past.candidates[line], Feature.stock] += left
    spread = np.sqrt(max(squares / count - (logs / count) ** 2, 0))
    repeated = opportunities = usual = 0.0
    for c in range(len(x)):
        repeated += x[c, Feature.purchases] > 1
        opportunities += x[c, Feature.orders_since_first] > 0
        usual += x[c, Feature.rate_15_orders] * (x[c, Feature.orders_since_last] == 0)
    for c in range(len(x)):
        x[c, Feature.size_spread] = spread
        x[c, Feature.days_since_large] = since_large
        x[c, Feature.recent_volume] = volume / mean_size
        x[c, Feature.second_rate] = repeated / opportunities if opportunities else UNKNOWN
        x[c, Feature.last_order_rate] = usual / x[c, Feature.last_size]
        since_first = (total - past.starts[count - int(x[c, Feature.orders_since_first])]) / mean_size
        since_last = (total - past.starts[count - int(x[c, Feature.orders_since_last])]) / mean_size
        repeats = x[c, Feature.purchases] - 1
        x[c, Feature.lines_since_last] = since_last
        x[c, Feature.line_rate_since_first] = (repeats + 0.3) / (since_first + 1.5)
        x[c, Feature.overdue_lines] = (since_last + 1) * repeats / (since_first - since_last) if repeats else UNKNOWN
        days = x[c, Feature.days_since_first] - x[c, Feature.gap]
        x[c, Feature.expected_in_gap] = (x[c, Feature.gap] + 1) * (repeats + 0.3) / (days + 14)


@kernel
def median_gap_columns(x: Floats, past: Timeline) -> None:
    gaps, counts = np.empty((len(x), _LATEST_GAPS), np.float32), np.full(len(x), -1)
    later_age = np.empty(len(x))
    for order in range(len(past.recency) - 1, -1, -1):
        for line in range(past.starts[order], past.starts[order + 1]):
            c = past.candidates[line]
            place = counts[c]
            if place == _LATEST_GAPS:
                continue
            if place >= 0:
                gap = past.ages[order] - later_age[c]
                while place and gaps[c, place - 1] > gap:
                    gaps[c, place] = gaps[c, place - 1]
                    place -= 1
                gaps[c, place] = gap
            counts[c] += 1
            later_age[c] = past.ages[order]
    for c, count in enumerate(counts):
        median = (gaps[c, (count - 1) // 2] + gaps[c, count // 2]) / 2 if count else UNKNOWN
        x[c, Feature.own_median_gap] = median
        x[c, Feature.overdue_for_median] = (x[c, Feature.days_since_last] + 1) / (median + 1) if count else UNKNOWN
