"""The None forest. It corrects the odds of no reorder that independent products would give, so it needs few orders."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import lightgbm as lgb
import numpy as np

from buyagain.bundle.lightgbm_text import parse_bag
from buyagain.engine.kernel import Floats, Mask
from buyagain.engine.reorder.columns import NONE_NAMES, NoneFeature
from buyagain.engine.reorder.model import none_features
from buyagain.engine.trees.forest import Forest, sigmoid
from buyagain_training.data.candidates import CandidateBatch, Scorer
from buyagain_training.models.gbdt import GbdtParams

_TREES = GbdtParams(300, 0.05, num_leaves=6, min_data_in_leaf=30, lambda_l2=20, max_bin=255)
_FOLDS = 4


class NoneRows(NamedTuple):
    x: Floats
    nothing_reordered: Mask


def none_rows(scorer: Scorer, batch: CandidateBatch, bought: Mask) -> NoneRows:
    """The scorer must not have been fitted on the sheet's orders."""
    probabilities = sigmoid(batch.log_odds(scorer))
    x = np.vstack([none_features(batch.x[span], probabilities[span]) for span in batch.spans()])
    return NoneRows(x, ~np.logical_or.reduceat(bought, batch.bounds[:-1]))


def fit_none(blocks: Iterable[NoneRows], seeds: int = 1) -> list[str]:
    """LightGBM's text of a forest for each seed."""
    x, nothing = map(np.concatenate, zip(*blocks, strict=True))
    start = x[:, NoneFeature.independent_log_odds].astype(np.float64)
    rows = lgb.Dataset(x, nothing, init_score=start, feature_name=NONE_NAMES, free_raw_data=False)
    stop = lgb.early_stopping(20, verbose=False)
    losses = lgb.cv(_TREES.parameters(len(x)), rows, nfold=min(_FOLDS, len(x)), stratified=False, callbacks=[stop])
    trees = _TREES._replace(num_iterations=len(losses["valid binary_logloss-mean"]))  # type: ignore[arg-type]
    return [lgb.train(trees._replace(seed=seed).parameters(len(x)), rows).model_to_string() for seed in range(seeds)]


def bagged_none(texts: Sequence[str]) -> Forest:
    return parse_bag(texts, NONE_NAMES)
