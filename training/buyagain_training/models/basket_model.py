"""The basket forest: a correction for shops where orders of very different sizes come from the same customer.

A hit adds 2 / (basket size + reorders) to F1, so it counts for more in a small order, and a customer's small orders
hold other products than their large ones. This forest corrects each probability with the orders weighted in that way.
"""

from functools import partial

import numpy as np

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.trees.forest import log_odds
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.gbdt import GbdtParams, boost

MAX_BASKET_ROWS = 1_500_000
_PARAMS = GbdtParams(50, 0.15, num_leaves=12, min_data_in_leaf=200, lambda_l2=200)
# A larger forest gains where there are rows enough for it.
_MANY_ROWS = 500_000
_LARGE_PARAMS = _PARAMS._replace(
    num_iterations=120, learning_rate=0.1, num_leaves=24, feature_fraction=0.4, feature_fraction_bynode=1
)
_TYPICAL_BASKET_SIZE = 3
# A positive adds to its own order's reorders, which lowers its weight. Sizing the basket allows for that too, so this
# extra weight keeps it from being counted twice.
_POSITIVE_WEIGHT = 1.2


def fit_basket(training_set: TrainingSet, reorder_text: str) -> str | None:
    """Fits a correction to the reorder forest. Returns LightGBM's text, or None if the rows hold no reorder."""
    blocks = list(map(_weighted_for_f1, training_set.sample(MAX_BASKET_ROWS).train_rows))
    if not any(len(rows.x) for rows in blocks):
        return None
    # The weights go back to about their old scale, since that is what the regularisation is set for.
    scale = _TYPICAL_BASKET_SIZE + np.concatenate([rows.order_reorders for rows in blocks]).mean()
    blocks = [rows._replace(weights=rows.weights * scale) for rows in blocks]
    reorder_forest = parse_forest(reorder_text, list(training_set.columns))
    params = _LARGE_PARAMS if sum(len(rows.x) for rows in blocks) >= _MANY_ROWS else _PARAMS
    booster = boost(params, training_set.columns, blocks, init_score=partial(log_odds, reorder_forest))
    return booster.model_to_string()


def _weighted_for_f1(rows: TrainingMatrix) -> TrainingMatrix:
    """Keeps the orders that F1 counts, which are those with a reorder. The true labels replace any teacher's."""
    rows = rows.only(rows.order_reorders > 0)
    weights = rows.weights * np.where(rows.bought, _POSITIVE_WEIGHT, 1) / (_TYPICAL_BASKET_SIZE + rows.order_reorders)
    return rows._replace(labels=rows.bought.astype(np.float32), weights=weights)
