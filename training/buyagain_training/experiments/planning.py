"""Says how small a lift an experiment could detect, by taking the shop's latest weeks for the coming ones."""

from typing import Literal

from pydantic import BaseModel

from buyagain.experiment_schemas import Metric
from buyagain.store.experiments import WEEK
from buyagain_training.experiments.outcomes import Period
from buyagain_training.experiments.sales import Sales
from buyagain_training.experiments.statistics import MIN_BUYERS, detectable_lift

# An experiment that cannot detect this much is likely to end with no clear answer.
USEFUL_LIFT = 0.1
EVEN_SHARE = 0.5

_USUAL_WEEKS = 2, 4, 8, 12
_MIN_WEEKS_BEFORE = (
    2  # A past period needs so many weeks of orders before it, or all its customers look like newcomers.
)

Outlook = Literal["enough", "too short", "too small", "unknown"]


class Option(BaseModel):
    weeks: int
    share: float
    buyers: int | None = None  # The customers who would order. It is None where the past is too short to say.
    detectable_lift: float | None = None  # It is None also where too few would order for any verdict.

    @property
    def is_useful(self) -> bool:
        return self.detectable_lift is not None and self.detectable_lift <= USEFUL_LIFT


class Plan(BaseModel):
    metric: Metric
    customers: int
    outlook: Outlook
    chosen: Option
    better: Option | None  # If the chosen one is too short: the shortest that would do.
    options: list[Option]


def plan_experiment(sales: Sales, share: float, weeks: int) -> Plan:
    lengths = sorted({*_USUAL_WEEKS, weeks})
    options = [_assess(sales, share, length) for length in lengths]
    chosen, better = options[lengths.index(weeks)], None
    outlook: Outlook
    if chosen.is_useful:
        outlook = "enough"
    elif chosen.buyers is None:
        outlook = "unknown"
    else:
        alternatives = [option for option in options if option.weeks > weeks]
        if share != EVEN_SHARE:
            alternatives += [_assess(sales, EVEN_SHARE, length) for length in lengths if length >= weeks]
        better = next((option for option in alternatives if option.is_useful), None)
        outlook = "too short" if better else "too small"
    customers = len(sales.customer_ids)
    return Plan(
        metric=sales.main_metric, customers=customers, outlook=outlook, chosen=chosen, better=better, options=options
    )


def _assess(sales: Sales, share: float, weeks: int) -> Option:
    times = sales.dated_times()
    if not len(times) or times.max() - times.min() < (weeks + _MIN_WEEKS_BEFORE) * WEEK:
        return Option(weeks=weeks, share=share)
    end = int(times.max()) + 1
    period = Period(sales, end - weeks * WEEK, end)
    buyers = int(period.buyers().sum())
    if buyers * min(share, 1 - share) < MIN_BUYERS:
        return Option(weeks=weeks, share=share, buyers=buyers)
    lift = detectable_lift(*period.outcome(sales.main_metric), share)
    return Option(weeks=weeks, share=share, buyers=buyers, detectable_lift=lift)
