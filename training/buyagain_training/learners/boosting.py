"""LightGBM, for the forests that are served and for larger ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np
from numpy.typing import NDArray

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.columns import REORDER_NAMES
from buyagain.engine.forest import log_odds
from buyagain.engine.kernel import Doubles, Floats
from buyagain.engine.lanes import MAX_LEAVES
from buyagain_training.course import Course
from buyagain_training.rows import Rows
from buyagain_training.sheets import Sheet

_FEW_ROWS = 100_000  # threads then gain little, and lose much while they wait for one that has no core
PATIENCE = 30  # trees that do not help, before boosting stops


class Trees(NamedTuple):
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
    trees: Trees,
    columns: Sequence[str],
    rows: Sequence[Rows],
    unseen: Sequence[Rows] = (),
    start: Callable[[Floats], Doubles] | None = None,
    each_tree: Callable[[], None] = lambda: None,
) -> lgb.Booster:
    """Stops adding trees when they no longer help on `unseen`. They correct the log-odds that `start` gives."""

    def dataset(blocks: Sequence[Rows], like: lgb.Dataset | None = None) -> lgb.Dataset:
        matrices: list[Any] = [block.x for block in blocks if len(block.x)]
        targets, weights = (
            np.concatenate([one.targets for one in blocks]),
            np.concatenate([one.weights for one in blocks]),
        )
        first = np.concatenate([start(x) for x in matrices]) if start else None
        return lgb.Dataset(matrices, targets, like, weights, init_score=first, feature_name=list(columns))

    taught = any((block.targets != block.bought).any() for block in rows)
    parameters = trees.parameters(sum(len(block.x) for block in rows)) | (
        {"objective": "cross_entropy"} if taught else {}
    )
    fitted = dataset(rows)
    watched = [dataset(unseen, fitted)] if any(len(block.x) for block in unseen) else []
    callbacks: list[Any] = [lambda _: each_tree(), *([lgb.early_stopping(PATIENCE, verbose=False)] if watched else [])]
    return lgb.train(parameters, fitted, valid_sets=watched, callbacks=callbacks)


class BoostedScorer:
    """By the serving kernel where the trees are small enough for it."""

    outputs = ("forest",)

    def __init__(self, text: str) -> None:
        self.text, self.booster = text, lgb.Booster(model_str=text)
        self._columns = [REORDER_NAMES.index(name) for name in self.booster.feature_name()]
        small = self.booster.params["num_leaves"] <= MAX_LEAVES
        self._forest = parse_forest(text, REORDER_NAMES) if small else None

    def __call__(self, sheet: Sheet) -> NDArray[np.floating]:
        if self._forest:
            return log_odds(self._forest, sheet.x)[:, None]
        return raw_scores(self.booster, sheet.x.take(self._columns, 1))[:, None]


def raw_scores(booster: lgb.Booster, x: NDArray[np.floating]) -> Doubles:
    """On one thread, since each core has a sheet of its own."""
    return np.asarray(booster.predict(x, raw_score=True, num_threads=1)) if len(x) else np.zeros(0)


def fit_boosted(course: Course, trees: Trees, each_tree: Callable[[], None] = lambda: None) -> BoostedScorer:
    booster = boost(trees, course.columns, course.rows, course.folds[0].rows, each_tree=each_tree)
    return BoostedScorer(booster.model_to_string())
