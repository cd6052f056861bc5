"""Rules as scorers. A rule only ranks, so a score is minus the log of the place, over the mean size of an order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.basket.baselines import BaselineRanking
from buyagain.engine.history import DAY, Orders, unpack
from buyagain.engine.kernel import Doubles
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import Feature
from buyagain_training.data.candidates import CandidateBatch, Query

WEEK, YEAR = 7.0, 365.25  # days
_DECAY = 0.85  # for each older order

Heuristic = Callable[[Orders, Query], Doubles]  # by candidate, in order of first purchase


class RuleScorer(NamedTuple):
    scores: Heuristic

    @property
    def outputs(self) -> tuple[str]:
        return ("rule",)

    def __call__(self, batch: CandidateBatch) -> NDArray[np.floating]:
        return by_place(batch, [self.scores(unpack(one.history, one.at), one) for one in batch.queries])


def by_place(batch: CandidateBatch, scores: list[Doubles]) -> NDArray[np.floating]:
    """`scores` holds, for each moment, those of all its candidates."""
    places = [np.argsort(np.argsort(-one, kind="stable")) for one in scores]
    own = np.concatenate([one[batch.places[span]] for one, span in zip(places, batch.spans(), strict=True)])
    return np.asarray(-np.log((own + 0.5) / batch.x[:, Feature.mean_size]))[:, None]


def served_rule(rule: Callable[[Orders], BaselineRanking]) -> Heuristic:
    def scores(past: Orders, _: Query) -> Doubles:
        ranked = rule(past).ranked
        numbers = renumber(np.concatenate([past.products, ranked]))[0][len(past.products) :]
        return -np.argsort(numbers).astype(np.float64)

    return scores


def weighted_top_n(period: float | None) -> Heuristic:
    """Later orders count for more and, with a period in days, so do those at a like point of it."""

    def scores(past: Orders, query: Query) -> Doubles:
        weights = _DECAY ** np.arange(len(past.times))[::-1]
        if period:
            weights *= 1 + np.cos(2 * np.pi * (query.at - past.times) / DAY / period) / 2
        return np.asarray(np.bincount(renumber(past.products)[0], np.repeat(weights, np.diff(past.starts))), np.float64)

    return scores
