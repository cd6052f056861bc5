"""From a history to ranked candidates: the features, the reorder forest, then the None and basket forests."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.columns import CUSTOMER_COLUMNS, NoneFeature
from buyagain.engine.features import ProductTables, candidate_features
from buyagain.engine.forest import NO_TREES, Forest, log_odds, sigmoid
from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, kernel
from buyagain.engine.numbering import descending

NO_CHANCES = np.zeros(0)
_OWN_COLUMNS = len(NoneFeature)


class Ranking(NamedTuple):
    """A customer's candidates, likeliest first."""

    keys: Ints
    chances: Doubles
    none_chance: float
    merits: Doubles = NO_CHANCES  # the basket forest's chances, where there is one

    def only(self, kept: Mask) -> "Ranking":
        merits = self.merits[kept] if len(self.merits) else self.merits
        return Ranking(self.keys[kept], self.chances[kept], self.none_chance, merits)


class Model(NamedTuple):
    reorder: Forest
    none: Forest  # corrects `NoneFeature.independent_log_odds`
    basket: Forest = NO_TREES  # corrects the reorder forest towards the orders in which a hit counts most

    def rank(self, history: bytes, at: int, offset: int, tables: ProductTables, merits: bool = True) -> Ranking:
        """Only the default basket reads `merits`."""
        keys, x = candidate_features(history, at, offset, tables)
        return rank_scored(keys, x, log_odds(self.reorder, x), self.none, self.basket if merits else NO_TREES)


def rank_scored(keys: Ints, x: Floats, scores: Doubles, none: Forest, basket: Forest = NO_TREES) -> Ranking:
    """From any learner's log-odds."""
    return Ranking(*_rank(keys, x, scores, none, basket))


@kernel
def none_features(x: Floats, chances: Doubles) -> Floats:
    """The None model's one row, from a customer's candidate rows and their chances in any order."""
    row = np.zeros((1, _OWN_COLUMNS + CUSTOMER_COLUMNS), np.float32)
    nothing, total = 1.0, 0.0
    first = second = third = 0.0
    for chance in chances:
        nothing *= 1 - chance
        total += chance
        first, second, third = (
            max(first, chance),
            max(second, min(first, chance)),
            max(third, min(second, chance)),
        )
    nothing = min(max(nothing, 1e-3), 1 - 1e-6)  # products go together, so the far tail means little
    row[0, NoneFeature.independent_log_odds] = np.log(nothing / (1 - nothing))
    row[0, NoneFeature.expected_reorders] = total
    row[0, NoneFeature.first_chance] = first
    row[0, NoneFeature.second_chance] = second
    row[0, NoneFeature.third_chance] = third
    row[0, NoneFeature.mean_chance] = total / len(chances)
    for column in range(CUSTOMER_COLUMNS):
        row[0, _OWN_COLUMNS + column] = x[0, column]
    return row


@kernel
def _rank(keys: Ints, x: Floats, scores: Doubles, none: Forest, basket: Forest) -> tuple[Ints, Doubles, float, Doubles]:
    order, chances = descending(scores), sigmoid(scores)
    if len(order) == 0:
        return keys, chances, 1.0, chances
    row = none_features(x, chances)
    score = row[0, NoneFeature.independent_log_odds] + log_odds(none, row)[0]
    # However the products depend on each other, the chance of none lies between these bounds.
    lowest, highest = 1 - row[0, NoneFeature.expected_reorders], 1 - chances[order[0]]
    merits = sigmoid(scores + log_odds(basket, x))[order] if len(basket.splits) else chances[:0]
    return keys[order], chances[order], min(max(1 / (1 + np.exp(-score)), lowest), highest), merits
