"""From a history and a cart to ranked suggestions."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.basket import best_basket
from buyagain.engine.candidates import Cart
from buyagain.engine.choice import Choice, among
from buyagain.engine.features import ProductTables
from buyagain.engine.forest import Forest, log_odds, sigmoid
from buyagain.engine.hints import hint_features
from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, kernel
from buyagain.engine.market import Demand, Market, Stock
from buyagain.engine.model import NO_CHANCES, Ranking
from buyagain.engine.numbering import descending
from buyagain.engine.suggestion_columns import DEMAND, Hint
from buyagain.limits import MAX_BASKET

NO_KEYS = np.zeros(0, np.int32)
_NEW = 64  # candidates, unless more are asked for
_UNLISTED = 400  # products that stand for all the new ones that are not candidates


class Hints(NamedTuple):
    keys: Ints
    x: Floats
    old: int  # so many at the start are from the history


class Suggestions(NamedTuple):
    """Likeliest first."""

    keys: Ints
    chances: Doubles
    new: Mask
    usual_new: float  # how many products in the customer's order tend to be new to them


class Adviser(NamedTuple):
    """A forest has no trees where the orders were too few to fit it. The first guesses then stand."""

    discovery: Forest
    cart: Forest
    tables: ProductTables
    market: Market
    stock: Stock

    def hints(self, history: bytes, at: int, offset: int, cart: Cart, ranking: Ranking | None, count: int = 0) -> Hints:
        """Without a ranking, only of new products."""
        ranked, chances = ranking[:2] if ranking else (NO_KEYS, NO_CHANCES)
        count = max(count, _NEW - min(len(ranked), _NEW // 2))
        words = np.frombuffer(history, np.int32)
        return Hints(
            *hint_features(words, at, offset, self.tables, self.market, self.stock, cart, ranked, chances, count)
        )

    def discover(self, history: bytes, at: int, offset: int, excluded: Ints = NO_KEYS, count: int = 0) -> Suggestions:
        return _ranked(self.hints(history, at, offset, Cart(NO_KEYS, excluded, False), None, count), self.discovery)

    def next_in_cart(
        self, history: bytes, at: int, offset: int, cart: Cart, ranking: Ranking, count: int = 0
    ) -> Suggestions:
        if len(cart.keys) == 0:
            ranking = ranking.only(self.stock.offered[ranking.keys] & ~among(ranking.keys, cart.excluded))
            return old_and_new(ranking, self.discover(history, at, offset, cart.excluded, count))
        return _ranked(self.hints(history, at, offset, cart, ranking, count), self.cart)


def _ranked(hints: Hints, forest: Forest) -> Suggestions:
    keys, x, old = hints
    return Suggestions(*_sort(keys, x, old, log_odds(forest, x)))


@kernel
def _sort(keys: Ints, x: Floats, old: int, corrections: Doubles) -> tuple[Ints, Doubles, Mask, float]:
    chances = sigmoid(x[:, Hint.first_guess.value] + corrections)
    if len(x) and x[0, Hint.orders] == 0 and x[0, Hint.cart_size] == 0:  # nothing is known, so what is popular now
        chances = x[:, DEMAND + Demand.lately_share.value].astype(np.float64)
    order = descending(chances)
    return keys[order], chances[order], order >= old, x[0, Hint.recent_new] if len(x) else 0.0


def old_and_new(ranking: Ranking, new: Suggestions) -> Suggestions:
    """Both models give the chance that the order holds the product, so their lists merge."""
    return Suggestions(*_merge(ranking.keys, ranking.chances, new.keys, new.chances), new.usual_new)


@kernel
def _merge(old_keys: Ints, old_chances: Doubles, new_keys: Ints, new_chances: Doubles) -> tuple[Ints, Doubles, Mask]:
    keys, chances = np.concatenate((old_keys, new_keys)), np.concatenate((old_chances, new_chances))
    order = descending(chances)
    return keys[order], chances[order], order >= len(old_keys)


def whole_basket(suggestions: Suggestions, top: int | None = None, limit: int | None = None) -> Choice:
    """The one with the highest expected F1 against the whole order, new products too."""
    keys, chances, new, usual_new = suggestions
    largest = min(top or MAX_BASKET, limit or MAX_BASKET, len(keys))
    sized_from = _with_unlisted(chances, new, usual_new), 0.0, False
    size, _, expected_f1 = best_basket(*sized_from, largest if top else 0, largest)
    return Choice(keys[:size], chances[:size], False, max(expected_f1, 0.0), sized_from)


@kernel
def _with_unlisted(chances: Doubles, new: Mask, usual_new: float) -> Doubles:
    return np.concatenate((chances, np.full(_UNLISTED, min(max(usual_new - chances[new].sum(), 0) / _UNLISTED, 0.5))))
