"""Sizes the basket that has the highest expected F1.

With independent products the best basket is the k likeliest for some k, and one O(n²) recurrence gives
the expected F1 of every k (Ye, Chai, Lee and Chieu, 2012).
"""

import numpy as np

from buyagain.engine.kernel import Doubles, kernel
from buyagain.limits import MAX_BASKET

_EXACT = 64  # so many candidates always enter the recurrence one by one


@kernel
def _hit_counts(probabilities: Doubles) -> Doubles:
    """[k, a]: the chance that exactly a of the first k products are bought."""
    counts = np.zeros((len(probabilities) + 1, len(probabilities) + 2))
    counts[0, 0] = 1
    for k in range(len(probabilities)):
        counts[k + 1, 0] = counts[k, 0] * (1 - probabilities[k])
        for hits in range(k + 1):
            counts[k + 1, hits + 1] = counts[k, hits + 1] * (1 - probabilities[k]) + counts[k, hits] * probabilities[k]
    return counts


@kernel
def _tail_reciprocals(tail: Doubles, size: int) -> Doubles:
    """[i]: the mean of 1 / (i + the number bought from the tail), from that number's mean and variance."""
    mean = variance = 0.0
    for probability in tail:
        mean += probability
        variance += probability * (1 - probability)
    reciprocals = np.zeros(size)
    for i in range(1, size):
        reciprocals[i] = 1 / (i + mean) + variance / (i + mean) ** 3
    return reciprocals


@kernel
def expected_f1(probabilities: Doubles, largest: int) -> Doubles:
    """[e, k]: the expected F1 of the first k products plus e guesses that are wrong, for e of 0 and 1."""
    counts = _hit_counts(probabilities[:largest])
    reciprocals = _tail_reciprocals(probabilities[largest:], 2 * largest + 2)
    scores = np.zeros((2, largest + 1))
    for k in range(largest, 0, -1):
        plain = padded = 0.0
        for hits in range(1, k + 1):
            plain += hits * counts[k, hits] * reciprocals[k + hits]
            padded += hits * counts[k, hits] * reciprocals[k + hits + 1]
        scores[0, k], scores[1, k] = 2 * plain, 2 * padded
        probability = probabilities[k - 1]
        for i in range(2 * k):
            reciprocals[i] = (1 - probability) * reciprocals[i] + probability * reciprocals[i + 1]
    return scores


@kernel
def f1_by_size(probabilities: Doubles, none_probability: float, with_none: bool, smallest: int) -> Doubles:
    """[n, k]: the expected F1 of the first k products, without None and with it. k goes at least to `smallest`.

    Unless None is an item, this is given that something is reordered.
    """
    given, expected, some = probabilities.copy(), 0.0, max(1 - none_probability, 1e-12)
    for i in range(len(given)):
        if not with_none:
            given[i] = min(given[i] / some, 1.0)
        expected += given[i]
    scores = expected_f1(given, min(max(_EXACT, smallest, int(3 * expected)), len(probabilities), MAX_BASKET))
    for k in range(scores.shape[1]):
        scores[1, k] = scores[1, k] + none_probability * 2 / (k + 2) if with_none else -1
    return scores


@kernel
def best_basket(
    probabilities: Doubles, none_probability: float, with_none: bool, smallest: int, largest: int
) -> tuple[int, bool, float]:
    """How many of the products to take, whether to add None, and the expected F1 of that.

    `probabilities` is sorted, highest first, unless the size is fixed.
    With None as an item the basket may hold no product. Without it, it holds at least one.
    """
    smallest = min(max(smallest, 0 if with_none else 1), len(probabilities))
    scores = f1_by_size(probabilities, none_probability, with_none, smallest)
    size, include_none, best = smallest, False, -1.0
    for k in range(smallest, min(largest + 1, scores.shape[1])):
        for none in range(2):
            if scores[none, k] > best:
                size, include_none, best = k, none == 1, scores[none, k]
    return size, include_none, best
