"""The two LightGBM models, in the shape that the forest kernel serves."""

from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np

from buyagain.engine.columns import NONE_NAMES, REORDER_NAMES, NoneFeature
from buyagain.engine.kernel import Floats, Mask
from buyagain.engine.lanes import MAX_LEAVES
from buyagain_training.progress import Advance

REORDER_TREES = 300
_NONE_TREES, _NONE_FOLDS = 300, 4

_SHARED: dict[str, Any] = {
    "objective": "binary",
    "use_missing": False,
    "deterministic": True,
    "force_row_wise": True,
    "seed": 0,
    "verbosity": -1,
}
_REORDER = _SHARED | {
    "num_leaves": MAX_LEAVES,
    "learning_rate": 0.1,
    "max_bin": 63,
    "feature_fraction_bynode": 0.5,
    "min_data_in_leaf": 50,
    "lambda_l2": 50,
}
_NONE = _SHARED | {
    "num_leaves": 6,
    "learning_rate": 0.05,
    "feature_fraction_bynode": 0.5,
    "min_data_in_leaf": 30,
    "lambda_l2": 20,
}


class Rows(NamedTuple):
    blocks: list[Floats]
    bought: Mask
    weights: Floats


def fit_reorder(
    folds: list[Rows], advance: Advance, unseen: Rows | None = None, trees: int = REORDER_TREES
) -> lgb.Booster:
    """Stops adding trees when they no longer help on `unseen`, which holds other customers' rows."""
    blocks: list[Any] = [block for fold in folds for block in fold.blocks]
    bought, weights = np.concatenate([fold.bought for fold in folds]), np.concatenate([fold.weights for fold in folds])
    fitted = lgb.Dataset(blocks, bought, weight=weights, feature_name=REORDER_NAMES)
    watched = [fitted.create_valid(list(unseen.blocks), unseen.bought, unseen.weights)] if unseen else []
    callbacks: list[Any] = [lambda _: advance(1), *([lgb.early_stopping(30, verbose=False)] if unseen else [])]
    return lgb.train(_REORDER, fitted, trees, valid_sets=watched, callbacks=callbacks)


def fit_none(x: Floats, nothing_reordered: Mask) -> lgb.Booster:
    """Its trees correct the odds that independent products would give, so it needs few examples."""
    start = x[:, NoneFeature.independent_log_odds].astype(np.float64)
    rows = lgb.Dataset(x, nothing_reordered, init_score=start, feature_name=NONE_NAMES, free_raw_data=False)
    stop = lgb.early_stopping(20, verbose=False)
    losses = lgb.cv(_NONE, rows, _NONE_TREES, nfold=_NONE_FOLDS, stratified=False, callbacks=[stop])
    return lgb.train(_NONE, rows, len(losses["valid binary_logloss-mean"]))  # type: ignore[arg-type]
