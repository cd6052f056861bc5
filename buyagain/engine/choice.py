"""From ranked candidates to the basket that is served."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.basket import best_basket, f1_by_size
from buyagain.engine.kernel import Doubles, Ints
from buyagain.engine.model import Ranking
from buyagain.limits import MAX_BASKET


class Choice(NamedTuple):
    keys: Ints
    chances: Doubles
    include_none: bool
    expected_f1: float
    sized_from: tuple[Doubles, float, bool]  # the first arguments of `best_basket`

    def curve(self) -> Doubles:
        """The expected F1 of the first product, of the first two, and so on."""
        return np.asarray(f1_by_size(*self.sized_from, len(self.keys)).max(axis=0)[1:])


def among(keys: Ints, others: Ints) -> NDArray[np.bool_]:
    """`np.isin`, which is slow to start on arrays as small as most orders."""
    if len(keys) * len(others) > 20_000:
        return np.isin(keys, others)
    return np.asarray((others[:, None] == keys).any(axis=0))


def choose(ranking: Ranking, with_none: bool = False, top: int | None = None, limit: int | None = None) -> Choice:
    """The basket with the highest expected F1, or the `top` likeliest."""
    keys, chances, none_chance, merits = ranking
    largest = min(top or MAX_BASKET, limit or MAX_BASKET)
    if merits is None or with_none:
        order, sized_from = None, (chances, none_chance, with_none)
    else:
        order = None if top else np.argsort(-merits, kind="stable")
        sized_from = merits if order is None else merits[order], 0.0, False
    size, include_none, expected_f1 = best_basket(*sized_from, largest if top else 0, largest)
    chosen = slice(size) if order is None else np.sort(order[:size])
    return Choice(keys[chosen], chances[chosen], include_none, expected_f1, sized_from)


def choose_by_rule(ranking: Ranking, picks: Ints, limit: int | None = None) -> Choice:
    """Those of a rule's picks that are candidates, likeliest first. If none is, the likeliest candidate."""
    picked = among(ranking.keys, picks)
    order = np.argsort(~picked, kind="stable")
    reordered = Ranking(ranking.keys[order], ranking.chances[order], ranking.none_chance)
    return choose(reordered, top=max(int(picked.sum()), 1), limit=limit)


def choose_none(ranking: Ranking) -> Choice:
    return Choice(
        ranking.keys[:0], ranking.chances[:0], True, ranking.none_chance, (ranking.chances, ranking.none_chance, True)
    )
