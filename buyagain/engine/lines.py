"""From rows to lines: each product once in an order, where it first came."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Ints, kernel
from buyagain.engine.numbering import descending


class Lines(NamedTuple):
    orders: Ints
    products: Ints
    quantities: Floats
    prices: Floats  # of one; NaN where unknown


def merge_lines(orders: Ints, products: Ints, quantities: Floats, prices: Floats, places: Ints | None = None) -> Lines:
    """By order, then by any place in the cart, then as given. Quantities add up, and prices are averaged by them."""
    rows = _by_order(orders, orders[:0] if places is None else places, int(orders.max(initial=0)) + 1)
    return Lines(*_merge(rows, orders, products, quantities, prices, int(products.max(initial=0)) + 1))


@kernel
def _by_order(orders: Ints, places: Ints, order_count: int) -> Ints:
    """A counting sort, whose time grows only as the rows do."""
    ends, rows = np.zeros(order_count + 1, np.int64), np.empty(len(orders), np.int32)
    for order in orders:
        ends[order + 1] += 1
    ends = ends.cumsum()
    for row, order in enumerate(orders):
        rows[ends[order]] = row
        ends[order] += 1
    for order in range(order_count if len(places) else 0):
        own = rows[ends[order - 1] if order else 0 : ends[order]]
        for line in range(1, len(own)):
            if places[own[line]] < places[own[line - 1]]:
                own[:] = own[descending(-places[own].astype(np.float64))]
                break
    return rows


@kernel
def _merge(
    rows: Ints, orders: Ints, products: Ints, quantities: Floats, prices: Floats, product_count: int
) -> tuple[Ints, Ints, Floats, Floats]:
    order, product = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    quantity, price = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    latest_line, count = np.full(product_count, -1), 0
    for row in rows:
        line = latest_line[products[row]]
        if line < 0 or order[line] != orders[row]:
            order[count], product[count], quantity[count], price[count] = (
                orders[row],
                products[row],
                quantities[row],
                prices[row],
            )
            latest_line[products[row]] = count
            count += 1
            continue
        quantity[line] += quantities[row]
        if np.isnan(price[line]):
            price[line] = prices[row]
        elif not np.isnan(prices[row]):
            price[line] += (prices[row] - price[line]) * quantities[row] / quantity[line]
    return order[:count], product[:count], quantity[:count], price[:count]
