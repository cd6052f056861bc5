"""Drops most of the candidates that were rarely bought and not bought again, and weights the rest to match.

They are most of the rows and teach little, so this makes boosting several times quicker at the same loss.
"""

import numpy as np

from buyagain.engine.kernel import Floats, Longs, Mask
from buyagain.engine.reorder.columns import Feature
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.dataset import Dataset

_ALWAYS_FROM = 0.5  # a candidate in this share of recent orders is always kept
_MIN_KEEP_RATE = 0.05
_RATE_WITHOUT_POSITIVES = 1.3  # where the bought are thinned too, for about as many rows


def sample_negatives(batch: CandidateBatch, positives: Mask | None) -> tuple[Longs, Floats]:
    """The rows that stay, and their weights."""
    probabilities = np.clip(batch.x[:, Feature.rate_15_orders] / _ALWAYS_FROM, _MIN_KEEP_RATE, 1)
    if positives is None:
        probabilities = np.minimum(probabilities * _RATE_WITHOUT_POSITIVES, 1)
    else:
        probabilities[positives] = 1
    kept = np.flatnonzero(np.random.default_rng(batch.customers[0]).random(len(probabilities)) < probabilities)
    return kept, 1 / probabilities[kept]


def rows_after_sampling(dataset: Dataset) -> Longs:
    """By order, roughly: rates add up to the mean size of an order, and about half of one is bought again."""
    firsts, starts = dataset.first_orders[dataset.customers], dataset.orders.starts
    mean_sizes = (starts[:-1] - starts[firsts]) / np.maximum(np.arange(len(firsts)) - firsts, 1)
    rows = mean_sizes * (1 / _ALWAYS_FROM + 0.5) + dataset.candidate_counts * _MIN_KEEP_RATE
    return np.asarray(np.minimum(rows, dataset.candidate_counts), np.int64)
