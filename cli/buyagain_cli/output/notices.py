"""What `train` and `serve` point out about the data."""

from datetime import UTC, datetime, timedelta

from buyagain.bundle.manifest import Traits
from buyagain.clock import now, to_datetime
from buyagain.engine.history import DAY
from buyagain.engine.reorder.columns import Clock
from buyagain.store.database import Database

_LONG_AGO = 30 * DAY


def end_of_old_data(database: Database) -> datetime | None:
    """When the orders end, if that was long ago."""
    long_ago = now() - _LONG_AGO
    if database.shop().calendar == "sequence" or (time := database.last_order_time(long_ago)) is None:
        return None
    return None if time > long_ago else to_datetime(time)


def old_data_in_words(end: datetime) -> str:
    return (
        f"Note: the orders end on {end:%Y-%m-%d}, {(datetime.now(UTC) - end).days:,} days ago, so a prediction for "
        "now takes every customer to have been away that long. "
        f"Import newer orders, or ask with at={end + timedelta(days=1):%Y-%m-%d}."
    )


def missing_traits(traits: Traits) -> list[str]:
    has = {
        "dates": traits.clock >= Clock.days,
        "time of day": traits.clock >= Clock.hours,
        "categories": traits.categories,
        "departments": traits.departments,
        "quantities": traits.quantities,
        "prices": traits.prices,
    }
    return [name for name, present in has.items() if not present]
