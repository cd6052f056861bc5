"""Weights the words of a product's name by TF-IDF."""

import math
from collections import Counter

import numpy as np

from buyagain.engine.kernel import Floats, Ints
from buyagain.engine.suggestions.similarity import NameIndex
from buyagain.vocabulary.product_names import head_of, singular, words_of

_HEAD = "="  # This marks the term for a name's head noun.


def terms_of(name: str | None) -> list[str]:
    """A name's words, and terms for its head noun alone and with the word before.

    That is so that "Lemon Tea" is nearer to teas than to lemons.
    """
    head = head_of(name)
    return [*words_of(name), *(_HEAD + " ".join(head[start:]) for start in range(len(head)))]


class Names:
    """The vocabulary of the product names that a model was trained with, and their search index."""

    def __init__(self, idf: dict[str, float], index: NameIndex) -> None:
        """`idf` holds each term's inverse document frequency, in the order in which `index` numbers the terms."""
        self.idf = idf
        self.index = index
        self._max_idf = max(idf.values(), default=1.0)
        # A bundle of version 0.1.0 has no head nouns, and folded fewer plurals.
        has_heads = any(term.startswith(_HEAD) for term in idf)
        self._terms_of = terms_of if has_heads else words_of
        self._terms = {
            term if has_heads else singular(term): (number, weight) for number, (term, weight) in enumerate(idf.items())
        }

    def tfidf(self, name: str | None) -> tuple[Ints, Floats]:
        """Returns a name's sparse TF-IDF vector, as term numbers and weights.

        An unknown term is left out of the result, but it counts towards the norm as if it were the rarest. A name of
        mostly unknown words is therefore not very similar to any other.
        """
        weights = self._weights(name)
        known = [term for term in weights if term in self._terms]
        numbers = np.array([self._terms[term][0] for term in known], np.int32)
        return numbers, np.array([weights[term] for term in known], np.float32)

    def cosine(self, name: str | None, other: str | None) -> float:
        weights = self._weights(other)
        return sum(weight * weights.get(term, 0) for term, weight in self._weights(name).items())

    def _weights(self, name: str | None) -> dict[str, float]:
        counts = Counter(self._terms_of(name))
        weights = {term: count * self._terms.get(term, (0, self._max_idf))[1] for term, count in counts.items()}
        norm = math.hypot(*weights.values())
        return {term: weight / norm for term, weight in weights.items()}
