"""The calibrators and kinds of stacking that are compared with the one that the `best` preset uses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from buyagain.engine.kernel import Doubles
from buyagain_training.data.candidates import CandidateBatch, Scorer
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.training_set import Fold, TrainingSet
from buyagain_training.evaluation.comparison.classifiers import CLASSIFIERS, FittedClassifier
from buyagain_training.models.ensemble.stacking import (
    Bag,
    Matrix,
    MetaModel,
    MetaRows,
    Stack,
    fit_blend,
    fit_boosted_blend,
    meta_rows,
)


class SingleOutput(NamedTuple):
    """A scorer that gives one named output of another as its log-odds."""

    scorer: Scorer
    name: str

    @property
    def outputs(self) -> Sequence[str]:
        return (self.name,)

    def __call__(self, batch: CandidateBatch) -> Matrix:
        return batch.scored_by(self.scorer)[:, [self.scorer.outputs.index(self.name)]]


def fit_stack(
    training_set: TrainingSet, *bases: Scorer, fit_meta_model: Callable[[MetaRows], MetaModel] = fit_blend
) -> Stack:
    """Fits a meta-model on the validation fold. With one base model, the default calibrates it by Platt scaling."""
    return Stack(bases, fit_meta_model(meta_rows(training_set, bases)))


def fit_mlp(meta: MetaRows) -> MetaModel:
    return FittedClassifier(CLASSIFIERS["MLP"], [meta.rows])


def fit_isotonic(meta: MetaRows) -> MetaModel:
    """Calibrates a single base model by isotonic regression."""
    rows = meta.rows
    regression = IsotonicRegression(y_min=1e-4, y_max=1 - 1e-4, out_of_bounds="clip")
    regression.fit(rows.x[:, 0], rows.labels, rows.weights)

    def calibrated_log_odds(x: Matrix) -> Doubles:
        probabilities = regression.predict(x[:, 0]).astype(np.float64)
        # The regression is a step function, so a little of the raw score is added to keep candidates from tying.
        return np.asarray(-np.log(1 / probabilities - 1) + 1e-4 * x[:, 0])

    return calibrated_log_odds


def fit_out_of_fold_stack(
    training_set: TrainingSet, learners: Sequence[Callable[[TrainingSet], Scorer]], fold_count: int
) -> Stack:
    """Fits the meta-model on out-of-fold predictions. To predict, each base model is the bag of its fits."""
    cv_splits = inner_folds(training_set, fold_count).cv_splits()
    bases_by_split = [[learner(split) for learner in learners] for split in cv_splits]
    rows = TrainingMatrix.concatenate(
        [meta_rows(split, bases).rows for split, bases in zip(cv_splits, bases_by_split, strict=True)]
    )
    bags = [Bag(fits) for fits in zip(*bases_by_split, strict=True)]
    return Stack(bags, fit_boosted_blend(MetaRows(rows, len(learners))))


def inner_folds(training_set: TrainingSet, fold_count: int) -> TrainingSet:
    """Leaves out the validation fold, and merges the others into `fold_count` folds, for a nested cross-validation."""
    train_folds = training_set.folds[1:]
    merged = []
    for first in range(fold_count):
        folds = train_folds[first::fold_count]
        windows = [window for fold in folds for window in fold.windows]
        merged.append(Fold(windows, [block for fold in folds for block in fold.rows]))
    return replace(training_set, trainable=training_set.known, folds=merged)
