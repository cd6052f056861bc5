"""The basket forest: a correction for shops where orders of very different sizes come from the same customer.

A hit adds 2 / (basket + reorders) to F1, so it counts for more in a small order, and a customer's small orders hold
other products than their large ones. This forest gives each product's chance with the orders weighted in that way.
"""

from functools import partial

import numpy as np

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.trees.forest import log_odds
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.gbdt import GbdtParams, boost

_TREES = GbdtParams(50, 0.15, num_leaves=12, min_data_in_leaf=200, lambda_l2=200)
MAX_ROWS = 1_500_000
_BASKET = 3  # stands for its size
_FAVOUR = 1.2  # for hits. Their order is larger by themselves, which sizing the basket allows for a second time.


def fit_basket(training_set: TrainingSet, reorder: str) -> str | None:
    """LightGBM's text, as `reorder` is. None where the rows hold no reorder."""

    def weighted(rows: TrainingMatrix) -> TrainingMatrix:
        rows = rows.only(rows.reorders > 0)
        weights = rows.weights * np.where(rows.bought, _FAVOUR, 1) / (_BASKET + rows.reorders)
        return rows._replace(labels=rows.bought.astype(np.float32), weights=weights)

    blocks = list(map(weighted, training_set.sample(MAX_ROWS).rows))
    if not any(len(rows.x) for rows in blocks):
        return None
    # LightGBM's penalties take the weights to be about those of thinning.
    scale = _BASKET + np.concatenate([rows.reorders for rows in blocks]).mean()
    blocks = [rows._replace(weights=rows.weights * scale) for rows in blocks]
    start = partial(log_odds, parse_forest(reorder, list(training_set.columns)))
    return boost(_TREES, training_set.columns, blocks, start=start).model_to_string()
