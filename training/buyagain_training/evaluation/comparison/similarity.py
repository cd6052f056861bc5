"""Scores a candidate by its vector's cosine to the customer's, which is the mean of the products that they buy."""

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
        tastes = np.array([self._vectors[unpack(one.history, one.at).products].sum(axis=0) for one in batch.queries])
        tastes /= np.linalg.norm(tastes, axis=1, keepdims=True) + 1e-9
        return np.asarray((self._vectors[batch.keys] * tastes.repeat(np.diff(batch.bounds), 0)).sum(axis=1))[:, None]
