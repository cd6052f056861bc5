"""Scores a candidate by the cosine between its vector and the mean vector of the customer's past purchases."""

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.history import unpack
from buyagain.engine.kernel import Floats
from buyagain_training.data.candidates import CandidateBatch


class SimilarityScorer:
    outputs = ("cosine",)

    def __init__(self, vectors: Floats) -> None:
        self._vectors = vectors

    def __call__(self, batch: CandidateBatch) -> NDArray[np.floating]:
        purchases = (unpack(query.history, query.at).products for query in batch.queries)
        profiles = np.array([self._vectors[keys].sum(axis=0) for keys in purchases])
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True) + 1e-9
        cosines = (self._vectors[batch.keys] * profiles.repeat(np.diff(batch.bounds), 0)).sum(axis=1)
        return np.asarray(cosines)[:, None]
