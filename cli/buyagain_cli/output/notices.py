"""The notices about the data that `train` and `serve` print."""

from datetime import UTC, datetime, timedelta

from buyagain.bundle.manifest import DataTraits
from buyagain.clock import now, to_datetime
from buyagain.engine.history import DAY
from buyagain.engine.reorder.columns import Clock
from buyagain.store.database import Database
from buyagain.store.experiments import Experiment
from buyagain_cli.output.words import percent

_STALE_AFTER = 30 * DAY


def stale_data_end(database: Database) -> datetime | None:
    """Returns the time of the last order if it was long ago, and None otherwise."""
    if database.shop().calendar == "sequence":  # Such orders have no real dates.
        return None
    threshold = now() - _STALE_AFTER
    last_order_time = database.last_order_time(threshold)
    if last_order_time is None or last_order_time > threshold:
        return None
    return to_datetime(last_order_time)


def stale_data_notice(end: datetime) -> str:
    return (
        f"Note: the orders end on {end:%Y-%m-%d}, {(datetime.now(UTC) - end).days:,} days ago, so a prediction for "
        "now takes every customer to have been away that long. "
        f"Import newer orders, or ask with at={end + timedelta(days=1):%Y-%m-%d}."
    )


def experiment_notice(experiment: Experiment) -> str:
    """Says what a running experiment has done to an export."""
    effect = "are left out" if experiment.control == "nothing" else "have their most bought products"
    return f"Experiment {experiment.number} holds back {percent(experiment.share)} of the customers. They {effect}."


def missing_traits(traits: DataTraits) -> list[str]:
    """Names the kinds of information that the orders lack."""
    is_present = {
        "dates": traits.clock >= Clock.days,
        "time of day": traits.clock >= Clock.hours,
        "categories": traits.categories,
        "departments": traits.departments,
        "quantities": traits.quantities,
        "prices": traits.prices,
    }
    return [name for name, present in is_present.items() if not present]
