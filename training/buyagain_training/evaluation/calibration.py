"""Measures calibration: whether things that are given a probability of 30% happen 30% of the time."""

from typing import TypedDict

import numpy as np

from buyagain.engine.kernel import Doubles

_BINS = 10


class Bin(TypedDict):
    count: int
    predicted: float
    actual: float


class CalibrationReport(TypedDict):
    error: float  # The expected calibration error: the mean gap between predicted and actual, weighted by count.
    brier: float
    bins: list[Bin]


class Calibration:
    """Accumulates predictions in bins of equal width."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS)
        self._predicted = np.zeros(_BINS)
        self._actual = np.zeros(_BINS)
        self._squared_error = 0.0

    def add(self, probabilities: Doubles, happened: np.ndarray) -> None:
        bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(np.intp)
        self._counts += np.bincount(bins, minlength=_BINS)
        self._predicted += np.bincount(bins, probabilities, _BINS)
        self._actual += np.bincount(bins, happened, _BINS)
        self._squared_error += float(np.square(probabilities - happened).sum())

    def merge(self, other: "Calibration") -> None:
        self._counts += other._counts
        self._predicted += other._predicted
        self._actual += other._actual
        self._squared_error += other._squared_error

    def report(self) -> CalibrationReport:
        total = max(float(self._counts.sum()), 1)
        sums = zip(self._counts.tolist(), self._predicted.tolist(), self._actual.tolist(), strict=True)
        bins = [
            Bin(count=int(count), predicted=predicted / count, actual=actual / count)
            for count, predicted, actual in sums
            if count
        ]
        error = float(np.abs(self._predicted - self._actual).sum()) / total
        return {"error": error, "brier": self._squared_error / total, "bins": bins}
