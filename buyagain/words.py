"""The words of a product's name, and their TF-IDF weights."""

import re
from collections import Counter

import numpy as np

from buyagain.engine.kernel import Floats, Ints
from buyagain.engine.likeness import NameIndex

_WORD = re.compile(r"[^\W\d_]{2,}")


def words_of(name: str | None) -> list[str]:
    """Without a final s, so that banana finds bananas."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in _WORD.findall((name or "").casefold())]


class Names:
    def __init__(self, rarities: dict[str, float], index: NameIndex) -> None:
        """`rarities` holds each word's inverse document frequency, in the order of their numbers."""
        self.rarities, self.index = rarities, index
        self._numbers = {word: number for number, word in enumerate(rarities)}

    def weigh(self, name: str | None) -> tuple[Ints, Floats]:
        """The numbers of the known words, and their weights, of unit length."""
        counts = Counter(word for word in words_of(name) if word in self._numbers)
        weights = np.array([count * self.rarities[word] for word, count in counts.items()], np.float32)
        return np.array([self._numbers[word] for word in counts], np.int32), weights / np.sqrt(weights @ weights)
