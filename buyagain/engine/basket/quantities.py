"""Estimates how much of a product a customer usually buys."""

import numpy as np

from buyagain.engine.history import unpack_words
from buyagain.engine.kernel import Doubles, Floats, Ints, kernel
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import Statistic
from buyagain.engine.reorder.features import ProductTables

_RECENT_PURCHASES = 5


def usual_quantities(history: bytes, before: int, keys: Ints, tables: ProductTables) -> Doubles:
    """Returns the lower median of each product's last five quantities.

    Where the customer has never bought it, or only once and far more than is usual, it is what other buyers take.
    """
    return _usual_quantities(np.frombuffer(history, np.int32), before, keys, tables.rows, tables.statistics)


@kernel
def _usual_quantities(words: Ints, before: int, keys: Ints, rows: Ints, statistics: Floats) -> Doubles:
    past = unpack_words(words, before)
    numbers, _ = renumber(np.concatenate((keys, past.products)))
    item_of_line = numbers[len(keys) :]  # This is the index in `keys`, or a larger number for another product.

    # An insertion sort keeps each product's recent quantities in ascending order.
    recent = np.ones((len(keys), _RECENT_PURCHASES))
    counts = np.zeros(len(keys), np.int64)
    for line in range(len(item_of_line) - 1, -1, -1):
        item = item_of_line[line]
        if item < len(keys) and counts[item] < _RECENT_PURCHASES:
            position = counts[item]
            while position and recent[item, position - 1] > past.quantities[line]:
                recent[item, position] = recent[item, position - 1]
                position -= 1
            recent[item, position] = past.quantities[line]
            counts[item] += 1

    usual = np.empty(len(keys))
    for item in range(len(keys)):
        median = recent[item, max(counts[item] - 1, 0) // 2]
        row = rows[keys[item]]
        # The statistics are -1 in a bundle that is older than they are.
        is_odd = counts[item] == 1 and median > statistics[row, Statistic.product_quantity_limit]
        if (is_odd or counts[item] == 0) and statistics[row, Statistic.product_quantity] > 0:
            median = statistics[row, Statistic.product_quantity]
        # Round to six significant digits, or a float32 0.1 would be shown as 0.10000000149.
        scale = 10.0 ** (5 - np.floor(np.log10(median)))
        usual[item] = np.rint(median * scale) / scale
    return usual
