"""Finds the products to suggest: those linked to the customer's and to the cart's, and those that are popular now."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Ints, Longs, kernel
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.features import ProductTables, look_up
from buyagain.engine.suggestions.columns import SOURCES, SuggestionFeature
from buyagain.engine.suggestions.item_graph import (
    ALONGSIDE,
    FOLLOWS,
    LINKS,
    NEAR,
    PEERS,
    SWITCHES,
    Availability,
    Demand,
    ItemGraph,
    largest,
)

_SEEDS, _CART_SEEDS = 20, 16  # the customer's products whose links are followed, and the cart's last
_OWN_LINKS = np.r_[slice(*PEERS), slice(*NEAR), slice(*SWITCHES)]
_CART_LINKS = np.r_[slice(*ALONGSIDE), slice(*NEAR), slice(*FOLLOWS), slice(*SWITCHES)]


class Cart(NamedTuple):
    keys: Ints  # in the order of adding, each once
    excluded: Ints
    at_checkout: bool


class Pool(NamedTuple):
    """Products by slot: the customer's own, then those in the cart or excluded, then those that may be suggested."""

    keys: Ints
    sources: Floats  # the first columns of `SuggestionFeature`
    cart: Ints  # slots
    excluded: Ints
    first_new: int


@kernel
def gather(
    own: Ints,
    weights: Floats,
    cart: Cart,
    tables: ProductTables,
    graph: ItemGraph,
    availability: Availability,
    count: int,
) -> Pool:
    """`weights` says how much each of the customer's products counts. `count` popular ones are sure to be new."""
    seeds = largest(weights, _SEEDS)
    seed_rows, cart_rows = look_up(tables.rows, own[seeds]), look_up(tables.rows, cart.keys[-_CART_SEEDS:])
    given = len(own) + len(cart.keys) + len(cart.excluded)
    entries = np.empty(given + (len(seeds) + len(cart_rows)) * LINKS + count + given, np.int32)
    entries[:given] = np.concatenate((own, cart.keys, cart.excluded))
    end = given
    for row in seed_rows:
        for link in _OWN_LINKS:
            entries[end], end = availability.keys[graph.links[row, link]], end + 1
    for row in cart_rows:
        for link in _CART_LINKS:
            entries[end], end = availability.keys[graph.links[row, link]], end + 1
    last = end + count + given
    for row in graph.popular:
        if end < last and availability.offered[availability.keys[row]]:
            entries[end], end = availability.keys[row], end + 1
        elif end == last:
            break
    slots, keys = renumber(entries[:end])
    sources = np.zeros((len(keys), SOURCES), np.float32)
    used = _add_own_links(sources, slots[given:], seed_rows, np.sqrt(weights[seeds]), graph.strengths)
    _add_cart_links(sources, slots[given + used :], cart_rows, graph.strengths)
    in_cart = len(own) + len(cart.keys)
    return Pool(keys, sources, slots[len(own) : in_cart], slots[in_cart:given], slots[:given].max() + 1 if given else 0)


@kernel
def _add_own_links(sources: Floats, slots: Ints, rows: Ints, weights: Floats, strengths: Floats) -> int:
    total, entry = weights.sum(), 0
    for row, weight in zip(rows, weights):  # noqa: B905 (Numba's zip takes no keyword)
        for link in _OWN_LINKS:
            slot, strength, entry = slots[entry], strengths[row, link], entry + 1
            if link < PEERS[1]:
                sources[slot, SuggestionFeature.peers] += strength * weight / total
                sources[slot, SuggestionFeature.peer_links] += 1
            elif link < NEAR[1]:
                sources[slot, SuggestionFeature.near] += strength * weight / total
            else:
                sources[slot, SuggestionFeature.switches] += strength * weight
    return entry


@kernel
def _add_cart_links(sources: Floats, slots: Ints, rows: Ints, strengths: Floats) -> None:
    entry = 0
    for place, row in enumerate(rows):
        last = place == len(rows) - 1
        for link in _CART_LINKS:
            slot, strength, entry = slots[entry], strengths[row, link], entry + 1
            if link < ALONGSIDE[1]:
                sources[slot, SuggestionFeature.rule_sum] += strength
                sources[slot, SuggestionFeature.rule_best] = max(sources[slot, SuggestionFeature.rule_best], strength)
                sources[slot, SuggestionFeature.rule_of_last] += strength * last
            elif link < NEAR[1]:
                sources[slot, SuggestionFeature.near_cart] = max(sources[slot, SuggestionFeature.near_cart], strength)
            elif link < SWITCHES[0]:
                sources[slot, SuggestionFeature.follows_cart] += strength
                sources[slot, SuggestionFeature.follows_last] += strength * last
            else:
                sources[slot, SuggestionFeature.switches_cart] += strength


@kernel
def likeliest_new(
    pool: Pool, known: bool, tables: ProductTables, graph: ItemGraph, availability: Availability, count: int
) -> tuple[Longs, Floats]:
    """Their slots, and a rough chance of each. To a customer who is not `known`, usual products are new too."""
    keys, sources, offered, rows, demand = pool.keys, pool.sources, availability.offered, tables.rows, graph.demand
    priors = np.zeros(len(keys), np.float32)
    for slot in range(pool.first_new, len(priors)):
        if offered[keys[slot]]:
            row = rows[keys[slot]]
            first_rate = demand[row, Demand.first_rate] + demand[row, Demand.first_share]
            rate = first_rate if known else 2 * demand[row, Demand.lately_share]
            lift = (
                0.3
                + 2 * sources[slot, SuggestionFeature.peers] / demand[row, Demand.buyer_share]
                + 5 * sources[slot, SuggestionFeature.near]
            )
            linked = (
                0.01 * sources[slot, SuggestionFeature.switches]
                + 0.1 * sources[slot, SuggestionFeature.rule_sum]
                + 0.3 * sources[slot, SuggestionFeature.follows_last]
            )
            priors[slot] = rate * lift + linked + 1e-7
    slots = largest(priors, count)
    return slots, priors[slots] / (np.float32(1) + priors[slots])
