"""What the known orders say about each product."""

from enum import IntEnum, auto

import numpy as np
from scipy import sparse

from buyagain.engine.history import DAY, END_OF_TIME, Orders, weekday_and_hour
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask, frozen, kernel
from buyagain.engine.reorder.columns import (
    DAY_PARTS,
    HOUR_LIFTS,
    SWITCH_RATES,
    TABLE_WIDTH,
    TIMING_LIFTS,
    WEEKDAY_LIFTS,
    Clock,
    Statistic,
)
from buyagain.engine.reorder.customer_features import UNKNOWN
from buyagain.engine.reorder.features import day_part
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.reorder_lift import count_reorders

_PRIOR = 20  # a product's rates start as if it had so many sales at its aisle's rate


class _Sum(IntEnum):
    sales = 0
    latest_sales = auto()
    very_latest_sales = auto()
    first_time = auto()
    last_time = auto()
    buyers = auto()
    second_buyers = auto()
    opportunities = auto()  # orders that its buyers placed after their first purchase
    first_opportunities = auto()  # first purchases with an order after them
    first_repeats = auto()
    later_opportunities = auto()
    later_repeats = auto()
    log_gaps = auto()
    cart_positions = auto()
    log_sizes = auto()
    priced_sales = auto()
    log_prices = auto()


_WEEKDAYS = len(_Sum)
_DAY_PARTS = _WEEKDAYS + 7


def product_statistics(dataset: Dataset, known: Mask, switch_rates: Floats) -> Floats:
    """By product key. Key 0 has no sales, so it gets the defaults."""
    times, catalogue = dataset.orders.times[known], dataset.catalogue
    aisles, departments = dataset.groups
    sums = _add_up(dataset.orders, dataset.first_orders, known, *dataset.lately(known), len(catalogue.products))
    sold, buyers = sums[:, _Sum.sales], sums[:, _Sum.buyers]
    reorders, opportunities, priced = sold - buyers, sums[:, _Sum.opportunities], sums[:, _Sum.priced_sales]

    def rate(hits: Doubles, trials: Doubles) -> Doubles:
        return (hits + _PRIOR * _rate_by(aisles, hits, trials)) / (trials + _PRIOR)

    def lift(hits: Doubles) -> Doubles:
        return rate(hits, sold) / max(hits.sum() / max(sold.sum(), 1), 1e-9)

    actual, expected = count_reorders(dataset, known)
    reorder_lift = rate(actual.sum(axis=1), expected.sum(axis=1))
    in_order = np.sort(times)
    first, last = (in_order.searchsorted(sums[:, column]) for column in (_Sum.first_time, _Sum.last_time))
    columns = {
        Statistic.product_spike: lift(sums[:, _Sum.very_latest_sales]),
        Statistic.product_silence: np.where(
            sold > 0, sold * (len(times) - last) / (abs(last - first) + 0.05 * len(times) + 1), UNKNOWN
        ),
        Statistic.product_pull: reorder_lift,
        Statistic.name_pull: _by_words(dataset.texts.words, actual.sum(axis=1), expected.sum(axis=1)),
        Statistic.product_popularity: np.log(sold / max(len(times), 1) + 1e-5),
        Statistic.product_trend: lift(sums[:, _Sum.latest_sales]),
        Statistic.product_reorder_rate: rate(reorders, sold),
        Statistic.product_second_rate: rate(sums[:, _Sum.second_buyers], buyers),
        Statistic.product_chance_rate: rate(reorders / 5, opportunities / 5),  # one buyer brings many chances
        Statistic.product_first_repeat: rate(sums[:, _Sum.first_repeats], sums[:, _Sum.first_opportunities]),
        Statistic.product_later_repeat: rate(sums[:, _Sum.later_repeats], sums[:, _Sum.later_opportunities]),
        Statistic.product_gap: np.expm1(rate(sums[:, _Sum.log_gaps], reorders)),
        Statistic.product_cart_position: rate(sums[:, _Sum.cart_positions], sold),
        Statistic.product_order_size: np.exp(rate(sums[:, _Sum.log_sizes], sold)),
        Statistic.product_price: np.where(
            priced > 0, np.exp(sums[:, _Sum.log_prices] / np.maximum(priced, 1)), UNKNOWN
        ),
        Statistic.aisle_chance_rate: _rate_by(aisles, reorders, opportunities),
        Statistic.department_chance_rate: _rate_by(departments, reorders, opportunities),
    }
    table = np.empty((len(sums), TABLE_WIDTH), np.float32)
    for statistic in Statistic:
        table[:, statistic] = columns[statistic]
    for weekday in range(7):
        table[:, WEEKDAY_LIFTS + weekday] = lift(sums[:, _WEEKDAYS + weekday])
    for part in range(DAY_PARTS):
        table[:, HOUR_LIFTS + part] = lift(sums[:, _DAY_PARTS + part])
    for wait in range(actual.shape[1]):
        table[:, TIMING_LIFTS + wait] = rate(actual[:, wait], expected[:, wait] * reorder_lift)
    table[:, SWITCH_RATES:] = switch_rates
    if dataset.traits.clock < Clock.hours:
        table[:, HOUR_LIFTS:TIMING_LIFTS] = 1
    if dataset.traits.clock < Clock.days:
        table[:, [Statistic.product_gap, *range(WEEKDAY_LIFTS, SWITCH_RATES)]] = 1
    if dataset.calendar != "dates":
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
                    sums[p, _Sum.opportunities] += after
                    sums[p, _Sum.first_opportunities] += after > 0
                else:
                    second, repeat = purchases[p] == 1, last_order[p] == order - 1
                    sums[p, _Sum.second_buyers] += second
                    sums[p, _Sum.first_repeats] += repeat and second
                    sums[p, _Sum.later_repeats] += repeat and not second
                    sums[p, _Sum.later_opportunities] += after > 0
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
