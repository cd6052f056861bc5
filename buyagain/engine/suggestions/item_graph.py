"""The item graph: each product's demand and its links to other products, learned from all customers' orders."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.declarations import Features, Group, Need, feature
from buyagain.engine.kernel import Floats, Ints, Longs, Mask, kernel, summing_kernel
from buyagain.engine.reorder.columns import SUBSTITUTES

# Each kind of link has a range of columns in `ItemGraph.links` and `ItemGraph.strengths`, with its best link first.
# Association rules lead to products that are bought in the same order. The strength is the rule's confidence.
SAME_ORDER = (0, 24)
# Peers are bought by the same customers. The strength is the share of this product's buyers who buy the peer, less the
# share of all customers who do.
SAME_BUYERS = (24, 44)
# These are the nearest neighbours of its embedding. The strength is the cosine.
NEAR = (44, 54)
# These are added to the cart right after it. The strength is how often that happens.
FOLLOWS = (54, 62)
# Customers switch to these when they leave it out of their next order. The strength is how often they do.
SWITCHES = (62, 62 + SUBSTITUTES)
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
    """Every array but `popular` is indexed by product row. A bundle stores each one in a file of the field's name."""

    demand: Floats  # A column for each member of `Demand`.
    links: Ints  # The rows of the linked products, padded with 0.
    strengths: Floats
    tastes: Floats  # Latent factors from an SVD of the customer-product matrix.
    popular: Ints  # The rows of the products that have sold, with the current best seller first.


class Availability(NamedTuple):
    """The current catalogue, which may have changed since the model was trained."""

    keys: Ints  # The product key of each row, or 0 if the catalogue does not have that product.
    offered: Mask  # By product key, whether the product is both available and recommendable.


@kernel
def largest(values: Floats, count: int) -> Longs:
    """Returns the indices of the `count` largest positive values, unsorted. A tie goes to the lower index."""
    positive = np.flatnonzero(values > 0)
    if len(positive) <= count or count == 0:
        return positive[:count]
    dropped = len(positive) - count
    cutoff = np.partition(values[positive], dropped)[dropped]
    above = np.flatnonzero(values > cutoff)
    tied = np.flatnonzero(values == cutoff)
    return np.concatenate((above, tied[: count - len(above)]))


@summing_kernel
def dot_products(table: Floats, rows: Ints, direction: Floats) -> Floats:
    """Returns `table[rows] @ direction` without copying the rows."""
    results = np.empty(len(rows), np.float32)
    for i, row in enumerate(rows):
        total = np.float32(0)
        for axis in range(len(direction)):
            total += table[row, axis] * direction[axis]
        results[i] = total
    return results


@summing_kernel
def norms(table: Floats, rows: Ints) -> Floats:
    """Returns the Euclidean norm of each of `table[rows]`. It is never exactly 0, so it is safe to divide by."""
    squares = np.empty(len(rows), np.float32)
    for i, row in enumerate(rows):
        total = np.float32(1e-24)
        for axis in range(table.shape[1]):
            total += table[row, axis] * table[row, axis]
        squares[i] = total
    return np.sqrt(squares)
