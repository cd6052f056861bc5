"""The order in which products go into the cart, where the data has it."""

import numpy as np
import polars as pl
from scipy import sparse

from buyagain.engine.kernel import Floats, Ints, Mask
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.switching import top_in_rows

_MAX_LINES = 8_000_000
_MIN_REVERSED_SHARE = 0.05
_PRIOR_SALES = 10  # This shrinks the rates of a product that has few sales towards zero.


def _transition_counts(dataset: Dataset, known: Mask, once_per_customer: bool = False) -> sparse.csr_array:
    """Returns a product by product matrix of how often the second is on the line just after the first."""
    products, product_count = dataset.orders.products, len(dataset.catalogue.products)
    has_next_line = np.repeat(known, dataset.sizes)
    has_next_line[dataset.orders.starts[1:] - 1] = False
    lines = np.flatnonzero(has_next_line)[-_MAX_LINES:]
    if once_per_customer:
        customers = np.repeat(dataset.customers.astype(np.int32), dataset.sizes)[lines]
        pairs = pl.DataFrame({"customer": customers, "first": products[lines], "second": products[lines + 1]})
        lines = lines[pairs.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()]
    transitions = products[lines], products[lines + 1]
    return sparse.csr_array((np.ones(len(lines), np.float32), transitions), (product_count, product_count))


def has_cart_order(dataset: Dataset, known: Mask) -> bool:
    """Says whether an order's lines are in the order of adding.

    A file that sorts each order's lines, by id or name or aisle, never has two products both ways round.
    """
    counts = _transition_counts(dataset, known)
    repeated_pairs = int(((counts + counts.T).data > 1).sum())
    reversed_pairs = counts.multiply(counts.T).nnz
    return bool(reversed_pairs > _MIN_REVERSED_SHARE * repeated_pairs)


def added_next(dataset: Dataset, known: Mask, count: int) -> tuple[Ints, Floats]:
    """Returns, for each product key, the `count` products that most customers add next, and the rate of each."""
    counts = _transition_counts(dataset, known, once_per_customer=True)
    totals, pairs = counts.sum(axis=1), counts.tocoo()
    # Taking 1 off drops the pairs that were seen with only one customer.
    rates = (pairs.data - 1) / (totals[pairs.row] + _PRIOR_SALES)
    return top_in_rows(pairs.row, pairs.col, rates, len(totals), count)
