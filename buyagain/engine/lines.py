"""From rows to lines: each product once in an order, where it first came."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Ints, Longs, kernel


class Lines(NamedTuple):
    orders: Ints
    products: Ints
    quantities: Floats
    prices: Floats  # of one; NaN where unknown


def merge_lines(orders: Ints, products: Ints, quantities: Floats, prices: Floats) -> Lines:
    """By order and then as given. Quantities add up, and the price is their weighted mean."""
    rows = np.argsort(orders, kind="stable")
    return Lines(*_merge(rows, orders, products, quantities, prices, int(products.max(initial=0)) + 1))


@kernel
def _merge(
    rows: Longs, orders: Ints, products: Ints, quantities: Floats, prices: Floats, product_count: int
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
