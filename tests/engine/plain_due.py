"""The features of the two hazard models, in plain Python."""

import math
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from statistics import median, pstdev

from tests.engine.plain_history import UNKNOWN, mean, weighted_mean

DAY, YEAR = timedelta(days=1), timedelta(days=364)
EPOCH = date(1970, 1, 1)


def logit(probability):
    return math.log(probability / (1 - probability))


def nearest_midnight(wall_time):
    return (wall_time + DAY / 2).date()


def with_simple(features, weights):
    return features | {"simple": sum(weight * features[name] for name, weight in weights.items())}


def odds_of_visit(alive, shape, days, start, end):
    def no_visit_by(wait):
        return 1 - alive + alive * (days / (days + wait)) ** shape

    visit_between = alive * ((days / (days + start)) ** shape - (days / (days + end)) ** shape)
    return min(max(math.log(visit_between / no_visit_by(end)), -15), 15) if visit_between else -15


def order_features(request, population, start, end):
    """For the interval from `start` to `end` days after the request."""
    by_date = {}
    for order in request.orders:
        by_date.setdefault(order.placed.date(), []).append(order)
    dates, count = list(by_date), len(by_date)
    ages = [(request.at - orders[-1].placed) / DAY for orders in by_date.values()]
    lines = [[line for order in orders for line in order.lines.values()] for orders in by_date.values()]
    sizes = list(map(len, lines))
    spends = [sum(line.quantity * (line.price or 0) for line in visit) for visit in lines]
    gaps = [(later - earlier).days for earlier, later in pairwise(dates)][-10:]
    usual_gap = median([*gaps, population.usual_gap])
    tenure, days_since = ages[0], ages[-1]

    r, alpha, a, b = population[:4]
    silence = ((alpha + tenure) / (alpha + tenure - days_since)) ** (r + count - 1)
    alive = 1 / (1 + a / (b + count - 1) * silence)
    lifetime_odds = odds_of_visit(alive, r + count - 1, alpha + tenure, start, end)

    def faded(days):
        return r + sum(math.exp(-age / days) for age in ages[1:]), alpha + days * (1 - math.exp(-tenure / days))

    def rate(days):
        return faded(days)[0] / faded(days)[1]

    waits = [earlier - later for earlier, later in pairwise(ages)][-30:]
    reached = [wait for wait in waits if wait >= days_since + start]
    ended = [wait for wait in reached if wait < days_since + end]
    return calendar_features(request, population, dates, start, end) | {
        "constant": 1,
        "lifetime_odds": lifetime_odds,
        "month_odds": odds_of_visit(1, *faded(30), start, end),
        "season_odds": odds_of_visit(1, *faded(120), start, end),
        "gap_odds": logit((len(ended) + 3 / (1 + math.exp(-lifetime_odds))) / (len(reached) + 3)),
        "log_start": math.log(1 + start),
        "one_visit": count == 1,
        "visits": count,
        "tenure": tenure,
        "days_since": days_since,
        "alive": alive,
        "usual_gap": usual_gap,
        "longest_gap": max(gaps, default=0),
        "last_gap": gaps[-1] if gaps else UNKNOWN,
        "gap_spread": pstdev(gaps) / mean(gaps) if len(gaps) > 1 else UNKNOWN,
        "overdue": (days_since + (start + end) / 2) / usual_gap,
        "visits_in_week": sum(math.exp(-age / 7) for age in ages),
        "trend": rate(30) / rate(120),
        "last_size": sizes[-1],
        "last_size_ratio": sizes[-1] / mean(sizes),
        "mean_size": mean(sizes),
        "stock": sum(size * math.exp(-age / 7) for size, age in zip(sizes, ages, strict=True)) / mean(sizes),
        "mean_spend": mean(spends),
        "year_spend": sum(spend for spend, age in zip(spends, ages, strict=True) if age < days_since + 365),
    }


def calendar_features(request, population, dates, start, end):
    now = request.at.replace(tzinfo=None)
    first, last, length = now + start * DAY, now + end * DAY, int(end - start)
    middle = first + (last - first) / 2
    midnights = [datetime.combine(day, time()) for day in dates]
    weekdays = [(nearest_midnight(first) + number * DAY).weekday() for number in range(length)]
    on_weekdays = sum(day.weekday() in weekdays for day in dates)
    in_step = sum(math.cos(2 * math.pi * ((middle - day) / DAY - 0.5) / (365.25 / 12)) for day in midnights)
    last_year = sum(first - 14 * DAY <= day + YEAR <= last + 14 * DAY for day in midnights)
    return {
        "weekday": weekdays[0] if length < 7 else UNKNOWN,
        "weekday_lift": (on_weekdays + length) / length / ((len(dates) + 7) / 7) if length < 7 else 1,
        "month_lift": in_step / (len(dates) + 5) if length < 15 else 0,
        "visits_last_year": last_year if midnights[0] + YEAR <= last + 14 * DAY else UNKNOWN,
        "shop_season": shop_season(population, now, min(first, middle - 3.5 * DAY), max(last, middle + 3.5 * DAY)),
    }


def shop_season(population, now, first, last):
    opened = EPOCH + population.first_day * DAY
    daily = [after - before for before, after in pairwise(population.visits_before)]

    def position_last_year(day):
        return (day - YEAR - opened).days

    today = position_last_year(now.date())
    start, end = position_last_year(nearest_midnight(first)), position_last_year(nearest_midnight(last))
    if today < 56 or end > len(daily):
        return 0
    expected = mean(daily[max(today - 180, 0) : today]) * (end - start)
    return min(max(math.log((sum(daily[start:end]) + 50) / (expected + 50)), -0.8), 0.8)


def product_features(request, customer, order_hazard, start, end, count):
    """Returns the shortlist's features by product. `order_hazard` is cumulative, at `end`."""
    orders = request.orders
    ages = [(request.at - order.placed) / DAY for order in orders]
    items = list(dict.fromkeys(item for order in orders for item in order.lines))
    held = {item: [number for number, order in enumerate(orders) if item in order.lines] for item in items}
    tenure, everything = ages[0], range(len(orders))

    def by_orders(numbers, scale):
        return sum(math.exp(-(len(orders) - 1 - number) / scale) for number in numbers)

    def rate(numbers, days, extra=0):
        purchases = sum(math.exp(-ages[number] / days) for number in numbers)
        return (purchases + extra) / (14 + days * (1 - math.exp(-tenure / days)))

    def features(item):
        own, statistics = held[item], item.statistics
        gaps = [gap.days for a, b in pairwise(own) if (gap := orders[b].placed.date() - orders[a].placed.date())]
        weights = [0.8**back for back in reversed(range(len(gaps)))]
        recent_gap = weighted_mean(gaps, weights)
        deviation = abs(weighted_mean([(gap - recent_gap) ** 2 for gap in gaps], weights)) ** 0.5
        quantities = [orders[number].lines[item].quantity for number in own]
        in_aisle = [number for other in items if other.aisle == item.aisle for number in held[other]]
        weeks = sum(math.exp(-week / 12) for week in {1 + ages[number] // 7 for number in own})
        copied = ["product_popularity", "product_trend", "product_second_rate", "product_pull", "product_gap"]
        return {name: statistics[name] for name in copied} | {
            "constant": 1,
            "log_length": math.log(end - start),
            "log_start": math.log(1 + start),
            "log_order_rate": math.log(order_hazard / end),
            "log_share": math.log((by_orders(own, 20) + 0.01) / (by_orders(everything, 20) + 1)),
            "log_rate": math.log(rate(own, 90, 0.01)),
            "log_purchases": math.log(len(own)),
            "log_repeat_rate": math.log(statistics["product_chance_rate"] + 0.001),
            "orders": len(orders),
            "customer_days_since": customer["days_since"],
            "customer_gap": customer["usual_gap"],
            "mean_size": customer["mean_size"],
            "reorder_share": 1 - len(items) / sum(len(order.lines) for order in orders),
            "in_recent_orders": sum(item in order.lines for order in orders[-10:]),
            "share_3_orders": by_orders(own, 3) / by_orders(everything, 3),
            "rate_14_days": rate(own, 14),
            "rate_since_first": len(gaps) / (ages[own[0]] + 14),
            "week_share": weeks / (1 + 12 * (1 - math.exp(-tenure / 84))),
            "days_since_last": ages[own[-1]],
            "orders_since_last": len(orders) - 1 - own[-1],
            "mean_gap": (ages[own[0]] - ages[own[-1]]) / len(gaps) if gaps else UNKNOWN,
            "recent_gap": recent_gap,
            "gap_spread": deviation / recent_gap if len(gaps) > 1 else UNKNOWN,
            "overdue": (ages[own[-1]] + (start + end) / 2) / recent_gap if gaps else UNKNOWN,
            "quantity_ratio": quantities[-1] / mean(quantities),
            "aisle_days_since": ages[max(in_aisle)],
            "aisle_loyalty": by_orders(own, 20) / (by_orders(in_aisle, 20) + 0.01),
        }

    shortlist = sorted((item for item in items if item.offered), key=lambda item: -by_orders(held[item], 20))[:count]
    return {item: features(item) for item in shortlist}
