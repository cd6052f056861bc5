"""From a history to ranked candidates: the features, the reorder forest, then the None forest."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.columns import CUSTOMER_COLUMNS, NoneFeature
from buyagain.engine.features import ProductTables, candidate_features
from buyagain.engine.forest import Forest, log_odds, probabilities
from buyagain.engine.kernel import Doubles, Floats, Ints, kernel

_OWN_COLUMNS = len(NoneFeature)


class Ranking(NamedTuple):
    """A customer's candidates, likeliest first."""

    keys: Ints
    chances: Doubles
    none_chance: float


class Model(NamedTuple):
    reorder: Forest
    none: Forest  # corrects `NoneFeature.independent_log_odds`

    def rank(self, history: bytes, at: int, offset: int, tables: ProductTables) -> Ranking:
        keys, x = candidate_features(history, at, offset, tables)
        return Ranking(*_rank(keys, x, self.reorder, self.none))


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
def _rank(keys: Ints, x: Floats, reorder: Forest, none: Forest) -> tuple[Ints, Doubles, float]:
    chances = probabilities(reorder, x)
    if len(keys) == 0:
        return keys, chances, 1.0
    row = none_features(x, chances)
    score = row[0, NoneFeature.independent_log_odds] + log_odds(none, row)[0]
    order = np.argsort(-chances, kind="mergesort")
    # However the products depend on each other, the chance of none lies between these bounds.
    lowest, highest = 1 - row[0, NoneFeature.expected_reorders], 1 - chances[order[0]]
    return keys[order], chances[order], min(max(1 / (1 + np.exp(-score)), lowest), highest)
