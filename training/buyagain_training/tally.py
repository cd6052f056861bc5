"""Adds up how methods did on the same orders."""

from collections.abc import Mapping, Sequence

import numpy as np

from buyagain.engine.accuracy import Outcome
from buyagain.engine.kernel import Doubles

Scores = dict[str, float | None]  # by measure; None where there are too few orders to say


def measures_of(outcomes: Sequence[Outcome], any_reorder: Sequence[bool]) -> dict[str, Doubles]:
    """Each measure's values, for the orders that it counts."""
    columns = zip(Outcome._fields, np.array(outcomes, np.float64).T, strict=True)
    return {name: values if name == "kaggle_f1" else values[list(any_reorder)] for name, values in columns}


def paired(measures: Mapping[str, Doubles], first: Mapping[str, Doubles], second: Mapping[str, Doubles]) -> Scores:
    """The means of `measures`, and the lead of the first method over the second with its standard error."""
    scores: Scores = {}
    for name, values in measures.items():
        lead = first[name] - second[name]
        scores[name] = float(values.mean()) if len(values) else None
        scores[f"{name}_lead"] = float(lead.mean()) if len(lead) else None
        scores[f"{name}_lead_error"] = float(lead.std(ddof=1) / np.sqrt(len(lead))) if len(lead) > 1 else None
    return scores
