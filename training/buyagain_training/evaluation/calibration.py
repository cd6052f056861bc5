"""Whether things that are given a chance of 30% happen 30% of the time."""

from typing import TypedDict

import numpy as np

from buyagain.engine.kernel import Doubles

_BINS = 10


class Bin(TypedDict):
    count: int
    predicted: float
    actual: float


class CalibrationReport(TypedDict):
    error: float  # the mean distance between predicted and actual, over bins weighted by their counts
    brier: float
    bins: list[Bin]


class Calibration:
    def __init__(self) -> None:
        self._sums, self._squares = np.zeros((3, _BINS)), 0.0

    def add(self, probabilities: Doubles, happened: np.ndarray) -> None:
        bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(np.intp)
        for sums, weights in zip(self._sums, (None, probabilities, happened), strict=True):
            sums += np.bincount(bins, weights, _BINS)
        self._squares += float(np.square(probabilities - happened).sum())

    def merge(self, other: "Calibration") -> None:
        self._sums += other._sums
        self._squares += other._squares

    def report(self) -> CalibrationReport:
        counts, predicted, actual = self._sums
        total = max(float(counts.sum()), 1)
        bins = [Bin(count=int(n), predicted=p / n, actual=a / n) for n, p, a in self._sums.T.tolist() if n]
        return {"error": float(np.abs(predicted - actual).sum()) / total, "brier": self._squares / total, "bins": bins}
