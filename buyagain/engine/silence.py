"""Finds the spells in which a product has not sold for far longer than chance allows, so that it is probably gone.

Time is counted in the shop's orders. A holiday, or an export that ended months ago, therefore silences nothing.
"""

from typing import NamedTuple

import numpy as np

from buyagain.engine.history import DAY, END_OF_TIME
from buyagain.engine.kernel import Ints, Longs, kernel

_CHANCE = 1e-6  # A spell starts where so long a silence is less likely than this.
# A product's rate is that at which it found its latest buyers. Each buyer counts once, since a product that one
# customer buys every week is not gone when that customer is away.
_MAX_BUYERS, _MIN_BUYERS, _MAX_SALES = 40, 5, 400
# Some products sell only on one weekday, and a burst of orders on one day says little.
_MIN_SPAN, _MIN_TRADING_DAYS = 7 * DAY + DAY // 2, 4


class Sales(NamedTuple):
    """A shop's orders, oldest first. Order `i` owns the lines `starts[i]:starts[i + 1]`."""

    times: Longs
    customers: Ints  # Any numbers from 0 up that tell the customers apart.
    starts: Longs
    products: Ints


class Spells(NamedTuple):
    """Product `keys[i]` is silent for a request at any time `at` with `starts[i] < at <= ends[i]`."""

    keys: Ints
    starts: Longs  # The time of the order that made the silence too long.
    ends: Longs  # The time of the product's next sale, or `END_OF_TIME`.


def silent_spells(sales: Sales) -> Spells:
    """A spell's start depends only on the orders up to it, so no later order can change what was shown before."""
    return Spells(*_silent_spells(sales))


@kernel
def _silent_spells(sales: Sales) -> tuple[Ints, Longs, Longs]:
    times, order_count = sales.times, len(sales.times)
    bounds, orders = _orders_by_product(sales)
    trading_days = np.zeros(order_count, np.int64)  # By order, how many days before its own had any order.
    for order in range(1, order_count):
        trading_days[order] = trading_days[order - 1] + (times[order] // DAY > times[order - 1] // DAY)
    counted_at = np.full(sales.customers.max() + 1 if order_count else 0, -1)

    keys, starts, ends = [], [], []
    for key in range(len(bounds) - 1):
        for sale in range(bounds[key] + _MIN_BUYERS - 1, bounds[key + 1]):
            last = orders[sale]
            is_latest = sale + 1 == bounds[key + 1]
            following = order_count if is_latest else orders[sale + 1]
            if times[following - 1] - times[last] < _MIN_SPAN:
                continue
            start = max(
                last + _orders_to_wait(orders, bounds[key], sale, sales.customers, counted_at),
                np.searchsorted(times, times[last] + _MIN_SPAN),
                np.searchsorted(trading_days, trading_days[last] + _MIN_TRADING_DAYS),
            )
            if start < following:
                keys.append(key)
                starts.append(times[start])
                ends.append(END_OF_TIME if is_latest else times[following])
    return np.array(keys, np.int32), np.array(starts, np.int64), np.array(ends, np.int64)


@kernel
def _orders_by_product(sales: Sales) -> tuple[Longs, Ints]:
    """Product `key` is in the orders `orders[bounds[key] : bounds[key + 1]]`, oldest first."""
    bounds = np.zeros((sales.products.max() if len(sales.products) else 0) + 2, np.int64)
    for key in sales.products:
        bounds[key + 1] += 1
    bounds = bounds.cumsum()
    orders, filled = np.empty(len(sales.products), np.int32), bounds.copy()
    for order in range(len(sales.times)):
        for key in sales.products[sales.starts[order] : sales.starts[order + 1]]:
            orders[filled[key]] = order
            filled[key] += 1
    return bounds, orders


@kernel
def _orders_to_wait(orders: Ints, first_sale: int, sale: int, customers: Ints, counted_at: Longs) -> int:
    """Returns after how many orders without it a product's silence is too long. `counted_at` is scratch space.

    If it found k further buyers in n orders, then m more orders without one have the probability (n / (n + m)) ** k.
    """
    buyers, earliest = 0, sale
    for earliest in range(sale, max(first_sale, sale - _MAX_SALES) - 1, -1):
        customer = customers[orders[earliest]]
        buyers += counted_at[customer] != sale
        counted_at[customer] = sale
        if buyers == _MAX_BUYERS:
            break
    if buyers < _MIN_BUYERS:
        return len(customers)
    span = orders[sale] - orders[earliest]
    return int(np.ceil(span * (_CHANCE ** (-1 / (buyers - 1)) - 1)))
