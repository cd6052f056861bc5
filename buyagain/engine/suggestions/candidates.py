"""Retrieves candidates: products that are linked to the customer's or to the cart's, and those that are popular now."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Ints, Longs, kernel
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.features import ProductTables, look_up
from buyagain.engine.suggestions.columns import LINK_FEATURE_COUNT, SuggestionFeature
from buyagain.engine.suggestions.item_graph import (
    FOLLOWS,
    LINKS,
    NEAR,
    SAME_BUYERS,
    SAME_ORDER,
    SWITCHES,
    Availability,
    Demand,
    ItemGraph,
    largest,
)

# A seed is a product whose links are followed. The seeds are the customer's most bought products, and the products
# that were added to the cart last.
_MAX_HISTORY_SEEDS = 20
_MAX_CART_SEEDS = 16
# These are the columns of `ItemGraph.links` that are followed from each kind of seed.
_HISTORY_LINKS = np.r_[slice(*SAME_BUYERS), slice(*NEAR), slice(*SWITCHES)]
_CART_LINKS = np.r_[slice(*SAME_ORDER), slice(*NEAR), slice(*FOLLOWS), slice(*SWITCHES)]


class Cart(NamedTuple):
    keys: Ints  # Each product appears once, in the order in which it was added.
    excluded: Ints  # The keys of products that must not be suggested.
    at_checkout: bool  # Whether the cart is meant to be complete, so that the task is to find what was forgotten.


class CandidatePool(NamedTuple):
    """Every product that one request involves, each once. A product's index in the pool is called its slot.

    The customer's products come first, in order of first purchase. Any others that are in the cart or excluded follow.
    The slots from `first_new` on hold the new products that were retrieved.
    """

    keys: Ints
    link_features: Floats  # The first `LINK_FEATURE_COUNT` columns of `SuggestionFeature`, by slot.
    cart_slots: Ints
    excluded_slots: Ints
    first_new: int


@kernel
def retrieve(
    bought_keys: Ints,
    purchase_rates: Floats,
    cart: Cart,
    tables: ProductTables,
    graph: ItemGraph,
    availability: Availability,
    new_count: int,
) -> CandidatePool:
    """Builds the pool. It holds at least `new_count` new products, if that many have sold and are on offer."""
    seeds = largest(purchase_rates, _MAX_HISTORY_SEEDS)
    history_rows = look_up(tables.rows, bought_keys[seeds])
    cart_rows = look_up(tables.rows, cart.keys[-_MAX_CART_SEEDS:])

    # First the keys are listed with repeats: those that the request gave, each seed's links, then popular products.
    cart_start = len(bought_keys)
    cart_end = cart_start + len(cart.keys)
    given_count = cart_end + len(cart.excluded)
    max_links = (len(seeds) + len(cart_rows)) * LINKS
    popular_count = new_count + given_count  # This leaves enough even if every given product is among them.
    entries = np.empty(given_count + max_links + popular_count, np.int32)
    entries[:given_count] = np.concatenate((bought_keys, cart.keys, cart.excluded))
    end = given_count
    for row in history_rows:
        for link in _HISTORY_LINKS:
            entries[end] = availability.keys[graph.links[row, link]]
            end += 1
    cart_links_start = end
    for row in cart_rows:
        for link in _CART_LINKS:
            entries[end] = availability.keys[graph.links[row, link]]
            end += 1
    max_end = end + popular_count
    for row in graph.popular:
        if end == max_end:
            break
        if availability.offered[availability.keys[row]]:
            entries[end] = availability.keys[row]
            end += 1

    slots, keys = renumber(entries[:end])
    link_features = np.zeros((len(keys), LINK_FEATURE_COUNT), np.float32)
    seed_weights = np.sqrt(purchase_rates[seeds])
    _add_history_links(link_features, slots[given_count:], history_rows, seed_weights, graph.strengths)
    _add_cart_links(link_features, slots[cart_links_start:], cart_rows, graph.strengths)
    first_new = slots[:given_count].max() + 1 if given_count else 0
    return CandidatePool(keys, link_features, slots[cart_start:cart_end], slots[cart_end:given_count], first_new)


@kernel
def _add_history_links(
    features: Floats, target_slots: Ints, seed_rows: Ints, seed_weights: Floats, strengths: Floats
) -> None:
    """`target_slots` gives the slot that each link leads to, in the order in which `retrieve` listed the links."""
    total_weight = seed_weights.sum()
    entry = 0
    for seed, row in enumerate(seed_rows):
        weight = seed_weights[seed]
        for link in _HISTORY_LINKS:
            slot, strength = target_slots[entry], strengths[row, link]
            entry += 1
            if link < SAME_BUYERS[1]:
                features[slot, SuggestionFeature.peers] += strength * weight / total_weight
                features[slot, SuggestionFeature.peer_links] += 1
            elif link < NEAR[1]:
                features[slot, SuggestionFeature.near] += strength * weight / total_weight
            else:
                features[slot, SuggestionFeature.switches] += strength * weight


@kernel
def _add_cart_links(features: Floats, target_slots: Ints, seed_rows: Ints, strengths: Floats) -> None:
    """Does for the cart's seeds what `_add_history_links` does for the history's."""
    entry = 0
    for position, row in enumerate(seed_rows):
        is_last = position == len(seed_rows) - 1
        for link in _CART_LINKS:
            slot, strength = target_slots[entry], strengths[row, link]
            entry += 1
            if link < SAME_ORDER[1]:
                features[slot, SuggestionFeature.rule_sum] += strength
                features[slot, SuggestionFeature.rule_best] = max(features[slot, SuggestionFeature.rule_best], strength)
                features[slot, SuggestionFeature.rule_of_last] += strength * is_last
            elif link < NEAR[1]:
                features[slot, SuggestionFeature.near_cart] = max(features[slot, SuggestionFeature.near_cart], strength)
            elif link < FOLLOWS[1]:
                features[slot, SuggestionFeature.follows_cart] += strength
                features[slot, SuggestionFeature.follows_last] += strength * is_last
            else:
                features[slot, SuggestionFeature.switches_cart] += strength


@kernel
def select_new_candidates(
    pool: CandidatePool,
    has_history: bool,
    tables: ProductTables,
    graph: ItemGraph,
    availability: Availability,
    count: int,
) -> tuple[Longs, Floats]:
    """Keeps the `count` new products with the highest prior, and returns their slots and prior probabilities.

    The prior is a cheap formula with fixed weights. The forest then learns a correction to it.
    """
    keys, features, offered = pool.keys, pool.link_features, availability.offered
    rows, demand = tables.rows, graph.demand
    odds = np.zeros(len(keys), np.float32)
    for slot in range(pool.first_new, len(keys)):
        if not offered[keys[slot]]:
            continue
        row = rows[keys[slot]]
        # An anonymous customer's usual products look new as well, so their base rate counts all sales.
        first_purchase_rate = demand[row, Demand.first_rate] + demand[row, Demand.first_share]
        base_rate = first_purchase_rate if has_history else 2 * demand[row, Demand.lately_share]
        lift = (
            0.3
            + 2 * features[slot, SuggestionFeature.peers] / demand[row, Demand.buyer_share]
            + 5 * features[slot, SuggestionFeature.near]
        )
        direct_links = (
            0.01 * features[slot, SuggestionFeature.switches]
            + 0.1 * features[slot, SuggestionFeature.rule_sum]
            + 0.3 * features[slot, SuggestionFeature.follows_last]
        )
        odds[slot] = base_rate * lift + direct_links + 1e-7
    slots = largest(odds, count)
    return slots, odds[slots] / (np.float32(1) + odds[slots])
