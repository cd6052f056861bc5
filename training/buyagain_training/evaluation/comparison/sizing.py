"""Turns a method's scores into baskets. None models and thresholds are fitted on the validation fold."""

from collections.abc import Callable, Iterator
from enum import Enum, auto

import numpy as np

from buyagain.bundle.lightgbm_text import parse_bag, parse_forest
from buyagain.engine.basket.metrics import Prediction
from buyagain.engine.kernel import Doubles, Floats, Mask
from buyagain.engine.reorder.columns import NONE_NAMES, REORDER_NAMES, Feature
from buyagain.engine.reorder.model import Ranking
from buyagain.engine.trees.forest import NO_TREES, Forest, sigmoid
from buyagain.inference.policy import Policy
from buyagain_training.data.candidates import CandidateBatch, Query, Scorer
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.evaluation.aggregate import THRESHOLDS, f1_by_threshold
from buyagain_training.models.basket_model import fit_basket
from buyagain_training.models.ensemble.teacher import NONE_SEEDS
from buyagain_training.models.gbdt import GbdtScorer
from buyagain_training.models.none_model import NoneRows, fit_none


class Sizing(Enum):
    """How many products of the ranking go into the basket."""

    # These four maximise the expected F1.
    expected_f1 = auto()  # It uses one None model.
    bagged_none = auto()  # It averages several None models.
    no_none_model = auto()  # It takes the products to be independent.
    basket_model = auto()  # It uses the basket forest as well as a None model.
    # These take the products above one threshold, or as many as the customer's last or mean order held.
    threshold = auto()
    last_size = auto()
    mean_size = auto()


_SIZE_FEATURES = {Sizing.last_size: Feature.last_size, Sizing.mean_size: Feature.mean_size}

BasketPredictor = Callable[[CandidateBatch], Iterator[Prediction]]


def fit_basket_predictor(
    training_set: TrainingSet, scorer: Scorer, sizing: Sizing, none_rows: list[NoneRows]
) -> BasketPredictor:
    """Fits whatever the sizing needs. Returns a function that predicts a basket for each query of a batch."""
    none = parse_bag(fit_none(none_rows, NONE_SEEDS if sizing is Sizing.bagged_none else 1), NONE_NAMES)
    basket = _basket_forest(training_set, scorer) if sizing is Sizing.basket_model else NO_TREES
    threshold = _best_threshold(training_set, scorer) if sizing is Sizing.threshold else None
    policy = Policy.for_past_orders(training_set.dataset.catalogue.recommendable)

    def predict(ranking: Ranking, query: Query, first_row: Floats) -> Prediction:
        ranking = ranking.only(policy.offered[ranking.keys])
        if sizing in _SIZE_FEATURES:
            chosen = ranking.keys[: round(first_row[_SIZE_FEATURES[sizing]])]
            return Prediction(chosen, chosen, False, ranking.keys)
        if threshold:
            return _above_threshold(ranking, threshold)
        if sizing is Sizing.no_none_model:
            ranking = ranking._replace(none_probability=float(np.prod(1 - ranking.probabilities)))
        return policy.prediction(ranking, query.history, query.at)

    def predict_batch(batch: CandidateBatch) -> Iterator[Prediction]:
        rankings = batch.rankings(batch.log_odds(scorer), none, basket)
        return map(predict, rankings, batch.queries, batch.x[batch.bounds[:-1]])

    return predict_batch


def _basket_forest(training_set: TrainingSet, scorer: Scorer) -> Forest:
    text = fit_basket(training_set, scorer.text) if isinstance(scorer, GbdtScorer) else None
    return parse_forest(text, REORDER_NAMES) if text else NO_TREES


def _above_threshold(ranking: Ranking, threshold: float) -> Prediction:
    """The default basket is never empty. The one that is scored as on Kaggle holds None instead."""
    size = int((ranking.probabilities > threshold).sum())
    include_none = size == 0 or ranking.none_probability > threshold
    return Prediction(ranking.keys[: max(size, 1)], ranking.keys[:size], include_none, ranking.keys)


def _best_threshold(training_set: TrainingSet, scorer: Scorer) -> float:
    def f1_sums(batch: CandidateBatch, bought: Mask) -> Doubles:
        probabilities = sigmoid(batch.log_odds(scorer))
        return np.asarray(sum(f1_by_threshold(probabilities[span], bought[span]) for span in batch.spans()))

    totals = np.sum(list(training_set.map_validation_batches(f1_sums)), axis=0)
    return float(THRESHOLDS[totals.argmax()])
