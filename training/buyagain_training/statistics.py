"""What the known orders say about each product."""

from enum import auto

import numpy as np
from scipy import sparse

from buyagain.engine.columns import (
    DAY_PARTS,
    HOUR_LIFTS,
    SWITCH_RATES,
    TABLE_WIDTH,
    TIMING_LIFTS,
    WEEKDAY_LIFTS,
    Clock,
    Columns,
    Statistic,
)
from buyagain.engine.features import day_part
from buyagain.engine.habits import UNKNOWN
from buyagain.engine.history import DAY, END_OF_TIME, Orders, weekday_and_hour
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask, frozen, kernel
from buyagain_training.pull import count_reorders
from buyagain_training.sales import Sales

_PRIOR = 20  # a product's rates start as if it had so many sales at its aisle's rate


class _Sum(Columns):
    sales = auto()
    latest_sales = auto()
    very_latest_sales = auto()
    first_time = auto()
    last_time = auto()
    buyers = auto()
    second_buyers = auto()
    chances = auto()  # orders that its buyers placed after their first purchase
    first_chances = auto()  # first purchases with an order after them
    first_repeats = auto()
    later_chances = auto()
    later_repeats = auto()
    log_gaps = auto()
    cart_positions = auto()
    log_sizes = auto()
    priced_sales = auto()
    log_prices = auto()


_WEEKDAYS = len(_Sum)
_DAY_PARTS = _WEEKDAYS + 7


def product_statistics(sales: Sales, known: Mask, switch_rates: Floats) -> Floats:
    """By product key. Key 0 has no sales, so it gets the defaults."""
    times, catalogue = sales.orders.times[known], sales.catalogue
    aisles, departments = sales.groups
    sums = _add_up(sales.orders, sales.first_orders, known, *sales.lately(known), len(catalogue.products))
    sold, buyers = sums[:, _Sum.sales], sums[:, _Sum.buyers]
    reorders, chances, priced = sold - buyers, sums[:, _Sum.chances], sums[:, _Sum.priced_sales]

    def rate(hits: Doubles, trials: Doubles) -> Doubles:
        return (hits + _PRIOR * _rate_by(aisles, hits, trials)) / (trials + _PRIOR)

    def lift(hits: Doubles) -> Doubles:
        return rate(hits, sold) / max(hits.sum() / max(sold.sum(), 1), 1e-9)

    actual, expected = count_reorders(sales, known)
    pull = rate(actual.sum(axis=1), expected.sum(axis=1))
    in_order = np.sort(times)
    first, last = (in_order.searchsorted(sums[:, column]) for column in (_Sum.first_time, _Sum.last_time))
    columns = {
        Statistic.product_spike: lift(sums[:, _Sum.very_latest_sales]),
        Statistic.product_silence: np.where(
            sold > 0, sold * (len(times) - last) / (abs(last - first) + 0.05 * len(times) + 1), UNKNOWN
        ),
        Statistic.product_pull: pull,
        Statistic.name_pull: _by_words(sales.words, actual.sum(axis=1), expected.sum(axis=1)),
        Statistic.product_popularity: np.log(sold / max(len(times), 1) + 1e-5),
        Statistic.product_trend: lift(sums[:, _Sum.latest_sales]),
        Statistic.product_reorder_rate: rate(reorders, sold),
        Statistic.product_second_rate: rate(sums[:, _Sum.second_buyers], buyers),
        Statistic.product_chance_rate: rate(reorders / 5, chances / 5),  # one buyer brings many chances
        Statistic.product_first_repeat: rate(sums[:, _Sum.first_repeats], sums[:, _Sum.first_chances]),
        Statistic.product_later_repeat: rate(sums[:, _Sum.later_repeats], sums[:, _Sum.later_chances]),
        Statistic.product_gap: np.expm1(rate(sums[:, _Sum.log_gaps], reorders)),
        Statistic.product_cart_position: rate(sums[:, _Sum.cart_positions], sold),
        Statistic.product_order_size: np.exp(rate(sums[:, _Sum.log_sizes], sold)),
        Statistic.product_price: np.where(
            priced > 0, np.exp(sums[:, _Sum.log_prices] / np.maximum(priced, 1)), UNKNOWN
        ),
        Statistic.aisle_chance_rate: _rate_by(aisles, reorders, chances),
        Statistic.department_chance_rate: _rate_by(departments, reorders, chances),
    }
    table = np.empty((len(sums), TABLE_WIDTH), np.float32)
    for statistic in Statistic:
        table[:, statistic] = columns[statistic]
    for weekday in range(7):
        table[:, WEEKDAY_LIFTS + weekday] = lift(sums[:, _WEEKDAYS + weekday])
    for part in range(DAY_PARTS):
        table[:, HOUR_LIFTS + part] = lift(sums[:, _DAY_PARTS + part])
    for wait in range(actual.shape[1]):
        table[:, TIMING_LIFTS + wait] = rate(actual[:, wait], expected[:, wait] * pull)
    table[:, SWITCH_RATES:] = switch_rates
    if sales.traits.clock < Clock.hours:
        table[:, HOUR_LIFTS:TIMING_LIFTS] = 1
    if sales.traits.clock < Clock.days:
        table[:, [Statistic.product_gap, *range(WEEKDAY_LIFTS, SWITCH_RATES)]] = 1
    if sales.calendar != "dates":
        table[:, Statistic.product_silence] = 1
    return frozen(table)


def _by_words(words: sparse.csr_array, hits: Doubles, trials: Doubles) -> Doubles:
    """For each product, the rates of its words among other products, averaged by their weights."""
    lines = words.tocoo()
    share = 1 / np.sqrt(trials + 1)  # or a best seller would speak for all its words
    others = [
        np.bincount(lines.col, (count * share)[lines.row])[lines.col] - (count * share)[lines.row]
        for count in (hits, trials)
    ]
    logs = np.log((np.maximum(others[0], 0) + _PRIOR) / (np.maximum(others[1], 0) + _PRIOR))
    return np.asarray(np.bincount(lines.row, logs * lines.data**2, len(hits)), np.float64)


def _rate_by(groups: Ints, hits: Doubles, trials: Doubles) -> Doubles:
    """For each product, its group's rate, drawn towards the shop's."""
    overall = hits.sum() / max(trials.sum(), 1)
    rates = (np.bincount(groups, hits) + _PRIOR * overall) / (np.bincount(groups, trials) + _PRIOR)
    return np.asarray(rates[groups], np.float64)


@kernel
def _add_up(
    orders: Orders, first_orders: Longs, known: Mask, latest: Mask, very_latest: Mask, products: int
) -> Doubles:
    sums = np.zeros((products, _DAY_PARTS + DAY_PARTS))
    sums[:, _Sum.first_time.value], sums[:, _Sum.last_time.value] = END_OF_TIME, -END_OF_TIME
    last_order, purchases = np.full(products, -1), np.zeros(products, np.int64)
    for customer in range(len(first_orders) - 1):
        first = end = first_orders[customer]
        while end < first_orders[customer + 1] and known[end]:
            end += 1
        for order in range(first, end):
            start, size = orders.starts[order], orders.starts[order + 1] - orders.starts[order]
            time, after, log_size = orders.times[order], end - 1 - order, np.log(size)
            weekday, hour = weekday_and_hour(time, orders.offsets[order])
            for position in range(size):
                p = orders.products[start + position]
                if last_order[p] < first:
                    purchases[p] = 0
                    sums[p, _Sum.buyers] += 1
                    sums[p, _Sum.chances] += after
                    sums[p, _Sum.first_chances] += after > 0
                else:
                    second, repeat = purchases[p] == 1, last_order[p] == order - 1
                    sums[p, _Sum.second_buyers] += second
                    sums[p, _Sum.first_repeats] += repeat and second
                    sums[p, _Sum.later_repeats] += repeat and not second
                    sums[p, _Sum.later_chances] += after > 0
                    sums[p, _Sum.log_gaps] += np.log1p((time - orders.times[last_order[p]]) / DAY)
                last_order[p] = order
                purchases[p] += 1
                sums[p, _Sum.sales] += 1
                sums[p, _Sum.latest_sales] += latest[order]
                sums[p, _Sum.very_latest_sales] += very_latest[order]
                sums[p, _Sum.first_time] = min(sums[p, _Sum.first_time], time)
                sums[p, _Sum.last_time] = max(sums[p, _Sum.last_time], time)
                sums[p, _Sum.cart_positions] += (position + 0.5) / size
                sums[p, _Sum.log_sizes] += log_size
                price = orders.prices[start + position]
                if price > 0:
                    sums[p, _Sum.priced_sales] += 1
                    sums[p, _Sum.log_prices] += np.log(price)
                sums[p, _WEEKDAYS + weekday] += 1
                sums[p, _DAY_PARTS + day_part(hour)] += 1
    return sums
