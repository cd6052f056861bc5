"""Builds the feature matrix of the discovery and cart models, in training and in serving.

Discovery is the special case with an empty cart and no reorder candidates.
"""

from typing import NamedTuple

import numpy as np

from buyagain.engine.history import unpack_words
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, kernel
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import HOUR_LIFTS, WEEKDAY_LIFTS, Statistic
from buyagain.engine.reorder.customer_features import UNKNOWN, Timeline, build_timeline
from buyagain.engine.reorder.features import ProductTables, day_part, look_up, tables_age
from buyagain.engine.suggestions.candidates import CandidatePool, Cart, retrieve, select_new_candidates
from buyagain.engine.suggestions.cart_features import fill_cart_history_columns
from buyagain.engine.suggestions.columns import (
    DEMAND_START,
    LINK_FEATURE_COUNT,
    STATISTICS_START,
    SUGGESTION_NAMES,
    SuggestionFeature,
)
from buyagain.engine.suggestions.item_graph import Availability, Demand, ItemGraph, dot_products, norms

_FEATURE_COUNT = len(SUGGESTION_NAMES)
_STATISTIC_COUNT = len(Statistic)
_REORDER_CANDIDATES = 64  # This many of the reorder model's best are kept, unless the request asks for more.
_DEFAULT_ORDER_SIZE = 8  # This is assumed for a customer with no history.
_ORDER_DECAY = 0.9  # In a purchase rate, an order's weight is multiplied by this for each order that came after it.
_NEVER = 1_000  # This is the distance in orders or cart places to something that has not happened.


class BoughtProducts(NamedTuple):
    """The products that the customer has bought, in order of first purchase."""

    keys: Ints
    rates: Floats  # The share of their orders that hold it, with recent orders weighted most.
    novelty: Floats  # The recency weight of the order in which they first tried it, or 0 if that was their first order.
    last_orders: Longs  # The index of the latest order that holds it.


@kernel
def suggestion_features(
    words: Ints,
    at: int,
    offset: int,
    tables: ProductTables,
    graph: ItemGraph,
    availability: Availability,
    cart: Cart,
    ranked_keys: Ints,
    ranked_probabilities: Doubles,
    new_count: int,
) -> tuple[Ints, Floats, int]:
    """Returns the candidates' keys, their feature rows, and how many of the first candidates are reorders.

    `words` is the packed history. `ranked_keys` and `ranked_probabilities` are the reorder model's ranking of that
    history, or are empty for discovery. Up to `new_count` new products follow the reorders.
    """
    orders = unpack_words(words, at)
    product_of_line, bought_keys = renumber(orders.products)
    past = build_timeline(orders, product_of_line, at, offset, tables.clock, tables.gaps)
    bought = _summarise_purchases(past, bought_keys)
    pool = retrieve(bought_keys, bought.rates, cart, tables, graph, availability, new_count)

    # A bought product's slot is its index in `bought_keys`.
    numbers, _ = renumber(np.concatenate((bought_keys, ranked_keys)))
    ranked_slots = numbers[len(bought_keys) :]
    reorder_probabilities = np.zeros(pool.first_new, np.float32)
    for rank, slot in enumerate(ranked_slots):
        reorder_probabilities[slot] = ranked_probabilities[rank]

    reorder_slots = _eligible_slots(pool, ranked_slots, availability)[: max(_REORDER_CANDIDATES, new_count)]
    new_slots, new_priors = select_new_candidates(pool, len(bought_keys) > 0, tables, graph, availability, new_count)
    slots = np.concatenate((reorder_slots, new_slots))
    priors = np.concatenate((reorder_probabilities[reorder_slots], new_priors))
    keys = pool.keys[slots]

    x = np.zeros((len(slots), _FEATURE_COUNT), np.float32)
    for candidate, slot in enumerate(slots):
        for column in range(LINK_FEATURE_COUNT):
            x[candidate, column] = pool.link_features[slot, column]
        prior_odds = (priors[candidate] + 1e-7) / (1 + 1e-7 - priors[candidate])
        x[candidate, SuggestionFeature.first_guess] = np.log(prior_odds)
        x[candidate, SuggestionFeature.tables_age] = tables_age(tables, at)

    rows = look_up(tables.rows, keys)
    bought_rows = look_up(tables.rows, bought_keys)
    _fill_product_columns(x, past, tables.statistics, graph.demand, rows)
    _fill_customer_columns(x, past, bought)
    _fill_trend_columns(x, past, graph.demand, bought_rows)
    _fill_history_similarity_columns(x, bought_rows, bought.rates, tables.vectors, graph.tastes, rows)

    all_keys = np.concatenate((bought_keys, cart.keys, keys))
    aisles, departments = look_up(tables.aisles, all_keys), look_up(tables.departments, all_keys)
    _fill_category_columns(x, past, bought, aisles, SuggestionFeature.aisle_rate.value)
    _fill_category_columns(x, past, bought, departments, SuggestionFeature.department_rate.value)
    for candidate in range(len(x)):
        expected_lines = x[candidate, SuggestionFeature.mean_size] * x[candidate, DEMAND_START + Demand.aisle_share]
        actual_lines = x[candidate, SuggestionFeature.aisle_rate]
        x[candidate, SuggestionFeature.aisle_lift] = actual_lines / (expected_lines + 0.01)

    if len(cart.keys):
        _fill_cart_columns(x, cart, pool, bought, reorder_probabilities)
        _fill_cart_similarity_columns(x, look_up(tables.rows, cart.keys), tables.vectors, graph.tastes, rows)
        fill_cart_history_columns(x, past, bought.rates, pool, reorder_slots)
    return keys, x, len(reorder_slots)


@kernel
def _summarise_purchases(past: Timeline, keys: Ints) -> BoughtProducts:
    order_count = len(past.starts) - 1
    rates = np.zeros(len(keys), np.float32)
    novelty = np.zeros(len(keys), np.float32)
    last_orders = np.full(len(keys), -1)
    for order in range(order_count):
        # The floor keeps the rate above 0 for a product that was bought only long ago.
        decay = max(_ORDER_DECAY ** (order_count - 1 - order), 1e-6)
        weight = decay * (1 - _ORDER_DECAY) / (1 - _ORDER_DECAY**order_count)
        for product in past.candidates[past.starts[order] : past.starts[order + 1]]:
            rates[product] += weight
            # Everything in a first order is new, so that order says nothing about how much the customer explores.
            if order > 0 and last_orders[product] < 0:
                novelty[product] = past.recency_weights[order] / (1 - past.recency_weights[0])
            last_orders[product] = order
    return BoughtProducts(keys, rates, novelty, last_orders)


@kernel
def _eligible_slots(pool: CandidatePool, slots: Ints, availability: Availability) -> Longs:
    """Keeps the slots of bought products that are on offer, and are neither in the cart nor excluded."""
    eligible = availability.offered[pool.keys[: pool.first_new]]
    eligible[pool.cart_slots] = False
    eligible[pool.excluded_slots] = False
    return slots[eligible[slots]].astype(np.int64)


@kernel
def _fill_product_columns(x: Floats, past: Timeline, statistics: Floats, demand: Floats, rows: Ints) -> None:
    weekday = int(past.weekdays[-1])
    part_of_day = day_part(past.hours[-1])
    for candidate, row in enumerate(rows):
        for column in range(demand.shape[1]):
            x[candidate, DEMAND_START + column] = demand[row, column]
        for column in range(_STATISTIC_COUNT):
            x[candidate, STATISTICS_START + column] = statistics[row, column]
        x[candidate, SuggestionFeature.weekday_lift] = statistics[row, WEEKDAY_LIFTS + weekday]
        x[candidate, SuggestionFeature.hour_lift] = statistics[row, HOUR_LIFTS + part_of_day]
        buyer_share, order_share = demand[row, Demand.buyer_share], demand[row, Demand.order_share]
        x[candidate, SuggestionFeature.peer_lift] = x[candidate, SuggestionFeature.peers] / buyer_share
        x[candidate, SuggestionFeature.rule_lift] = x[candidate, SuggestionFeature.rule_best] / (order_share + 1e-6)


@kernel
def _fill_customer_columns(x: Floats, past: Timeline, bought: BoughtProducts) -> None:
    order_count, product_count = len(past.starts) - 1, len(bought.keys)
    if order_count == 0:
        return
    # Products are numbered by first purchase, so the highest number so far tells how many had been tried.
    earlier_lines = past.candidates[: past.starts[order_count - 1]]
    tried_before_last_order = earlier_lines.max() + 1 if order_count > 1 else 0
    # With only one order to go by, the next is assumed to hold half as many new products.
    recent_new = bought.novelty.sum() if order_count > 1 else product_count / 2
    for candidate in range(len(x)):
        x[candidate, SuggestionFeature.orders] = order_count
        x[candidate, SuggestionFeature.gap] = past.ages[order_count - 1]
        x[candidate, SuggestionFeature.mean_size] = len(past.candidates) / order_count
        x[candidate, SuggestionFeature.distinct_products] = product_count
        x[candidate, SuggestionFeature.recent_new] = recent_new
        x[candidate, SuggestionFeature.last_new] = product_count - tried_before_last_order


@kernel
def _fill_trend_columns(x: Floats, past: Timeline, demand: Floats, bought_rows: Ints) -> None:
    """Fills the columns that say whether the customer buys what is popular or trending."""
    if len(bought_rows) == 0:
        return
    last_order = past.candidates[past.starts[-2] :]
    spike_sum = current_share_sum = 0.0
    best_spike = -9.0  # No spike can be this low, since shares lie between 0 and 1.
    for product in last_order:
        current_share = demand[bought_rows[product], Demand.very_lately_share]
        overall_share = demand[bought_rows[product], Demand.order_share]
        spike = np.log((current_share + 2e-4) / (overall_share + 2e-4))
        spike_sum += spike
        best_spike = max(best_spike, spike)
        current_share_sum += current_share
    overall_share_sum = 0.0
    for row in bought_rows:
        overall_share_sum += demand[row, Demand.order_share]

    for candidate in range(len(x)):
        x[candidate, SuggestionFeature.last_order_spike] = spike_sum / len(last_order)
        x[candidate, SuggestionFeature.last_order_best_spike] = best_spike
        x[candidate, SuggestionFeature.last_order_share] = current_share_sum / len(last_order)
        x[candidate, SuggestionFeature.usual_share] = overall_share_sum / len(bought_rows)


@kernel
def _unit_centroid(table: Floats, rows: Ints, weights: Floats) -> Floats:
    """Returns the weighted sum of a table's rows, scaled to unit length. A sum of zero stays zero."""
    total = np.zeros(table.shape[1], np.float32)
    for i, row in enumerate(rows):
        weight = weights[i]
        for axis in range(len(total)):
            total[axis] += weight * table[row, axis]
    total /= np.float32(np.sqrt((total * total).sum()) + 1e-12)
    return total


@kernel
def _fill_history_similarity_columns(
    x: Floats, bought_rows: Ints, purchase_rates: Floats, vectors: Floats, factors: Floats, rows: Ints
) -> None:
    """Compares each candidate with the customer's products, by item2vec embedding and by latent factors."""
    weights = np.sqrt(purchase_rates)
    embedding_cosines = dot_products(vectors, rows, _unit_centroid(vectors, bought_rows, weights))
    factor_scores = dot_products(factors, rows, _unit_centroid(factors, bought_rows, weights))
    for candidate, factor_norm in enumerate(norms(factors, rows)):
        x[candidate, SuggestionFeature.like_usual] = embedding_cosines[candidate]
        x[candidate, SuggestionFeature.taste] = factor_scores[candidate]
        x[candidate, SuggestionFeature.taste_cosine] = factor_scores[candidate] / factor_norm


@kernel
def _fill_category_columns(
    x: Floats, past: Timeline, bought: BoughtProducts, category_codes: Ints, first_column: int
) -> None:
    """Fills the six aisle columns or the six department columns, whichever start at `first_column`.

    `category_codes` lists the categories of the bought products, then of the cart's products, then of the candidates.
    """
    categories, distinct = renumber(category_codes)
    cart_start, cart_end = len(bought.keys), len(categories) - len(x)
    last_order = len(past.starts) - 2

    rates, products, recent_new, orders_since, in_cart, places_back = np.zeros((6, len(distinct)), np.float32)
    orders_since[:] = _NEVER
    places_back[:] = _NEVER
    for product in range(len(bought.keys)):
        category = categories[product]
        rates[category] += bought.rates[product]
        products[category] += 1
        recent_new[category] += bought.novelty[product]
        orders_since[category] = min(orders_since[category], last_order - bought.last_orders[product])
    for entry in range(cart_start, cart_end):
        category = categories[entry]
        in_cart[category] += 1
        places_back[category] = cart_end - 1 - entry

    shift = first_column - SuggestionFeature.aisle_rate
    for candidate in range(len(x)):
        category = categories[cart_end + candidate]
        x[candidate, SuggestionFeature.aisle_rate + shift] = rates[category]
        x[candidate, SuggestionFeature.aisle_products + shift] = products[category]
        x[candidate, SuggestionFeature.aisle_recent_new + shift] = recent_new[category]
        x[candidate, SuggestionFeature.aisle_orders_since + shift] = orders_since[category]
        x[candidate, SuggestionFeature.aisle_in_cart + shift] = in_cart[category]
        x[candidate, SuggestionFeature.aisle_places_back + shift] = places_back[category]


@kernel
def _fill_cart_columns(
    x: Floats, cart: Cart, pool: CandidatePool, bought: BoughtProducts, reorder_probabilities: Floats
) -> None:
    """Fills the columns that describe the cart as a whole, and adjusts each candidate's prior to the cart."""
    if len(x) == 0:
        return
    size = len(cart.keys)
    has_history = len(bought.keys) > 0
    usual_size = x[0, SuggestionFeature.mean_size] if has_history else _DEFAULT_ORDER_SIZE
    probability_in_cart = reorder_probabilities[pool.cart_slots].sum()
    probability_left = reorder_probabilities.sum() - probability_in_cart
    new_share = (pool.cart_slots >= len(bought.keys)).sum() / size

    # Two effects are built into the prior, so that the forest does not have to learn them.
    if cart.at_checkout:
        # Exactly one product is missing, so the odds are normalised. The 1.5 leaves room for non-candidates.
        total_odds = np.exp(x[:, SuggestionFeature.first_guess.value]).sum()
        prior_shift = -np.log(total_odds + 1.5)
    else:
        # A long cart is a sign of a large order, which has more products still to come.
        prior_shift = 0.7 * np.log((size + 1) / (usual_size + 1))

    for candidate in range(len(x)):
        x[candidate, SuggestionFeature.first_guess] += prior_shift
        x[candidate, SuggestionFeature.cart_size] = size
        x[candidate, SuggestionFeature.at_checkout] = cart.at_checkout
        x[candidate, SuggestionFeature.cart_against_usual] = size / usual_size if has_history else UNKNOWN
        x[candidate, SuggestionFeature.cart_new_share] = new_share
        x[candidate, SuggestionFeature.cart_chance] = probability_in_cart / size
        x[candidate, SuggestionFeature.chances_left] = probability_left
        x[candidate, SuggestionFeature.last_chance] = reorder_probabilities[pool.cart_slots[-1]]


@kernel
def _fill_cart_similarity_columns(x: Floats, cart_rows: Ints, vectors: Floats, factors: Floats, rows: Ints) -> None:
    """Compares each candidate with the cart's products, by item2vec embedding and by latent factors."""
    equal_weights = np.ones(len(cart_rows), np.float32)
    cart_cosines = dot_products(vectors, rows, _unit_centroid(vectors, cart_rows, equal_weights))
    last_added_cosines = dot_products(vectors, rows, vectors[cart_rows[-1]].copy())
    factor_scores = dot_products(factors, rows, _unit_centroid(factors, cart_rows, equal_weights))
    for candidate, factor_norm in enumerate(norms(factors, rows)):
        x[candidate, SuggestionFeature.like_cart] = cart_cosines[candidate]
        x[candidate, SuggestionFeature.like_last] = last_added_cosines[candidate]
        x[candidate, SuggestionFeature.taste_of_cart] = factor_scores[candidate] / factor_norm
