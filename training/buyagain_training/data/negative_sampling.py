"""Drops most of the negatives that the customer rarely buys, and weights the rest to keep the model calibrated.

Such candidates are most of the rows and teach little, so this makes boosting several times quicker at the same loss.
"""

import numpy as np

from buyagain.engine.kernel import Floats, Longs, Mask
from buyagain.engine.reorder.columns import Feature
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.dataset import Dataset

# A negative is kept in proportion to the customer's recent purchase rate for it, and always at or above this rate.
_ALWAYS_KEPT_RATE = 0.5
_MIN_KEEP_PROBABILITY = 0.05
# Where positives are sampled too, the probabilities are raised by this factor, which leaves about as many rows.
_FACTOR_WITHOUT_POSITIVES = 1.3


def sample_negatives(batch: CandidateBatch, positives: Mask | None) -> tuple[Longs, Floats]:
    """Returns the rows to keep, and their weights. All `positives` are kept. With None, every row is sampled."""
    keep_probabilities = np.clip(batch.x[:, Feature.rate_15_orders] / _ALWAYS_KEPT_RATE, _MIN_KEEP_PROBABILITY, 1)
    if positives is None:
        keep_probabilities = np.minimum(keep_probabilities * _FACTOR_WITHOUT_POSITIVES, 1)
    else:
        keep_probabilities[positives] = 1
    # The seed comes from the batch, so the sample is the same whichever thread or worker draws it.
    random = np.random.default_rng(batch.customers[0])
    kept = np.flatnonzero(random.random(len(keep_probabilities)) < keep_probabilities)
    return kept, 1 / keep_probabilities[kept]


def rows_after_sampling(dataset: Dataset) -> Longs:
    """Estimates how many training rows each order would give as a target, without computing its features."""
    first_orders, starts = dataset.first_orders[dataset.customers], dataset.orders.starts
    # This is the mean size of the customer's earlier orders.
    mean_sizes = (starts[:-1] - starts[first_orders]) / np.maximum(np.arange(len(first_orders)) - first_orders, 1)
    # A customer's purchase rates add up to their mean order size, and about half an order is reorders, which all stay.
    rows = mean_sizes * (1 / _ALWAYS_KEPT_RATE + 0.5) + dataset.candidate_counts * _MIN_KEEP_PROBABILITY
    return np.asarray(np.minimum(rows, dataset.candidate_counts), np.int64)
