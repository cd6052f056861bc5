"""Adds up how methods did on the same orders."""

from collections.abc import Mapping, Sequence

import numpy as np

from buyagain.engine.basket.metrics import OrderScores
from buyagain.engine.kernel import Doubles, Floats, Mask

THRESHOLDS = np.arange(1, 26) / 50

Scores = dict[str, float | None]  # by measure; None where there are too few orders to say


def metrics_of(outcomes: Sequence[OrderScores], any_reorder: Sequence[bool]) -> dict[str, Doubles]:
    """Each measure's values, for the orders that it counts."""
    columns = zip(OrderScores._fields, np.array(outcomes, np.float64).T, strict=True)
    return {name: values if name == "kaggle_f1" else values[list(any_reorder)] for name, values in columns}


def paired(metrics: Mapping[str, Doubles], first: Mapping[str, Doubles], second: Mapping[str, Doubles]) -> Scores:
    """The means of `metrics`, and the lead of the first method over the second with its standard error."""
    scores: Scores = {}
    for name, values in metrics.items():
        scores |= mean_of(name, values) | mean_of(f"{name}_lead", first[name] - second[name])
    return scores


def mean_of(name: str, values: Doubles) -> Scores:
    """With its standard error."""
    error = float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return {name: float(values.mean()) if len(values) else None, f"{name}_error": error}


def f1_by_threshold(probabilities: Doubles, bought: Mask) -> Doubles:
    """Of one order's candidates, for each of `THRESHOLDS`. The basket holds at least the likeliest."""
    hits = bought[np.argsort(-probabilities, kind="stable")].cumsum()
    sizes = np.maximum(len(probabilities) - np.sort(probabilities).searchsorted(THRESHOLDS, "right"), 1)
    return np.asarray(2 * hits[sizes - 1] / (sizes + hits[-1]), np.float64)


def log_losses(scores: Doubles, labels: Mask | Floats) -> Doubles:
    """Of log-odds."""
    return np.logaddexp(0, scores) - labels * scores
