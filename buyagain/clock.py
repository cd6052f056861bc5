"""Between datetimes and the engine's times: microseconds since 1970, and the shop's UTC offset."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo

from buyagain.limits import MAX_HOURS_AHEAD

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND, _MINUTE = timedelta(microseconds=1), timedelta(minutes=1)


def to_engine_time(moment: datetime | None, zone: tzinfo | None) -> tuple[int, int]:
    """None is now, and a datetime without an offset is on the shop's clock.

    Where the shop's zone is not known, a datetime's own offset is the best guess at its clock, and then UTC.
    """
    if moment is None:
        local = datetime.now(zone or UTC)
    elif moment.tzinfo is None:
        local = moment.replace(tzinfo=zone or UTC)
    else:
        local = moment.astimezone(zone) if zone else moment
    return (local - _EPOCH) // _MICROSECOND, (local.utcoffset() or timedelta()) // _MINUTE


def to_datetime(time: int, offset: int = 0) -> datetime:
    return (_EPOCH + time * _MICROSECOND).astimezone(timezone(offset * _MINUTE))


def now() -> int:
    return to_engine_time(None, UTC)[0]


def latest_possible() -> int:
    """An order that is dated after this time is from the future."""
    return now() + timedelta(hours=MAX_HOURS_AHEAD) // _MICROSECOND
