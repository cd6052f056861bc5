"""The cart features that come from how the customer's past orders combined a candidate with the cart's products."""

import numpy as np

from buyagain.engine.kernel import Floats, Longs, kernel
from buyagain.engine.reorder.customer_features import Timeline, order_size
from buyagain.engine.suggestions.candidates import CandidatePool
from buyagain.engine.suggestions.columns import SuggestionFeature

_POSITION_DECAY = 0.6  # A weight is multiplied by this for each place back in the cart, or further on in an order.
_MAX_PLACES_BACK = 20  # The decay stops here, so that no product of a long cart gets a weight of 0.
_ORDER_DECAY = 0.93  # An order's weight is multiplied by this for each order that came after it.
_MIN_ORDER_WEIGHT = 0.1
_FOLLOW_DISTANCE = 2  # A product follows another if it is added within this many places after it.


@kernel
def fill_cart_history_columns(
    x: Floats, past: Timeline, purchase_rates: Floats, pool: CandidatePool, reorder_slots: Longs
) -> None:
    """The reorder candidates are the first rows of `x`. If there are none, all of these columns stay 0.

    The pool numbers the customer's products as `past.candidates` does, so those numbers are slots too.
    """
    if len(reorder_slots) == 0:
        return
    order_count, slot_count = len(past.starts) - 1, pool.first_new
    cart_size, last_added = len(pool.cart_slots), pool.cart_slots[-1]

    # A product's cart weight is 1 if it was added last, less if it was added earlier, and 0 if it is not in the cart.
    cart_weights, purchases, position_sums = np.zeros((3, slot_count), np.float32)
    for position, slot in enumerate(pool.cart_slots):
        places_back = cart_size - 1 - position
        cart_weights[slot] = _POSITION_DECAY ** min(places_back, _MAX_PLACES_BACK)
    for slot in past.candidates:
        purchases[slot] += 1

    # These are sums over the orders that hold the slot's product. Each is named for the feature that it becomes.
    with_cart, with_each, after_cart, after_latest, nearness, follows_last = np.zeros((6, slot_count), np.float32)
    # These describe the latest order that holds it.
    orders_since_last, cart_in_last, passed_in_last = np.zeros((3, slot_count), np.float32)
    total_similarity = 0.0
    shared = 0
    for order in range(order_count):
        size, orders_since = order_size(past, order), order_count - 1 - order
        slots = past.candidates[past.starts[order] : past.starts[order + 1]]

        # The shared products are those that are both in this order and in the cart.
        shared = 0
        shared_weight = shared_inverse_purchases = 0.0
        for slot in slots:
            in_cart = cart_weights[slot] > 0
            shared += in_cart
            shared_weight += cart_weights[slot]
            shared_inverse_purchases += in_cart / (purchases[slot] + 1)
        recency = max(_ORDER_DECAY**orders_since, _MIN_ORDER_WEIGHT)
        similarity = (shared**2 / size + 0.02) * recency
        total_similarity += similarity

        shared_before = 0
        weight_before = decayed_weight_before = 0.0
        last_added_position = -_FOLLOW_DISTANCE - 1  # Nothing follows it until it has been met.
        for position, slot in enumerate(slots):
            position_sums[slot] += (position + 0.5) / size
            with_cart[slot] += similarity
            with_each[slot] += shared_inverse_purchases / cart_size
            # Twice the part before, less the whole, is the part before less the part after.
            after_cart[slot] += recency * (2 * shared_before - shared) / (shared + 1)
            after_latest[slot] += recency * (2 * weight_before - shared_weight)
            nearness[slot] += recency * decayed_weight_before
            follows_last[slot] += position - last_added_position <= _FOLLOW_DISTANCE
            orders_since_last[slot] = orders_since
            cart_in_last[slot] = shared / cart_size
            passed_in_last[slot] = (shared - shared_before + 0.5) / (shared + 1)

            shared_before += cart_weights[slot] > 0
            weight_before += cart_weights[slot]
            decayed_weight_before = decayed_weight_before * _POSITION_DECAY + cart_weights[slot]
            if slot == last_added:
                last_added_position = position

    # Positions run from 0 to 1, and each mean is smoothed with one purchase in the middle of an order.
    cart_position = (position_sums[pool.cart_slots].sum() + 0.5) / (purchases[pool.cart_slots].sum() + 1)
    x[:, SuggestionFeature.cart_position.value] = cart_position
    x[:, SuggestionFeature.cart_in_last_order.value] = shared / cart_size  # The loop ended on the last order.

    for candidate, slot in enumerate(reorder_slots):
        smoothed_purchases = purchases[slot] + 1
        position_mean = np.float32((position_sums[slot] + 0.5) / smoothed_purchases)
        rate_with_cart = np.float32(with_cart[slot] / total_similarity)
        x[candidate, SuggestionFeature.purchases] = purchases[slot]
        x[candidate, SuggestionFeature.own_rate] = purchase_rates[slot]
        x[candidate, SuggestionFeature.own_position] = position_mean
        x[candidate, SuggestionFeature.rate_with_cart] = rate_with_cart
        x[candidate, SuggestionFeature.lift_with_cart] = (rate_with_cart + 0.02) / (purchase_rates[slot] + 0.02)
        x[candidate, SuggestionFeature.after_cart] = after_cart[slot] / smoothed_purchases
        x[candidate, SuggestionFeature.own_follows_last] = follows_last[slot] / (purchases[last_added] + 1)
        x[candidate, SuggestionFeature.orders_since_last] = orders_since_last[slot]
        x[candidate, SuggestionFeature.rate_with_each] = with_each[slot]
        x[candidate, SuggestionFeature.after_latest] = after_latest[slot] / smoothed_purchases
        x[candidate, SuggestionFeature.nearness] = nearness[slot] / smoothed_purchases
        x[candidate, SuggestionFeature.cart_in_its_last_order] = cart_in_last[slot]
        x[candidate, SuggestionFeature.passed_in_its_last_order] = passed_in_last[slot]
        x[candidate, SuggestionFeature.position_against_cart] = position_mean - cart_position
        x[candidate, SuggestionFeature.place] = candidate
