"""The words of a product's name, and their TF-IDF weights."""

import math
import re
from collections import Counter

import numpy as np

from buyagain.engine.kernel import Floats, Ints
from buyagain.engine.suggestions.similarity import NameIndex

_WORD = re.compile(r"[^\W\d_]{2,}")


def words_of(name: str | None) -> list[str]:
    """Without a final s, so that banana finds bananas."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in _WORD.findall((name or "").casefold())]


class Names:
    def __init__(self, rarities: dict[str, float], index: NameIndex) -> None:
        """`rarities` holds each word's inverse document frequency, in the order of their numbers."""
        self.rarities, self.index = rarities, index
        self._rarest = max(rarities.values(), default=1.0)
        self._numbers = {word: number for number, word in enumerate(rarities)}

    def weigh(self, name: str | None) -> tuple[Ints, Floats]:
        """The numbers of the known words, and their weights. With the unknown words they have unit length."""
        weights = {
            word: count * self.rarities.get(word, self._rarest) for word, count in Counter(words_of(name)).items()
        }
        known, length = [word for word in weights if word in self._numbers], math.hypot(*weights.values())
        numbers = np.array([self._numbers[word] for word in known], np.int32)
        return numbers, np.array([weights[word] / length for word in known], np.float32)
