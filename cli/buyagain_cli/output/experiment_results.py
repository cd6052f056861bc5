"""What `experiment report` prints. It is written for the shop's manager."""

from buyagain.experiment_schemas import ExperimentReport, Metric, MetricResult, Results, Schedule
from buyagain_cli.output.tables import print_table
from buyagain_cli.output.words import counted, percent, print_paragraph
from buyagain_training.experiments.statistics import CONFIDENCE, MIN_BUYERS

METRIC_NAMES: dict[Metric, str] = {"revenue": "revenue", "orders": "orders", "reordered_lines": "reordered lines"}

_NOTABLE_UNPRICED_SHARE = 0.01


def describe_groups(schedule: Schedule) -> str:
    shown = "nothing" if schedule.control == "nothing" else "their most bought products"
    return f"It holds back {percent(schedule.share)} of the customers, who get {shown} in place of recommendations."


def explained(results: Results) -> ExperimentReport:
    """Adds the sentences, which the console shows too."""
    schedule = results.experiment
    period = f"from {schedule.started_at:%Y-%m-%d} to {schedule.stopped_at or schedule.planned_end:%Y-%m-%d}"
    # With a handful of buyers the intervals do not hold, and a lift of several hundred per cent would only mislead.
    has_buyers = min(group.buyers for group in results.groups.values()) >= MIN_BUYERS // 2
    return ExperimentReport(
        **dict(results),
        description=f"Experiment {schedule.number}, {period}. {describe_groups(schedule)}",
        conclusion=_verdict(results).strip() if results.verdict else f"No verdict{_why_no_verdict(results)}",
        warnings=_warnings(results),
        is_comparable=has_buyers and results.metrics[results.main_metric] is not None,
    )


def print_report(results: ExperimentReport) -> None:
    print_paragraph(results.description)
    print_paragraph(results.conclusion)

    treatment, control = results.groups["treatment"], results.groups["control"]
    rows = {
        "customers": [f"{treatment.customers:,}", f"{control.customers:,}"],
        "  who were new": [f"{treatment.newcomers:,}", f"{control.newcomers:,}"],
        "  who ordered again": [f"{treatment.buyers:,}", f"{control.buyers:,}"],
    }
    print_table("", ["recommended to", "held back"], rows)
    if results.split_is_even:
        print_paragraph("The sizes of the groups are as a fair draw would make them.")
    else:
        print_paragraph(f"Warning: a fair draw would not give groups of these sizes (p = {results.split_p_value:.1g}).")
    _print_metrics(results)
    for warning in results.warnings:
        print_paragraph(warning)


def _print_metrics(results: ExperimentReport) -> None:
    main = results.metrics[results.main_metric]
    if main is None or not results.is_comparable:
        print_paragraph("Too few customers have ordered during the experiment to compare the groups.")
        return
    rows = {METRIC_NAMES[metric]: _cells(result) for metric, result in results.metrics.items()}
    print_table("per customer", ["recommended to", "held back", "lift", f"{percent(CONFIDENCE)} interval"], rows)
    print_paragraph(
        "The figures allow for what each group bought before. So that no big customer decides the result, nobody "
        f"counts for more than {_amount(main.cap)} in {METRIC_NAMES[results.main_metric]}. Returns are taken off, and "
        "postage and the like are left out."
    )


def _cells(result: MetricResult | None) -> list[str]:
    if result is None:
        return ["-"] * 4
    lift = "-" if result.lift is None else f"{result.lift:+.1%}"
    interval = "{:+.1%} to {:+.1%}".format(*result.lift_interval) if result.lift_interval else "-"
    return [f"{result.treatment:,.2f}", f"{result.control:,.2f}", lift, interval]


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value.is_integer() else f"{value:,.2f}"


def _verdict(results: Results) -> str:
    name, main = METRIC_NAMES[results.main_metric], results.metrics[results.main_metric]
    likely = "The true lift is very likely between {:+.1%} and {:+.1%}."
    interval = likely.format(*main.lift_interval) if main and main.lift_interval else ""
    if results.verdict == "unclear" or main is None:
        return (
            f"Verdict: no clear difference in {name}. The groups differ by no more than chance could explain, which "
            f"does not show that the recommendations do nothing. {interval}"
        )
    rival = "nothing" if results.experiment.control == "nothing" else "a list of each customer's most bought products"
    size = "" if main.lift is None else f"{abs(main.lift):.1%} "
    direction = "higher" if results.verdict == "more" else "lower"
    customers = results.groups["treatment"].customers
    low, high = sorted(abs(bound) * customers for bound in main.difference_interval)
    return (
        f"Verdict: the recommendations sell {results.verdict} than showing {rival}. With them, {name} per customer "
        f"came out {size}{direction}. {interval} Over the {counted(customers, 'customer')} who got them, that is a "
        f"difference in {name} of about {abs(main.difference) * customers:,.0f} ({low:,.0f} to {high:,.0f})."
    )


def _why_no_verdict(results: Results) -> str:
    end, last_order = f"{results.experiment.planned_end:%Y-%m-%d at %H:%M %Z}", results.last_order_at
    match results.no_verdict_because:
        case "running":
            return f" yet: it runs until {end}. Early figures swing by chance, so do not act on them."
        case "stopped early":
            return (
                f": it was stopped before its planned end on {end}. A result can look good or bad by chance at the "
                "moment of stopping, so these figures prove nothing."
            )
        case "orders missing":
            latest = (
                f"the latest order is of {last_order:%Y-%m-%d at %H:%M}" if last_order else "no order has a real date"
            )
            return f" yet: it ended on {end}, but {latest}. Import or send the orders up to now, and ask again."
        case "uneven split":
            return (
                ": the groups are not of the planned sizes, so they may differ in more than what they were shown. "
                "Look for anything that erases customers, or sends their orders, by their group."
            )
        case _:
            return f": too few customers ordered. It needs about {MIN_BUYERS} in each group."


def _warnings(results: Results) -> list[str]:
    warnings = []
    if results.gap_in_orders:
        gap = "There is no order between {:%Y-%m-%d} and {:%Y-%m-%d}.".format(*results.gap_in_orders)
        warnings.append(f"Warning: {gap} Unless the shop was closed, import the missing orders and ask again.")
    if results.main_metric != "revenue":
        warnings.append("Most products have no price, so the number of orders decides in place of revenue.")
    elif results.unpriced_share >= _NOTABLE_UNPRICED_SHARE:
        warnings.append(f"{results.unpriced_share:.0%} of the order lines have no price, and add nothing to revenue.")
    return warnings
