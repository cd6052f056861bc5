"""LightGBM, for the forests that are served and for larger ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np
from numpy.typing import NDArray

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.kernel import Doubles, Floats
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain.engine.trees.forest import log_odds
from buyagain.engine.trees.simd import MAX_LEAVES
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.training_set import TrainingSet

_FEW_ROWS = 100_000  # threads then gain little, and lose much while they wait for one that has no core
EARLY_STOPPING_ROUNDS = 30  # trees that do not help, before boosting stops


class GbdtParams(NamedTuple):
    """By LightGBM's own names."""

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

    def parameters(self, rows: int) -> dict[str, Any]:
        fixed = {"use_missing": False, "deterministic": True, "force_row_wise": True, "verbosity": -1}
        fixed["num_threads"] = int(rows < _FEW_ROWS)  # 0 is all
        return self._asdict() | fixed | {"objective": "binary", "bagging_freq": int(self.bagging_fraction < 1)}


def boost(
    trees: GbdtParams,
    columns: Sequence[str],
    rows: Sequence[TrainingMatrix],
    validation: Sequence[TrainingMatrix] = (),
    start: Callable[[Floats], Doubles] | None = None,
    each_tree: Callable[[], None] = lambda: None,
) -> lgb.Booster:
    """Stops adding trees when they no longer help on `validation`. They correct the log-odds that `start` gives."""

    def dataset(blocks: Sequence[TrainingMatrix], like: lgb.Dataset | None = None) -> lgb.Dataset:
        matrices: list[Any] = [block.x for block in blocks if len(block.x)]
        labels, weights = (
            np.concatenate([one.labels for one in blocks]),
            np.concatenate([one.weights for one in blocks]),
        )
        first = np.concatenate([start(x) for x in matrices]) if start else None
        return lgb.Dataset(matrices, labels, like, weights, init_score=first, feature_name=list(columns))

    soft_labels = any((block.labels != block.bought).any() for block in rows)
    parameters = trees.parameters(sum(len(block.x) for block in rows)) | (
        {"objective": "cross_entropy"} if soft_labels else {}
    )
    fitted = dataset(rows)
    watched = [dataset(validation, fitted)] if any(len(block.x) for block in validation) else []
    callbacks: list[Any] = [
        lambda _: each_tree(),
        *([lgb.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)] if watched else []),
    ]
    return lgb.train(parameters, fitted, valid_sets=watched, callbacks=callbacks)


class GbdtScorer:
    """By the serving kernel where the trees are small enough for it."""

    outputs = ("forest",)

    def __init__(self, text: str) -> None:
        self.text, self.booster = text, lgb.Booster(model_str=text)
        self._columns = [REORDER_NAMES.index(name) for name in self.booster.feature_name()]
        small = self.booster.params["num_leaves"] <= MAX_LEAVES
        self._forest = parse_forest(text, REORDER_NAMES) if small else None

    def __call__(self, batch: CandidateBatch) -> NDArray[np.floating]:
        if self._forest:
            return log_odds(self._forest, batch.x)[:, None]
        return raw_scores(self.booster, batch.x.take(self._columns, 1))[:, None]


def raw_scores(booster: lgb.Booster, x: NDArray[np.floating]) -> Doubles:
    """On one thread, since each core has a sheet of its own."""
    return np.asarray(booster.predict(x, raw_score=True, num_threads=1)) if len(x) else np.zeros(0)


def fit_boosted(
    training_set: TrainingSet, trees: GbdtParams, each_tree: Callable[[], None] = lambda: None
) -> GbdtScorer:
    booster = boost(trees, training_set.columns, training_set.rows, training_set.folds[0].rows, each_tree=each_tree)
    return GbdtScorer(booster.model_to_string())
