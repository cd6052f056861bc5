"""Products to buy instead of one, and their place in a basket where a usual product is unavailable."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.kernel import Doubles, Ints
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionRanker
from buyagain.engine.suggestions.similarity import most_similar
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.words import Names

_CONSIDERED = 20
_MIN_SIMILARITY = 0.4  # of a substitute
_FAMILIAR = 0.15  # added for a product that the customer has bought


class Substitutes(NamedTuple):
    catalogue: Catalogue
    names: Names
    neighbours: Neighbours
    ranker: SuggestionRanker

    def most_similar(self, key: int, count: int) -> tuple[Ints, Doubles]:
        """Among the products on offer that the model knows. The product itself may be newer."""
        _, _, tables, graph, availability = self.ranker
        words, weights = self.names.weigh(self.catalogue.products[key].name)

        def search(more: Ints) -> tuple[Ints, Doubles]:
            return most_similar(key, words, weights, more, self.names.index, tables, graph, availability, count)

        found = search(NO_KEYS)
        if len(found[0]) < count and (far := self.neighbours.nearest(int(tables.rows[key]), 5 * count + 50)):
            return search(np.array([row for row, _ in far], np.int32))
        return found

    def replacements(self, missing: Iterable[int], taken: Iterable[int], familiar: Ints) -> dict[int, int]:
        """For each missing product that has one, the best substitute that is not taken, nor stands in for another."""
        used, known, chosen = set(taken), set(familiar.tolist()), {}
        for key in missing:
            others, similarity = self.most_similar(key, _CONSIDERED)
            scores = {
                other: alike + _FAMILIAR * (other in known)
                for other, alike in zip(others.tolist(), similarity.tolist(), strict=True)
                if alike >= _MIN_SIMILARITY and other not in used
            }
            if scores:
                chosen[key] = max(scores, key=scores.__getitem__)
                used.add(chosen[key])
        return chosen
