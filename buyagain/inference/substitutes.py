"""Finds similar products, and picks substitutes for the unavailable products of a basket."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.kernel import Doubles, Ints
from buyagain.engine.reorder.columns import Statistic
from buyagain.engine.suggestions.item_graph import SWITCHES
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionRanker
from buyagain.engine.suggestions.similarity import most_similar
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.words import Names
from buyagain.vocabulary.product_names import head_of, markers_of

_SUBSTITUTE_CANDIDATES = 20
_BOUGHT_BEFORE_BONUS = 0.15
_MAX_PRICE_RATIO = 1.6
# The names of one kind of thing have the same head noun, and at least this cosine: in one category, or with none known.
_MIN_COSINE_IN_CATEGORY, _MIN_COSINE = 0.2, 0.4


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
        if not (len(words) or tables.aisles[key] or tables.departments[key] or tables.vectors[tables.rows[key]].any()):
            return NO_KEYS, np.zeros(0)  # Nothing is known of it, so nothing can be called similar.

        def search(extra_rows: Ints) -> tuple[Ints, Doubles]:
            return most_similar(key, words, weights, extra_rows, self.names.index, tables, graph, availability, count)

        keys, similarities = search(NO_KEYS)
        # Annoy and the best sellers are asked only when the stored links and the name index give too few products.
        if len(keys) < count:
            neighbours = [row for row, _ in self.neighbours.nearest(int(tables.rows[key]), 5 * count + 50)]
            return search(np.array([*neighbours, *self._best_sellers(key, count + 1)], np.int32))
        return keys, similarities

    def _best_sellers(self, key: int, count: int) -> list[int]:
        """The rows of those on offer in the product's aisle, and of those in the whole shop."""
        rows, (keys_by_row, offered) = self.ranker.graph.popular, self.ranker.availability
        rows = rows[offered[keys_by_row[rows]]]
        aisles = self.ranker.tables.aisles
        return [*rows[aisles[keys_by_row[rows]] == aisles[key]][:count], *rows[:count]]

    def replacements(self, unavailable: Iterable[int], taken: Iterable[int], bought_before: Ints) -> dict[int, int]:
        """Maps each unavailable product to its best substitute that is not `taken`. No substitute is used twice.

        A product for which there is nothing of the same kind at a like price gets none.
        """
        used = set(taken)
        bought = set(bought_before.tolist())
        substitutes = {}
        for key in unavailable:
            others, similarities = self.most_similar(key, _SUBSTITUTE_CANDIDATES)
            scores = {
                other: similarity + _BOUGHT_BEFORE_BONUS * (other in bought)
                for other, similarity in zip(others.tolist(), similarities.tolist(), strict=True)
                if other not in used
            }
            for other in sorted(scores, key=scores.__getitem__, reverse=True):
                if self._has_like_price(key, other) and self._is_same_kind(key, other):
                    substitutes[key] = other
                    used.add(other)
                    break
        return substitutes

    def _has_like_price(self, key: int, other: int) -> bool:
        """By the shop's own price, or else by what customers paid. An unknown price is no bar."""
        tables = self.ranker.tables
        listed = [self.catalogue.products[one].price or 0 for one in (key, other)]
        paid = [float(tables.statistics[tables.rows[one], Statistic.product_price]) for one in (key, other)]
        prices = [own or usual for own, usual in zip(listed, paid, strict=True)]
        return min(prices) <= 0 or max(prices) <= _MAX_PRICE_RATIO * min(prices)

    def _is_same_kind(self, key: int, other: int) -> bool:
        own, theirs = self.catalogue.products[key], self.catalogue.products[other]
        has_categories = bool(own.category and theirs.category)
        if has_categories and own.category != theirs.category:
            return False
        head, other_head = head_of(own.name), head_of(theirs.name)
        if not (head and other_head):
            # Without names, customers must have been seen to take one for the other.
            rows = self.ranker.tables.rows
            return has_categories and rows[other] in self.ranker.graph.links[rows[key], slice(*SWITCHES)]
        if head[-1] != other_head[-1] or markers_of(own.name) != markers_of(theirs.name):
            return False
        return self.names.cosine(own.name, theirs.name) >= (_MIN_COSINE_IN_CATEGORY if has_categories else _MIN_COSINE)
