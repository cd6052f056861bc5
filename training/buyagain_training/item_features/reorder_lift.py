"""How often each product is bought again, against any product that a customer had the same habit of.

A plain reorder rate mostly reflects who the buyers are. Here each order after a purchase is a chance, which is
expected to be taken as often as all chances with a like habit and wait are.
"""

from typing import NamedTuple

import numpy as np

from buyagain.engine.history import DAY, Orders
from buyagain.engine.kernel import Doubles, Longs, Mask, kernel
from buyagain.engine.reorder.columns import WAITS
from buyagain.engine.reorder.features import wait_class
from buyagain_training.data.dataset import Dataset

_HORIZON = 16  # orders after a purchase that count as chances
_COUNTS, _RATES = 5, 8  # classes of a habit: purchases so far, and their recent rate
_HABITS = _COUNTS * _RATES * _HORIZON


class Reorders(NamedTuple):
    """By product key and class of wait."""

    actual: Doubles
    expected: Doubles


def count_reorders(dataset: Dataset, known: Mask) -> Reorders:
    arguments = dataset.orders, dataset.first_orders, known, len(dataset.catalogue.products)
    taken, opportunities = _count_reorders(*arguments, np.zeros((0, WAITS))).transpose(2, 0, 1)
    usual = (taken + taken.sum(axis=1, keepdims=True) / (opportunities.sum(axis=1, keepdims=True) + 1)) / (
        opportunities + 1
    )
    return Reorders(*_count_reorders(*arguments, usual).transpose(2, 0, 1))


@kernel
def _count_reorders(orders: Orders, first_orders: Longs, known: Mask, products: int, usual: Doubles) -> Doubles:
    """Reorders and chances by habit; or, given each habit's usual rate, reorders and expected ones by product."""
    by_product = len(usual) > 0
    sums = np.zeros((products if by_product else _HABITS, WAITS, 2))
    seen_in, purchases, rates = np.full(products, -1), np.zeros(products, np.int64), np.zeros(products)
    next_orders, waits = np.zeros(0, np.int64), np.zeros(_HORIZON, np.int64)
    for customer in range(len(first_orders) - 1):
        first = end = first_orders[customer]
        while end < first_orders[customer + 1] and known[end]:
            end += 1
        first_line = orders.starts[first]
        next_orders = np.full(orders.starts[end] - first_line, -1)
        for order in range(end - 1, first - 1, -1):
            for line in range(orders.starts[order], orders.starts[order + 1]):
                p = orders.products[line]
                next_orders[line - first_line] = seen_in[p] if seen_in[p] > order else end + _HORIZON
                seen_in[p], purchases[p], rates[p] = order, 0, 0
        for order in range(first, end):
            reach = min(_HORIZON, end - 1 - order)
            for later in range(reach):
                waits[later] = wait_class((orders.times[order + 1 + later] - orders.times[order]) / DAY)
            everything = 1 - 0.85 ** (order - first + 1)
            for line in range(orders.starts[order], orders.starts[order + 1]):
                p, until = orders.products[line], next_orders[line - first_line] - order
                rates[p] += 0.15
                purchases[p] += 1
                habit = min(purchases[p], _COUNTS) - 1, min(int(rates[p] / everything * _RATES), _RATES - 1)
                rates[p] *= 0.85**until
                for later in range(min(reach, until)):
                    cell, wait = (habit[0] * _RATES + habit[1]) * _HORIZON + later, waits[later]
                    sums[p if by_product else cell, wait, 0] += later == until - 1
                    sums[p if by_product else cell, wait, 1] += usual[cell, wait] if by_product else 1
    return sums
