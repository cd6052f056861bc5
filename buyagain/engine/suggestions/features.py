"""The one feature function of the suggestion forests. Discovery is the case of an empty cart and no old candidates."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.history import unpack_words
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, kernel
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import HOUR_LIFTS, WEEKDAY_LIFTS
from buyagain.engine.reorder.customer_features import UNKNOWN, Timeline, timeline
from buyagain.engine.reorder.features import ProductTables, day_part, look_up, tables_age
from buyagain.engine.suggestions.candidates import Cart, Pool, gather, likeliest_new
from buyagain.engine.suggestions.cart_features import cart_history_columns
from buyagain.engine.suggestions.columns import DEMAND, SOURCES, STATISTICS, SUGGESTION_NAMES, SuggestionFeature
from buyagain.engine.suggestions.item_graph import Availability, Demand, ItemGraph, dots, lengths

_WIDTH = len(SUGGESTION_NAMES)
_OLD = 64  # candidates from the reorder model, unless more are asked for
_USUAL_SIZE = 8
_DECAY = 0.9  # for each older order


class OwnProducts(NamedTuple):
    """By the customer's product, in order of first purchase."""

    keys: Ints
    rates: Floats  # the share of orders that hold it, the latest counting most
    novelty: Floats  # the weight of the order that it was first in; nothing for the customer's first
    last_orders: Longs


@kernel
def suggestion_features(
    words: Ints,
    at: int,
    offset: int,
    tables: ProductTables,
    graph: ItemGraph,
    availability: Availability,
    cart: Cart,
    ranked: Ints,
    probabilities: Doubles,
    new_count: int,
) -> tuple[Ints, Floats, int]:
    """The candidates' keys and rows, and how many at the start are old. `ranked` is empty, or the reorder model's."""
    orders = unpack_words(words, at)
    lines, keys = renumber(orders.products)
    past = timeline(orders, lines, at, offset, tables.clock)
    own = _own(past, keys)
    pool = gather(keys, own.rates, cart, tables, graph, availability, new_count)
    own_probabilities = np.zeros(pool.first_new, np.float32)
    ranked_slots = renumber(np.concatenate((keys, ranked)))[0][len(keys) :]
    for place, slot in enumerate(ranked_slots):
        own_probabilities[slot] = probabilities[place]
    old = _old_slots(pool, ranked_slots, availability)[: max(_OLD, new_count)]
    new, priors = likeliest_new(pool, len(keys) > 0, tables, graph, availability, new_count)
    slots, priors = np.concatenate((old, new)), np.concatenate((own_probabilities[old], priors))
    x, chosen = np.zeros((len(slots), _WIDTH), np.float32), pool.keys[slots]
    for c, slot in enumerate(slots):
        for source in range(SOURCES):
            x[c, source] = pool.sources[slot, source]
        x[c, SuggestionFeature.first_guess] = np.log((priors[c] + 1e-7) / (1 + 1e-7 - priors[c]))
        x[c, SuggestionFeature.tables_age] = tables_age(tables, at)
    rows = look_up(tables.rows, chosen)
    _product_columns(x, past, tables.statistics, graph.demand, rows)
    _customer_columns(x, past, own)
    own_rows = look_up(tables.rows, keys)
    _trend_columns(x, past, graph.demand, own_rows)
    _taste_columns(x, own_rows, own.rates, tables.vectors, graph.tastes, rows)
    everything = np.concatenate((keys, cart.keys, chosen))
    _category_columns(x, past, own, look_up(tables.aisles, everything), SuggestionFeature.aisle_rate.value)
    _category_columns(x, past, own, look_up(tables.departments, everything), SuggestionFeature.department_rate.value)
    for c in range(len(x)):
        x[c, SuggestionFeature.aisle_lift] = x[c, SuggestionFeature.aisle_rate] / (
            x[c, SuggestionFeature.mean_size] * x[c, DEMAND + Demand.aisle_share] + 0.01
        )
    if len(cart.keys):
        _cart_columns(x, cart, pool, own, own_probabilities)
        _cart_similarity_columns(x, look_up(tables.rows, cart.keys), tables.vectors, graph.tastes, rows)
        cart_history_columns(x, past, own.rates, pool, old)
    return chosen, x, len(old)


@kernel
def _own(past: Timeline, keys: Ints) -> OwnProducts:
    count = len(past.recency)
    rates, novelty, last_orders = (
        np.zeros(len(keys), np.float32),
        np.zeros(len(keys), np.float32),
        np.full(len(keys), -1),
    )
    for order in range(count):
        weight = max(_DECAY ** (count - 1 - order), 1e-6) * (1 - _DECAY) / (1 - _DECAY**count)
        for own in past.candidates[past.starts[order] : past.starts[order + 1]]:
            rates[own] += weight
            if order and last_orders[own] < 0:
                novelty[own] = past.recency[order] / (1 - past.recency[0])
            last_orders[own] = order
    return OwnProducts(keys, rates, novelty, last_orders)


@kernel
def _old_slots(pool: Pool, ranked_slots: Ints, availability: Availability) -> Longs:
    free = availability.offered[pool.keys[: pool.first_new]]
    free[pool.cart] = False
    free[pool.excluded] = False
    return ranked_slots[free[ranked_slots]].astype(np.int64)


@kernel
def _product_columns(x: Floats, past: Timeline, statistics: Floats, demand: Floats, rows: Ints) -> None:
    weekday, part = int(past.weekdays[-1]), day_part(past.hours[-1])
    for c, row in enumerate(rows):
        for column in range(demand.shape[1]):
            x[c, DEMAND + column] = demand[row, column]
        for column in range(WEEKDAY_LIFTS):
            x[c, STATISTICS + column] = statistics[row, column]
        x[c, SuggestionFeature.weekday_lift] = statistics[row, WEEKDAY_LIFTS + weekday]
        x[c, SuggestionFeature.hour_lift] = statistics[row, HOUR_LIFTS + part]
        x[c, SuggestionFeature.peer_lift] = x[c, SuggestionFeature.peers] / demand[row, Demand.buyer_share]
        x[c, SuggestionFeature.rule_lift] = x[c, SuggestionFeature.rule_best] / (demand[row, Demand.order_share] + 1e-6)


@kernel
def _customer_columns(x: Floats, past: Timeline, own: OwnProducts) -> None:
    count = len(past.recency)
    if count == 0:
        return
    before_last = past.candidates[: past.starts[count - 1]].max() + 1 if count > 1 else 0
    recent_new = own.novelty.sum() if count > 1 else len(own.keys) / 2
    for c in range(len(x)):
        x[c, SuggestionFeature.orders], x[c, SuggestionFeature.gap] = count, past.ages[count - 1]
        x[c, SuggestionFeature.mean_size], x[c, SuggestionFeature.distinct_products] = (
            len(past.candidates) / count,
            len(own.keys),
        )
        x[c, SuggestionFeature.recent_new], x[c, SuggestionFeature.last_new] = recent_new, len(own.keys) - before_last


@kernel
def _trend_columns(x: Floats, past: Timeline, demand: Floats, own_rows: Ints) -> None:
    if len(own_rows) == 0:
        return
    last, spikes, best, shares, usual = past.candidates[past.starts[-2] :], 0.0, -9.0, 0.0, 0.0
    for own in last:
        now, always = demand[own_rows[own], Demand.very_lately_share], demand[own_rows[own], Demand.order_share]
        spike = np.log((now + 2e-4) / (always + 2e-4))
        spikes, best, shares = spikes + spike, max(best, spike), shares + now
    for row in own_rows:
        usual += demand[row, Demand.order_share]
    for c in range(len(x)):
        x[c, SuggestionFeature.last_order_spike], x[c, SuggestionFeature.last_order_best_spike] = (
            spikes / len(last),
            best,
        )
        x[c, SuggestionFeature.last_order_share], x[c, SuggestionFeature.usual_share] = (
            shares / len(last),
            usual / len(own_rows),
        )


@kernel
def _direction(table: Floats, rows: Ints, weights: Floats) -> Floats:
    """Of the rows' weighted sum."""
    total = np.zeros(table.shape[1], np.float32)
    for i, row in enumerate(rows):
        weight = weights[i]
        for axis in range(len(total)):
            total[axis] += weight * table[row, axis]
    total /= np.float32(np.sqrt((total * total).sum()) + 1e-12)
    return total


@kernel
def _taste_columns(x: Floats, own_rows: Ints, rates: Floats, vectors: Floats, tastes: Floats, rows: Ints) -> None:
    weights = np.sqrt(rates)
    usual, taste = (
        dots(vectors, rows, _direction(vectors, own_rows, weights)),
        dots(tastes, rows, _direction(tastes, own_rows, weights)),
    )
    for c, length in enumerate(lengths(tastes, rows)):
        x[c, SuggestionFeature.like_usual], x[c, SuggestionFeature.taste], x[c, SuggestionFeature.taste_cosine] = (
            usual[c],
            taste[c],
            taste[c] / length,
        )


@kernel
def _category_columns(x: Floats, past: Timeline, own: OwnProducts, categories: Ints, first_column: int) -> None:
    """`categories` holds those of the customer's products, of the cart's and of the candidates."""
    groups, distinct = renumber(categories)
    first_candidate, shift = len(groups) - len(x), first_column - SuggestionFeature.aisle_rate
    sums = np.zeros((len(distinct), SuggestionFeature.department_rate.value), np.float32)
    sums[:, SuggestionFeature.aisle_orders_since.value] = sums[:, SuggestionFeature.aisle_places_back.value] = 1_000
    for i in range(len(own.keys)):
        row = sums[groups[i]]
        row[SuggestionFeature.aisle_rate] += own.rates[i]
        row[SuggestionFeature.aisle_products] += 1
        row[SuggestionFeature.aisle_recent_new] += own.novelty[i]
        row[SuggestionFeature.aisle_orders_since] = min(
            row[SuggestionFeature.aisle_orders_since], len(past.recency) - 1 - own.last_orders[i]
        )
    for i in range(len(own.keys), first_candidate):
        sums[groups[i], SuggestionFeature.aisle_in_cart] += 1
        sums[groups[i], SuggestionFeature.aisle_places_back] = first_candidate - 1 - i
    for c in range(len(x)):
        for column in range(SuggestionFeature.aisle_rate.value, SuggestionFeature.department_rate.value):
            x[c, column + shift] = sums[groups[first_candidate + c], column]


@kernel
def _cart_columns(x: Floats, cart: Cart, pool: Pool, own: OwnProducts, own_probabilities: Floats) -> None:
    size, taken, everything = len(cart.keys), own_probabilities[pool.cart].sum(), own_probabilities.sum()
    new_share = (pool.cart >= len(own.keys)).sum() / size
    # A long cart promises a long rest, and at checkout one product is missing. The forest need not learn those.
    one_in_all = -np.log(np.exp(x[:, SuggestionFeature.first_guess.value]).sum() + 1.5)
    for c in range(len(x)):
        usual = x[c, SuggestionFeature.mean_size] if len(own.keys) else _USUAL_SIZE
        x[c, SuggestionFeature.first_guess] += (
            one_in_all if cart.at_checkout else 0.7 * np.log((size + 1) / (usual + 1))
        )
        x[c, SuggestionFeature.cart_size], x[c, SuggestionFeature.at_checkout] = size, cart.at_checkout
        x[c, SuggestionFeature.cart_against_usual] = (
            size / x[c, SuggestionFeature.mean_size] if len(own.keys) else UNKNOWN
        )
        x[c, SuggestionFeature.cart_new_share], x[c, SuggestionFeature.cart_chance] = new_share, taken / size
        x[c, SuggestionFeature.chances_left], x[c, SuggestionFeature.last_chance] = (
            everything - taken,
            own_probabilities[pool.cart[-1]],
        )


@kernel
def _cart_similarity_columns(x: Floats, cart_rows: Ints, vectors: Floats, tastes: Floats, rows: Ints) -> None:
    even = np.ones(len(cart_rows), np.float32)
    middle, last = (
        dots(vectors, rows, _direction(vectors, cart_rows, even)),
        dots(vectors, rows, vectors[cart_rows[-1]].copy()),
    )
    taste = dots(tastes, rows, _direction(tastes, cart_rows, even))
    for c, length in enumerate(lengths(tastes, rows)):
        x[c, SuggestionFeature.like_cart], x[c, SuggestionFeature.like_last], x[c, SuggestionFeature.taste_of_cart] = (
            middle[c],
            last[c],
            taste[c] / length,
        )
