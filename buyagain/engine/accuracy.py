"""How good a guess at one order was. Evaluation and live accuracy both use this."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.choice import among, choose_as_served
from buyagain.engine.kernel import Ints
from buyagain.engine.model import Ranking
from buyagain.engine.rules import Picks


class Guess(NamedTuple):
    default: Ints
    kaggle: Ints
    include_none: bool
    ranked: Ints


class Outcome(NamedTuple):
    """All but `kaggle_f1` count only if the order holds a reorder."""

    f1: float
    kaggle_f1: float
    precision: float
    recall: float
    recall_at_k: float
    ndcg_at_k: float
    basket_size: int


def served_guess(ranking: Ranking, picks: Picks | None, always_none: bool) -> Guess:
    """`picks` are those of the rule that chooses the default basket, if one does."""
    basket = picks.basket if picks else None
    default, kaggle = (choose_as_served(ranking, with_none, basket, always_none) for with_none in (False, True))
    return Guess(default.keys, kaggle.keys, kaggle.include_none, ranking.keys)


def judge(guess: Guess, reordered: Ints, k: int = 10) -> Outcome:
    size, truth = len(guess.default), max(len(reordered), 1)
    hits = int(among(guess.default, reordered).sum())
    kaggle_hits = int(among(guess.kaggle, reordered).sum()) if len(reordered) else guess.include_none
    at_top, gains = among(guess.ranked[:k], reordered), 1 / np.log2(np.arange(2, k + 2))
    return Outcome(
        f1=2 * hits / (size + truth),
        kaggle_f1=2 * kaggle_hits / (len(guess.kaggle) + guess.include_none + truth),
        precision=hits / max(size, 1),
        recall=hits / truth,
        recall_at_k=int(at_top.sum()) / truth,
        ndcg_at_k=float(gains[: len(at_top)] @ at_top / gains[:truth].sum()),
        basket_size=size,
    )
