"""Scores the prediction for one order. Offline evaluation and live accuracy both use this."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.basket.choice import among
from buyagain.engine.kernel import Ints


class Prediction(NamedTuple):
    """What was predicted for one order, as product keys."""

    default: Ints  # The basket that is served by default.
    kaggle: Ints  # The basket that is chosen when None counts as an item, as it does on Kaggle.
    include_none: bool  # Whether the Kaggle basket holds None.
    ranked: Ints  # All the candidates, likeliest first.


class OrderScores(NamedTuple):
    """`kaggle_f1` applies to every order. The other metrics apply only to orders that hold a reorder."""

    f1: float
    kaggle_f1: float
    precision: float
    recall: float
    recall_at_k: float
    ndcg_at_k: float
    basket_size: int


def score_order(prediction: Prediction, reordered: Ints, k: int = 10) -> OrderScores:
    """`reordered` holds the products of the real order that the customer had bought before."""
    # An order with no reorder counts as holding one item, None.
    true_size = max(len(reordered), 1)

    basket_size = len(prediction.default)
    hits = int(among(prediction.default, reordered).sum())

    kaggle_size = len(prediction.kaggle) + prediction.include_none
    kaggle_hits = int(among(prediction.kaggle, reordered).sum()) if len(reordered) else prediction.include_none

    top_is_hit = among(prediction.ranked[:k], reordered)
    discounts = 1 / np.log2(np.arange(2, k + 2))
    dcg = discounts[: len(top_is_hit)] @ top_is_hit
    ideal_dcg = discounts[:true_size].sum()

    return OrderScores(
        f1=2 * hits / (basket_size + true_size),
        kaggle_f1=2 * kaggle_hits / (kaggle_size + true_size),
        precision=hits / max(basket_size, 1),
        recall=hits / true_size,
        recall_at_k=int(top_is_hit.sum()) / true_size,
        ndcg_at_k=float(dcg / ideal_dcg),
        basket_size=basket_size,
    )
