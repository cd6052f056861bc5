"""Fits and scores LightGBM forests, both those that are served and the ensemble's larger ones."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.kernel import Doubles, Floats
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain.engine.trees.forest import log_odds
from buyagain.engine.trees.simd import MAX_LEAVES
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.training_set import TrainingSet

EARLY_STOPPING_ROUNDS = 30
# With fewer rows, threads gain little, and on a busy machine they lose much by waiting for each other.
_MIN_ROWS_FOR_THREADS = 100_000


class GbdtParams(NamedTuple):
    """The fields have LightGBM's own names."""

    num_iterations: int
    learning_rate: float
    num_leaves: int = MAX_LEAVES
    min_data_in_leaf: int = 50
    lambda_l2: float = 50
    feature_fraction_bynode: float = 0.5
    bagging_fraction: float = 1
    max_bin: int = 63
    feature_fraction: float = 1
    seed: int = 0

    def for_lightgbm(self, row_count: int) -> dict[str, Any]:
        return self._asdict() | {
            "use_missing": False,  # The serving kernel has no branch for missing values.
            "deterministic": True,
            "force_row_wise": True,
            "verbosity": -1,
            "num_threads": 1 if row_count < _MIN_ROWS_FOR_THREADS else _thread_count(),
            "objective": "binary",
            "bagging_freq": int(self.bagging_fraction < 1),
        }


def _thread_count() -> int:
    """With 0, LightGBM follows OMP_NUM_THREADS. Without that it would take every core, whatever a container's quota."""
    return 0 if os.environ.get("OMP_NUM_THREADS") else int(cpu_count())


def boost(
    params: GbdtParams,
    columns: Sequence[str],
    train: Sequence[TrainingMatrix],
    validation: Sequence[TrainingMatrix] = (),
    init_score: Callable[[Floats], Doubles] | None = None,
    on_tree: Callable[[], None] = lambda: None,
) -> lgb.Booster:
    """Fits a forest, and stops early if there are `validation` rows.

    With `init_score`, which gives the log-odds of some rows, the forest learns a correction to those.
    """

    def to_lightgbm(blocks: Sequence[TrainingMatrix], reference: lgb.Dataset | None = None) -> lgb.Dataset:
        matrices: list[Any] = [block.x for block in blocks if len(block.x)]
        labels = np.concatenate([block.labels for block in blocks])
        weights = np.concatenate([block.weights for block in blocks])
        scores = np.concatenate([init_score(x) for x in matrices]) if init_score else None
        return lgb.Dataset(matrices, labels, reference, weights, init_score=scores, feature_name=list(columns))

    settings = params.for_lightgbm(sum(len(block.x) for block in train))
    if any((block.labels != block.bought).any() for block in train):
        settings["objective"] = "cross_entropy"  # A teacher's labels are probabilities, which "binary" cannot take.
    train_set = to_lightgbm(train)
    valid_sets = []
    callbacks: list[Any] = [lambda _: on_tree()]
    if any(len(block.x) for block in validation):
        valid_sets.append(to_lightgbm(validation, train_set))
        callbacks.append(lgb.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False))
    return lgb.train(settings, train_set, valid_sets=valid_sets, callbacks=callbacks)


class GbdtScorer:
    """Scores with the serving kernel if the trees are small enough for it, and with LightGBM if not."""

    outputs = ("forest",)

    def __init__(self, text: str) -> None:
        self.text, self.booster = text, lgb.Booster(model_str=text)
        self._columns = [REORDER_NAMES.index(name) for name in self.booster.feature_name()]
        fits_kernel = self.booster.params["num_leaves"] <= MAX_LEAVES
        self._forest = parse_forest(text, REORDER_NAMES) if fits_kernel else None

    def __call__(self, batch: CandidateBatch) -> NDArray[np.floating]:
        if self._forest:
            return log_odds(self._forest, batch.x)[:, None]
        return raw_scores(self.booster, batch.x.take(self._columns, 1))[:, None]


def raw_scores(booster: lgb.Booster, x: NDArray[np.floating]) -> Doubles:
    """Returns LightGBM's log-odds. It uses one thread, since each core is scoring a batch of its own."""
    return np.asarray(booster.predict(x, raw_score=True, num_threads=1)) if len(x) else np.zeros(0)


def fit_gbdt(training_set: TrainingSet, params: GbdtParams, on_tree: Callable[[], None] = lambda: None) -> GbdtScorer:
    train, validation = training_set.train_rows, training_set.validation.rows
    return GbdtScorer(boost(params, training_set.columns, train, validation, on_tree=on_tree).model_to_string())
