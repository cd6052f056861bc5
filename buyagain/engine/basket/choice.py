"""Chooses a basket from ranked candidates."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.basket.expected_f1 import best_basket, f1_by_size
from buyagain.engine.kernel import Doubles, Ints, Mask, kernel
from buyagain.engine.numbering import argsort_descending
from buyagain.engine.reorder.model import Ranking
from buyagain.limits import MAX_BASKET

_MAX_PAIRWISE_COMPARISONS = 20_000


class Choice(NamedTuple):
    """A chosen basket, with the likeliest product first."""

    keys: Ints
    probabilities: Doubles
    include_none: bool
    expected_f1: float
    # The `probabilities`, `none_probability` and `with_none` that sized the basket, which `curve` needs again.
    sizing_inputs: tuple[Doubles, float, bool]

    def curve(self) -> Doubles:
        """Returns the expected F1 of a basket of one product, of two, and so on."""
        scores = f1_by_size(*self.sizing_inputs, len(self.keys))
        best_by_size = scores.max(axis=0)  # Each size may do better with None or without it.
        return np.asarray(best_by_size[1:])


def among(keys: Ints, others: Ints) -> Mask:
    """Equals `np.isin(keys, others)`. For arrays as small as most orders, comparing every pair is faster."""
    if len(keys) * len(others) > _MAX_PAIRWISE_COMPARISONS:
        return np.isin(keys, others)
    return np.asarray((others[:, None] == keys).any(axis=0))


def choose(ranking: Ranking, with_none: bool = False, top: int | None = None, limit: int | None = None) -> Choice:
    """Returns the basket with the highest expected F1, or the `top` likeliest products. `limit` caps either."""
    fixed_size = top is not None
    max_size = min(top or MAX_BASKET, limit or MAX_BASKET)
    return Choice(*_choose(*ranking, with_none, fixed_size, max_size))


@kernel
def _choose(
    keys: Ints,
    probabilities: Doubles,
    none_probability: float,
    basket_probabilities: Doubles,
    with_none: bool,
    fixed_size: bool,
    max_size: int,
) -> tuple[Ints, Doubles, bool, float, tuple[Doubles, float, bool]]:
    best_first = np.arange(len(keys))
    sizing_probabilities, sizing_none_probability = probabilities, none_probability
    if len(basket_probabilities) and not with_none:
        if not fixed_size:
            best_first = argsort_descending(basket_probabilities)
        # The basket model is trained on orders that hold a reorder, so its probabilities already rule out None.
        sizing_probabilities, sizing_none_probability = basket_probabilities[best_first], 0.0

    min_size = max_size if fixed_size else 0
    size, include_none, expected_f1 = best_basket(
        sizing_probabilities, sizing_none_probability, with_none, min_size, max_size
    )
    # A mask keeps the products in the ranking's order, whichever model picked them.
    chosen = np.zeros(len(keys), np.bool_)
    chosen[best_first[:size]] = True
    sizing_inputs = sizing_probabilities, sizing_none_probability, with_none
    return keys[chosen], probabilities[chosen], include_none, expected_f1, sizing_inputs


def choose_baseline(ranking: Ranking, baseline_keys: Ints, limit: int | None) -> Choice:
    """Returns the baseline's products that are in the ranking, or the likeliest candidate if none of them is."""
    in_baseline = among(ranking.keys, baseline_keys)
    baseline_first = np.argsort(~in_baseline, kind="stable")
    reranked = Ranking(ranking.keys[baseline_first], ranking.probabilities[baseline_first], ranking.none_probability)
    return choose(reranked, top=max(int(in_baseline.sum()), 1), limit=limit)


def choose_none(ranking: Ranking) -> Choice:
    """Returns the basket that holds only None."""
    return Choice(
        keys=ranking.keys[:0],
        probabilities=ranking.probabilities[:0],
        include_none=True,
        expected_f1=ranking.none_probability,
        sizing_inputs=(ranking.probabilities, ranking.none_probability, True),
    )
