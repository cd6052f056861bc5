"""What drove one probability, by LightGBM's SHAP values."""

import lightgbm as lgb
import numpy as np
import polars as pl

from buyagain.engine.kernel import Floats
from buyagain.engine.reorder.columns import REORDER_FEATURES, REORDER_NAMES

_BASE_VALUE_TITLE = "The average product"


def contributions_of(booster: lgb.Booster, row: Floats) -> pl.DataFrame:
    """`row` holds one candidate's features. The contributions add up to its log-odds, and the largest comes first."""
    columns = [REORDER_NAMES.index(name) for name in booster.feature_name()]
    features = [REORDER_FEATURES[column] for column in columns]
    # LightGBM gives the mean log-odds over the training rows last.
    shap_values = np.asarray(booster.predict(row[None, columns], pred_contrib=True, num_threads=1))[0]
    table = pl.DataFrame(
        {
            "feature": [*(feature.title for feature in features), _BASE_VALUE_TITLE],
            "contribution": shap_values,
            "value": [*row[columns].tolist(), None],
            "group": [*(feature.group.value for feature in features), None],
            "name": [*(feature.name for feature in features), None],
        }
    )
    largest_first = table[:-1].sort(pl.col("contribution").abs(), descending=True, maintain_order=True)
    return pl.concat([largest_first, table[-1]])
