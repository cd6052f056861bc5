"""The `experiment` commands: start, report and stop."""

import json

from buyagain.errors import InputError, NotFoundError
from buyagain.schemas import Control
from buyagain.settings import Settings
from buyagain.store import experiments
from buyagain.store.database import Database
from buyagain.store.opening import open_database
from buyagain_cli.output import experiment_plans, experiment_results, notices
from buyagain_training.experiments.planning import plan_experiment
from buyagain_training.experiments.results import measure_experiment, schedule_of
from buyagain_training.experiments.sales import read_sales

_MIN_SHARE, _MAX_SHARE = 0.01, 0.99


def parse_share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not _MIN_SHARE <= share <= _MAX_SHARE:
        raise InputError(f"--share must be from {_MIN_SHARE:.0%} to {_MAX_SHARE:.0%}, written as 20% or as 0.2")
    return share


def start(settings: Settings, share: float, control: Control, weeks: int, dry_run: bool, as_json: bool) -> None:
    with open_database(settings.database_url) as database:
        if not dry_run:
            experiments.refuse_if_running(experiments.find_experiment(database))
        shop, stale_since = database.shop(), notices.stale_data_end(database)
        plan = plan_experiment(read_sales(database), share, weeks)
        if not as_json:
            experiment_plans.print_plan(plan, shop.calendar in ("dates", None), stale_since)
        started = None if dry_run else experiments.start_experiment(database, share, control, weeks)
    schedule = schedule_of(started, shop.zone) if started else None
    if as_json:
        about = {"experiment": schedule and schedule.model_dump(mode="json")}
        print(json.dumps(about | plan.model_dump(mode="json"), indent=2))
    else:
        experiment_plans.print_start(schedule)


def report(settings: Settings, number: int | None, as_json: bool) -> None:
    with open_database(settings.database_url) as database:
        experiment = _find(database, number)
        results = measure_experiment(read_sales(database), experiment, database.shop().zone)
    explained = experiment_results.explained(results)
    if as_json:
        print(explained.model_dump_json(indent=2))
    else:
        experiment_results.print_report(explained)


def stop(settings: Settings) -> None:
    with open_database(settings.database_url, may_be_empty=True) as database:
        stopped = experiments.stop_experiment(database)
        schedule = schedule_of(stopped or _find(database, None), database.shop().zone)
    if stopped:
        print(f"Stopped experiment {schedule.number}. Every customer gets the recommendations again.")
        print(f"It was planned until {schedule.planned_end:%Y-%m-%d %H:%M}, so its report will give no verdict.")
    else:
        end = schedule.stopped_at or schedule.planned_end
        print(f"Experiment {schedule.number} ended on {end:%Y-%m-%d}, and nobody is held back.")


def _find(database: Database, number: int | None) -> experiments.Experiment:
    if experiment := experiments.find_experiment(database, number):
        return experiment
    if latest := experiments.find_experiment(database):
        raise NotFoundError(f"there is no experiment {number}. The latest is {latest.number}.")
    raise NotFoundError("there has been no experiment. Start one with `buyagain experiment start`.")
