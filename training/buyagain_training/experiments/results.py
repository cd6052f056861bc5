"""Measures an experiment, and decides whether it may have a verdict."""

from datetime import datetime, tzinfo

import numpy as np

from buyagain import clock
from buyagain.engine.history import DAY
from buyagain.engine.kernel import Longs, Mask
from buyagain.experiment_schemas import GroupSize, Metric, MetricResult, NoVerdict, Results, Schedule, Verdict
from buyagain.schemas import Group
from buyagain.store.experiments import WEEK, Experiment
from buyagain_training.experiments.outcomes import Period
from buyagain_training.experiments.sales import Sales
from buyagain_training.experiments.statistics import (
    CONFIDENCE,
    MIN_BUYERS,
    estimate_effect,
    split_p_value,
)

_UNEVEN_P_VALUE = 0.001
# A time without orders looks like a missing export if it lasts this long, and twice as long as any in the weeks before.
_MIN_GAP, _WEEKS_OF_USUAL_GAPS = 3 * DAY, 12


def schedule_of(experiment: Experiment, zone: tzinfo | None) -> Schedule:
    times = {name: getattr(experiment, name) for name in ("started_at", "planned_end", "stopped_at")}
    local_times = {name: time and _on_clock(time, zone) for name, time in times.items()}
    return Schedule.model_validate(experiment._asdict() | local_times)


def treated_customers(sales: Sales, experiment: Experiment) -> Mask:
    return np.array([experiment.group_of(customer_id) == "treatment" for customer_id in sales.customer_ids])


def measure_experiment(sales: Sales, experiment: Experiment, zone: tzinfo | None = None) -> Results:
    period = Period(sales, experiment.started_at, experiment.end)
    is_treated, is_buyer = treated_customers(sales, experiment)[period.members], period.buyers()
    groups: dict[Group, GroupSize] = {
        "treatment": _size_of(is_treated, period.is_newcomer, is_buyer),
        "control": _size_of(~is_treated, period.is_newcomer, is_buyer),
    }
    split = split_p_value(groups["control"].customers, len(is_treated), experiment.share)
    times = sales.dated_times()
    last_order = int(times.max()) if len(times) else None
    obstacle = _obstacle(experiment, last_order, split, int(is_buyer.sum()))

    metrics: dict[Metric, MetricResult | None] = {}
    for metric in sales.amounts:
        effect = estimate_effect(*period.outcome(metric), is_treated)
        metrics[metric] = MetricResult(**effect._asdict() | ({"p_value": None} if obstacle else {})) if effect else None
    gap = _unusual_gap(times, experiment)
    return Results(
        experiment=schedule_of(experiment, zone),
        verdict=None if obstacle else _verdict(metrics[sales.main_metric]),
        no_verdict_because=obstacle,
        main_metric=sales.main_metric,
        metrics=metrics,
        groups=groups,
        split_p_value=split,
        split_is_even=split >= _UNEVEN_P_VALUE,
        last_order_at=None if last_order is None else _on_clock(last_order, zone),
        gap_in_orders=(_on_clock(gap[0], zone), _on_clock(gap[1], zone)) if gap else None,
        unpriced_share=sales.unpriced_share,
    )


def _size_of(in_group: Mask, is_newcomer: Mask, is_buyer: Mask) -> GroupSize:
    newcomers, buyers = int(is_newcomer[in_group].sum()), int(is_buyer[in_group].sum())
    return GroupSize(customers=int(in_group.sum()), newcomers=newcomers, buyers=buyers)


def _obstacle(experiment: Experiment, last_order: int | None, split: float, buyers: int) -> NoVerdict | None:
    """Whoever may stop at a good-looking moment finds lifts that are not there, so only the planned end counts."""
    if experiment.stopped_at:
        return "stopped early"
    if experiment.is_running:
        return "running"
    if last_order is None or last_order < experiment.planned_end:
        return "orders missing"
    if split < _UNEVEN_P_VALUE:
        return "uneven split"
    # This counts both groups together, so that the result cannot decide whether it is shown.
    if buyers * min(experiment.share, 1 - experiment.share) < MIN_BUYERS:
        return "too few customers"
    return None


def _verdict(result: MetricResult | None) -> Verdict:
    if result is None or result.p_value is None or result.p_value >= 1 - CONFIDENCE:
        return "unclear"
    return "more" if result.difference > 0 else "less"


def _unusual_gap(times: Longs, experiment: Experiment) -> tuple[int, int] | None:
    """Returns the times of the two orders around the experiment's longest time without any, if that is suspect."""
    times = np.sort(times[times >= experiment.started_at - _WEEKS_OF_USUAL_GAPS * WEEK])
    gaps, is_before = np.diff(times), times[1:] < experiment.started_at
    during = np.diff(times.clip(experiment.started_at, experiment.end))
    if during.max(initial=0) < max(_MIN_GAP, 2 * gaps[is_before].max(initial=0)):
        return None
    longest = during.argmax()
    return int(times[longest]), int(times[longest + 1])


def _on_clock(time: int, zone: tzinfo | None) -> datetime:
    moment = clock.to_datetime(time).replace(microsecond=0)
    return moment.astimezone(zone) if zone else moment
