"""Turns the scores of single orders into means, paired differences and standard errors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from buyagain.engine.basket.metrics import OrderScores
from buyagain.engine.kernel import Doubles, Longs, Mask

THRESHOLDS = np.arange(1, 26) / 50

Scores = dict[str, float | None]  # By metric. A value is None where there are too few orders to say.


class Sample(NamedTuple):
    """One metric's value for each order, and the customer who placed it."""

    values: Doubles
    customers: Longs

    def only(self, kept: Mask) -> "Sample":
        return Sample(self.values[kept], self.customers[kept])

    def minus(self, other: "Sample") -> "Sample":
        """Returns the differences from another method's values on the same orders."""
        return Sample(self.values - other.values, self.customers)

    def mean(self) -> float | None:
        return float(self.values.mean()) if len(self.values) else None

    def standard_error(self) -> float | None:
        """Returns the standard error of the mean, clustered by customer, whose orders are not independent."""
        customers, clusters = np.unique(self.customers, return_inverse=True)
        if len(customers) < 2:
            return None
        residual_sums = np.bincount(clusters, self.values - self.values.mean())
        correction = len(customers) / (len(customers) - 1)
        return float(np.sqrt(correction * np.square(residual_sums).sum()) / len(self.values))

    def scores(self, name: str) -> Scores:
        return {name: self.mean(), f"{name}_error": self.standard_error()}


def metrics_of(scores: Sequence[OrderScores], any_reorder: Sequence[bool], customers: Longs) -> dict[str, Sample]:
    """Returns each metric's sample. All but `kaggle_f1` count only the orders that hold a reorder."""
    metrics = {}
    for name, values in zip(OrderScores._fields, np.array(scores, np.float64).T, strict=True):
        sample = Sample(values, customers)
        metrics[name] = sample if name == "kaggle_f1" else sample.only(np.array(any_reorder))
    return metrics


def means_and_deltas(
    metrics: Mapping[str, Sample], first: Mapping[str, Sample], second: Mapping[str, Sample]
) -> Scores:
    """Returns the mean of each metric, and as `<metric>_lead` that of `first` minus `second`, with standard errors."""
    scores: Scores = {}
    for name, sample in metrics.items():
        scores |= sample.scores(name)
        scores |= first[name].minus(second[name]).scores(f"{name}_lead")
    return scores


def f1_by_threshold(probabilities: Doubles, bought: Mask) -> Doubles:
    """Returns one order's F1 for each of `THRESHOLDS`. The basket always holds at least the likeliest candidate."""
    hits = bought[np.argsort(-probabilities, kind="stable")].cumsum()
    below = np.sort(probabilities).searchsorted(THRESHOLDS, "right")
    sizes = np.maximum(len(probabilities) - below, 1)
    return np.asarray(2 * hits[sizes - 1] / (sizes + hits[-1]), np.float64)
