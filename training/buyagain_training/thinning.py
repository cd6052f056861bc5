"""Drops most of the candidates that were rarely bought and not bought again, and weights the rest to match.

They are most of the rows and teach little, so this makes boosting several times quicker at the same loss.
"""

import numpy as np

from buyagain.engine.columns import Feature
from buyagain.engine.kernel import Floats, Longs
from buyagain_training.sales import Sales

_ALWAYS_FROM = 0.5  # a candidate in this share of recent orders is always kept
_LEAST_CHANCE = 0.05


def thin(x: Floats, bought: np.ndarray, random: np.random.Generator) -> tuple[Floats, np.ndarray, Floats]:
    """The rows that stay, their labels and their weights."""
    chances = np.clip(x[:, Feature.rate_15_orders] / _ALWAYS_FROM, _LEAST_CHANCE, 1)
    chances[bought] = 1
    kept = np.flatnonzero(random.random(len(x)) < chances)
    return x[kept], bought[kept], 1 / chances[kept]


def rows_after_thinning(sales: Sales) -> Longs:
    """By order, roughly: rates add up to the mean size of an order, and about half of one is bought again."""
    firsts, starts = sales.first_orders[sales.customers], sales.orders.starts
    mean_sizes = (starts[:-1] - starts[firsts]) / np.maximum(np.arange(len(firsts)) - firsts, 1)
    rows = mean_sizes * (1 / _ALWAYS_FROM + 0.5) + sales.candidate_counts * _LEAST_CHANCE
    return np.asarray(np.minimum(rows, sales.candidate_counts), np.int64)
