"""What the known orders say about each product."""

from enum import auto

import numpy as np

from buyagain.engine.columns import DAY_PARTS, HOUR_LIFTS, TABLE_WIDTH, WEEKDAY_LIFTS, Clock, Columns, Statistic
from buyagain.engine.habits import UNKNOWN
from buyagain.engine.history import DAY, Orders, weekday_and_hour
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask, frozen, kernel
from buyagain_training.sales import Sales

_LATEST = 0.08  # the share of known orders that a product's trend is taken from
_PRIOR = 20  # a product's rates start as if it had so many sales at its aisle's rate


class _Sum(Columns):
    sales = auto()
    latest_sales = auto()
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


def product_statistics(sales: Sales, known: Mask) -> Floats:
    """By product key. Key 0 has no sales, so it gets the defaults."""
    times, catalogue = sales.orders.times[known], sales.catalogue
    aisles, departments = catalogue.groups(sales.traits)
    latest = int(np.quantile(times, 1 - _LATEST, method="lower")) if len(times) else 0
    sums = _add_up(sales.orders, sales.first_orders, known, latest, len(catalogue.products))
    sold, buyers = sums[:, _Sum.sales], sums[:, _Sum.buyers]
    reorders, chances, priced = sold - buyers, sums[:, _Sum.chances], sums[:, _Sum.priced_sales]

    def rate(hits: Doubles, trials: Doubles) -> Doubles:
        return (hits + _PRIOR * _rate_by(aisles, hits, trials)) / (trials + _PRIOR)

    def lift(hits: Doubles) -> Doubles:
        return rate(hits, sold) / max(hits.sum() / max(sold.sum(), 1), 1e-9)

    columns = {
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
    if sales.traits.clock < Clock.hours:
        table[:, HOUR_LIFTS:] = 1
    if sales.traits.clock < Clock.days:
        table[:, [Statistic.product_gap, Statistic.product_trend, *range(WEEKDAY_LIFTS, HOUR_LIFTS)]] = 1
    return frozen(table)


def _rate_by(groups: Ints, hits: Doubles, trials: Doubles) -> Doubles:
    """For each product, its group's rate, drawn towards the shop's."""
    overall = hits.sum() / max(trials.sum(), 1)
    rates = (np.bincount(groups, hits) + _PRIOR * overall) / (np.bincount(groups, trials) + _PRIOR)
    return np.asarray(rates[groups], np.float64)


@kernel
def _add_up(orders: Orders, first_orders: Longs, known: Mask, latest: int, products: int) -> Doubles:
    sums = np.zeros((products, _DAY_PARTS + DAY_PARTS))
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
                sums[p, _Sum.latest_sales] += time >= latest
                sums[p, _Sum.cart_positions] += (position + 0.5) / size
                sums[p, _Sum.log_sizes] += log_size
                price = orders.prices[start + position]
                if price > 0:
                    sums[p, _Sum.priced_sales] += 1
                    sums[p, _Sum.log_prices] += np.log(price)
                sums[p, _WEEKDAYS + weekday] += 1
                sums[p, _DAY_PARTS + int(hour * DAY_PARTS / 24)] += 1
    return sums
