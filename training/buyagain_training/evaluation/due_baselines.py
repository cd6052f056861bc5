"""The usual ways to say who will order and what they will buy: the usual gap, and a Poisson-Gamma model."""

from typing import NamedTuple

import numpy as np
import polars as pl

from buyagain.engine.history import DAY
from buyagain.engine.kernel import Doubles, Longs, Mask
from buyagain_training.data.dataset import Dataset
from buyagain_training.models.due.population import fit_gamma_rates

_PRIOR_SAMPLE = 20_000


class Rhythms(NamedTuple):
    """For each customer, or each pair of a customer and a product, what the days of their purchases show."""

    subjects: Longs  # In ascending order.
    repeats: Doubles  # The days with a purchase, after the first.
    tenures: Doubles  # The days since the first.
    days_since: Doubles
    median_gaps: Doubles  # NaN without a repeat.

    def gap_ends_within(self, days: float) -> Mask:
        """The rule of reminder apps."""
        days_left = self.median_gaps - self.days_since
        return np.asarray((days_left >= 0) & (days_left < days))

    def gaps_passed_within(self, days: float) -> Doubles:
        """Returns how many median gaps will have passed by then. Without a gap it is 0."""
        return np.asarray(np.nan_to_num((self.days_since + days) / self.median_gaps))

    def fit_prior(self) -> tuple[float, float]:
        step = len(self.repeats) // _PRIOR_SAMPLE + 1
        return fit_gamma_rates(self.repeats[::step], self.tenures[::step])

    def poisson_gamma(self, prior: tuple[float, float], days: float) -> Doubles:
        """Returns the probability of a purchase within so many days."""
        shape, rate = prior[0] + self.repeats, prior[1] + self.tenures
        return np.asarray(1 - (rate / (rate + days)) ** shape)


class Purchases:
    """The times at which each subject bought. A subject is a customer, or a pair of a customer and a product."""

    def __init__(self, subjects: Longs, times: Longs, local_times: Longs) -> None:
        """Each subject's purchases must be in order of time."""
        order = np.argsort(subjects, kind="stable")
        self._subjects, self._times, self._days = subjects[order], times[order], local_times[order] // DAY

    @classmethod
    def of_customers(cls, dataset: Dataset, chosen: Mask) -> "Purchases":
        orders = chosen[dataset.customers]
        return cls(dataset.customers[orders], dataset.orders.times[orders], dataset.local_times()[orders])

    @classmethod
    def of_pairs(cls, dataset: Dataset, chosen: Mask) -> "Purchases":
        is_chosen = chosen[dataset.customers]
        orders = np.repeat(np.flatnonzero(is_chosen), dataset.sizes[is_chosen])
        pairs = pair_numbers(dataset.customers[orders], dataset.orders.products[np.repeat(is_chosen, dataset.sizes)])
        return cls(pairs, dataset.orders.times[orders], dataset.local_times()[orders])

    def happened(self, subjects: Longs, start: int, days: float) -> Mask:
        """Says whether each of the subjects has a purchase in that window."""
        in_window = (start <= self._times) & (self._times < start + days * DAY)
        return np.isin(subjects, self._subjects[in_window])

    def next_days(self, subjects: Longs, start: int) -> Doubles:
        """Returns the day of each subject's next purchase, or infinity if there is none."""
        later = self._times >= start
        later_subjects, days = np.append(self._subjects[later], np.iinfo(np.int64).max), np.append(self._days[later], 0)
        firsts = later_subjects.searchsorted(subjects)
        return np.where(later_subjects[firsts] == subjects, days[firsts], np.inf)

    def rhythms(self, at: int) -> Rhythms:
        earlier = self._times < at
        subjects, ages, days = self._subjects[earlier], (at - self._times[earlier]) / DAY, self._days[earlier]
        is_first = np.diff(subjects, prepend=-1) > 0
        gaps = np.where(is_first, 0, np.diff(days, prepend=0))
        numbers, firsts = is_first.cumsum() - 1, np.flatnonzero(is_first)
        lasts = np.append(firsts, len(subjects))[1:] - 1

        frame = pl.DataFrame({"number": numbers[gaps > 0], "gap": gaps[gaps > 0]})
        medians = frame.group_by("number").median()
        median_gaps = np.full(len(firsts), np.nan)
        median_gaps[medians["number"].to_numpy()] = medians["gap"].to_numpy()
        repeats = np.bincount(numbers, gaps > 0).astype(np.float64)
        return Rhythms(subjects[firsts], repeats, ages[firsts], ages[lasts], median_gaps)


def pair_numbers(customers: Longs | int, keys: np.ndarray) -> Longs:
    return np.asarray((np.asarray(customers, np.int64) << 32) | keys)


def keys_of(pairs: Longs) -> Longs:
    return pairs & 0xFFFFFFFF
