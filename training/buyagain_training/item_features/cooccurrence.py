"""The products that go together most, from the sparse product of an incidence matrix with itself."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask, kernel
from buyagain.engine.suggestions.item_graph import largest
from buyagain_training.data.dataset import Dataset

_MAX_PAIRS = 400_000_000  # the latest orders or customers are read until there are so many
_MAX_LINES, _MAX_PRODUCTS = 150, 100  # of an order, and of a customer's latest
_MIN_TOGETHER = 3


class Partners(NamedTuple):
    """[product key, rank]; zeros where there are no more."""

    products: Ints
    confidences: Floats  # the share of the product's baskets that hold the partner
    shares: Doubles  # by key: the share of all baskets that hold it


def order_matrix(dataset: Dataset, known: Mask) -> sparse.csr_array:
    """[order, product key]"""
    orders = _within_budget(np.flatnonzero(known & (dataset.sizes <= _MAX_LINES)), dataset.orders.times, dataset.sizes)
    lines = np.ones(len(dataset.orders.products), np.float32), dataset.orders.products, dataset.orders.starts
    return sparse.csr_array(lines, (len(known), len(dataset.catalogue.products)))[orders]


def customer_matrix(dataset: Dataset, known: Mask) -> sparse.csr_array:
    """[customer, product key]"""
    products = len(dataset.catalogue.products)
    keys, starts = _latest_products(
        dataset.orders.products, dataset.orders.starts, dataset.first_orders, known, products
    )
    sizes, last_times = np.diff(starts), dataset.orders.times[dataset.first_orders[1:] - 1]
    matrix = sparse.csr_array((np.ones(len(keys), np.float32), keys, starts), (len(sizes), products))
    return matrix[_within_budget(np.flatnonzero(sizes), last_times, sizes)]


def partners_in(baskets: sparse.csr_array, count: int, beyond_chance: bool = True) -> Partners:
    """By the baskets that they share beyond chance, less one standard deviation; or else by confidence."""
    by_product = baskets.tocsc()
    shares = np.diff(by_product.indptr) / max(baskets.shape[0], 1)
    starts, keys, basket_starts, holders = (
        one.astype(np.int32, copy=False)
        for one in (baskets.indptr, baskets.indices, by_product.indptr, by_product.indices)
    )
    return Partners(*_best(starts, keys, basket_starts, holders, shares * beyond_chance, count), shares)


def _within_budget(numbers: Longs, times: Longs, sizes: Longs) -> Longs:
    queue = numbers[np.argsort(-times[numbers], kind="stable")]
    return np.sort(queue[np.square(sizes[queue]).cumsum() <= _MAX_PAIRS])


@kernel
def _latest_products(products: Ints, starts: Longs, first_orders: Longs, known: Mask, count: int) -> tuple[Ints, Longs]:
    keys, ends, seen_by = np.empty(len(products), np.int32), np.zeros(len(first_orders), np.int64), np.full(count, -1)
    end = 0
    for customer in range(len(first_orders) - 1):
        for order in range(first_orders[customer + 1] - 1, first_orders[customer] - 1, -1):
            for key in products[starts[order] : starts[order + 1]]:
                if known[order] and seen_by[key] != customer and end - ends[customer] < _MAX_PRODUCTS:
                    keys[end], seen_by[key], end = key, customer, end + 1
        ends[customer + 1] = end
    return keys[:end].copy(), ends


@kernel
def _best(
    starts: Ints, keys: Ints, basket_starts: Ints, baskets: Ints, shares: Doubles, count: int
) -> tuple[Ints, Floats]:
    """A row of the product at a time: the whole would hold hundreds of millions of entries."""
    products = len(shares)
    partners, confidences = np.zeros((products, count), np.int32), np.zeros((products, count), np.float32)
    together, found = np.zeros(products, np.int32), np.empty(products + 1, np.int32)
    for product in range(products):
        own, end = baskets[basket_starts[product] : basket_starts[product + 1]], 0
        for basket in own:
            for other in keys[starts[basket] : starts[basket + 1]]:
                found[end] = other
                end += together[other] == 0
                together[other] += 1
        scores = np.zeros(end, np.float32)
        for c, other in enumerate(found[:end]):
            if together[other] >= _MIN_TOGETHER and other != product:
                scores[c] = together[other] - len(own) * shares[other] - np.sqrt(together[other])
        best = largest(scores, count)
        for rank, other in enumerate(found[best[np.argsort(-scores[best], kind="mergesort")]]):
            partners[product, rank], confidences[product, rank] = other, together[other] / len(own)
        together[found[:end]] = 0
    return partners, confidences
