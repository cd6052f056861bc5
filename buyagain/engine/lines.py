"""Merges the rows of an import into order lines, so that each product appears once in an order."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Ints, kernel
from buyagain.engine.numbering import argsort_descending


class Lines(NamedTuple):
    orders: Ints
    products: Ints
    quantities: Floats
    prices: Floats  # The unit price, or NaN where it is unknown.


def merge_lines(orders: Ints, products: Ints, quantities: Floats, prices: Floats, places: Ints | None = None) -> Lines:
    """Sorts the rows by order, then by their `places` in the cart if those are given. Ties keep their order.

    A product that is repeated in an order stays where it first came. Its quantities are added up, and its prices are
    averaged with the quantities as weights.
    """
    order_count = int(orders.max(initial=0)) + 1
    product_count = int(products.max(initial=0)) + 1
    cart_positions = orders[:0] if places is None else places
    sorted_rows = _sort_rows(orders, cart_positions, order_count)
    return Lines(*_merge_repeats(sorted_rows, orders, products, quantities, prices, product_count))


@kernel
def _sort_rows(orders: Ints, cart_positions: Ints, order_count: int) -> Ints:
    """Returns the row numbers in sorted order. This is a counting sort, so it takes linear time."""
    counts = np.zeros(order_count + 1, np.int64)
    for order in orders:
        counts[order + 1] += 1
    # Each order's cursor begins where its rows start, and finishes where they end.
    cursors = counts.cumsum()
    rows = np.empty(len(orders), np.int32)
    for row, order in enumerate(orders):
        rows[cursors[order]] = row
        cursors[order] += 1
    if len(cart_positions) == 0:
        return rows

    for order in range(order_count):
        start = cursors[order - 1] if order else 0
        order_rows = rows[start : cursors[order]]
        # Most files already list an order's rows by cart position, so sort only when a pair is out of order.
        for i in range(1, len(order_rows)):
            if cart_positions[order_rows[i]] < cart_positions[order_rows[i - 1]]:
                ascending = argsort_descending(-cart_positions[order_rows].astype(np.float64))
                order_rows[:] = order_rows[ascending]
                break
    return rows


@kernel
def _merge_repeats(
    sorted_rows: Ints, orders: Ints, products: Ints, quantities: Floats, prices: Floats, product_count: int
) -> tuple[Ints, Ints, Floats, Floats]:
    line_orders = np.empty(len(sorted_rows), np.int32)
    line_products = np.empty(len(sorted_rows), np.int32)
    line_quantities = np.empty(len(sorted_rows), np.float32)
    line_prices = np.empty(len(sorted_rows), np.float32)
    latest_line = np.full(product_count, -1)  # By product key.
    count = 0
    for row in sorted_rows:
        line = latest_line[products[row]]
        if line < 0 or line_orders[line] != orders[row]:
            line_orders[count] = orders[row]
            line_products[count] = products[row]
            line_quantities[count] = quantities[row]
            line_prices[count] = prices[row]
            latest_line[products[row]] = count
            count += 1
            continue
        line_quantities[line] += quantities[row]
        if np.isnan(line_prices[line]):
            line_prices[line] = prices[row]
        elif not np.isnan(prices[row]):
            line_prices[line] += (prices[row] - line_prices[line]) * quantities[row] / line_quantities[line]
    return line_orders[:count], line_products[:count], line_quantities[:count], line_prices[:count]
