"""Dates and times as a file writes them, to what the clock on the wall showed."""

from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain import clock
from buyagain.engine.history import DAY, HOUR, SECOND
from buyagain.engine.kernel import Longs
from buyagain.vocabulary.lexicon import read_data
from buyagain_training.ingest.parsing.columns import Column
from buyagain_training.ingest.questions import OpenQuestionsError, Question, examples

UNREADABLE = np.iinfo(np.int64).max
NO_OFFSET = np.iinfo(np.int16).max

_WORDS = read_data(Path(__file__).with_suffix(".toml"))
_MONTHS = {name: number for number, names in enumerate(_WORDS["months"], 1) for name in names.split()}
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "aest": 10, "aedt": 11, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_WEEKDAY = rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|{'|'.join(_WORDS['weekdays'].split())})(?:-feira)?\.?,? +"
_PART, _BETWEEN = r"\d{1,4}|[a-z]{3,9}", r"(?:st|nd|rd|th)?[-/., ]+"
_DATE = rf"^(?P<a>{_PART}){_BETWEEN}(?P<b>{_PART}){_BETWEEN}(?P<c>\d{{1,4}})\.?(?:(?:t|,? at |[ ,]+)(?P<clock>.+))?$"
_CLOCK = (
    r"^(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)? *(?:(?P<half>[ap])\.?m\.?)? *"
    r"(?P<zone>[a-z]{1,5})? *(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)
_RESPELT = {
    r"^((?:19|20)\d\d)-?(\d\d)-?(\d\d)[t ]?(\d\d)(\d\d)(\d\d)(z?)$": "$1-$2-$3 $4:$5:$6$7",  # 20240113100500
    r"^(\d\d?)([a-z]{3})(\d{4}|\d\d):?": "$1 $2 $3 ",  # 13jan2024
    r"^([a-z]{3}) +(\d\d?) (\d\d:.+) (\d{4})$": "$1 $2 $4 $3",  # jan 13 10:00:00 2024
    " +$": "",
}
_ALL_SHORT = r"^(\d\d)[-/.]\d\d[-/.](\d\d)\b"
_EXCEL_1970 = 25_569  # Excel counts days from 30 December 1899
_EARLIEST, _LATEST = -70 * 365 * DAY, 230 * 365 * DAY


class WallTimes(NamedTuple):
    times: Longs  # by row: microseconds since 1970 on that clock, or `UNREADABLE`
    offsets: NDArray[np.int16]  # by row: minutes ahead of UTC, or `NO_OFFSET`


class DateFormat(NamedTuple):
    """None where nothing has said."""

    day_first: bool | None = None
    year_first: bool | None = None
    first_day: str | None = None  # The date of day 1, where days are numbered.


def are_dates(values: pl.Series) -> pl.Series:
    """By value, whether it can be read as a date in any format."""
    return as_days(values).is_not_null()


def as_days(values: pl.Series) -> pl.Series:
    """A quick reading, to judge a column by: each value's midnight, or null."""
    parsed = _parse_dates(values)
    return parsed["day_first"].fill_null(parsed["month_first"])


def read_times(
    dates: Column, clocks: Column | None, given: DateFormat, remembered: DateFormat
) -> tuple[WallTimes, DateFormat]:
    """The `remembered` format counts where the dates themselves do not tell. Also gives the format that was used."""
    first_day = given.first_day or remembered.first_day
    dates = Column(dates.codes, _from_day_numbers(dates.values, first_day))
    year_first = given.year_first or (given.day_first is None and remembered.year_first) or None
    if year_first:
        dates = Column(dates.codes, dates.values.str.replace(_ALL_SHORT, "20$0"))
    elif given.day_first is None and remembered.day_first is None:
        _check_year_is_last(dates.values)
    parsed = dates.parsed(_parse_dates)
    day_first = (
        _is_day_first(parsed, dates.values, remembered.day_first) if given.day_first is None else given.day_first
    )
    days = parsed["month_first" if day_first is False else "day_first"]
    times = (days + parsed["clock"]).fill_null(UNREADABLE).to_numpy()[dates.codes]
    offsets = parsed["offset"].fill_null(NO_OFFSET).to_numpy()[dates.codes]
    if clocks:  # it counts where the date has no time of its own
        apart = Column(clocks.codes, _with_colons(clocks.values)).parsed(_parse_clocks)
        rows = np.flatnonzero(
            ((parsed["clock"] == 0) & days.is_not_null()).fill_null(False).to_numpy()[dates.codes] & (clocks.codes > 0)
        )
        time_of_day = apart["clock"].fill_null(-1).to_numpy()[clocks.codes[rows]]
        times[rows] = np.where(time_of_day < 0, UNREADABLE, times[rows] + time_of_day)
        offsets[rows] = np.minimum(offsets[rows], apart["offset"].fill_null(NO_OFFSET).to_numpy()[clocks.codes[rows]])
    if not clocks and (parsed["clock"] == 0).all() and (parsed["offset"] == 0).all():
        offsets[:] = NO_OFFSET  # plain dates, which a program has written as midnight UTC
    return WallTimes(times, offsets), DateFormat(day_first, year_first, first_day)


def _from_day_numbers(values: pl.Series, first_day: str | None) -> pl.Series:
    """Some data sets number their days from the first, to hide the dates."""
    numbers = values.str.extract(r"^(\d{1,4})(?:\.0)?$").cast(pl.Int32)
    if not numbers.count() or numbers.count() < values.count():
        return values
    if not first_day:
        text = (
            f"the dates are numbers such as {examples(values.drop_nulls())}. If they count days, give the date of day "
            "1 as --first-day 2025-01-31. Any past date keeps the gaps, and the true one keeps the weekdays too. "
            "If they do not, name another column with --column date=NAME."
        )
        # With this one, the last day was yesterday.
        likely = clock.to_datetime(clock.now() - max(numbers.drop_nulls()) * DAY).date()
        raise OpenQuestionsError(Question(text, ["--first-day", likely.isoformat()]))
    day_zero = (date.fromisoformat(first_day) - date(1970, 1, 2)).days
    return (numbers + day_zero).cast(pl.Date).cast(pl.String)


def _check_year_is_last(values: pl.Series) -> None:
    """Years vary less than days do."""
    short = values.filter(values.str.contains(_ALL_SHORT))
    firsts, lasts = short.str.extract(_ALL_SHORT, 1), short.str.extract(_ALL_SHORT, 2)
    if firsts.n_unique() < lasts.n_unique() and (lasts <= "31").all():
        text = f"dates such as {short[0]} may have the year first. Give --year-first, --day-first or --month-first."
        raise OpenQuestionsError(Question(text, ["--year-first"]))


def _is_day_first(parsed: pl.DataFrame, values: pl.Series, remembered: bool | None) -> bool | None:
    """None where it makes no difference, and nothing has said."""
    as_day, as_month = parsed["day_first"], parsed["month_first"]
    only_day = values.filter(as_day.is_not_null() & as_month.is_null())
    only_month = values.filter(as_month.is_not_null() & as_day.is_null())
    either = values.filter((as_day != as_month).fill_null(False))
    if len(only_day) and len(only_month):
        if remembered is (len(only_day) > len(only_month)):
            return remembered
        text = (
            f"the dates are mixed: {only_day[0]} has the day first, and {only_month[0]} the month. "
            "Give --day-first or --month-first, and the rows that do not fit are left out."
        )
        raise OpenQuestionsError(
            Question(text, ["--day-first" if len(only_day) > len(only_month) else "--month-first"])
        )
    if len(only_day) or len(only_month):
        return bool(len(only_day))
    if len(either) and remembered is None:
        text = f"dates such as {either[0]} could have the day or the month first. Give --day-first or --month-first."
        # An export's dates are more likely to lie close together than to be spread over the year.
        day_span, month_span = (np.ptp(days.drop_nulls().to_numpy()) for days in (as_day, as_month))
        raise OpenQuestionsError(Question(text, ["--day-first" if day_span <= month_span else "--month-first"]))
    return remembered


def _spelt_plainly(values: pl.Series) -> pl.Series:
    """In lower case, without accents or a weekday, and with other languages' small words as English has them."""
    text = values.str.normalize("NFKC").str.to_lowercase()
    if not text.str.contains(r"[\p{L}&&[^tz]]").any():
        return text
    for pattern, usual in _WORDS["respelt"].items():
        text = text.str.replace_all(pattern, usual)
    return text.str.normalize("NFKD").str.replace_all(r"\p{Mn}", "").str.replace(_WEEKDAY, "")


def _parse_dates(values: pl.Series) -> pl.DataFrame:
    """Midnight if the day comes first, and if the month does; the time of day; and the offset."""
    text = _spelt_plainly(values).str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:\.0)?($|[t ])", "$1-$2-$3$4")
    for odd, usual in _RESPELT.items():
        text = text.str.replace(odd, usual)
    parts = text.str.extract_groups(_DATE).struct.unnest()
    a, b, c = (
        pl.coalesce(
            pl.col(p).cast(pl.Int32, strict=False),
            *(pl.col(p).str.head(letters).replace_strict(_MONTHS, default=None) for letters in (4, 3)),
        )
        for p in "abc"
    )
    year = pl.when(pl.col("c").str.len_bytes() == 2).then(c + pl.when(c < 70).then(2000).otherwise(1900)).otherwise(c)
    year_first, named = pl.col("a").str.contains(r"^\d{4}$"), {p: pl.col(p).str.contains("^[a-z]") for p in "ab"}

    def midnight(day_first: bool) -> pl.Expr:
        month_is_a = ~year_first & (named["a"] | (~named["b"] & (not day_first)))
        day = pl.when(year_first).then(c).when(month_is_a).then(b).otherwise(a)
        iso = pl.format(
            "{}-{}-{}", pl.when(year_first).then(a).otherwise(year), pl.when(month_is_a).then(a).otherwise(b), day
        )
        time = pl.coalesce(
            iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64) * DAY, pl.col("counted") // DAY * DAY
        )
        return pl.when(time.is_between(_EARLIEST, _LATEST)).then(time)

    clocks = _parse_clocks(parts["clock"].fill_null("0"))
    return parts.with_columns(clocks["offset"], clocks["clock"], *_counted(text)).select(
        day_first=midnight(True),
        month_first=midnight(False),
        clock=pl.coalesce(pl.col("counted") % DAY, "clock"),
        offset=pl.when("unix").then(pl.lit(0, pl.Int16)).otherwise("offset"),
    )


def _counted(text: pl.Series) -> pl.DataFrame:
    """Dates as plain numbers: Excel's days, or Unix seconds, milliseconds or microseconds. Their ranges do not meet."""
    number = pl.first().str.replace(",", ".").cast(pl.Float64, strict=False)
    seconds = (
        pl.when(number.is_between(30_000, 70_000)).then(((number - _EXCEL_1970) * 86_400).round())
        .when(number.is_between(5e8, 4e9)).then(number)
        .when(number.is_between(5e11, 4e12)).then(number / 1e3)
        .when(number.is_between(5e14, 4e15)).then(number / 1e6)
    )  # fmt: skip
    return text.to_frame().select(counted=(seconds * SECOND).round().cast(pl.Int64), unix=number.is_between(5e8, 4e15))


def _with_colons(values: pl.Series) -> pl.Series:
    """A till may write 835 for 08:35, and a spreadsheet a share of the day, or a date in front of the time."""
    text = _spelt_plainly(values).str.replace(r"^\d{4}-\d\d-\d\d[t ]", "").str.replace(r"^(\d+)\.0$", "$1")
    cell, digits = pl.first(), max(map(len, text.filter(text.str.contains(r"^\d+$"))), default=0)
    padded = cell.str.zfill(digits + digits % 2).str.replace_all(r"(\d\d)", ":$1").str.slice(1)
    share = (cell.str.replace(",", ".").cast(pl.Float64, strict=False) * 86_400).round().cast(pl.Int64, strict=False)
    of_day = pl.from_epoch(share.clip(0, 86_399)).dt.to_string("%H:%M:%S")
    usual = (
        pl.when(cell.str.contains(r"^\d+$"))
        .then(padded)
        .when(cell.str.contains(r"^0[.,](\d|\d{3,}|[27]5)$"))
        .then(of_day)
    )
    return text.to_frame().select(usual.otherwise(cell)).to_series()


def _parse_clocks(text: pl.Series) -> pl.DataFrame:
    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    hour = (
        pl.when(pl.col("half").is_null())
        .then(number("hour"))
        .otherwise(number("hour") % 12 + 12 * (pl.col("half") == "p"))
    )
    zone = pl.col("zone").replace_strict(_ZONES, default=None) * 60
    given = (number("hours") * 60 + number("minutes")) * pl.col("sign").replace_strict({"+": 1, "-": -1}, default=None)
    valid = (number("hour") < 24) & (number("minute") < 60) & (number("second") < 61) & (number("hours") < 15)
    valid &= pl.col("hour").is_not_null()  # with an abbreviation that we do not know, it is the shop's own clock
    time_of_day = hour * HOUR + (number("minute") * 60 + number("second")) * SECOND
    return (
        text.str.extract_groups(_CLOCK)
        .struct.unnest()
        .select(
            clock=pl.when(valid).then(time_of_day.round().cast(pl.Int64)),
            offset=pl.when(valid).then(pl.coalesce(given, zone).cast(pl.Int16)),
        )
    )
