"""From wall times to instants and the shop's UTC offset, and which time zone the shop is in."""

from datetime import timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from buyagain.clock import now, to_datetime
from buyagain.engine.history import DAY, SECOND
from buyagain.errors import InputError

_MINUTE = 60 * SECOND
_DISPLAY_NAMES = {
    "eastern time (us & canada)": "America/New_York",
    "central time (us & canada)": "America/Chicago",
    "mountain time (us & canada)": "America/Denver",
    "pacific time (us & canada)": "America/Los_Angeles",
    "atlantic time (canada)": "America/Halifax",
    "indiana (east)": "America/Indiana/Indianapolis",
    "arizona": "America/Phoenix",
    "edinburgh": "Europe/London",
    "osaka": "Asia/Tokyo",
    "sapporo": "Asia/Tokyo",
    "wellington": "Pacific/Auckland",
}
# Of several zones that keep the same clock, one of these gives the name.
_LIKELIEST = [*list(_DISPLAY_NAMES.values())[:5], "Europe/London", "Europe/Berlin", "Europe/Athens", "Asia/Kolkata"]
_LIKELIEST += ["Asia/Singapore", "Asia/Tokyo", "Australia/Sydney", "Pacific/Auckland"]


@cache
def _by_name() -> dict[str, str]:
    zones = sorted(zone for zone in available_timezones() if "/" in zone or zone in ("UTC", "GMT"))
    cities = {zone.rpartition("/")[2].replace("_", " ").lower(): zone for zone in zones if not zone.startswith("Etc")}
    return cities | {zone.lower(): zone for zone in zones} | _DISPLAY_NAMES


def zone_named(name: str) -> str:
    """From an IANA name, its city, or the name that a point-of-sale system shows."""
    if zone := _by_name().get(name.lower()):
        return zone
    raise InputError(f"{name!r} is not a time zone that I know. Give --timezone with a name such as Europe/Berlin.")


def local_to_utc(wall: pl.Expr, zone: str) -> pl.Expr:
    """In the hour that the clocks repeat, the first. In the hour that they skip, as if they had not yet."""
    instants = (
        (wall - back)
        .cast(pl.Datetime("us"))
        .dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        .dt.epoch("us")
        + back
        for back in (0, 60 * _MINUTE, DAY)
    )
    return pl.coalesce(instants)


def offset_in(instant: pl.Expr, zone: str) -> pl.Expr:
    wall = instant.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None).dt.epoch("us")
    return (wall - instant) // _MINUTE


def place(orders: pl.DataFrame, given: str | None, stored: str | None) -> tuple[pl.DataFrame, str | None]:
    """Turns `wall`, `offset` and `zone` (the last two may be null) into `placed_at` and `offset`.

    Also gives the shop's zone: the one given, the file's own, or one that fits the file's offsets.
    """
    named = {
        name: given if given and name.lower() not in _by_name() else zone_named(name)
        for name in orders["zone"].drop_nulls().unique()
    }
    orders = orders.with_columns(pl.col("zone").replace(named))
    with_offsets = orders.drop_nulls("offset").select("offset", placed_at=pl.col("wall") - pl.col("offset") * _MINUTE)
    # Times that are all in UTC say nothing of where the shop is.
    own_offsets = bool((with_offsets["offset"] != 0).any())
    in_file = orders["zone"].drop_nulls().filter(~orders["zone"].drop_nulls().is_in(["UTC", "GMT"])).mode().sort()
    zone = (
        given
        or (in_file[0] if len(in_file) else None)
        or (_fitting(with_offsets, stored) if own_offsets else None)
        or stored
    )
    instant = pl.col("wall") - pl.col("offset") * _MINUTE
    for name in set(named.values()):
        instant = pl.coalesce(instant, pl.when(pl.col("zone") == name).then(local_to_utc(pl.col("wall"), name)))
    orders = orders.with_columns(placed_at=pl.coalesce(instant, local_to_utc(pl.col("wall"), zone or "UTC")))
    as_written = (pl.col("wall") - pl.col("placed_at")) // _MINUTE
    keeps_clocks = not given and (own_offsets or len(in_file) or not zone)
    return orders.with_columns(
        offset=as_written if keeps_clocks else offset_in(pl.col("placed_at"), zone or "UTC")
    ), zone


def _fitting(orders: pl.DataFrame, stored: str | None) -> str | None:
    """The stored zone if it had each of these offsets at its time, or else the only zone that had.

    Zones that keep the same clock through the coming year count as one, as Paris and Berlin do.
    """
    # One order a day is enough to tell. In any order, a zone that does not fit soon shows it.
    sample = orders.filter((pl.col("placed_at") // DAY * 10_000 + pl.col("offset")).is_first_distinct())
    facts = [
        (to_datetime(time), timedelta(minutes=offset))
        for offset, time in sample.sample(fraction=1, shuffle=True, seed=0).rows()
    ]

    def fits(name: str) -> bool:
        zone = ZoneInfo(name)
        return all(time.astimezone(zone).utcoffset() == offset for time, offset in facts)

    if stored and fits(stored):
        return stored
    names = list(filter(fits, [*_LIKELIEST, *sorted(set(_by_name().values()))]))
    weeks = [to_datetime(time) for time in range(now(), now() + 372 * DAY, 7 * DAY)]
    clocks = {tuple(time.astimezone(ZoneInfo(name)).utcoffset() for time in weeks) for name in names}
    return names[0] if len(clocks) == 1 else None
