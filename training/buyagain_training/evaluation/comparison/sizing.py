"""Turns a method's scores into baskets. Whatever that takes is fitted on the set-aside customers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.basket.metrics import Prediction
from buyagain.engine.kernel import Doubles, Floats, Mask
from buyagain.engine.reorder.columns import REORDER_NAMES, Feature
from buyagain.engine.reorder.model import Ranking
from buyagain.engine.trees.forest import NO_TREES, sigmoid
from buyagain.inference.policy import Policy
from buyagain_training.data.candidates import CandidateBatch, Query, Scorer
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.evaluation.aggregate import THRESHOLDS, f1_by_threshold
from buyagain_training.evaluation.comparison.methods import Sizing
from buyagain_training.models.basket_model import fit_basket
from buyagain_training.models.ensemble.teacher import NONE_SEEDS
from buyagain_training.models.gbdt import GbdtScorer
from buyagain_training.models.none_model import NoneRows, bagged_none, fit_none

_SIZES = {Sizing.last_size: Feature.last_size, Sizing.mean_size: Feature.mean_size}

BasketPredictor = Callable[[CandidateBatch], Iterator[Prediction]]


class Fit(NamedTuple):
    scorer: Scorer
    sizing: Sizing
    seconds: float


def basket_predictor(training_set: TrainingSet, fit: Fit, none_rows: list[NoneRows]) -> BasketPredictor:
    scorer, sizing, _ = fit
    none = bagged_none(fit_none(none_rows, NONE_SEEDS if sizing is Sizing.bagged_none else 1))
    basket = NO_TREES
    if sizing is Sizing.basket_model and isinstance(scorer, GbdtScorer):
        basket = parse_forest(text, REORDER_NAMES) if (text := fit_basket(training_set, scorer.text)) else NO_TREES
    threshold = _best_threshold(training_set, scorer) if sizing is Sizing.threshold else None

    policy = Policy.for_past_orders(training_set.dataset.catalogue.recommendable)

    def prediction(ranking: Ranking, query: Query, first_row: Floats) -> Prediction:
        ranking = ranking.only(policy.offered[ranking.keys])
        keys, probabilities = ranking.keys, ranking.probabilities
        if sizing in _SIZES:
            chosen = keys[: round(first_row[_SIZES[sizing]])]
            return Prediction(chosen, chosen, False, keys)
        if threshold:
            size = int((probabilities > threshold).sum())
            return Prediction(
                keys[: max(size, 1)], keys[:size], size == 0 or ranking.none_probability > threshold, keys
            )
        if sizing is Sizing.independent:
            ranking = ranking._replace(none_probability=float(np.prod(1 - probabilities)))
        return policy.prediction(ranking, query.history, query.at)

    def predictions(batch: CandidateBatch) -> Iterator[Prediction]:
        rankings = batch.rankings(batch.log_odds(scorer), none, basket)
        return map(prediction, rankings, batch.queries, batch.x[batch.bounds[:-1]])

    return predictions


def _best_threshold(training_set: TrainingSet, scorer: Scorer) -> float:
    def f1_sums(batch: CandidateBatch, bought: Mask) -> Doubles:
        probabilities = sigmoid(batch.log_odds(scorer))
        return np.asarray(sum(f1_by_threshold(probabilities[span], bought[span]) for span in batch.spans()))

    return float(THRESHOLDS[np.sum(list(training_set.map_validation_batches(f1_sums)), axis=0).argmax()])
