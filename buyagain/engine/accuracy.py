"""The two F1 measures of a guess at one order. Evaluation and live accuracy both use these."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.basket import best_basket
from buyagain.engine.kernel import Ints
from buyagain.engine.model import Ranking
from buyagain.limits import MAX_BASKET


class Guess(NamedTuple):
    default: Ints
    kaggle: Ints
    include_none: bool


class Outcome(NamedTuple):
    """`f1`, `precision` and `recall` are of the default basket, and count only if there is a reorder."""

    f1: float
    kaggle_f1: float
    precision: float
    recall: float
    basket_size: int


def among(keys: Ints, others: Ints) -> NDArray[np.bool_]:
    """`np.isin`, which is slow to start on arrays as small as most orders."""
    if len(keys) * len(others) > 20_000:
        return np.isin(keys, others)
    return np.asarray((others[:, None] == keys).any(axis=0))


def best_guess(ranking: Ranking) -> Guess:
    keys, chances, none_chance = ranking
    size, _, _ = best_basket(chances, none_chance, False, 0, MAX_BASKET)
    kaggle_size, include_none, _ = best_basket(chances, none_chance, True, 0, MAX_BASKET)
    return Guess(keys[:size], keys[:kaggle_size], include_none)


def judge(guess: Guess, reordered: Ints) -> Outcome:
    size, truth = len(guess.default), max(len(reordered), 1)
    hits = int(among(guess.default, reordered).sum())
    kaggle_hits = int(among(guess.kaggle, reordered).sum()) if len(reordered) else guess.include_none
    kaggle_f1 = 2 * kaggle_hits / (len(guess.kaggle) + guess.include_none + truth)
    return Outcome(2 * hits / (size + truth), kaggle_f1, hits / max(size, 1), hits / truth, size)
