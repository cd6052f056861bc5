"""How much of a product a customer usually takes."""

import numpy as np

from buyagain.engine.history import unpack_words
from buyagain.engine.kernel import Doubles, Ints, kernel
from buyagain.engine.numbering import renumber

_LATEST = 5


def usual_quantities(history: bytes, before: int, keys: Ints) -> Doubles:
    """The median of each product's last five purchases; of two middle ones, the smaller."""
    return _usual_quantities(np.frombuffer(history, np.int32), before, keys)


@kernel
def _usual_quantities(words: Ints, before: int, keys: Ints) -> Doubles:
    past = unpack_words(words, before)
    numbers = renumber(np.concatenate((keys, past.products)))[0][len(keys) :]
    sorted_latest, counts = np.ones((len(keys), _LATEST)), np.zeros(len(keys), np.int64)
    for line in range(len(numbers) - 1, -1, -1):
        item = numbers[line]
        if item < len(keys) and counts[item] < _LATEST:
            place = counts[item]
            while place and sorted_latest[item, place - 1] > past.quantities[line]:
                sorted_latest[item, place] = sorted_latest[item, place - 1]
                place -= 1
            sorted_latest[item, place] = past.quantities[line]
            counts[item] += 1
    usual = np.empty(len(keys))
    for item in range(len(keys)):
        median = sorted_latest[item, max(counts[item] - 1, 0) // 2]
        scale = 10.0 ** (5 - np.floor(np.log10(median)))  # six digits, or float32's 0.1 would show as 0.10000000149
        usual[item] = np.rint(median * scale) / scale
    return usual
