"""Finds the basket size that has the highest expected F1.

If products are bought independently, the best basket is the k likeliest for some k, and one O(n²) recurrence gives the
expected F1 of every k (Ye, Chai, Lee and Chieu, 2012). A basket of k products with h hits, against an order that holds
m more products outside the basket, has an F1 of 2h / (k + h + m). The recurrence averages that over h and m.
"""

import numpy as np

from buyagain.engine.kernel import Doubles, kernel
from buyagain.limits import MAX_BASKET

# At least this many of the likeliest candidates are treated exactly. The tail after them is approximated.
_MIN_EXACT = 64


@kernel
def _hit_distribution(probabilities: Doubles) -> Doubles:
    """Returns a table whose entry [k, h] is the probability that exactly h of the first k products are bought."""
    table = np.zeros((len(probabilities) + 1, len(probabilities) + 2))
    table[0, 0] = 1
    for k in range(len(probabilities)):
        table[k + 1, 0] = table[k, 0] * (1 - probabilities[k])
        for hits in range(k + 1):
            if_missed = table[k, hits + 1] * (1 - probabilities[k])
            if_bought = table[k, hits] * probabilities[k]
            table[k + 1, hits + 1] = if_missed + if_bought
    return table


@kernel
def _tail_reciprocals(tail: Doubles, size: int) -> Doubles:
    """Returns the expectation of 1 / (i + m) for each i, where m is the number of the tail's products that are bought.

    It is a second-order Taylor approximation, which needs only the mean and variance of m.
    """
    mean = variance = 0.0
    for probability in tail:
        mean += probability
        variance += probability * (1 - probability)
    reciprocals = np.zeros(size)
    for i in range(1, size):
        reciprocals[i] = 1 / (i + mean) + variance / (i + mean) ** 3
    return reciprocals


@kernel
def expected_f1(probabilities: Doubles, max_size: int) -> Doubles:
    """Returns a table whose entry [0, k] is the expected F1 of the first k products.

    Entry [1, k] is the same with one more prediction that is always wrong. That is what None costs in an order that
    does hold a reorder.
    """
    hit_distribution = _hit_distribution(probabilities[:max_size])
    reciprocals = _tail_reciprocals(probabilities[max_size:], 2 * max_size + 2)
    scores = np.zeros((2, max_size + 1))
    for k in range(max_size, 0, -1):
        without_none = with_wrong_none = 0.0
        for hits in range(1, k + 1):
            without_none += hits * hit_distribution[k, hits] * reciprocals[k + hits]
            with_wrong_none += hits * hit_distribution[k, hits] * reciprocals[k + hits + 1]
        scores[0, k] = 2 * without_none
        scores[1, k] = 2 * with_wrong_none
        # The next basket is one smaller, so its last product now joins those outside the basket.
        probability = probabilities[k - 1]
        for i in range(2 * k):
            reciprocals[i] = (1 - probability) * reciprocals[i] + probability * reciprocals[i + 1]
    return scores


@kernel
def f1_by_size(probabilities: Doubles, none_probability: float, with_none: bool, min_size: int) -> Doubles:
    """Returns the expected F1 of the first k products: at [0, k] on their own, and at [1, k] with None added.

    The table covers every size that could be the best, and at least those up to `min_size`. When `with_none` is false,
    the scores are conditional on the order holding a reorder, and the second row is -1 so that it is never chosen.
    """
    any_reorder = max(1 - none_probability, 1e-12)
    adjusted = probabilities.copy()
    expected_reorders = 0.0
    for i in range(len(adjusted)):
        if not with_none:
            adjusted[i] = min(adjusted[i] / any_reorder, 1.0)
        expected_reorders += adjusted[i]

    wanted_size = max(_MIN_EXACT, min_size, int(3 * expected_reorders))
    scores = expected_f1(adjusted, min(wanted_size, len(probabilities), MAX_BASKET))
    for k in range(scores.shape[1]):
        if with_none:
            # In an order with no reorder, None is the one hit among k + 1 predictions.
            scores[1, k] += none_probability * 2 / (k + 2)
        else:
            scores[1, k] = -1
    return scores


@kernel
def best_basket(
    probabilities: Doubles, none_probability: float, with_none: bool, min_size: int, max_size: int
) -> tuple[int, bool, float]:
    """Returns how many of the products to take, whether to add None, and the expected F1 of that basket.

    `probabilities` must be sorted from the highest down, unless the size is fixed. The basket may hold no product when
    None counts as an item. Otherwise it holds at least one, if there is any.
    """
    min_size = max(min_size, 0 if with_none else 1)
    min_size = min(min_size, len(probabilities))
    scores = f1_by_size(probabilities, none_probability, with_none, min_size)
    best_size, include_none, best_score = min_size, False, -1.0
    for size in range(min_size, min(max_size + 1, scores.shape[1])):
        for none in range(2):
            if scores[none, size] > best_score:
                best_size = size
                include_none = none == 1
                best_score = scores[none, size]
    return best_size, include_none, best_score
