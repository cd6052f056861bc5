"""The Annoy index over the product vectors, and its check against exact search."""

import math
from pathlib import Path

import numpy as np
from annoy import AnnoyIndex

from buyagain.bundle.manifest import Search
from buyagain.engine.kernel import Floats, Ints
from buyagain.errors import BundleError

_TREES = 16
_RECALL_AT = 10  # Recall is measured on this many nearest neighbours.
_TARGET_RECALL = 0.95
_MIN_RECALL = 0.7  # An index with less recall than this is broken.
_BUILD_QUERIES, _LOAD_QUERIES = 300, 20  # Recall is measured on about this many products.


class Neighbours:
    """Annoy's item `i` is the `i`th product row that has a vector."""

    def __init__(self, vectors: Floats, nodes_per_result: int = 2 * _TREES) -> None:
        self._vectors = vectors
        self._rows = np.flatnonzero(vectors.any(axis=1))
        self._index = AnnoyIndex(vectors.shape[1], "angular")
        self._nodes_per_result = nodes_per_result

    @classmethod
    def build(cls, vectors: Floats) -> tuple["Neighbours", Search]:
        """Builds the index, and then deepens its search until it reaches the target recall."""
        self = cls(vectors)
        self._index.set_seed(0)
        for item, row in enumerate(self._rows):
            self._index.add_item(item, vectors[row].tolist())
        self._index.build(_TREES, n_jobs=1)
        while (recall := self.recall(_BUILD_QUERIES)) < _TARGET_RECALL and self._nodes_per_result < len(self._rows):
            self._nodes_per_result = self._nodes_per_result * 3 // 2
        _check_recall(recall)
        return self, Search(nodes_per_result=self._nodes_per_result, recall=recall)

    @classmethod
    def load(cls, path: Path, vectors: Floats, search: Search) -> "Neighbours":
        self = cls(vectors, search.nodes_per_result)
        if len(self._rows):
            self._index.load(str(path))
            _check_recall(self.recall(_LOAD_QUERIES))
            # Loading it again frees the pages that the check has touched, which serving seldom reads.
            self._index.unload()
            self._index.load(str(path))
        return self

    def save(self, path: Path) -> None:
        path.touch()  # Annoy cannot save an empty index, so an empty file stands for one.
        if len(self._rows):
            self._index.save(str(path))

    def nearest(self, row: int, count: int) -> list[tuple[int, float]]:
        """Returns the rows of the nearest other products with their cosines, nearest first."""
        item = int(np.searchsorted(self._rows, row))
        if item == len(self._rows) or self._rows[item] != row:
            return []
        nodes = max(count, _RECALL_AT) * self._nodes_per_result
        items, distances = self._index.get_nns_by_item(item, count + 1, nodes, include_distances=True)
        pairs = zip(self._rows[items].tolist(), distances, strict=True)
        # Annoy's angular distance is sqrt(2 - 2 * cosine).
        return [(other, 1 - distance**2 / 2) for other, distance in pairs if other != row][:count]

    def lists(self, count: int) -> tuple[Ints, Floats]:
        """Returns every product's nearest rows by a shallow search, padded with 0, and their cosines."""
        rows = np.zeros((len(self._vectors), count), np.int32)
        for item, row in enumerate(self._rows.tolist()):
            found = self._index.get_nns_by_item(item, count + 1, 2 * _TREES * count)
            others = [other for other in found if other != item][:count]
            rows[row, : len(others)] = self._rows[others]
        cosines = np.einsum("ij,ikj->ik", self._vectors, self._vectors[rows])
        return rows, cosines

    def recall(self, queries: int) -> float:
        """Returns the share of the true nearest neighbours that the index finds, over evenly spaced products."""
        count = min(_RECALL_AT, len(self._rows) - 1)
        if count < 1:
            return 1.0
        step = math.ceil(len(self._rows) / queries)
        recalls = []
        for row in self._rows[::step].tolist():
            # The `@` operator would call BLAS, and waiting for its threads takes longer than the work.
            cosines = np.einsum("ij,j", self._vectors, self._vectors[row])
            # The product itself has the highest cosine, so its last true neighbour is `count + 1` from the top.
            min_cosine = np.partition(cosines[self._rows], -count - 1)[-count - 1] - 1e-6
            hits = sum(cosines[other] >= min_cosine for other, _ in self.nearest(row, count))
            recalls.append(hits / count)
        return float(np.mean(recalls))


def _check_recall(recall: float) -> None:
    if recall < _MIN_RECALL:
        raise BundleError(
            f"the Annoy index finds only {recall:.0%} of the true neighbours. Annoy is probably miscompiled: "
            "reinstall it with ANNOY_COMPILER_ARGS=-O2,-std=c++14,-DANNOYLIB_MULTITHREADED_BUILD"
        )
