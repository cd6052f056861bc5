"""Wraps heuristics as scorers, so that they can be calibrated and compared like any model."""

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

WEEK_DAYS, YEAR_DAYS = 7.0, 365.25
_ORDER_DECAY = 0.85  # An order weighs this much of the one after it.

# Scores each product in a history, in order of first purchase, which is the order of the candidates.
Heuristic = Callable[[Orders, Query], Doubles]


class HeuristicScorer(NamedTuple):
    heuristic: Heuristic

    @property
    def outputs(self) -> tuple[str]:
        return ("rule",)

    def __call__(self, batch: CandidateBatch) -> NDArray[np.floating]:
        scores = [self.heuristic(unpack(query.history, query.at), query) for query in batch.queries]
        return rank_scores(batch, scores)


def rank_scores(batch: CandidateBatch, scores: list[Doubles]) -> NDArray[np.floating]:
    """Turns scores that only rank into -log(rank / mean order size), which Platt scaling can calibrate.

    `scores` holds an array for each query, over all its candidates, even if the batch has only a sample of them.
    """
    ranks = []
    for query_scores, span in zip(scores, batch.spans(), strict=True):
        all_ranks = np.argsort(np.argsort(-query_scores, kind="stable"))
        ranks.append(all_ranks[batch.positions[span]])
    return np.asarray(-np.log((np.concatenate(ranks) + 0.5) / batch.x[:, Feature.mean_size]))[:, None]


def from_baseline(baseline: Callable[[Orders], BaselineRanking]) -> Heuristic:
    """Returns a heuristic that ranks as one of the engine's baselines does."""

    def heuristic(past: Orders, _: Query) -> Doubles:
        ranked_keys = baseline(past).ranked
        # Numbering the history first gives each ranked key its index among the candidates.
        ranked_candidates = renumber(np.concatenate([past.products, ranked_keys]))[0][len(past.products) :]
        return -np.argsort(ranked_candidates).astype(np.float64)

    return heuristic


def weighted_top_n(period_days: float | None) -> Heuristic:
    """Counts purchases, with more weight on recent orders and, given a period, on those at the same phase of it."""

    def heuristic(past: Orders, query: Query) -> Doubles:
        order_weights = _ORDER_DECAY ** np.arange(len(past.times))[::-1]
        if period_days:
            order_weights *= 1 + np.cos(2 * np.pi * (query.at - past.times) / DAY / period_days) / 2
        line_candidates = renumber(past.products)[0]
        line_weights = np.repeat(order_weights, np.diff(past.starts))
        return np.asarray(np.bincount(line_candidates, line_weights), np.float64)

    return heuristic
