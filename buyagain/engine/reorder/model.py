"""From a history to ranked candidates: the features, the reorder forest, then the None and basket forests."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, kernel
from buyagain.engine.numbering import descending
from buyagain.engine.reorder.columns import CUSTOMER_COLUMNS, NoneFeature
from buyagain.engine.reorder.features import ProductTables, candidate_features
from buyagain.engine.trees.forest import NO_TREES, Forest, log_odds, sigmoid

NO_PROBABILITIES = np.zeros(0)
_OWN_COLUMNS = len(NoneFeature)


class Ranking(NamedTuple):
    """A customer's candidates, likeliest first."""

    keys: Ints
    probabilities: Doubles
    none_probability: float
    basket_probabilities: Doubles = NO_PROBABILITIES  # the basket forest's chances, where there is one

    def only(self, kept: Mask) -> "Ranking":
        basket_probabilities = (
            self.basket_probabilities[kept] if len(self.basket_probabilities) else self.basket_probabilities
        )
        return Ranking(self.keys[kept], self.probabilities[kept], self.none_probability, basket_probabilities)


class Model(NamedTuple):
    reorder: Forest
    none: Forest  # corrects `NoneFeature.independent_log_odds`
    basket: Forest = NO_TREES  # corrects the reorder forest towards the orders in which a hit counts most

    def rank(
        self, history: bytes, at: int, offset: int, tables: ProductTables, basket_probabilities: bool = True
    ) -> Ranking:
        """Only the default basket reads `basket_probabilities`."""
        keys, x = candidate_features(history, at, offset, tables)
        return rank_scored(
            keys, x, log_odds(self.reorder, x), self.none, self.basket if basket_probabilities else NO_TREES
        )


def rank_scored(keys: Ints, x: Floats, scores: Doubles, none: Forest, basket: Forest = NO_TREES) -> Ranking:
    """From any learner's log-odds."""
    return Ranking(*_rank(keys, x, scores, none, basket))


@kernel
def none_features(x: Floats, probabilities: Doubles) -> Floats:
    """The None model's one row, from a customer's candidate rows and their chances in any order."""
    row = np.zeros((1, _OWN_COLUMNS + CUSTOMER_COLUMNS), np.float32)
    nothing, total = 1.0, 0.0
    first = second = third = 0.0
    for probability in probabilities:
        nothing *= 1 - probability
        total += probability
        first, second, third = (
            max(first, probability),
            max(second, min(first, probability)),
            max(third, min(second, probability)),
        )
    nothing = min(max(nothing, 1e-3), 1 - 1e-6)  # products go together, so the far tail means little
    row[0, NoneFeature.independent_log_odds] = np.log(nothing / (1 - nothing))
    row[0, NoneFeature.expected_reorders] = total
    row[0, NoneFeature.first_chance] = first
    row[0, NoneFeature.second_chance] = second
    row[0, NoneFeature.third_chance] = third
    row[0, NoneFeature.mean_chance] = total / len(probabilities)
    for column in range(CUSTOMER_COLUMNS):
        row[0, _OWN_COLUMNS + column] = x[0, column]
    return row


@kernel
def _rank(keys: Ints, x: Floats, scores: Doubles, none: Forest, basket: Forest) -> tuple[Ints, Doubles, float, Doubles]:
    order, probabilities = descending(scores), sigmoid(scores)
    if len(order) == 0:
        return keys, probabilities, 1.0, probabilities
    row = none_features(x, probabilities)
    score = row[0, NoneFeature.independent_log_odds] + log_odds(none, row)[0]
    # However the products depend on each other, the chance of none lies between these bounds.
    lowest, highest = 1 - row[0, NoneFeature.expected_reorders], 1 - probabilities[order[0]]
    basket_probabilities = sigmoid(scores + log_odds(basket, x))[order] if len(basket.splits) else probabilities[:0]
    return keys[order], probabilities[order], min(max(1 / (1 + np.exp(-score)), lowest), highest), basket_probabilities
