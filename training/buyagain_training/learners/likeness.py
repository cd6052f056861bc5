"""Scores a candidate by its vector's cosine to the customer's, which is the mean of the products that they buy."""

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.history import unpack
from buyagain.engine.kernel import Floats
from buyagain_training.sheets import Sheet


class LikenessScorer:
    outputs = ("cosine",)

    def __init__(self, vectors: Floats) -> None:
        self._vectors = vectors

    def __call__(self, sheet: Sheet) -> NDArray[np.floating]:
        tastes = np.array([self._vectors[unpack(one.history, one.at).products].sum(axis=0) for one in sheet.moments])
        tastes /= np.linalg.norm(tastes, axis=1, keepdims=True) + 1e-9
        return np.asarray((self._vectors[sheet.keys] * tastes.repeat(np.diff(sheet.bounds), 0)).sum(axis=1))[:, None]
