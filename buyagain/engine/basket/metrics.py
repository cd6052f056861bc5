"""How good a guess at one order was. Evaluation and live accuracy both use this."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.basket.choice import among
from buyagain.engine.kernel import Ints


class Prediction(NamedTuple):
    default: Ints
    kaggle: Ints
    include_none: bool
    ranked: Ints


class OrderScores(NamedTuple):
    """All but `kaggle_f1` count only if the order holds a reorder."""

    f1: float
    kaggle_f1: float
    precision: float
    recall: float
    recall_at_k: float
    ndcg_at_k: float
    basket_size: int


def score_order(prediction: Prediction, reordered: Ints, k: int = 10) -> OrderScores:
    size, truth = len(prediction.default), max(len(reordered), 1)
    hits = int(among(prediction.default, reordered).sum())
    kaggle_hits = int(among(prediction.kaggle, reordered).sum()) if len(reordered) else prediction.include_none
    at_top, gains = among(prediction.ranked[:k], reordered), 1 / np.log2(np.arange(2, k + 2))
    return OrderScores(
        f1=2 * hits / (size + truth),
        kaggle_f1=2 * kaggle_hits / (len(prediction.kaggle) + prediction.include_none + truth),
        precision=hits / max(size, 1),
        recall=hits / truth,
        recall_at_k=int(at_top.sum()) / truth,
        ndcg_at_k=float(gains[: len(at_top)] @ at_top / gains[:truth].sum()),
        basket_size=size,
    )
