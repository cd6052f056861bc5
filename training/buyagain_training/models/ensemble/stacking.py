"""Combines scorers: by their mean, or by a meta-model that is fitted on their outputs for the validation fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import lightgbm as lgb
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from buyagain.engine.kernel import Doubles, Mask
from buyagain.engine.trees.forest import sigmoid
from buyagain_training.data.candidates import CandidateBatch, Scorer
from buyagain_training.data.matrix import TrainingMatrix, training_rows
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.gbdt import GbdtParams, boost, raw_scores
from buyagain_training.models.losses import log_losses

Matrix = NDArray[np.floating]
MetaModel = Callable[[Matrix], Doubles]  # Turns the base models' outputs into log-odds.

_META_PARAMS = GbdtParams(200, 0.05, num_leaves=8, min_data_in_leaf=500, lambda_l2=500)
_META_TRAIN_SHARE = 0.75
_BLEND_L2 = 20  # This penalty draws a blend towards equal weights.


class Bag(NamedTuple):
    """A scorer that averages the outputs of its members."""

    members: Sequence[Scorer]

    @property
    def outputs(self) -> Sequence[str]:
        return self.members[0].outputs

    def __call__(self, batch: CandidateBatch) -> Matrix:
        return np.asarray(np.mean([batch.scored_by(member) for member in self.members], axis=0))


class Stack(NamedTuple):
    """A scorer that passes the outputs of its base models to a meta-model."""

    bases: Sequence[Scorer]
    meta_model: MetaModel

    @property
    def outputs(self) -> Sequence[str]:
        return ("stack",)

    def __call__(self, batch: CandidateBatch) -> Matrix:
        return self.meta_model(_meta_features(self.bases, batch))[:, None]


@dataclass
class Blend:
    """A meta-model that is a weighted sum of the base models' log-odds."""

    weights: list[float]
    intercept: float

    def __call__(self, x: Matrix) -> Doubles:
        base_log_odds = x[:, : len(self.weights)]
        return np.asarray((base_log_odds * self.weights).sum(axis=1) + self.intercept, np.float64)


@dataclass
class BoostedBlend:
    """A meta-model in which a small forest, which reads all the base models' outputs, corrects a blend."""

    blend: Blend
    booster: lgb.Booster

    def __call__(self, x: Matrix) -> Doubles:
        return self.blend(x) + raw_scores(self.booster, x)


class MetaRows(NamedTuple):
    """A meta-model's training rows. The first `base_count` columns are the base models' log-odds."""

    rows: TrainingMatrix
    base_count: int


def _meta_features(bases: Sequence[Scorer], batch: CandidateBatch) -> Matrix:
    outputs = [batch.scored_by(base) for base in bases]
    log_odds = [output[:, :1] for output in outputs]
    other_outputs = [output[:, 1:] for output in outputs]
    return np.hstack([*log_odds, *other_outputs], dtype=np.float32)


def meta_rows(training_set: TrainingSet, bases: Sequence[Scorer]) -> MetaRows:
    """Scores the validation fold, which the base models must not have been trained on."""

    def make_block(batch: CandidateBatch, bought: Mask) -> TrainingMatrix:
        sampled, rows = training_rows(batch, bought)
        return rows._replace(x=np.asarray(_meta_features(bases, sampled), np.float32))

    blocks = list(training_set.map_validation_batches(make_block))
    return MetaRows(TrainingMatrix.concatenate(blocks), len(bases))


def fit_blend(meta: MetaRows) -> Blend:
    """Fits a logistic regression on the base models' log-odds. With one base model, this is Platt scaling."""
    rows, base_count = meta
    x = np.column_stack([rows.x[:, :base_count], np.ones(len(rows.x))])
    equal_weights = np.append(np.full(base_count, 1 / base_count), 0)  # The last one is the intercept.
    total_weight = float(rows.weights.sum())

    def loss_and_gradient(weights: Doubles) -> tuple[float, Doubles]:
        scores = x @ weights
        deviation = weights - equal_weights
        loss = rows.weights @ log_losses(scores, rows.labels) + _BLEND_L2 / 2 * deviation @ deviation
        gradient = (rows.weights * (sigmoid(scores) - rows.labels)) @ x + _BLEND_L2 * deviation
        return loss / total_weight, gradient / total_weight

    *weights, intercept = minimize(loss_and_gradient, equal_weights, jac=True, tol=1e-8).x.tolist()
    return Blend(weights, intercept)


def fit_boosted_blend(meta: MetaRows) -> BoostedBlend:
    rows, blend = meta.rows, fit_blend(meta)
    # The rows are grouped by customer, so the last ones, which stop the boosting early, are those of other customers.
    is_validation = np.arange(len(rows.x)) >= _META_TRAIN_SHARE * len(rows.x)
    columns = [f"output_{number}" for number in range(rows.x.shape[1])]
    booster = boost(_META_PARAMS, columns, [rows.only(~is_validation)], [rows.only(is_validation)], init_score=blend)
    return BoostedBlend(blend, booster)
