"""From a history and a cart to ranked suggestions."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.basket.choice import Choice, among
from buyagain.engine.basket.expected_f1 import best_basket
from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, kernel
from buyagain.engine.numbering import descending
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.reorder.model import NO_PROBABILITIES, Ranking
from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.columns import DEMAND, SuggestionFeature
from buyagain.engine.suggestions.features import suggestion_features
from buyagain.engine.suggestions.item_graph import Availability, Demand, ItemGraph
from buyagain.engine.trees.forest import Forest, log_odds, sigmoid
from buyagain.limits import MAX_BASKET

NO_KEYS = np.zeros(0, np.int32)
_NEW = 64  # candidates, unless more are asked for
_UNLISTED = 400  # products that stand for all the new ones that are not candidates


class SuggestionCandidates(NamedTuple):
    keys: Ints
    x: Floats
    old: int  # so many at the start are from the history


class Suggestions(NamedTuple):
    """Likeliest first."""

    keys: Ints
    probabilities: Doubles
    new: Mask
    usual_new: float  # how many products in the customer's order tend to be new to them


class SuggestionRanker(NamedTuple):
    """A forest has no trees where the orders were too few to fit it. The first guesses then stand."""

    discovery: Forest
    cart: Forest
    tables: ProductTables
    graph: ItemGraph
    availability: Availability

    def candidates(
        self, history: bytes, at: int, offset: int, cart: Cart, ranking: Ranking | None, count: int = 0
    ) -> SuggestionCandidates:
        """Without a ranking, only of new products."""
        ranked, probabilities = ranking[:2] if ranking else (NO_KEYS, NO_PROBABILITIES)
        count = max(count, _NEW - min(len(ranked), _NEW // 2))
        words = np.frombuffer(history, np.int32)
        return SuggestionCandidates(
            *suggestion_features(
                words, at, offset, self.tables, self.graph, self.availability, cart, ranked, probabilities, count
            )
        )

    def discover(self, history: bytes, at: int, offset: int, excluded: Ints = NO_KEYS, count: int = 0) -> Suggestions:
        return _ranked(
            self.candidates(history, at, offset, Cart(NO_KEYS, excluded, False), None, count), self.discovery
        )

    def next_in_cart(
        self, history: bytes, at: int, offset: int, cart: Cart, ranking: Ranking, count: int = 0
    ) -> Suggestions:
        if len(cart.keys) == 0:
            ranking = ranking.only(self.availability.offered[ranking.keys] & ~among(ranking.keys, cart.excluded))
            return old_and_new(ranking, self.discover(history, at, offset, cart.excluded, count))
        return _ranked(self.candidates(history, at, offset, cart, ranking, count), self.cart)


def _ranked(candidates: SuggestionCandidates, forest: Forest) -> Suggestions:
    keys, x, old = candidates
    return Suggestions(*_sort(keys, x, old, log_odds(forest, x)))


@kernel
def _sort(keys: Ints, x: Floats, old: int, corrections: Doubles) -> tuple[Ints, Doubles, Mask, float]:
    probabilities = sigmoid(x[:, SuggestionFeature.first_guess.value] + corrections)
    if (
        len(x) and x[0, SuggestionFeature.orders] == 0 and x[0, SuggestionFeature.cart_size] == 0
    ):  # nothing is known, so what is popular now
        probabilities = x[:, DEMAND + Demand.lately_share.value].astype(np.float64)
    order = descending(probabilities)
    return keys[order], probabilities[order], order >= old, x[0, SuggestionFeature.recent_new] if len(x) else 0.0


def old_and_new(ranking: Ranking, new: Suggestions) -> Suggestions:
    """Both models give the chance that the order holds the product, so their lists merge."""
    return Suggestions(*_merge(ranking.keys, ranking.probabilities, new.keys, new.probabilities), new.usual_new)


@kernel
def _merge(
    old_keys: Ints, old_probabilities: Doubles, new_keys: Ints, new_probabilities: Doubles
) -> tuple[Ints, Doubles, Mask]:
    keys, probabilities = np.concatenate((old_keys, new_keys)), np.concatenate((old_probabilities, new_probabilities))
    order = descending(probabilities)
    return keys[order], probabilities[order], order >= len(old_keys)


def whole_basket(suggestions: Suggestions, top: int | None = None, limit: int | None = None) -> Choice:
    """The one with the highest expected F1 against the whole order, new products too."""
    keys, probabilities, new, usual_new = suggestions
    largest = min(top or MAX_BASKET, limit or MAX_BASKET, len(keys))
    sized_from = _with_unlisted(probabilities, new, usual_new), 0.0, False
    size, _, expected_f1 = best_basket(*sized_from, largest if top else 0, largest)
    return Choice(keys[:size], probabilities[:size], False, max(expected_f1, 0.0), sized_from)


@kernel
def _with_unlisted(probabilities: Doubles, new: Mask, usual_new: float) -> Doubles:
    return np.concatenate(
        (probabilities, np.full(_UNLISTED, min(max(usual_new - probabilities[new].sum(), 0) / _UNLISTED, 0.5)))
    )
