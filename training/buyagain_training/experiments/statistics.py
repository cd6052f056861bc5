"""Compares two random groups by regression on their earlier purchases, which is CUPED with several covariates."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from buyagain.engine.kernel import Doubles, Mask
from buyagain.experiment_schemas import Interval

CONFIDENCE = 0.95
POWER = 0.8
# With fewer customers who order in a group, a few of them would decide the result, and the intervals would be wrong.
MIN_BUYERS = 30

_CAP_QUANTILE = 0.99
_MIN_ROWS_FOR_COVARIATE = 20  # One that is zero for all but a few customers would only fit those few.
_MAX_LIFT = 10.0


class Effect(NamedTuple):
    """Per customer. The two means are adjusted, as if both groups had bought alike before."""

    control: float
    treatment: float
    difference: float
    difference_interval: Interval
    lift: float | None  # The difference as a share of `control`.
    lift_interval: Interval | None  # There is none where `control` is too uncertain to divide by.
    p_value: float
    cap: float


def cap_of(totals: Doubles) -> float:
    """The quantile is of those who bought, or a shop with many idle customers would cap its ordinary ones."""
    bought = totals[totals > 0]
    return float(np.quantile(bought, _CAP_QUANTILE, method="lower")) if len(bought) else 0.0


def capped(totals: Doubles) -> Doubles:
    return np.minimum(totals, cap_of(totals))


def standardised(covariates: Doubles) -> Doubles:
    """Keeps the covariates that can be fitted. They are centred, so that the intercept is the control group's mean."""
    is_usable = (np.count_nonzero(covariates, axis=0) >= _MIN_ROWS_FOR_COVARIATE) & (np.ptp(covariates, axis=0) > 0)
    usable = covariates[:, is_usable]
    return np.asarray((usable - usable.mean(axis=0)) / usable.std(axis=0))


def estimate_effect(totals: Doubles, covariates: Doubles, is_treated: Mask) -> Effect | None:
    """Returns None if there is nothing to compare. One cap serves both groups, so that it cannot favour either."""
    smaller_group = int(min(is_treated.sum(), (~is_treated).sum()))
    if smaller_group < 2 or np.ptp(outcomes := capped(totals)) == 0:
        return None
    design = np.column_stack([np.ones(len(outcomes)), is_treated, standardised(covariates)])
    coefficients, covariance = _least_squares(design, outcomes)
    control, difference = coefficients[:2].tolist()
    error = float(np.sqrt(covariance[1, 1]))
    # The smaller group's size is the cautious form of Welch's degrees of freedom.
    degrees = smaller_group - 1
    quantile = float(stats.t.ppf((1 + CONFIDENCE) / 2, degrees))
    return Effect(
        control=control,
        treatment=control + difference,
        difference=difference,
        difference_interval=(difference - quantile * error, difference + quantile * error),
        lift=difference / control if control > 0 else None,
        lift_interval=_fieller_interval(difference, control, quantile**2 * covariance[:2, :2]),
        p_value=float(2 * stats.t.sf(abs(difference) / error, degrees)) if error else float(difference == 0),
        cap=cap_of(totals),
    )


def _least_squares(design: Doubles, outcomes: Doubles) -> tuple[Doubles, Doubles]:
    """Returns the coefficients and their HC3 covariance, which allows for big customers varying more than small."""
    weights = design @ np.linalg.pinv(design.T @ design, rcond=1e-10, hermitian=True)
    coefficients = weights.T @ outcomes
    leverages = np.einsum("ij,ij->i", weights, design)
    residuals = (outcomes - design @ coefficients) / np.maximum(1 - leverages, 1e-6)
    influences = weights * residuals[:, None]
    return coefficients, influences.T @ influences


def _fieller_interval(difference: float, control: float, margins: Doubles) -> Interval | None:
    """Finds each lift for which `difference - lift * control` is within its margin of error of zero.

    `margins` is the covariance of the control's mean and the difference, times the squared quantile.
    """
    a = control**2 - margins[0, 0]
    b = control * difference - margins[0, 1]
    c = difference**2 - margins[1, 1]
    if control <= 0 or a <= 0:
        return None
    half_width = np.sqrt(max(b**2 - a * c, 0))
    return float((b - half_width) / a), float((b + half_width) / a)


def split_p_value(control_count: int, customer_count: int, share: float) -> float:
    """The probability that a fair draw gives a control group this far from its planned share."""
    return float(stats.binomtest(control_count, customer_count, share).pvalue) if customer_count else 1.0


def detectable_lift(totals: Doubles, covariates: Doubles, share: float) -> float | None:
    """Returns the smallest lift that `estimate_effect` would find with `POWER`, or None if it would find none.

    The lift is in the raw totals. Part of it is lost to the cap, and it widens the treated customers' spread.
    """
    count, cap = len(totals), cap_of(totals)
    design = np.column_stack([np.ones(count), standardised(covariates)])
    inverse = np.linalg.pinv(design.T @ design, rcond=1e-10, hermitian=True)
    distribution = stats.t(count * min(share, 1 - share) - 1)
    needed_errors = distribution.ppf((1 + CONFIDENCE) / 2) + distribution.ppf(POWER)

    def surplus(lift: float) -> float:
        shared_cap = cap * (1 + lift * (1 - share))
        control, treated = np.minimum(totals, shared_cap), np.minimum(totals * (1 + lift), shared_cap)
        predicted = design @ (inverse @ (design.T @ (share * control + (1 - share) * treated)))
        variance = np.var(control - predicted) / share + np.var(treated - predicted) / (1 - share)
        error = np.sqrt(variance / (count - design.shape[1]))
        return float(treated.mean() - control.mean() - needed_errors * error)

    return float(optimize.brentq(surplus, 0, _MAX_LIFT, xtol=1e-5)) if surplus(_MAX_LIFT) > 0 else None
