"""Converts between datetimes and the engine's times: microseconds since 1970, with a UTC offset in minutes."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo

from buyagain.limits import MAX_HOURS_AHEAD

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND, _MINUTE = timedelta(microseconds=1), timedelta(minutes=1)


def to_engine_time(when: datetime | None, zone: tzinfo | None) -> tuple[int, int]:
    """Returns the time and the shop's UTC offset. None means now, and a naive datetime is on the shop's clock.

    If the shop's `zone` is not known, the datetime's own offset is used, or UTC if it has none.
    """
    if when is None:
        local = datetime.now(zone or UTC)
    elif when.tzinfo is None:
        local = when.replace(tzinfo=zone or UTC)
    else:
        local = when.astimezone(zone) if zone else when
    time = (local - _EPOCH) // _MICROSECOND
    offset = (local.utcoffset() or timedelta()) // _MINUTE
    return time, offset


def to_datetime(time: int, offset: int = 0) -> datetime:
    return (_EPOCH + time * _MICROSECOND).astimezone(timezone(offset * _MINUTE))


def now() -> int:
    return to_engine_time(None, UTC)[0]


def latest_possible() -> int:
    """Returns the latest time that an order may have. A later one is taken to be wrongly dated."""
    return now() + timedelta(hours=MAX_HOURS_AHEAD) // _MICROSECOND
