"""Finds the products that co-occur most, in baskets that are either single orders or whole customers.

Each customer counts once, however many baskets they have, so that one trade account cannot decide the result.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask, kernel
from buyagain.engine.suggestions.item_graph import largest
from buyagain_training.data.dataset import Dataset

_MAX_PAIRS = 400_000_000  # Baskets are read, latest first, until they hold this many pairs of products.
_MAX_ORDER_LINES = 150  # A larger order is left out.
_MAX_CUSTOMER_PRODUCTS = 100  # A customer's basket holds only their latest products.
_MIN_CUSTOMERS = 3  # So many must have had two products in one basket.


class Baskets(NamedTuple):
    matrix: sparse.csr_array  # It is binary, with a row for each basket and a column for each product key.
    customers: Longs  # The owner of each basket, in ascending order.

    @classmethod
    def of_different_customers(cls, matrix: sparse.csr_array) -> "Baskets":
        return cls(matrix, np.arange(matrix.shape[0]))


class Partners(NamedTuple):
    """Each array has a row for each product key. Partners come best first, with zeros where there are no more."""

    products: Ints
    confidences: Floats  # The share of a buyer's baskets with the product that hold the partner, on average.
    supports: Doubles  # The share of a customer's baskets that hold the product, on average.


def order_baskets(dataset: Dataset, known: Mask) -> Baskets:
    """Returns the latest known orders."""
    orders = dataset.orders
    chosen = _latest_baskets(np.flatnonzero(known & (dataset.sizes <= _MAX_ORDER_LINES)), orders.times, dataset.sizes)
    ones = np.ones(len(orders.products), np.float32)
    matrix = sparse.csr_array((ones, orders.products, orders.starts), (len(known), len(dataset.catalogue.products)))
    return Baskets(matrix[chosen], dataset.customers[chosen])


def customer_matrix(dataset: Dataset, known: Mask) -> sparse.csr_array:
    """Returns a binary customer by product matrix of the known purchases of those who have ordered most recently."""
    orders, product_count = dataset.orders, len(dataset.catalogue.products)
    keys, starts = _latest_products(orders.products, orders.starts, dataset.first_orders, known, product_count)
    sizes = np.diff(starts)
    last_order_times = orders.times[dataset.first_orders[1:] - 1]
    matrix = sparse.csr_array((np.ones(len(keys), np.float32), keys, starts), (len(sizes), product_count))
    return matrix[_latest_baskets(np.flatnonzero(sizes), last_order_times, sizes)]


def top_cooccurring(baskets: Baskets, count: int, beyond_chance: bool = True) -> Partners:
    """Finds each product's `count` best partners.

    Each buyer of the product has one vote, which is divided among their baskets with it. Partners are ranked by their
    votes, less one standard deviation. With `beyond_chance`, the votes that independence would give are taken off too.
    """
    matrix, customers = baskets
    by_product = matrix.tocsc()
    weights = customer_weights(customers)
    supports = weights @ matrix / max(weights.sum(), 1)
    products, confidences = _top_partners(
        customers,
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        by_product.indptr.astype(np.int32, copy=False),
        by_product.indices.astype(np.int32, copy=False),
        supports if beyond_chance else np.zeros_like(supports),
        count,
    )
    return Partners(products, confidences, supports)


def customer_weights(customers: Longs) -> Doubles:
    """Given the customer of each order, returns weights for the orders that add up to 1 for each customer."""
    return np.asarray(1 / np.bincount(customers)[customers], np.float64)


def _latest_baskets(baskets: Longs, times: Longs, sizes: Longs) -> Longs:
    """Returns the latest of these baskets, as many as `_MAX_PAIRS` allows."""
    latest_first = baskets[np.argsort(-times[baskets], kind="stable")]
    return np.sort(latest_first[np.square(sizes[latest_first]).cumsum() <= _MAX_PAIRS])


@kernel
def _latest_products(
    products: Ints, starts: Longs, first_orders: Longs, known: Mask, product_count: int
) -> tuple[Ints, Longs]:
    """Returns each customer's latest distinct products end to end, and where each customer's start."""
    keys = np.empty(len(products), np.int32)
    bounds = np.zeros(len(first_orders), np.int64)
    last_buyer = np.full(product_count, -1)
    end = 0
    for customer in range(len(first_orders) - 1):
        for order in range(first_orders[customer + 1] - 1, first_orders[customer] - 1, -1):
            for key in products[starts[order] : starts[order + 1]]:
                if known[order] and last_buyer[key] != customer and end - bounds[customer] < _MAX_CUSTOMER_PRODUCTS:
                    keys[end] = key
                    last_buyer[key] = customer
                    end += 1
        bounds[customer + 1] = end
    return keys[:end].copy(), bounds


@kernel
def _top_partners(
    customers: Longs,
    basket_starts: Ints,
    basket_keys: Ints,
    product_starts: Ints,
    product_baskets: Ints,
    supports: Doubles,
    count: int,
) -> tuple[Ints, Floats]:
    """Computes the co-occurrence matrix a row at a time, since all of it would hold hundreds of millions of entries."""
    product_count = len(supports)
    partners = np.zeros((product_count, count), np.int32)
    confidences = np.zeros((product_count, count), np.float32)
    # These hold the current row. Its buyers are numbered from 1.
    votes, variances = np.zeros((2, product_count), np.float32)
    voters, last_voter = np.zeros((2, product_count), np.int32)
    seen = np.empty(product_count + 1, np.int32)  # The keys at which that row is not zero.
    for product in range(product_count):
        baskets = product_baskets[product_starts[product] : product_starts[product + 1]]
        seen_count = buyers = end = 0
        while end < len(baskets):
            start = end
            while end < len(baskets) and customers[baskets[end]] == customers[baskets[start]]:
                end += 1
            buyers += 1
            weight = np.float32(1 / (end - start))
            for basket in baskets[start:end]:
                for other in basket_keys[basket_starts[basket] : basket_starts[basket + 1]]:
                    # This appends a key the first time that it is seen, without a branch.
                    seen[seen_count] = other
                    seen_count += voters[other] == 0
                    votes[other] += weight
                    variances[other] += weight * weight
                    voters[other] += last_voter[other] != buyers
                    last_voter[other] = buyers
        scores = np.zeros(seen_count, np.float32)
        for index, other in enumerate(seen[:seen_count]):
            if voters[other] >= _MIN_CUSTOMERS and other != product:
                scores[index] = votes[other] - buyers * supports[other] - np.sqrt(variances[other])
        best = largest(scores, count)
        best_first = best[np.argsort(-scores[best], kind="mergesort")]
        for rank, other in enumerate(seen[best_first]):
            partners[product, rank] = other
            confidences[product, rank] = min(votes[other] / buyers, 1)  # Rounding can take a sum of fractions past 1.
        for other in seen[:seen_count]:
            votes[other] = variances[other] = voters[other] = last_voter[other] = 0
    return partners, confidences
