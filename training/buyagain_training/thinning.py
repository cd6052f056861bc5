"""Drops most of the candidates that were rarely bought and not bought again, and weights the rest to match.

They are most of the rows and teach little, so this makes boosting several times quicker at the same loss.
"""

import numpy as np

from buyagain.engine.columns import Feature
from buyagain.engine.kernel import Floats, Longs, Mask
from buyagain_training.sales import Sales
from buyagain_training.sheets import Sheet

_ALWAYS_FROM = 0.5  # a candidate in this share of recent orders is always kept
_LEAST_CHANCE = 0.05
_UNSPARED = 1.3  # where the bought are thinned too, for about as many rows


def thin(sheet: Sheet, spared: Mask | None) -> tuple[Longs, Floats]:
    """The rows that stay, and their weights."""
    chances = np.clip(sheet.x[:, Feature.rate_15_orders] / _ALWAYS_FROM, _LEAST_CHANCE, 1)
    if spared is None:
        chances = np.minimum(chances * _UNSPARED, 1)
    else:
        chances[spared] = 1
    kept = np.flatnonzero(np.random.default_rng(sheet.customers[0]).random(len(chances)) < chances)
    return kept, 1 / chances[kept]


def rows_after_thinning(sales: Sales) -> Longs:
    """By order, roughly: rates add up to the mean size of an order, and about half of one is bought again."""
    firsts, starts = sales.first_orders[sales.customers], sales.orders.starts
    mean_sizes = (starts[:-1] - starts[firsts]) / np.maximum(np.arange(len(firsts)) - firsts, 1)
    rows = mean_sizes * (1 / _ALWAYS_FROM + 0.5) + sales.candidate_counts * _LEAST_CHANCE
    return np.asarray(np.minimum(rows, sales.candidate_counts), np.int64)
