"""Ranks a customer's candidates: it builds the features, then runs the reorder, None and basket models."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, kernel
from buyagain.engine.numbering import argsort_descending
from buyagain.engine.reorder.columns import CUSTOMER_COLUMNS, NoneFeature
from buyagain.engine.reorder.features import ProductTables, candidate_features
from buyagain.engine.trees.forest import NO_TREES, Forest, log_odds, sigmoid

NO_PROBABILITIES = np.zeros(0)
_NONE_FEATURE_COUNT = len(NoneFeature)


class Ranking(NamedTuple):
    """A customer's candidates, likeliest first."""

    keys: Ints
    probabilities: Doubles
    none_probability: float  # The probability that the next order holds no reorder.
    basket_probabilities: Doubles = NO_PROBABILITIES  # These are empty unless the basket model was run.

    def only(self, kept: Mask) -> "Ranking":
        """Returns the ranking of the kept candidates. The probability of None stays as it is."""
        basket_probabilities = self.basket_probabilities
        if len(basket_probabilities):
            basket_probabilities = basket_probabilities[kept]
        return Ranking(self.keys[kept], self.probabilities[kept], self.none_probability, basket_probabilities)


class Model(NamedTuple):
    reorder: Forest
    # Its output is added to `NoneFeature.independent_log_odds`, to give the log-odds of None.
    none: Forest
    # Its output is added to the reorder model's log-odds. It favours small orders, where a hit adds most to F1.
    basket: Forest = NO_TREES

    def rank(
        self, history: bytes, at: int, offset: int, tables: ProductTables, basket_probabilities: bool = True
    ) -> Ranking:
        """Only the default basket needs the basket model, so other callers can turn off `basket_probabilities`."""
        keys, x = candidate_features(history, at, offset, tables)
        scores = log_odds(self.reorder, x)
        basket = self.basket if basket_probabilities else NO_TREES
        return rank_scored(keys, x, scores, self.none, basket)


def rank_scored(keys: Ints, x: Floats, scores: Doubles, none: Forest, basket: Forest = NO_TREES) -> Ranking:
    """Ranks candidates that already have `scores`, which are log-odds from any learner."""
    return Ranking(*_rank(keys, x, scores, none, basket))


@kernel
def none_features(x: Floats, probabilities: Doubles) -> Floats:
    """Returns the None model's single row, from a customer's feature matrix and their probabilities in any order."""
    independent_none = 1.0
    expected_reorders = 0.0
    first = second = third = 0.0  # The three highest probabilities.
    for probability in probabilities:
        independent_none *= 1 - probability
        expected_reorders += probability
        third = max(third, min(second, probability))
        second = max(second, min(first, probability))
        first = max(first, probability)
    # Purchases are correlated, so an extreme value from assuming independence means little. It is clipped.
    independent_none = min(max(independent_none, 1e-3), 1 - 1e-6)

    row = np.zeros((1, _NONE_FEATURE_COUNT + CUSTOMER_COLUMNS), np.float32)
    row[0, NoneFeature.independent_log_odds] = np.log(independent_none / (1 - independent_none))
    row[0, NoneFeature.expected_reorders] = expected_reorders
    row[0, NoneFeature.first_chance] = first
    row[0, NoneFeature.second_chance] = second
    row[0, NoneFeature.third_chance] = third
    row[0, NoneFeature.mean_chance] = expected_reorders / len(probabilities)
    for column in range(CUSTOMER_COLUMNS):
        row[0, _NONE_FEATURE_COUNT + column] = x[0, column]
    return row


@kernel
def _rank(keys: Ints, x: Floats, scores: Doubles, none: Forest, basket: Forest) -> tuple[Ints, Doubles, float, Doubles]:
    best_first = argsort_descending(scores)
    probabilities = sigmoid(scores)
    if len(best_first) == 0:
        return keys, probabilities, 1.0, probabilities

    row = none_features(x, probabilities)
    none_score = row[0, NoneFeature.independent_log_odds] + log_odds(none, row)[0]
    none_probability = 1 / (1 + np.exp(-none_score))
    # However the products depend on each other, the probability of None lies between these bounds.
    lower_bound = 1 - row[0, NoneFeature.expected_reorders]
    upper_bound = 1 - probabilities[best_first[0]]
    none_probability = min(max(none_probability, lower_bound), upper_bound)

    basket_probabilities = probabilities[:0]
    if len(basket.splits):
        basket_probabilities = sigmoid(scores + log_odds(basket, x))[best_first]
    return keys[best_first], probabilities[best_first], none_probability, basket_probabilities
