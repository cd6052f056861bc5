"""The feature columns about co-occurrence: what else was in the orders that held a product."""

from buyagain.engine.kernel import Floats, kernel
from buyagain.engine.reorder.columns import Feature
from buyagain.engine.reorder.customer_features import Timeline, size_of

_UNLIKE = 0.01  # the weight of an order that shares nothing with the last


@kernel
def cooccurrence_columns(x: Floats, past: Timeline) -> None:
    count = len(past.recency)
    beside_total = after_total = similarity = 0.0
    for order in range(count):
        size, shared, rates = size_of(past, order), 0, 0.0
        lines = past.candidates[past.starts[order] : past.starts[order + 1]]
        for c in lines:
            shared += x[c, Feature.orders_since_last] == 0
            rates += x[c, Feature.rate_5_orders]
        after = similarity
        similarity = shared**2 / (size * size_of(past, count - 1)) + _UNLIKE
        beside = similarity if order < count - 1 else 0
        beside_total, after_total = beside_total + beside, after_total + after
        for c in lines:
            x[c, Feature.rate_with_last_order] += beside
            x[c, Feature.rate_after_like_order] += after
            x[c, Feature.mean_order_size] += size
            x[c, Feature.companions_rate] += (rates - x[c, Feature.rate_5_orders]) / max(size - 1, 1)
    for c in range(len(x)):
        x[c, Feature.rate_with_last_order] /= beside_total + _UNLIKE
        x[c, Feature.rate_after_like_order] /= after_total + _UNLIKE
        x[c, Feature.mean_order_size] /= x[c, Feature.purchases]
        x[c, Feature.companions_rate] /= x[c, Feature.purchases]
