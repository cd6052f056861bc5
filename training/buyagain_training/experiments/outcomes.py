"""What each customer bought in a period, and the earlier purchases that predict it."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from buyagain.engine.history import DAY
from buyagain.engine.kernel import Doubles, Longs, Mask
from buyagain.experiment_schemas import Metric
from buyagain_training.experiments.sales import Sales, sums_by
from buyagain_training.experiments.statistics import capped

_DAYS_BEFORE = 0, 14, 28, 56, 112, 364  # The bounds of the earlier periods, counted back from the start.


class Outcome(NamedTuple):
    """It has a row for each member."""

    totals: Doubles  # These are not capped.
    covariates: Doubles  # The experiment cannot have changed any of these.


class Period:
    """Its members are the customers who had ordered by its end.

    A newcomer joins with their first order. They were in no group until then, so only their later orders count.
    """

    def __init__(self, sales: Sales, start: int, end: int) -> None:
        self._sales, self._start, self._end = sales, start, end
        self._first_orders = np.flatnonzero(sales.is_first)
        first_times = sales.times[self._first_orders]
        self.members: Longs = np.flatnonzero(first_times < end)
        self._joined_at = first_times[self.members]
        self.is_newcomer: Mask = self._joined_at >= start
        self._counted = np.flatnonzero(self._between(start, end) & ~sales.is_first)

    def buyers(self) -> Mask:
        """Marks the members with an order that counts."""
        return self.totals("orders") > 0

    def totals(self, metric: Metric) -> Doubles:
        return self._totals(metric, self._counted)

    def outcome(self, metric: Metric) -> Outcome:
        earlier = [capped(self._totals(metric, orders)) for orders in self._earlier_orders]
        time_left = self.is_newcomer * (self._end - np.maximum(self._joined_at, self._start)) / DAY
        first_orders = capped(self._totals(metric, self._first_orders) * self.is_newcomer)
        covariates = np.column_stack([*earlier, time_left, time_left * first_orders])
        return Outcome(self.totals(metric), covariates)

    @cached_property
    def _earlier_orders(self) -> list[Longs]:
        bounds = [self._start - days * DAY for days in _DAYS_BEFORE]
        return [np.flatnonzero(self._between(since, until)) for until, since in pairwise(bounds)]

    def _between(self, start: int, end: int) -> Mask:
        return (self._sales.times >= start) & (self._sales.times < end)

    def _totals(self, metric: Metric, chosen: Longs) -> Doubles:
        sales = self._sales
        totals = sums_by(sales.customers[chosen], sales.amounts[metric][chosen], len(sales.customer_ids))
        return totals[self.members]
