"""Finds similar products, and picks substitutes for the unavailable products of a basket."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.kernel import Doubles, Ints
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionRanker
from buyagain.engine.suggestions.similarity import most_similar
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.words import Names

_SUBSTITUTE_CANDIDATES = 20
_MIN_SIMILARITY = 0.4  # A product that is less similar than this is never a substitute.
_BOUGHT_BEFORE_BONUS = 0.15


class Substitutes(NamedTuple):
    catalogue: Catalogue
    names: Names
    neighbours: Neighbours
    ranker: SuggestionRanker

    def most_similar(self, key: int, count: int) -> tuple[Ints, Doubles]:
        """Returns the keys and similarities of the most similar products that are on offer and known to the model.

        The given product may itself be newer than the model.
        """
        tables, graph, availability = self.ranker.tables, self.ranker.graph, self.ranker.availability
        words, weights = self.names.tfidf(self.catalogue.products[key].name)

        def search(extra_rows: Ints) -> tuple[Ints, Doubles]:
            return most_similar(key, words, weights, extra_rows, self.names.index, tables, graph, availability, count)

        keys, similarities = search(NO_KEYS)
        # Annoy is queried only when the stored links and the name index give too few products.
        if len(keys) < count:
            neighbours = self.neighbours.nearest(int(tables.rows[key]), 5 * count + 50)
            if neighbours:
                return search(np.array([row for row, _ in neighbours], np.int32))
        return keys, similarities

    def replacements(self, unavailable: Iterable[int], taken: Iterable[int], bought_before: Ints) -> dict[int, int]:
        """Maps each unavailable product to its best substitute that is not `taken`. No substitute is used twice."""
        used = set(taken)
        bought = set(bought_before.tolist())
        substitutes = {}
        for key in unavailable:
            others, similarities = self.most_similar(key, _SUBSTITUTE_CANDIDATES)
            scores = {
                other: similarity + _BOUGHT_BEFORE_BONUS * (other in bought)
                for other, similarity in zip(others.tolist(), similarities.tolist(), strict=True)
                if similarity >= _MIN_SIMILARITY and other not in used
            }
            if scores:
                best = max(scores, key=scores.__getitem__)
                substitutes[key] = best
                used.add(best)
        return substitutes
