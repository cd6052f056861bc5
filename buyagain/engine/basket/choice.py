"""From ranked candidates to the basket that is served."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.basket.expected_f1 import best_basket, f1_by_size
from buyagain.engine.kernel import Doubles, Ints, kernel
from buyagain.engine.numbering import descending
from buyagain.engine.reorder.model import Ranking
from buyagain.limits import MAX_BASKET


class Choice(NamedTuple):
    keys: Ints
    probabilities: Doubles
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
    return Choice(*_choose(*ranking, with_none, top is not None, min(top or MAX_BASKET, limit or MAX_BASKET)))


@kernel
def _choose(
    keys: Ints,
    probabilities: Doubles,
    none_probability: float,
    basket_probabilities: Doubles,
    with_none: bool,
    fixed: bool,
    largest: int,
) -> tuple[Ints, Doubles, bool, float, tuple[Doubles, float, bool]]:
    order, sized_from = np.arange(len(keys)), (probabilities, none_probability, with_none)
    if len(basket_probabilities) and not with_none:
        order = order if fixed else descending(basket_probabilities)
        sized_from = basket_probabilities[order], 0.0, with_none
    size, include_none, expected_f1 = best_basket(sized_from[0], sized_from[1], with_none, largest * fixed, largest)
    chosen = np.zeros(len(keys), np.bool_)
    chosen[order[:size]] = True
    return keys[chosen], probabilities[chosen], include_none, expected_f1, sized_from


def choose_by_rule(ranking: Ranking, baseline: Ints, limit: int | None) -> Choice:
    """Those of a rule's picks that are candidates, likeliest first. If none is, the likeliest candidate."""
    picked = among(ranking.keys, baseline)
    order = np.argsort(~picked, kind="stable")
    reordered = Ranking(ranking.keys[order], ranking.probabilities[order], ranking.none_probability)
    return choose(reordered, top=max(int(picked.sum()), 1), limit=limit)


def choose_none(ranking: Ranking) -> Choice:
    """The basket that holds None alone."""
    keys, probabilities, none_probability, _ = ranking
    return Choice(keys[:0], probabilities[:0], True, none_probability, (probabilities, none_probability, True))
