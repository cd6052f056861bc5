"""The Annoy index over the product vectors, and its check against exact search."""

from pathlib import Path

import numpy as np
from annoy import AnnoyIndex

from buyagain.bundle.manifest import Search
from buyagain.engine.kernel import Floats, Ints
from buyagain.errors import BundleError

_TREES = 16
_NEAREST = 10
_WANTED_RECALL, _MIN_RECALL = 0.95, 0.7


class Neighbours:
    """Annoy's item `i` is the `i`th product row that has a vector."""

    def __init__(self, vectors: Floats, nodes_per_result: int = 2 * _TREES) -> None:
        self._vectors, self._rows = vectors, np.flatnonzero(vectors.any(axis=1))
        self._index = AnnoyIndex(vectors.shape[1], "angular")
        self._nodes_per_result = nodes_per_result

    @classmethod
    def build(cls, vectors: Floats) -> tuple["Neighbours", Search]:
        """Searches as little as gives the wanted recall."""
        self = cls(vectors)
        self._index.set_seed(0)
        for item, row in enumerate(self._rows):
            self._index.add_item(item, vectors[row].tolist())
        self._index.build(_TREES, n_jobs=1)
        while (recall := self.recall(300)) < _WANTED_RECALL and self._nodes_per_result < len(self._rows):
            self._nodes_per_result = self._nodes_per_result * 3 // 2
        _check(recall)
        return self, Search(nodes_per_result=self._nodes_per_result, recall=recall)

    @classmethod
    def load(cls, path: Path, vectors: Floats, search: Search) -> "Neighbours":
        self = cls(vectors, search.nodes_per_result)
        if len(self._rows):
            self._index.load(str(path))
            _check(self.recall(20))
            self._index.unload()  # serving seldom reads the pages that the check has touched
            self._index.load(str(path))
        return self

    def save(self, path: Path) -> None:
        path.touch()  # Annoy cannot save an index of nothing
        if len(self._rows):
            self._index.save(str(path))

    def nearest(self, row: int, count: int) -> list[tuple[int, float]]:
        """Other product rows and their cosines to this one, nearest first."""
        item = int(np.searchsorted(self._rows, row))
        if item == len(self._rows) or self._rows[item] != row:
            return []
        nodes = max(count, _NEAREST) * self._nodes_per_result
        items, distances = self._index.get_nns_by_item(item, count + 1, nodes, include_distances=True)
        pairs = zip(self._rows[items].tolist(), distances, strict=True)
        return [(other, 1 - distance**2 / 2) for other, distance in pairs if other != row][:count]

    def lists(self, count: int) -> tuple[Ints, Floats]:
        """[row, rank]: the nearest rows by a quick search, and their cosines. Zeros where there are no more."""
        rows = np.zeros((len(self._vectors), count), np.int32)
        for item, row in enumerate(self._rows.tolist()):
            others = [
                other for other in self._index.get_nns_by_item(item, count + 1, 2 * _TREES * count) if other != item
            ]
            rows[row, : len(others[:count])] = self._rows[others[:count]]
        return rows, np.einsum("ij,ikj->ik", self._vectors, self._vectors[rows])

    def recall(self, queries: int) -> float:
        """The share of the exact nearest that the index finds, over evenly spaced products."""
        count = min(_NEAREST, len(self._rows) - 1)
        if count < 1:
            return 1.0
        shares = []
        for row in self._rows[:: -(-len(self._rows) // queries)].tolist():
            cosines = np.einsum("ij,j", self._vectors, self._vectors[row])  # BLAS would wait for its threads
            farthest = np.partition(cosines[self._rows], -count - 1)[-count - 1] - 1e-6
            shares.append(sum(cosines[other] >= farthest for other, _ in self.nearest(row, count)) / count)
        return float(np.mean(shares))


def _check(recall: float) -> None:
    if recall < _MIN_RECALL:
        raise BundleError(
            f"the Annoy index finds only {recall:.0%} of the true neighbours. Annoy is probably miscompiled: "
            "reinstall it with ANNOY_COMPILER_ARGS=-O2,-std=c++14,-DANNOYLIB_MULTITHREADED_BUILD"
        )
