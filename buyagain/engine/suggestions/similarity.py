"""Finds the products that could replace a given one, by name, embedding, category and observed switching."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Doubles, Floats, Ints, kernel
from buyagain.engine.numbering import argsort_descending, renumber
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.suggestions.item_graph import (
    NEAR,
    SAME_ORDER,
    SWITCHES,
    Availability,
    Demand,
    ItemGraph,
    dot_products,
    largest,
)

# Similarity is a weighted mean of these signals. One that the given product lacks is left out of the mean.
_NAME_WEIGHT = 1.0
_AISLE_WEIGHT = _DEPARTMENT_WEIGHT = 0.25
_POPULARITY_WEIGHT = 0.1
# Embeddings also pull in what is bought alongside, as lemons are with bananas. So beside a name these count for little.
_EMBEDDING_WEIGHT, _SWITCHING_WEIGHT = 0.25, 0.15
_BESIDE_A_NAME = 0.25

_HALF_SWITCH_RATE = 0.01  # At this rate the switching signal is 0.5.
_RARE_SHARE = 1e-6  # The popularity signal runs from 0 for this share of orders to 1 for all, on a log scale.
_COMPLEMENT_PENALTY = 0.5  # The similarity of a complement, as salsa is to chips, is multiplied by this.
_EXTRA_NAME_MATCHES = 30  # The search by name retrieves twice the number asked for, and this many more.


class NameIndex(NamedTuple):
    """An inverted TF-IDF index of product names. Word `w` owns the entries `starts[w]:starts[w + 1]`."""

    starts: Ints
    rows: Ints  # The product's row.
    weights: Floats  # Each product's weights form a vector of unit length.


@kernel
def most_similar(
    key: int,
    words: Ints,
    word_weights: Floats,
    extra_rows: Ints,
    index: NameIndex,
    tables: ProductTables,
    graph: ItemGraph,
    availability: Availability,
    count: int,
) -> tuple[Ints, Doubles]:
    """Returns the keys of up to `count` products on offer, most similar first, and their similarity from 0 to 1.

    `words` and `word_weights` are the TF-IDF vector of the product's name. The candidates are its switching links, its
    embedding neighbours, the best matches by name, and `extra_rows`.
    """
    own_row = tables.rows[key]
    links, embedding = graph.links[own_row], tables.vectors[own_row]
    name_count = 2 * count + _EXTRA_NAME_MATCHES
    name_cosines, name_rows = _search_names(key, words, word_weights, index, tables, availability, name_count)
    switch_rows = links[SWITCHES[0] : SWITCHES[1]]
    neighbour_rows = links[NEAR[0] : NEAR[1]]
    _, rows = renumber(np.concatenate((switch_rows, neighbour_rows, name_rows, extra_rows)))

    behaviour_weight = _BESIDE_A_NAME if len(words) else 1.0
    total_weight = _NAME_WEIGHT * (len(words) > 0) + _category_match(key, key, tables) + _POPULARITY_WEIGHT
    total_weight += behaviour_weight * _EMBEDDING_WEIGHT * embedding.any()
    total_weight += behaviour_weight * _SWITCHING_WEIGHT * (graph.strengths[own_row, SWITCHES[0]] > 0)

    keys = availability.keys[rows]
    embedding_cosines = dot_products(tables.vectors, rows, embedding)
    scores = np.zeros(len(rows))
    for candidate, row in enumerate(rows):
        if keys[candidate] == key or not availability.offered[keys[candidate]]:
            continue
        category_match = _category_match(key, keys[candidate], tables)
        switch_rate = 0.0
        for link in range(*SWITCHES):
            switch_rate += graph.strengths[own_row, link] * (links[link] == row)
        bought_together = False
        for link in range(*SAME_ORDER):
            bought_together |= links[link] == row

        popularity = max(1 - np.log(graph.demand[row, Demand.order_share] + _RARE_SHARE) / np.log(_RARE_SHARE), 1e-3)
        score = _NAME_WEIGHT * min(name_cosines[row], 1) + category_match + _POPULARITY_WEIGHT * popularity
        score += behaviour_weight * _EMBEDDING_WEIGHT * max(embedding_cosines[candidate], 0)
        score += behaviour_weight * _SWITCHING_WEIGHT * switch_rate / (switch_rate + _HALF_SWITCH_RATE)
        # With no name to go by, a product from another aisle that is only bought alongside is taken for a complement.
        same_aisle = 0 < tables.aisles[key] == tables.aisles[keys[candidate]]
        is_complement = len(words) == 0 and bought_together and not same_aisle and switch_rate == 0
        scores[candidate] = min(score / total_weight, 1) * (_COMPLEMENT_PENALTY if is_complement else 1)

    result_count = min(count, (scores > 0).sum())
    best = argsort_descending(scores)[:result_count]
    return keys[best], scores[best]


@kernel
def _category_match(key: int, other: int, tables: ProductTables) -> float:
    """Returns the weighted sum of the two category signals. A code of 0 means none, and matches nothing."""
    same_aisle = 0 < tables.aisles[key] == tables.aisles[other]
    same_department = 0 < tables.departments[key] == tables.departments[other]
    match: float = _AISLE_WEIGHT * same_aisle + _DEPARTMENT_WEIGHT * same_department
    return match


@kernel
def _search_names(
    key: int,
    words: Ints,
    word_weights: Floats,
    index: NameIndex,
    tables: ProductTables,
    availability: Availability,
    count: int,
) -> tuple[Floats, Ints]:
    """Returns every row's name cosine, and the `count` matching rows on offer that score best on name and category."""
    row_count = len(availability.keys)
    cosines = np.zeros(row_count, np.float32)
    matches = np.empty(row_count, np.int32)
    match_count = 0
    for i, word in enumerate(words):
        weight = word_weights[i]
        for entry in range(index.starts[word], index.starts[word + 1]):
            row = index.rows[entry]
            if cosines[row] == 0:
                matches[match_count] = row
                match_count += 1
            cosines[row] += weight * index.weights[entry]

    scores = np.zeros(match_count, np.float32)
    for match, row in enumerate(matches[:match_count]):
        other = availability.keys[row]
        if availability.offered[other]:
            scores[match] = _NAME_WEIGHT * cosines[row] + _category_match(key, other, tables)
    return cosines, matches[largest(scores, count)]
