"""Ranks suggestions for a history and a cart."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.basket.choice import Choice, among
from buyagain.engine.basket.expected_f1 import best_basket
from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, kernel
from buyagain.engine.numbering import argsort_descending
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.reorder.model import NO_PROBABILITIES, Ranking
from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.columns import DEMAND_START, SuggestionFeature
from buyagain.engine.suggestions.features import suggestion_features
from buyagain.engine.suggestions.item_graph import Availability, Demand, ItemGraph
from buyagain.engine.trees.forest import Forest, log_odds, sigmoid
from buyagain.limits import MAX_BASKET

NO_KEYS = np.zeros(0, np.int32)
# This many new products are ranked unless the request asks for more. With reorders to rank, it falls by up to half.
_NEW_CANDIDATES = 64
# When a basket is sized, this many dummy products represent all the new products that were not retrieved.
_DUMMY_PRODUCTS = 400
# For a visitor, at least this many suggestions are sorted by their probability over their popularity to this power.
_SHELF_SIZE, _POPULARITY_POWER, _RARE_SHARE = 10, 0.8, 0.002


class SuggestionCandidates(NamedTuple):
    keys: Ints
    x: Floats  # A row of features for each candidate.
    reorder_count: int  # The reorders come first, and the new products follow.


class Suggestions(NamedTuple):
    """Suggested products, likeliest first."""

    keys: Ints
    probabilities: Doubles
    new: Mask  # Whether the customer has never bought the product.
    usual_new_count: float  # How many products in one of the customer's orders are usually new to them.


class SuggestionRanker(NamedTuple):
    """Each forest corrects the candidates' prior log-odds. If there was too little data to fit it, it has no trees."""

    discovery: Forest
    cart: Forest
    tables: ProductTables
    graph: ItemGraph
    availability: Availability

    def candidates(
        self, history: bytes, at: int, offset: int, cart: Cart, ranking: Ranking | None, count: int = 0
    ) -> SuggestionCandidates:
        """Retrieves enough candidates for `count` suggestions. Without a reorder `ranking`, all of them are new."""
        ranked_keys = ranking.keys if ranking else NO_KEYS
        ranked_probabilities = ranking.probabilities if ranking else NO_PROBABILITIES
        places_for_reorders = min(len(ranked_keys), _NEW_CANDIDATES // 2)
        new_count = max(count, _NEW_CANDIDATES - places_for_reorders)
        keys, x, reorder_count = suggestion_features(
            np.frombuffer(history, np.int32),
            at,
            offset,
            self.tables,
            self.graph,
            self.availability,
            cart,
            ranked_keys,
            ranked_probabilities,
            new_count,
        )
        return SuggestionCandidates(keys, x, reorder_count)

    def discover(self, history: bytes, at: int, offset: int, excluded: Ints = NO_KEYS, count: int = 0) -> Suggestions:
        """Ranks products that the customer has never bought."""
        empty_cart = Cart(NO_KEYS, excluded, False)
        return _rank(self.candidates(history, at, offset, empty_cart, None, count), self.discovery)

    def next_in_cart(
        self, history: bytes, at: int, offset: int, cart: Cart, ranking: Ranking, count: int = 0
    ) -> Suggestions:
        """Ranks reorders and new products by the probability that they are still to be added to the cart."""
        if len(cart.keys) == 0:
            # The whole order is still to come, which is what the reorder and discovery models predict.
            eligible = self.availability.offered[ranking.keys] & ~among(ranking.keys, cart.excluded)
            return merge_reorders_and_new(
                ranking.only(eligible), self.discover(history, at, offset, cart.excluded, count)
            )
        suggestions = _rank(self.candidates(history, at, offset, cart, ranking, count), self.cart)
        return suggestions if len(ranking.keys) else self._particular_first(suggestions, max(count, _SHELF_SIZE))

    def _particular_first(self, suggestions: Suggestions, count: int) -> Suggestions:
        """Sorts the likeliest `count` by how much the cart has raised their probability.

        With no history to go by, the likeliest product is the same best seller whatever the cart holds.
        """
        keys, probabilities, is_new, usual_new_count = suggestions
        shares = self.graph.demand[self.tables.rows[keys[:count]], Demand.lately_share]
        order = np.arange(len(keys))
        order[:count] = np.argsort(-probabilities[:count] / (shares + _RARE_SHARE) ** _POPULARITY_POWER, kind="stable")
        return Suggestions(keys[order], probabilities[order], is_new[order], usual_new_count)


def _rank(candidates: SuggestionCandidates, forest: Forest) -> Suggestions:
    keys, x, reorder_count = candidates
    return Suggestions(*_sort_by_probability(keys, x, reorder_count, log_odds(forest, x)))


@kernel
def _sort_by_probability(
    keys: Ints, x: Floats, reorder_count: int, corrections: Doubles
) -> tuple[Ints, Doubles, Mask, float]:
    probabilities = sigmoid(x[:, SuggestionFeature.first_guess.value] + corrections)
    is_cold_start = len(x) > 0 and x[0, SuggestionFeature.orders] == 0 and x[0, SuggestionFeature.cart_size] == 0
    if is_cold_start:
        # With neither a history nor a cart, a product's probability is its share of the latest orders.
        probabilities = x[:, DEMAND_START + Demand.lately_share.value].astype(np.float64)
    best_first = argsort_descending(probabilities)
    is_new = best_first >= reorder_count
    usual_new_count = x[0, SuggestionFeature.recent_new] if len(x) else 0.0
    return keys[best_first], probabilities[best_first], is_new, usual_new_count


def merge_reorders_and_new(ranking: Ranking, new: Suggestions) -> Suggestions:
    """Merges reorders with discoveries. Both models give the probability that the next order holds the product."""
    keys, probabilities, is_new = _merge(ranking.keys, ranking.probabilities, new.keys, new.probabilities)
    return Suggestions(keys, probabilities, is_new, new.usual_new_count)


@kernel
def _merge(
    reorder_keys: Ints, reorder_probabilities: Doubles, new_keys: Ints, new_probabilities: Doubles
) -> tuple[Ints, Doubles, Mask]:
    keys = np.concatenate((reorder_keys, new_keys))
    probabilities = np.concatenate((reorder_probabilities, new_probabilities))
    best_first = argsort_descending(probabilities)
    return keys[best_first], probabilities[best_first], best_first >= len(reorder_keys)


def choose_with_new_products(suggestions: Suggestions, top: int | None = None, limit: int | None = None) -> Choice:
    """Works like `choose`, but the expected F1 is measured against the whole order and not only its reorders."""
    keys, probabilities, is_new, usual_new_count = suggestions
    max_size = min(top or MAX_BASKET, limit or MAX_BASKET, len(keys))
    min_size = max_size if top else 0
    # The whole order is never empty, so None plays no part.
    sizing_inputs = _append_dummy_products(probabilities, is_new, usual_new_count), 0.0, False
    size, _, expected_f1 = best_basket(*sizing_inputs, min_size, max_size)
    return Choice(keys[:size], probabilities[:size], False, max(expected_f1, 0.0), sizing_inputs)


@kernel
def _append_dummy_products(probabilities: Doubles, is_new: Mask, usual_new_count: float) -> Doubles:
    """The order will hold new products that were not retrieved. Ignoring them would overstate the basket's recall."""
    expected_unretrieved = max(usual_new_count - probabilities[is_new].sum(), 0)
    dummy_probability = min(expected_unretrieved / _DUMMY_PRODUCTS, 0.5)
    return np.concatenate((probabilities, np.full(_DUMMY_PRODUCTS, dummy_probability)))
