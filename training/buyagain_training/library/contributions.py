"""What drove one probability, by LightGBM's SHAP values."""

import lightgbm as lgb
import numpy as np
import polars as pl

from buyagain.engine.kernel import Floats
from buyagain.engine.reorder.columns import REORDER_FEATURES, REORDER_NAMES

BASE = "The average product"


def contributions_of(booster: lgb.Booster, row: Floats) -> pl.DataFrame:
    """`row` holds one candidate's features. The contributions add up to its log-odds, and the largest comes first."""
    columns = [REORDER_NAMES.index(name) for name in booster.feature_name()]
    features = [REORDER_FEATURES[column] for column in columns]
    # LightGBM gives the mean log-odds over the training rows last.
    shares = np.asarray(booster.predict(row[None, columns], pred_contrib=True, num_threads=1))[0]
    table = pl.DataFrame(
        {
            "feature": [*(one.title for one in features), BASE],
            "contribution": shares,
            "value": [*row[columns].tolist(), None],
            "group": [*(one.group.value for one in features), None],
            "name": [*(one.name for one in features), None],
        }
    )
    by_size = table[:-1].sort(pl.col("contribution").abs(), descending=True, maintain_order=True)
    return pl.concat([by_size, table[-1]])
