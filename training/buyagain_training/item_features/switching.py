"""Finds which products customers switch to: one is dropped from the next order, and another of its aisle arrives."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from buyagain.engine.history import Orders
from buyagain.engine.kernel import Floats, Ints, Longs, Mask, frozen, kernel
from buyagain_training.data.dataset import Dataset

_MAX_SWITCHES = 20_000_000  # Orders are read, latest first, until they have given this many.
_MAX_ORDER_LINES = 200  # Only this many lines of an order are read.
_PRIOR_DROPS = 20  # This shrinks the rates of a product that is seldom dropped towards zero.


class Switching(NamedTuple):
    """Both have a row for each product key, with the likeliest switch first and zeros where there are no more."""

    products: Ints
    rates: Floats  # The share of the product's drops in which the other arrived, beyond what chance explains.


def observed_switching(dataset: Dataset, known: Mask, count: int) -> Switching:
    product_count = len(dataset.catalogue.products)
    orders = np.flatnonzero(known & dataset.after_first())
    orders = orders[np.argsort(-dataset.orders.times[orders], kind="stable")]
    dropped, arrived, drops, arrival_rates = _find_switches(
        dataset.orders, orders, dataset.groups.aisles, product_count
    )
    shape = product_count, product_count
    # The round trip through CSR adds up the entries of each pair.
    counts = sparse.coo_array((np.ones(len(dropped), np.float32), (dropped, arrived)), shape).tocsr().tocoo()
    # A popular product arrives whatever was dropped, so only the switches beyond that count, less a standard deviation.
    beyond_chance = counts.data - drops[counts.row] * arrival_rates[counts.col]
    rates = (beyond_chance - np.sqrt(counts.data)) / (drops[counts.row] + _PRIOR_DROPS)
    return Switching(*top_in_rows(counts.row, counts.col, rates, product_count, count))


def top_in_rows(rows: Ints, columns: Ints, values: np.ndarray, row_count: int, count: int) -> tuple[Ints, Floats]:
    """Returns the columns and values of the `count` highest positive entries in each row of a sparse matrix.

    A row with fewer is padded with zeros.
    """
    entries = np.flatnonzero(values > 0)
    entries = entries[np.lexsort((-values[entries], rows[entries]))]
    ranks = np.arange(len(entries)) - np.searchsorted(rows[entries], rows[entries])
    entries, ranks = entries[ranks < count], ranks[ranks < count]
    top_columns = np.zeros((row_count, count), np.int32)
    top_values = np.zeros((row_count, count), np.float32)
    top_columns[rows[entries], ranks] = columns[entries]
    top_values[rows[entries], ranks] = values[entries]
    return frozen(top_columns), frozen(top_values)


@kernel
def _find_switches(
    orders: Orders, chosen: Longs, aisles: Ints, product_count: int
) -> tuple[Ints, Ints, Floats, Floats]:
    """Compares each chosen order with the one before it.

    Returns the dropped and the arrived product of every switch. Then, for each product key, it returns how often the
    product was dropped, and the share of the orders in which it arrived.
    """
    capacity = _MAX_SWITCHES + _MAX_ORDER_LINES**2  # The last order that is read may go past the limit.
    dropped_keys, arrived_keys = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    drops, arrivals = np.zeros(product_count, np.float32), np.zeros(product_count, np.float32)
    # A product is marked with the current order's index, so these never need clearing.
    in_previous, in_current = np.full(product_count, -1), np.full(product_count, -1)
    switches = orders_read = 0
    for order in chosen:
        previous = orders.products[orders.starts[order - 1] : orders.starts[order]][:_MAX_ORDER_LINES]
        current = orders.products[orders.starts[order] : orders.starts[order + 1]][:_MAX_ORDER_LINES]
        for key in previous:
            in_previous[key] = order
        for key in current:
            in_current[key] = order
            arrivals[key] += in_previous[key] != order
        for dropped in previous:
            if in_current[dropped] != order:
                drops[dropped] += 1
                for arrived in current:
                    if aisles[arrived] == aisles[dropped] and in_previous[arrived] != order:
                        dropped_keys[switches] = dropped
                        arrived_keys[switches] = arrived
                        switches += 1
        orders_read += 1
        if switches >= _MAX_SWITCHES:
            break
    return dropped_keys[:switches], arrived_keys[:switches], drops, arrivals / np.float32(max(orders_read, 1))
