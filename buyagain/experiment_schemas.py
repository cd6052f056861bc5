"""An experiment's report, as `experiment report --json` prints it and `GET /experiment` serves it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from buyagain.schemas import Control, Group

Metric = Literal["revenue", "orders", "reordered_lines"]
Interval = tuple[float, float]
Verdict = Literal["more", "less", "unclear"]
NoVerdict = Literal["running", "stopped early", "orders missing", "uneven split", "too few customers"]


class Schedule(BaseModel):
    """An experiment, with its times on the shop's clock."""

    number: int
    share: float
    control: Control
    started_at: datetime
    planned_end: datetime
    stopped_at: datetime | None


class GroupSize(BaseModel):
    customers: int
    newcomers: int
    buyers: int


class MetricResult(BaseModel):
    """Per customer. The two means are adjusted, as if both groups had bought alike before."""

    control: float
    treatment: float
    difference: float
    difference_interval: Interval
    lift: float | None = Field(description="The difference as a share of `control`.")
    lift_interval: Interval | None
    p_value: float | None = Field(description="It is withheld along with the verdict.")
    cap: float


class Results(BaseModel):
    experiment: Schedule
    verdict: Verdict | None
    no_verdict_because: NoVerdict | None
    main_metric: Metric
    metrics: dict[Metric, MetricResult | None]
    groups: dict[Group, GroupSize]
    split_p_value: float
    split_is_even: bool
    last_order_at: datetime | None
    gap_in_orders: tuple[datetime, datetime] | None
    unpriced_share: float


class ExperimentReport(Results):
    description: str = Field(description="The experiment's period and groups, in words.")
    conclusion: str = Field(description="The verdict or why there is none, in words.")
    warnings: list[str]
    is_comparable: bool = Field(description="Whether enough customers have ordered for `metrics` to be shown.")
