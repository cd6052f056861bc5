"""What `experiment start` prints."""

from datetime import datetime

from buyagain.experiment_schemas import Schedule
from buyagain_cli.output.experiment_results import METRIC_NAMES, describe_groups
from buyagain_cli.output.tables import print_table
from buyagain_cli.output.words import counted, percent, print_paragraph
from buyagain_training.experiments.planning import USEFUL_LIFT, Option, Plan
from buyagain_training.experiments.statistics import MIN_BUYERS, POWER


def print_plan(plan: Plan, has_real_dates: bool, stale_since: datetime | None) -> None:
    if any(option.buyers is not None for option in plan.options):
        print_paragraph(
            f"With {percent(plan.chosen.share)} of {counted(plan.customers, 'customer')} held back, and going by the "
            f"shop's latest weeks, these are the smallest lifts in {METRIC_NAMES[plan.metric]} per customer that an "
            f"experiment would detect {percent(POWER)} of the time."
        )
        rows = {counted(option.weeks, "week"): _cells(option) for option in plan.options}
        print_table("length", ["customers ordering", "smallest lift"], rows)
    print_paragraph(_outlook(plan))
    if plan.metric != "revenue":
        print_paragraph("Most products have no price, so the number of orders decides in place of revenue.")
    if not has_real_dates:
        print_paragraph(
            "The imported orders have no real dates, so only orders that are sent to the API will count. "
            "Without those, the experiment will measure nothing."
        )
    elif stale_since:
        print_paragraph(
            f"The orders end on {stale_since:%Y-%m-%d}, so these figures may be out of date. "
            "The experiment will measure nothing unless new orders are imported or sent."
        )


def print_start(schedule: Schedule | None) -> None:
    if schedule is None:
        print("This was a dry run, so nothing has started.")
        return
    print_paragraph(
        f"Experiment {schedule.number} has started. {describe_groups(schedule)} It ends by itself on "
        f"{schedule.planned_end:%Y-%m-%d at %H:%M %Z}, and `buyagain experiment report` then gives the verdict. "
        "`buyagain experiment stop` ends it early, with none."
    )


def _cells(option: Option) -> list[str]:
    if option.buyers is None:
        return ["-", "too little past"]
    return [f"{option.buyers:,}", "too few" if option.detectable_lift is None else f"{option.detectable_lift:.1%}"]


def _outlook(plan: Plan) -> str:
    chosen, better = plan.chosen, plan.better
    length = counted(chosen.weeks, "week")
    if plan.outlook == "unknown":
        return f"The shop has too few weeks of dated orders to say how small a lift {length} could detect."
    if chosen.detectable_lift is None:
        ability = f"In {length} there would be no verdict, which needs {MIN_BUYERS} customers who order in each group."
    else:
        ability = f"In {length} it can detect a lift of {chosen.detectable_lift:.1%}, and may well miss a smaller one."
    if plan.outlook == "enough":
        return f"This shop is large enough. {ability}"
    if better:
        return (
            f"This shop is too small for the experiment as planned. {ability} To detect {better.detectable_lift:.1%}, "
            f"give --weeks {better.weeks} --share {percent(better.share)}."
        )
    longest = max(option.weeks for option in plan.options if option.buyers is not None)
    return (
        f"This shop is too small for an experiment. {ability} Even with half the customers held back for "
        f"{counted(longest, 'week')}, it cannot count on detecting a lift of {percent(USEFUL_LIFT)}. "
        "Expect no clear answer."
    )
