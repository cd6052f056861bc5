"""The None forest, which predicts that an order holds no reorder.

It only corrects the odds that independent products would give, so it needs few orders to learn from.
"""

from collections.abc import Iterable
from typing import NamedTuple

import lightgbm as lgb
import numpy as np

from buyagain.engine.kernel import Floats, Mask
from buyagain.engine.reorder.columns import NONE_NAMES, NoneFeature
from buyagain.engine.reorder.model import none_features
from buyagain.engine.trees.forest import sigmoid
from buyagain_training.data.candidates import CandidateBatch, Scorer
from buyagain_training.models.gbdt import GbdtParams

_PARAMS = GbdtParams(300, 0.05, num_leaves=6, min_data_in_leaf=30, lambda_l2=20, max_bin=255)
_FOLDS = 4
_EARLY_STOPPING_ROUNDS = 20


class NoneRows(NamedTuple):
    """Training rows for the None forest, one for each order."""

    x: Floats
    nothing_reordered: Mask


def none_rows(scorer: Scorer, batch: CandidateBatch, bought: Mask) -> NoneRows:
    """The features come from the scorer's probabilities, so it must not have been fitted on the batch's orders."""
    probabilities = sigmoid(batch.log_odds(scorer))
    x = np.vstack([none_features(batch.x[span], probabilities[span]) for span in batch.spans()])
    return NoneRows(x, ~np.logical_or.reduceat(bought, batch.bounds[:-1]))


def fit_none(blocks: Iterable[NoneRows], seeds: int = 1) -> list[str]:
    """Returns LightGBM's text of one forest for each seed. Cross-validation chooses the number of trees."""
    x, labels = map(np.concatenate, zip(*blocks, strict=True))
    init_score = x[:, NoneFeature.independent_log_odds].astype(np.float64)
    rows = lgb.Dataset(x, labels, init_score=init_score, feature_name=NONE_NAMES, free_raw_data=False)
    stop = lgb.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False)
    losses = lgb.cv(_PARAMS.for_lightgbm(len(x)), rows, nfold=min(_FOLDS, len(x)), stratified=False, callbacks=[stop])
    tree_count = len(losses["valid binary_logloss-mean"])  # type: ignore[arg-type]
    seeded = [_PARAMS._replace(num_iterations=tree_count, seed=seed) for seed in range(seeds)]
    return [lgb.train(params.for_lightgbm(len(x)), rows).model_to_string() for params in seeded]
