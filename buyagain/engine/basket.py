"""Sizes the basket that has the highest expected F1.

With independent products the best basket is the k likeliest for some k, and one O(n²) recurrence gives
the expected F1 of every k (Ye, Chai, Lee and Chieu, 2012).
"""

import numpy as np

from buyagain.engine.kernel import Doubles, kernel
from buyagain.limits import MAX_BASKET

_EXACT = 64  # so many candidates always enter the recurrence one by one


@kernel
def _hit_counts(chances: Doubles) -> Doubles:
    """[k, a]: the chance that exactly a of the first k products are bought."""
    counts = np.zeros((len(chances) + 1, len(chances) + 2))
    counts[0, 0] = 1
    for k in range(len(chances)):
        counts[k + 1, 0] = counts[k, 0] * (1 - chances[k])
        for hits in range(k + 1):
            counts[k + 1, hits + 1] = counts[k, hits + 1] * (1 - chances[k]) + counts[k, hits] * chances[k]
    return counts


@kernel
def _tail_reciprocals(tail: Doubles, size: int) -> Doubles:
    """[i]: the mean of 1 / (i + the number bought from the tail), from that number's mean and variance."""
    mean = variance = 0.0
    for chance in tail:
        mean += chance
        variance += chance * (1 - chance)
    reciprocals = np.zeros(size)
    for i in range(1, size):
        reciprocals[i] = 1 / (i + mean) + variance / (i + mean) ** 3
    return reciprocals


@kernel
def expected_f1(chances: Doubles, largest: int) -> Doubles:
    """[e, k]: the expected F1 of the first k products plus e guesses that are wrong, for e of 0 and 1."""
    counts = _hit_counts(chances[:largest])
    reciprocals = _tail_reciprocals(chances[largest:], 2 * largest + 2)
    scores = np.zeros((2, largest + 1))
    for k in range(largest, 0, -1):
        plain = padded = 0.0
        for hits in range(1, k + 1):
            plain += hits * counts[k, hits] * reciprocals[k + hits]
            padded += hits * counts[k, hits] * reciprocals[k + hits + 1]
        scores[0, k], scores[1, k] = 2 * plain, 2 * padded
        chance = chances[k - 1]
        for i in range(2 * k):
            reciprocals[i] = (1 - chance) * reciprocals[i] + chance * reciprocals[i + 1]
    return scores


@kernel
def f1_by_size(chances: Doubles, none_chance: float, with_none: bool, smallest: int) -> Doubles:
    """[n, k]: the expected F1 of the first k products, without None and with it. k goes at least to `smallest`.

    Unless None is an item, this is given that something is reordered.
    """
    given, expected, some = chances.copy(), 0.0, max(1 - none_chance, 1e-12)
    for i in range(len(given)):
        if not with_none:
            given[i] = min(given[i] / some, 1.0)
        expected += given[i]
    scores = expected_f1(given, min(max(_EXACT, smallest, int(3 * expected)), len(chances), MAX_BASKET))
    for k in range(scores.shape[1]):
        scores[1, k] = scores[1, k] + none_chance * 2 / (k + 2) if with_none else -1
    return scores


@kernel
def best_basket(
    chances: Doubles, none_chance: float, with_none: bool, smallest: int, largest: int
) -> tuple[int, bool, float]:
    """How many of the products to take, whether to add None, and the expected F1 of that.

    `chances` is sorted, highest first, unless the size is fixed.
    With None as an item the basket may hold no product. Without it, it holds at least one.
    """
    smallest = min(max(smallest, 0 if with_none else 1), len(chances))
    scores = f1_by_size(chances, none_chance, with_none, smallest)
    size, include_none, best = smallest, False, -1.0
    for k in range(smallest, min(largest + 1, scores.shape[1])):
        for none in range(2):
            if scores[none, k] > best:
                size, include_none, best = k, none == 1, scores[none, k]
    return size, include_none, best
