"""The reorder features about what else was in the customer's orders that held a candidate."""

from buyagain.engine.kernel import Floats, kernel
from buyagain.engine.reorder.columns import Feature
from buyagain.engine.reorder.customer_features import Timeline, order_size

_MIN_SIMILARITY = 0.01  # An order that shares no product with the last one still has this weight.


@kernel
def fill_cooccurrence_columns(x: Floats, past: Timeline) -> None:
    """An order's similarity is the squared cosine between its set of products and that of the last order.

    `rate_with_last_order` weights each earlier order by its own similarity. `rate_after_like_order` weights each order
    by the similarity of the one before it, since the order to predict will follow the last one.
    """
    order_count = len(past.starts) - 1
    last_size = order_size(past, order_count - 1)
    total_own_weight = total_previous_similarity = previous_similarity = 0.0
    for order in range(order_count):
        size = order_size(past, order)
        candidates = past.candidates[past.starts[order] : past.starts[order + 1]]
        shared_with_last = 0
        rate_sum = 0.0
        for candidate in candidates:
            shared_with_last += x[candidate, Feature.orders_since_last] == 0
            rate_sum += x[candidate, Feature.rate_5_orders]
        similarity = shared_with_last**2 / (size * last_size) + _MIN_SIMILARITY
        own_weight = similarity if order < order_count - 1 else 0

        for candidate in candidates:
            mean_rate_of_others = (rate_sum - x[candidate, Feature.rate_5_orders]) / max(size - 1, 1)
            x[candidate, Feature.rate_with_last_order] += own_weight
            x[candidate, Feature.rate_after_like_order] += previous_similarity
            x[candidate, Feature.mean_order_size] += size
            x[candidate, Feature.companions_rate] += mean_rate_of_others
        total_own_weight += own_weight
        total_previous_similarity += previous_similarity
        previous_similarity = similarity

    for candidate in range(len(x)):
        x[candidate, Feature.rate_with_last_order] /= total_own_weight + _MIN_SIMILARITY
        x[candidate, Feature.rate_after_like_order] /= total_previous_similarity + _MIN_SIMILARITY
        x[candidate, Feature.mean_order_size] /= x[candidate, Feature.purchases]
        x[candidate, Feature.companions_rate] /= x[candidate, Feature.purchases]
