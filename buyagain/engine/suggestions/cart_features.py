"""The columns about how the customer's own orders relate each old candidate to the products in the cart."""

import numpy as np

from buyagain.engine.kernel import Floats, Longs, kernel
from buyagain.engine.reorder.customer_features import Timeline, size_of
from buyagain.engine.suggestions.candidates import Pool
from buyagain.engine.suggestions.columns import SuggestionFeature

_FADING = 0.6  # for each place further back in the cart, or further on in an order


@kernel
def cart_history_columns(x: Floats, past: Timeline, rates: Floats, pool: Pool, old: Longs) -> None:
    """The old candidates have the first rows. `rates` is by slot."""
    if len(old) == 0:
        return
    count, slots, last = len(past.recency), pool.first_new, pool.cart[-1]
    purchases, positions, lateness = np.zeros((3, slots), np.float32)  # the last is 0 outside the cart
    for place, slot in enumerate(pool.cart):
        lateness[slot] = _FADING ** min(len(pool.cart) - 1 - place, 20)
    for slot in past.candidates:
        purchases[slot] += 1
    sums, total, shared = (
        np.zeros((slots, SuggestionFeature.place - SuggestionFeature.rate_with_cart), np.float32),
        0.0,
        0,
    )
    for order in range(count):
        size, lines = size_of(past, order), past.candidates[past.starts[order] : past.starts[order + 1]]
        shared, rarity, latest = 0, 0.0, 0.0
        for slot in lines:
            shared += lateness[slot] > 0
            rarity += (lateness[slot] > 0) / (purchases[slot] + 1)
            latest += lateness[slot]
        recency = max(0.93 ** (count - 1 - order), 0.1)
        weight, before, latest_before, trail, last_at = (shared**2 / size + 0.02) * recency, 0, 0.0, 0.0, -3
        total += weight
        for position, slot in enumerate(lines):
            own = sums[slot]
            positions[slot] += (position + 0.5) / size
            own[_at(SuggestionFeature.rate_with_cart.value)] += weight
            own[_at(SuggestionFeature.after_cart.value)] += recency * (2 * before - shared) / (shared + 1)
            own[_at(SuggestionFeature.own_follows_last.value)] += position - last_at <= 2
            own[_at(SuggestionFeature.orders_since_last.value)] = count - 1 - order
            own[_at(SuggestionFeature.rate_with_each.value)] += rarity / len(pool.cart)
            own[_at(SuggestionFeature.after_latest.value)] += recency * (2 * latest_before - latest)
            own[_at(SuggestionFeature.nearness.value)] += recency * trail
            own[_at(SuggestionFeature.cart_in_its_last_order.value)] = shared / len(pool.cart)
            own[_at(SuggestionFeature.passed_in_its_last_order.value)] = (shared - before + 0.5) / (shared + 1)
            before, latest_before = before + (lateness[slot] > 0), latest_before + lateness[slot]
            trail, last_at = trail * _FADING + lateness[slot], position if slot == last else last_at
    cart_position = (positions[pool.cart].sum() + 0.5) / (purchases[pool.cart].sum() + 1)
    x[:, SuggestionFeature.cart_position.value], x[:, SuggestionFeature.cart_in_last_order.value] = (
        cart_position,
        shared / len(pool.cart),
    )
    for c, slot in enumerate(old):
        for column in range(sums.shape[1]):
            x[c, SuggestionFeature.rate_with_cart + column] = sums[slot, column]
        x[c, SuggestionFeature.purchases], x[c, SuggestionFeature.own_rate], x[c, SuggestionFeature.place] = (
            purchases[slot],
            rates[slot],
            c,
        )
        x[c, SuggestionFeature.own_position] = (positions[slot] + 0.5) / (purchases[slot] + 1)
        x[c, SuggestionFeature.position_against_cart] = x[c, SuggestionFeature.own_position] - cart_position
        x[c, SuggestionFeature.rate_with_cart] /= total
        x[c, SuggestionFeature.lift_with_cart] = (x[c, SuggestionFeature.rate_with_cart] + 0.02) / (rates[slot] + 0.02)
        x[c, SuggestionFeature.own_follows_last] /= purchases[last] + 1
        for column in (
            SuggestionFeature.after_cart.value,
            SuggestionFeature.after_latest.value,
            SuggestionFeature.nearness.value,
        ):
            x[c, column] /= purchases[slot] + 1


@kernel
def _at(column: int) -> int:
    return column - SuggestionFeature.rate_with_cart.value
