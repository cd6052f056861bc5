"""Splits a product's name into words, and weights them by TF-IDF."""

import math
import re
from collections import Counter

import numpy as np

from buyagain.engine.kernel import Floats, Ints
from buyagain.engine.suggestions.similarity import NameIndex

_WORD = re.compile(r"[^\W\d_]{2,}")  # A word is two or more letters of any alphabet.


def words_of(name: str | None) -> list[str]:
    """Returns the words in lower case. Longer ones lose a final s, so that "banana" matches "bananas"."""
    words = _WORD.findall((name or "").casefold())
    return [word.removesuffix("s") if len(word) > 3 else word for word in words]


class Names:
    """The vocabulary of the product names that a model was trained with, and their search index."""

    def __init__(self, idf: dict[str, float], index: NameIndex) -> None:
        """`idf` holds each word's inverse document frequency, in the order in which `index` numbers the words."""
        self.idf = idf
        self.index = index
        self._max_idf = max(idf.values(), default=1.0)
        self._word_numbers = {word: number for number, word in enumerate(idf)}

    def tfidf(self, name: str | None) -> tuple[Ints, Floats]:
        """Returns a name's sparse TF-IDF vector, as word numbers and weights.

        An unknown word is left out of the result, but it counts towards the norm as if it were the rarest word. A name
        of mostly unknown words is therefore not very similar to any other.
        """
        counts = Counter(words_of(name))
        weights = {word: count * self.idf.get(word, self._max_idf) for word, count in counts.items()}
        norm = math.hypot(*weights.values())
        known = [word for word in weights if word in self._word_numbers]
        numbers = np.array([self._word_numbers[word] for word in known], np.int32)
        return numbers, np.array([weights[word] / norm for word in known], np.float32)
