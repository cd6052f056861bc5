"""The order in which products go into the cart, where the data has it."""

import numpy as np
from scipy import sparse

from buyagain.engine.kernel import Floats, Ints, Mask
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.switching import best_in_rows

_MAX_LINES = 8_000_000
_MIN_REVERSED = 0.05
_PRIOR = 10  # sales


def _successions(dataset: Dataset, known: Mask) -> sparse.csr_array:
    """[product, next product]: how often."""
    products, count = dataset.orders.products, len(dataset.catalogue.products)
    followed = np.repeat(known, dataset.sizes)
    followed[dataset.orders.starts[1:] - 1] = False
    lines = np.flatnonzero(followed)[-_MAX_LINES:]
    return sparse.csr_array((np.ones(len(lines), np.float32), (products[lines], products[lines + 1])), (count, count))


def has_cart_order(dataset: Dataset, known: Mask) -> bool:
    """A file that sorts each order's lines, by id or name or aisle, never has two products both ways round."""
    counts = _successions(dataset, known)
    repeated, both_ways = int(((counts + counts.T).data > 1).sum()), counts.multiply(counts.T).nnz
    return bool(both_ways > _MIN_REVERSED * repeated)


def added_next(dataset: Dataset, known: Mask, count: int) -> tuple[Ints, Floats]:
    """[product key, rank]: the products that most often follow it, and the share of times that each does."""
    counts = _successions(dataset, known)
    totals, pairs = counts.sum(axis=1), counts.tocoo()
    return best_in_rows(pairs.row, pairs.col, (pairs.data - 1) / (totals[pairs.row] + _PRIOR), len(totals), count)
