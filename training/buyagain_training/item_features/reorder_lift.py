"""Counts each product's reorders, and how many would be expected from its buyers' past behaviour alone.

A plain reorder rate mostly reflects who the buyers are. Here each order after a purchase is an opportunity to reorder,
until the product is bought again. Opportunities are put in strata by how often and how regularly the customer has
bought the product, and by the orders and the time since then. One is expected to be taken as often as those of all
products in its stratum are. A product's reorder lift is its actual reorders over its expected ones.
"""

from typing import NamedTuple

import numpy as np

from buyagain.engine.history import DAY, Orders
from buyagain.engine.kernel import Doubles, Longs, Mask, kernel
from buyagain.engine.reorder.columns import WAIT_BUCKETS
from buyagain.engine.reorder.features import wait_bucket
from buyagain_training.data.dataset import Dataset

_HORIZON = 16  # At most this many orders after a purchase count as opportunities.
_COUNT_BINS, _RATE_BINS = 5, 8  # These are for the customer's purchases of the product so far, and their recent rate.
_STRATA = _COUNT_BINS * _RATE_BINS * _HORIZON  # Each is divided again, by the `wait_bucket` of the time since.
_RATE_DECAY, _RATE_STEP = 0.85, 0.15  # The recent rate is an exponential moving average over the customer's orders.


class Reorders(NamedTuple):
    """Both have a row for each product key, and a column for each `wait_bucket`."""

    actual: Doubles
    expected: Doubles


def count_reorders(dataset: Dataset, known: Mask) -> Reorders:
    arguments = dataset.orders, dataset.first_orders, known, len(dataset.catalogue.products)
    by_stratum = _sum_opportunities(*arguments, np.zeros((0, WAIT_BUCKETS)))
    reorders, opportunities = by_stratum[:, :, 0], by_stratum[:, :, 1]
    # The rate for each wait is smoothed towards its stratum's rate over all waits.
    rates_over_all_waits = reorders.sum(axis=1, keepdims=True) / (opportunities.sum(axis=1, keepdims=True) + 1)
    stratum_rates = (reorders + rates_over_all_waits) / (opportunities + 1)
    by_product = _sum_opportunities(*arguments, stratum_rates)
    return Reorders(actual=by_product[:, :, 0], expected=by_product[:, :, 1])


@kernel
def _sum_opportunities(
    orders: Orders, first_orders: Longs, known: Mask, product_count: int, stratum_rates: Doubles
) -> Doubles:
    """Makes one pass over all the opportunities, and returns two sums for each row and `wait_bucket`.

    If `stratum_rates` is empty, a row is a stratum and the sums are its reorders and its opportunities. If not, a row
    is a product and the sums are its reorders and its expected reorders.
    """
    by_product = len(stratum_rates) > 0
    sums = np.zeros((product_count if by_product else _STRATA, WAIT_BUCKETS, 2))
    # These three are for the current customer, by product key.
    next_seen_in = np.full(product_count, -1)
    purchases = np.zeros(product_count, np.int64)
    moving_averages = np.zeros(product_count)
    waits = np.zeros(_HORIZON, np.int64)
    for customer in range(len(first_orders) - 1):
        first = end = first_orders[customer]
        while end < first_orders[customer + 1] and known[end]:
            end += 1

        # Going backwards, find for each line the next order with its product, or one beyond the horizon if none.
        first_line = orders.starts[first]
        next_orders = np.full(orders.starts[end] - first_line, -1)
        for order in range(end - 1, first - 1, -1):
            for line in range(orders.starts[order], orders.starts[order + 1]):
                key = orders.products[line]
                next_orders[line - first_line] = next_seen_in[key] if next_seen_in[key] > order else end + _HORIZON
                next_seen_in[key] = order
                purchases[key] = 0
                moving_averages[key] = 0

        for order in range(first, end):
            later_orders = min(_HORIZON, end - 1 - order)
            for lag in range(later_orders):
                waits[lag] = wait_bucket((orders.times[order + 1 + lag] - orders.times[order]) / DAY)
            # A product that was in every order so far would have this moving average.
            max_average = 1 - _RATE_DECAY ** (order - first + 1)
            for line in range(orders.starts[order], orders.starts[order + 1]):
                key = orders.products[line]
                orders_to_next = next_orders[line - first_line] - order
                moving_averages[key] += _RATE_STEP
                purchases[key] += 1
                count_bin = min(purchases[key], _COUNT_BINS) - 1
                rate_bin = min(int(moving_averages[key] / max_average * _RATE_BINS), _RATE_BINS - 1)
                moving_averages[key] *= _RATE_DECAY**orders_to_next
                for lag in range(min(later_orders, orders_to_next)):
                    stratum = (count_bin * _RATE_BINS + rate_bin) * _HORIZON + lag
                    row, wait = key if by_product else stratum, waits[lag]
                    sums[row, wait, 0] += lag == orders_to_next - 1
                    sums[row, wait, 1] += stratum_rates[stratum, wait] if by_product else 1
    return sums
