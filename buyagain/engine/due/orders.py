"""Builds the rows of the order model, which says whether a customer's next order falls in each interval."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.due.columns import ORDER_EDGES, OrderFeature
from buyagain.engine.history import DAY, MINUTE, Orders, local_day, weekday_and_hour
from buyagain.engine.kernel import Doubles, Floats, Longs, kernel
from buyagain.engine.reorder.customer_features import UNKNOWN

_FEATURE_COUNT = len(OrderFeature)
_MAX_LOG_ODDS = 15.0
_USUAL_GAPS, _HAZARD_GAPS = 10, 30  # How many of the latest gaps give the usual gap, and `gap_odds`.
_PRIOR_GAPS = 3.0
_YEAR = 364  # In whole weeks, so that the same day last year is the same weekday.
_MONTH = 365.25 / 12
_MIN_BASELINE_DAYS, _MAX_BASELINE_DAYS = 56, 180
_PRIOR_ORDERS = 50.0  # This keeps a small shop's chance fluctuations from passing for seasons.
_MAX_SEASON = 0.8  # On a log scale.


class Population(NamedTuple):
    """What is known of the shop's customers as a whole.

    The first four are the parameters of MBG/NBD (Batislam, Denizel and Filiztekin, 2007). A customer visits at a rate
    from Gamma(r, alpha), and after each visit leaves for good with a probability from Beta(a, b).
    """

    r: float
    alpha: float
    a: float
    b: float
    usual_gap: float  # The median of the customers' own mean gaps.
    first_day: int  # In days since 1970.
    visits_before: Doubles  # For each day from `first_day` on, the shop's visits before it.


class Visits(NamedTuple):
    """A customer's orders, with those of one day joined. The oldest comes first."""

    days: Longs  # On the shop's calendar, in days since 1970.
    ages: Doubles  # The days from the visit's last order to the request.
    sizes: Doubles
    spends: Doubles


@kernel
def visits_of(orders: Orders, at: int) -> Visits:
    days = np.empty(len(orders.times), np.int64)
    ages, sizes, spends = np.zeros(len(days)), np.zeros(len(days)), np.zeros(len(days))
    last = -1
    for order in range(len(days)):
        day = local_day(orders.times[order], orders.offsets[order])
        if last < 0 or day > days[last]:
            last += 1
            days[last] = day
        ages[last] = (at - orders.times[order]) / DAY
        for line in range(orders.starts[order], orders.starts[order + 1]):
            sizes[last] += 1
            if orders.prices[line] > 0:
                spends[last] += orders.prices[line] * orders.quantities[line]
    return Visits(days[: last + 1], ages[: last + 1], sizes[: last + 1], spends[: last + 1])


@kernel
def order_rows(orders: Orders, at: int, offset: int, population: Population) -> Floats:
    """Returns a row for each interval of `ORDER_EDGES`. There must be an order, and all must be before `at`."""
    visits = visits_of(orders, at)
    x = np.zeros((len(ORDER_EDGES) - 1, _FEATURE_COUNT), np.float32)
    _fill_customer_columns(x[0], visits, population)
    for interval in range(1, len(x)):
        for column in range(_FEATURE_COUNT):
            x[interval, column] = x[0, column]
    _fill_odds_columns(x, visits, population)
    _fill_calendar_columns(x, visits, (at + offset * MINUTE) / DAY, population)
    return x


@kernel
def _fill_customer_columns(row: Floats, visits: Visits, population: Population) -> None:
    days, ages, sizes, spends = visits
    count = len(days)
    size = spend = year_spend = visits_in_week = stock = 0.0
    for visit in range(count):
        size += sizes[visit]
        spend += spends[visit]
        year_spend += spends[visit] * (ages[visit] - ages[-1] < 365)
        weight = np.exp(-ages[visit] / 7)
        visits_in_week += weight
        stock += weight * sizes[visit]

    # The shop's usual gap counts as one more of theirs, so that two visits in a row do not make a daily habit.
    gap_count = min(count - 1, _USUAL_GAPS)
    sorted_gaps = np.full(gap_count + 1, population.usual_gap)
    longest = total = squares = 0.0
    for number in range(1, gap_count + 1):
        gap = days[count - number] - days[count - number - 1]
        longest, total, squares = max(longest, gap), total + gap, squares + gap * gap
        position = number
        while position and sorted_gaps[position - 1] > gap:
            sorted_gaps[position] = sorted_gaps[position - 1]
            position -= 1
        sorted_gaps[position] = gap

    row[OrderFeature.constant] = 1
    row[OrderFeature.one_visit] = count == 1
    row[OrderFeature.visits] = count
    row[OrderFeature.tenure] = ages[0]
    row[OrderFeature.days_since] = ages[-1]
    row[OrderFeature.usual_gap] = (sorted_gaps[gap_count // 2] + sorted_gaps[(gap_count + 1) // 2]) / 2
    row[OrderFeature.longest_gap] = longest
    row[OrderFeature.last_gap] = days[-1] - days[-2] if gap_count else UNKNOWN
    row[OrderFeature.gap_spread] = spread(gap_count, total, squares) if gap_count > 1 else UNKNOWN
    row[OrderFeature.visits_in_week] = visits_in_week
    row[OrderFeature.last_size] = sizes[-1]
    row[OrderFeature.last_size_ratio] = sizes[-1] * count / size
    row[OrderFeature.mean_size] = size / count
    row[OrderFeature.stock] = stock * count / size
    row[OrderFeature.mean_spend] = spend / count
    row[OrderFeature.year_spend] = year_spend


@kernel
def spread(count: float, total: float, squares: float) -> float:
    """Returns the standard deviation over the mean, of numbers with that sum and that sum of squares."""
    return float(np.sqrt(max(count * squares / (total * total) - 1, 0)))


@kernel
def _fill_odds_columns(x: Floats, visits: Visits, population: Population) -> None:
    r, alpha, ages = population.r, population.alpha, visits.ages
    repeats, tenure, days_since = len(ages) - 1, ages[0], ages[-1]
    silence = (r + repeats) * np.log((alpha + tenure) / (alpha + tenure - days_since))
    alive = 1 / (1 + population.a / (population.b + repeats) * np.exp(min(silence, 50)))

    # These are the Gamma posteriors of their rate, if visits fade from memory over 30 days or over 120.
    month_shape = season_shape = r
    for age in ages[1:]:
        month_shape += np.exp(-age / 30)
        season_shape += np.exp(-age / 120)
    month_days = alpha - 30 * np.expm1(-tenure / 30)
    season_days = alpha - 120 * np.expm1(-tenure / 120)

    for interval in range(len(x)):
        start, end = ORDER_EDGES[interval], ORDER_EDGES[interval + 1]
        lifetime_odds = _log_odds_of_visit(alive, r + repeats, alpha + tenure, start, end)
        reached, ended = _PRIOR_GAPS, _PRIOR_GAPS / (1 + np.exp(-lifetime_odds))
        for visit in range(max(len(ages) - _HAZARD_GAPS, 1), len(ages)):
            days_left = ages[visit - 1] - ages[visit] - days_since
            reached += days_left >= start
            ended += start <= days_left < end

        row = x[interval]
        row[OrderFeature.lifetime_odds] = lifetime_odds
        row[OrderFeature.month_odds] = _log_odds_of_visit(1.0, month_shape, month_days, start, end)
        row[OrderFeature.season_odds] = _log_odds_of_visit(1.0, season_shape, season_days, start, end)
        row[OrderFeature.gap_odds] = np.log(ended / (reached - ended))
        row[OrderFeature.log_start] = np.log1p(start)
        row[OrderFeature.alive] = alive
        row[OrderFeature.trend] = (month_shape / month_days) / (season_shape / season_days)
        row[OrderFeature.overdue] = (days_since + (start + end) / 2) / row[OrderFeature.usual_gap]


@kernel
def _log_odds_of_visit(alive: float, shape: float, days: float, start: float, end: float) -> float:
    """For a visit by `end`, given none by `start`. If they are alive, their rate is from Gamma(shape, days)."""
    waiting_at_start = alive * (days / (days + start)) ** shape
    waiting_at_end = alive * (days / (days + end)) ** shape
    odds = (waiting_at_start - waiting_at_end + 1e-300) / (1 - alive + waiting_at_end + 1e-300)
    return float(min(max(np.log(odds), -_MAX_LOG_ODDS), _MAX_LOG_ODDS))


@kernel
def _fill_calendar_columns(x: Floats, visits: Visits, now: float, population: Population) -> None:
    """`now` is the time of the request on the shop's clock, in days since 1970."""
    days, count = visits.days, len(visits.days)
    by_weekday = np.ones(7)  # Each starts with one imagined visit.
    month_cosines = month_sines = 0.0
    for day in days:
        by_weekday[day % 7] += 1
        month_cosines += np.cos(2 * np.pi * (day + 0.5) / _MONTH)
        month_sines += np.sin(2 * np.pi * (day + 0.5) / _MONTH)

    for interval in range(len(x)):
        start, end = now + ORDER_EDGES[interval], now + ORDER_EDGES[interval + 1]
        length, middle, row = int(ORDER_EDGES[interval + 1] - ORDER_EDGES[interval]), (start + end) / 2, x[interval]
        row[OrderFeature.weekday], row[OrderFeature.weekday_lift] = UNKNOWN, 1
        if length < 7:
            first_day, on_these_days = int(np.floor(start + 0.5)), 0.0
            for day in range(first_day, first_day + length):
                on_these_days += by_weekday[day % 7]
            row[OrderFeature.weekday] = weekday_and_hour(first_day * DAY, 0)[0]
            row[OrderFeature.weekday_lift] = (on_these_days / length) / ((count + 7) / 7)
        if length < 15:
            angle = 2 * np.pi * middle / _MONTH
            row[OrderFeature.month_lift] = (month_cosines * np.cos(angle) + month_sines * np.sin(angle)) / (count + 5)

        if days[0] > end - _YEAR + 14:
            row[OrderFeature.visits_last_year] = UNKNOWN
        else:
            for day in days:
                row[OrderFeature.visits_last_year] += start - 14 <= day + _YEAR <= end + 14
        row[OrderFeature.shop_season] = _shop_season(population, now, start, end)


@kernel
def _shop_season(population: Population, now: float, start: float, end: float) -> float:
    """Returns how much busier the shop was in this interval last year than in the months before, as a log ratio."""
    visits_before, origin = population.visits_before, population.first_day + _YEAR
    today = int(np.floor(now)) - origin
    # A short interval is widened to a week, so that it has every weekday.
    margin = max(7 - (end - start), 0) / 2
    first, last = int(np.floor(start - margin + 0.5)) - origin, int(np.floor(end + margin + 0.5)) - origin
    if today < _MIN_BASELINE_DAYS or last >= len(visits_before):
        return 0.0
    baseline_days = min(today, _MAX_BASELINE_DAYS)
    expected = (visits_before[today] - visits_before[today - baseline_days]) * (last - first) / baseline_days
    actual = visits_before[last] - visits_before[first]
    return float(min(max(np.log((actual + _PRIOR_ORDERS) / (expected + _PRIOR_ORDERS)), -_MAX_SEASON), _MAX_SEASON))
