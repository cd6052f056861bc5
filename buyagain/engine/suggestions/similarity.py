"""Products to buy instead of one: by name, category, vector and the switches that customers make."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Doubles, Floats, Ints, kernel
from buyagain.engine.numbering import descending, renumber
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.suggestions.item_graph import ALONGSIDE, NEAR, SWITCHES, Availability, ItemGraph, dots, largest

_NAME, _VECTOR, _CATEGORY, _SWITCHING = 0.35, 0.25, 0.25, 0.15  # weights, of those that the product has
_SAME_DEPARTMENT = 0.3  # of the same category's
_CLEAR_SWITCHING = 0.01  # a rate that earns half the weight
_COMPLEMENT = 0.5  # what is left of the likeness of a product that is only bought alongside
_SPARE = 30  # candidates by name, beyond twice the number asked for


class NameIndex(NamedTuple):
    """TF-IDF. Word `w` owns entries `starts[w]:starts[w + 1]`."""

    starts: Ints
    rows: Ints
    weights: Floats  # of unit length for each product


@kernel
def most_similar(
    key: int,
    words: Ints,
    weights: Floats,
    more: Ints,
    index: NameIndex,
    tables: ProductTables,
    graph: ItemGraph,
    availability: Availability,
    count: int,
) -> tuple[Ints, Doubles]:
    """Keys on offer and their likeness, from 0 to 1. `words` and `weights` are its name's, and `more` rows to try."""
    own, links = tables.rows[key], graph.links[tables.rows[key]]
    by_name, named = _by_name(key, words, weights, index, tables, availability, 2 * count + _SPARE)
    rows = renumber(np.concatenate((links[SWITCHES[0] : SWITCHES[1]], links[NEAR[0] : NEAR[1]], named, more)))[1]
    vector, switching = tables.vectors[own], graph.strengths[own, SWITCHES[0]] > 0
    possible = _NAME * (len(words) > 0) + _VECTOR * vector.any() + _CATEGORY * (tables.aisles[key] > 0)
    possible += _SWITCHING * switching
    keys, scores, cosines = availability.keys[rows], np.zeros(len(rows)), dots(tables.vectors, rows, vector)
    for c, row in enumerate(rows):
        if keys[c] == key or not availability.offered[keys[c]]:
            continue
        rate, alongside, category_match = 0.0, False, _category_match(key, keys[c], tables)
        for link in range(*SWITCHES):
            rate += graph.strengths[own, link] * (links[link] == row)
        for link in range(*ALONGSIDE):
            alongside |= links[link] == row
        score = _NAME * min(by_name[row], 1) + _VECTOR * max(cosines[c], 0) + _CATEGORY * category_match
        score += _SWITCHING * rate / (rate + _CLEAR_SWITCHING)
        scores[c] = min(score / possible, 1) * (_COMPLEMENT if alongside and category_match < 1 and rate == 0 else 1)
    order = descending(scores)[: min(count, (scores > 0).sum())]
    return keys[order], scores[order]


@kernel
def _category_match(key: int, other: int, tables: ProductTables) -> float:
    if tables.aisles[key] == 0:
        return 0.0
    if tables.aisles[key] == tables.aisles[other]:
        return 1.0
    return _SAME_DEPARTMENT if 0 < tables.departments[key] == tables.departments[other] else 0.0


@kernel
def _by_name(
    key: int,
    words: Ints,
    weights: Floats,
    index: NameIndex,
    tables: ProductTables,
    availability: Availability,
    count: int,
) -> tuple[Floats, Ints]:
    """The cosine of every row's name, and the rows on offer that are best by that and by category."""
    cosines, found, end = np.zeros(len(availability.keys), np.float32), np.empty(len(availability.keys), np.int32), 0
    for word, weight in zip(words, weights):  # noqa: B905 (Numba's zip takes no keyword)
        for entry in range(index.starts[word], index.starts[word + 1]):
            row = index.rows[entry]
            if cosines[row] == 0:
                found[end], end = row, end + 1
            cosines[row] += weight * index.weights[entry]
    scores = np.zeros(end, np.float32)
    for c, row in enumerate(found[:end]):
        if availability.offered[availability.keys[row]]:
            scores[c] = _NAME * cosines[row] + _CATEGORY * _category_match(key, availability.keys[row], tables)
    return cosines, found[largest(scores, count)]
