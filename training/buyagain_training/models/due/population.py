"""Fits what is known of a shop's customers as a whole: their rates of visiting and leaving, and the shop's seasons."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, gammaln

from buyagain.engine.due.orders import Population
from buyagain.engine.history import DAY
from buyagain.engine.kernel import Doubles, Longs, frozen
from buyagain_training.data.dataset import Dataset

_MAX_CUSTOMERS = 10_000  # These are plenty for four parameters.
# A shop with hardly any orders keeps these values of r, alpha, a and b, and this usual gap.
_PRIOR = np.log([1.0, 30.0, 0.5, 5.0])
_PRIOR_GAP = 30.0
_PRIOR_WEIGHT = 0.25


def visits_before(dataset: Dataset, end: int) -> Longs:
    """Returns the last order of each day on which a customer ordered, among the orders before `end`."""
    orders = np.flatnonzero(dataset.orders.times < end)
    days, customers = dataset.local_times()[orders] // DAY, dataset.customers[orders]
    return orders[np.append((np.diff(days) > 0) | (np.diff(customers) > 0), True)] if len(orders) else orders


def repeat_statistics(dataset: Dataset, visits: Longs, end: int) -> tuple[Longs, Doubles, Doubles, Doubles]:
    """Returns the customers, their repeat visits, and the days from their first visit to their last and to `end`."""
    customers, firsts, counts = np.unique(dataset.customers[visits], return_index=True, return_counts=True)
    times = dataset.orders.times[visits]
    first_times, last_times = times[firsts], times[firsts + counts - 1]
    return customers, counts.astype(np.float64) - 1, (last_times - first_times) / DAY, (end - first_times) / DAY


def fit_population(dataset: Dataset, end: int) -> Population:
    """Reads only the orders before `end`, of which there must be one."""
    visits = visits_before(dataset, end)
    customers, repeats, spans, tenures = repeat_statistics(dataset, visits, end)
    sample = np.argsort(dataset.customer_hashes[customers])[:_MAX_CUSTOMERS]
    r, alpha, a, b = _fit_mbg_nbd(repeats[sample], spans[sample], tenures[sample]).tolist()
    mean_gaps = spans[repeats > 0] / repeats[repeats > 0]
    usual_gap = max(float(np.median(mean_gaps)), 1.0) if len(mean_gaps) else _PRIOR_GAP

    days = dataset.local_times()[visits] // DAY
    # Seasons are read from the last few years, so an order that is wrongly dated decades ago makes no long table.
    first_day = max(int(np.quantile(days, 0.001, method="lower")), int(days.max()) - 4 * 365)
    daily_visits = np.bincount(days[days >= first_day] - first_day)
    return Population(r, alpha, a, b, usual_gap, first_day, frozen(np.append(0.0, daily_visits.cumsum())))


def _fit_mbg_nbd(repeats: Doubles, spans: Doubles, tenures: Doubles) -> Doubles:
    def loss(logs: Doubles) -> float:
        r, alpha, a, b = np.exp(logs)
        still_here = betaln(a, b + repeats + 1) - (r + repeats) * np.log(alpha + tenures)
        left = betaln(a + 1, b + repeats) - (r + repeats) * np.log(alpha + spans)
        common = gammaln(r + repeats) - gammaln(r) + r * np.log(alpha) - betaln(a, b)
        log_likelihood = (common + np.logaddexp(still_here, left)).sum()
        return float(_PRIOR_WEIGHT * np.square(logs - _PRIOR).sum() - log_likelihood) / len(repeats)

    return np.asarray(np.exp(minimize(loss, _PRIOR, method="L-BFGS-B", bounds=[(-8, 10)] * 4).x))


def fit_gamma_rates(counts: Doubles, days: Doubles) -> tuple[float, float]:
    """Fits the shape and rate of the Gamma prior of a Poisson-Gamma model, from counts of events in so many days."""

    def loss(logs: Doubles) -> float:
        shape, rate = np.exp(logs)
        terms = gammaln(shape + counts) - gammaln(shape) + shape * np.log(rate) - (shape + counts) * np.log(rate + days)
        return float(_PRIOR_WEIGHT * np.square(logs - _PRIOR[:2]).sum() - terms.sum()) / max(len(counts), 1)

    shape, rate = np.exp(minimize(loss, _PRIOR[:2], method="L-BFGS-B", bounds=[(-8, 10)] * 2).x).tolist()
    return shape, rate
