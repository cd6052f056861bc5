"""Which products customers move to: one is dropped from an order, and another of its aisle arrives."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from buyagain.engine.history import Orders
from buyagain.engine.kernel import Floats, Ints, Longs, Mask, frozen, kernel
from buyagain_training.data.dataset import Dataset

_MAX_PAIRS = 20_000_000  # the latest known orders are read until there are so many
_MAX_LINES = 200  # of an order
_PRIOR = 20  # drops


class Switching(NamedTuple):
    """[product key, rank]: the likeliest products to move to, and the share of its drops that did."""

    products: Ints  # 0 where there are no more
    rates: Floats


def observed_switching(dataset: Dataset, known: Mask, count: int) -> Switching:
    products = len(dataset.catalogue.products)
    orders = np.flatnonzero(known & dataset.follows())
    orders = orders[np.argsort(-dataset.orders.times[orders], kind="stable")]
    old, new, drops, arrivals = _moves(dataset.orders, orders, dataset.groups.aisles, products)
    moves = sparse.coo_array((np.ones(len(old), np.float32), (old, new)), (products, products)).tocsr().tocoo()
    # A popular product arrives whatever was dropped, so only the moves beyond that count.
    beyond_chance = moves.data - drops[moves.row] * arrivals[moves.col]
    rates = (beyond_chance - np.sqrt(moves.data)) / (drops[moves.row] + _PRIOR)
    return Switching(*best_in_rows(moves.row, moves.col, rates, products, count))


def best_in_rows(rows: Ints, columns: Ints, values: np.ndarray, height: int, count: int) -> tuple[Ints, Floats]:
    """Each row's columns with the highest positive values, and those values; zeros where it has no more."""
    kept = np.flatnonzero(values > 0)
    kept = kept[np.lexsort((-values[kept], rows[kept]))]
    ranks = np.arange(len(kept)) - np.searchsorted(rows[kept], rows[kept])
    kept, ranks = kept[ranks < count], ranks[ranks < count]
    best, scores = np.zeros((height, count), np.int32), np.zeros((height, count), np.float32)
    best[rows[kept], ranks], scores[rows[kept], ranks] = columns[kept], values[kept]
    return frozen(best), frozen(scores)


@kernel
def _moves(orders: Orders, chosen: Longs, aisles: Ints, products: int) -> tuple[Ints, Ints, Floats, Floats]:
    """The pairs, each product's drops, and the share of orders in which it arrives."""
    old, new = np.empty(_MAX_PAIRS + _MAX_LINES**2, np.int32), np.empty(_MAX_PAIRS + _MAX_LINES**2, np.int32)
    drops, arrivals = np.zeros(products, np.float32), np.zeros(products, np.float32)
    was_in, is_in = np.full(products, -1), np.full(products, -1)
    pairs = read = 0
    for order in chosen:
        before = orders.products[orders.starts[order - 1] : orders.starts[order]][:_MAX_LINES]
        after = orders.products[orders.starts[order] : orders.starts[order + 1]][:_MAX_LINES]
        for p in before:
            was_in[p] = order
        for p in after:
            is_in[p] = order
            arrivals[p] += was_in[p] != order
        for dropped in before:
            if is_in[dropped] != order:
                drops[dropped] += 1
                for arrived in after:
                    if aisles[arrived] == aisles[dropped] and was_in[arrived] != order:
                        old[pairs], new[pairs] = dropped, arrived
                        pairs += 1
        read += 1
        if pairs >= _MAX_PAIRS:
            break
    return old[:pairs], new[:pairs], drops, arrivals / np.float32(max(read, 1))
