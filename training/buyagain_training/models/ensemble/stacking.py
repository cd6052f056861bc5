"""Joins scorers: by their mean, by a weighted blend, or by a model of their outputs on rows that they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import lightgbm as lgb
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.isotonic import IsotonicRegression

from buyagain.engine.kernel import Doubles, Mask
from buyagain.engine.trees.forest import sigmoid
from buyagain_training.data.candidates import CandidateBatch, Scorer
from buyagain_training.data.matrix import TrainingMatrix, training_rows
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.evaluation.aggregate import log_losses
from buyagain_training.evaluation.comparison import classifiers
from buyagain_training.models.gbdt import GbdtParams, boost, raw_scores

Matrix = NDArray[np.floating]
Meta = Callable[[Matrix], Doubles]  # from the bases' outputs to log-odds

_META_TREES = GbdtParams(200, 0.05, num_leaves=8, min_data_in_leaf=500, lambda_l2=500)
_PULL = 20  # towards equal weights, as strong as so many rows


class Bag(NamedTuple):
    members: Sequence[Scorer]

    @property
    def outputs(self) -> Sequence[str]:
        return self.members[0].outputs

    def __call__(self, batch: CandidateBatch) -> Matrix:
        return np.asarray(np.mean([batch.scored_by(member) for member in self.members], axis=0))


class Output(NamedTuple):
    """Another of a scorer's outputs, in place of its first."""

    scorer: Scorer
    name: str

    @property
    def outputs(self) -> Sequence[str]:
        return (self.name,)

    def __call__(self, batch: CandidateBatch) -> Matrix:
        return batch.scored_by(self.scorer)[:, [self.scorer.outputs.index(self.name)]]


class Stack(NamedTuple):
    bases: Sequence[Scorer]
    meta: Meta

    @property
    def outputs(self) -> Sequence[str]:
        return ("stack",)

    def __call__(self, batch: CandidateBatch) -> Matrix:
        return self.meta(_inputs(self.bases, batch))[:, None]


@dataclass
class Blend:
    """A weighted sum of the bases' log-odds."""

    weights: list[float]
    intercept: float

    def __call__(self, x: Matrix) -> Doubles:
        return np.asarray((x[:, : len(self.weights)] * self.weights).sum(axis=1) + self.intercept, np.float64)


@dataclass
class BoostedMeta:
    blend: Blend
    booster: lgb.Booster  # corrects it

    def __call__(self, x: Matrix) -> Doubles:
        return self.blend(x) + raw_scores(self.booster, x)


class NextLevel(NamedTuple):
    """Rows of the bases' outputs, their log-odds first."""

    rows: TrainingMatrix
    bases: int


def _inputs(bases: Sequence[Scorer], batch: CandidateBatch) -> Matrix:
    scores = [batch.scored_by(base) for base in bases]
    return np.hstack([*(one[:, :1] for one in scores), *(one[:, 1:] for one in scores)], dtype=np.float32)


def next_level(training_set: TrainingSet, bases: Sequence[Scorer]) -> NextLevel:
    def block(batch: CandidateBatch, bought: Mask) -> TrainingMatrix:
        some, rows = training_rows(batch, bought)
        return rows._replace(x=np.asarray(_inputs(bases, some), np.float32))

    return NextLevel(TrainingMatrix.joined(list(training_set.map_validation_batches(block))), len(bases))


def blend(level: NextLevel) -> Blend:
    """Of one base, this is Platt's calibration."""
    rows, even = level.rows, np.append(np.full(level.bases, 1 / level.bases), 0)
    x, total = np.column_stack([rows.x[:, : level.bases], np.ones(len(rows.x))]), float(rows.weights.sum())

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        scores, away = x @ weights, weights - even
        log_loss = rows.weights @ log_losses(scores, rows.labels) + _PULL / 2 * away @ away
        return log_loss / total, ((rows.weights * (sigmoid(scores) - rows.labels)) @ x + _PULL * away) / total

    *weights, intercept = minimize(loss, even, jac=True, tol=1e-8).x.tolist()
    return Blend(weights, intercept)


def boosted_meta(level: NextLevel) -> BoostedMeta:
    """Rows come by customer, so the last quarter that stops it is other customers'."""
    start, late = blend(level), np.arange(len(level.rows.x)) >= 0.75 * len(level.rows.x)
    names = [f"output_{number}" for number in range(level.rows.x.shape[1])]
    booster = boost(_META_TREES, names, [level.rows.only(~late)], [level.rows.only(late)], start)
    return BoostedMeta(start, booster)


def feed_forward_meta(level: NextLevel) -> Meta:
    return classifiers.Fitted(classifiers.CLASSIFIERS["MLP"], [level.rows])


def isotonic(level: NextLevel) -> Meta:
    """Of the one base. A little of its own score is left in, so that no candidates come to tie."""
    rows = level.rows
    steps = IsotonicRegression(y_min=1e-4, y_max=1 - 1e-4, out_of_bounds="clip")
    steps.fit(rows.x[:, 0], rows.labels, rows.weights)
    return lambda x: -np.log(1 / steps.predict(x[:, 0]).astype(np.float64) - 1) + 1e-4 * x[:, 0]


def stack(training_set: TrainingSet, *bases: Scorer, meta: Callable[[NextLevel], Meta] = blend) -> Stack:
    """The bases have been fitted on the course, and the meta-model is fitted on the fold that it sets aside."""
    return Stack(bases, meta(next_level(training_set, bases)))


def stack_out_of_fold(
    training_set: TrainingSet, learners: Sequence[Callable[[TrainingSet], Scorer]], folds: int
) -> Stack:
    """Each fold is predicted by bases that were fitted on the others. In use, each base is the bag of its fits."""
    cv_splits = training_set.inner(folds).cv_splits()
    fits = [[learner(split) for learner in learners] for split in cv_splits]
    rows = TrainingMatrix.joined([next_level(split, bases).rows for split, bases in zip(cv_splits, fits, strict=True)])
    return Stack([Bag(members) for members in zip(*fits, strict=True)], boosted_meta(NextLevel(rows, len(learners))))
