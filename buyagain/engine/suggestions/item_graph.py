"""What all customers' orders say of the demand for each product, and of the links between products."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.declarations import Features, Group, Need, feature
from buyagain.engine.kernel import Floats, Ints, Longs, Mask, kernel, summing_kernel
from buyagain.engine.reorder.columns import SUBSTITUTES

# A product's links stand side by side in one row, strongest first in each range. Row 0 is no link.
ALONGSIDE = (0, 24)  # in the same order; the strength is the rule's confidence
PEERS = (24, 44)  # by the same customers; the share of its buyers, beyond that of all customers
NEAR = (44, 54)  # Annoy's neighbours; the cosine
FOLLOWS = (54, 62)  # put in the cart just after it; the share of its sales
SWITCHES = (62, 62 + SUBSTITUTES)  # customers move to it; the share of its drops
LINKS = SWITCHES[1]


class Demand(Features):
    """How much a product sells, and to whom."""

    order_share = feature("Share of orders with it", Group.PRODUCT, Need.TABLES)
    buyer_share = feature("Share of customers who buy it", Group.PRODUCT, Need.TABLES)
    lately_share = feature("Share of the latest orders with it", Group.LATEST_SALES, Need.TABLES)
    very_lately_share = feature("Share of the very latest orders with it", Group.LATEST_SALES, Need.TABLES)
    first_rate = feature("How often it is tried by those who have never bought it", Group.PRODUCT, Need.TABLES)
    first_share = feature(
        "Share of the very latest orders in which it is new to the customer", Group.LATEST_SALES, Need.TABLES
    )
    part_of_order = feature("Its share of the lines of the latest orders with it", Group.LATEST_SALES, Need.TABLES)
    aisle_share = feature("Its aisle's share of all lines", Group.CATEGORY, Need.TABLES)


class ItemGraph(NamedTuple):
    """By product row, but for `popular`."""

    demand: Floats
    links: Ints
    strengths: Floats
    tastes: Floats  # factors of who bought what; the dot product of two says how much their buyers overlap
    popular: Ints  # the rows that have sold, by how much they sell lately


class Availability(NamedTuple):
    """The catalogue as it is now."""

    keys: Ints  # by row; 0 for a product that it lacks
    offered: Mask  # by key


@kernel
def largest(values: Floats, count: int) -> Longs:
    """The positions of the largest positive values, in no order."""
    places = np.flatnonzero(values > 0)
    if len(places) <= count or count == 0:
        return places[:count]
    least = np.partition(values[places], len(places) - count)[len(places) - count]
    above = np.flatnonzero(values > least)
    return np.concatenate((above, np.flatnonzero(values == least)[: count - len(above)]))


@summing_kernel
def dots(table: Floats, rows: Ints, direction: Floats) -> Floats:
    products = np.empty(len(rows), np.float32)
    for c, row in enumerate(rows):
        total = np.float32(0)
        for axis in range(len(direction)):
            total += table[row, axis] * direction[axis]
        products[c] = total
    return products


@summing_kernel
def lengths(table: Floats, rows: Ints) -> Floats:
    """Never quite 0."""
    squares = np.empty(len(rows), np.float32)
    for c, row in enumerate(rows):
        total = np.float32(1e-24)
        for axis in range(table.shape[1]):
            total += table[row, axis] * table[row, axis]
        squares[c] = total
    return np.sqrt(squares)
