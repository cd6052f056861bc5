"""Between datetimes and the engine's times: microseconds since 1970, and the shop's UTC offset."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND, _MINUTE = timedelta(microseconds=1), timedelta(minutes=1)


def to_engine_time(moment: datetime | None, zone: tzinfo) -> tuple[int, int]:
    """None is now, and a datetime without an offset is on the shop's clock."""
    if moment is None:
        local = datetime.now(zone)
    else:
        local = moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    return (local - _EPOCH) // _MICROSECOND, (local.utcoffset() or timedelta()) // _MINUTE


def to_datetime(time: int, offset: int = 0) -> datetime:
    return (_EPOCH + time * _MICROSECOND).astimezone(timezone(offset * _MINUTE))


def now() -> int:
    return to_engine_time(None, UTC)[0]
