"""Computes each product's statistics, such as its reorder rate and its trend, from the known orders."""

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
from buyagain_training.item_features.quantities import quantity_ranges
from buyagain_training.item_features.reorder_lift import count_reorders

_PRIOR_TRIALS = 20  # A rate is smoothed as if there were this many more trials at its prior, which is the aisle's rate.


class _Sum(IntEnum):
    """The first columns of what `_sum_by_product` returns."""

    sales = 0
    recent_sales = auto()
    very_recent_sales = auto()
    first_time = auto()  # This is a minimum, and the next a maximum.
    last_time = auto()
    buyers = auto()
    repeat_buyers = auto()
    opportunities = auto()  # The orders that its buyers placed after their first purchase of it.
    first_opportunities = auto()  # The first purchases that have an order after them.
    first_repeats = auto()  # Those of them that the very next order repeated.
    later_opportunities = auto()  # This and the next are the same for purchases after the first.
    later_repeats = auto()
    log_gaps = auto()
    cart_positions = auto()
    log_order_sizes = auto()
    priced_sales = auto()
    log_prices = auto()


# After those columns come the sales on each weekday, and then in each part of the day.
_WEEKDAY_SALES = len(_Sum)
_DAY_PART_SALES = _WEEKDAY_SALES + 7


def product_statistics(dataset: Dataset, known: Mask, switch_rates: Floats) -> Floats:
    """Returns the statistics table, with a row for each product key. Key 0 has no sales, so it gets the defaults."""
    times = dataset.orders.times[known]
    aisles, departments = dataset.groups
    product_count = len(dataset.catalogue.products)
    sums = _sum_by_product(dataset.orders, dataset.first_orders, known, *dataset.recent_orders(known), product_count)
    sales, buyers, opportunities = sums[:, _Sum.sales], sums[:, _Sum.buyers], sums[:, _Sum.opportunities]
    reorders = sales - buyers

    def rate(hits: Doubles, trials: Doubles) -> Doubles:
        return (hits + _PRIOR_TRIALS * _group_rates(aisles, hits, trials)) / (trials + _PRIOR_TRIALS)

    def lift(some_sales: Doubles) -> Doubles:
        """Returns the share that these are of each product's sales, over the share that they are of all sales."""
        overall_share = some_sales.sum() / max(sales.sum(), 1)
        return rate(some_sales, sales) / max(overall_share, 1e-9)

    actual_by_wait, expected_by_wait = count_reorders(dataset, known)
    actual, expected = actual_by_wait.sum(axis=1), expected_by_wait.sum(axis=1)
    reorder_lift = rate(actual, expected)
    usual_quantities, quantity_limits = quantity_ranges(dataset, known)
    columns = {
        Statistic.product_quantity: usual_quantities,
        Statistic.product_quantity_limit: quantity_limits,
        Statistic.product_spike: lift(sums[:, _Sum.very_recent_sales]),
        Statistic.product_silence: _sales_missed(sums, times),
        Statistic.product_pull: reorder_lift,
        Statistic.name_pull: _log_lift_by_name(dataset.texts.words, actual, expected),
        Statistic.product_popularity: np.log(sales / max(len(times), 1) + 1e-5),
        Statistic.product_trend: lift(sums[:, _Sum.recent_sales]),
        Statistic.product_reorder_rate: rate(reorders, sales),
        Statistic.product_second_rate: rate(sums[:, _Sum.repeat_buyers], buyers),
        # One buyer brings many opportunities, which are not independent, so each counts as a fifth of a trial.
        Statistic.product_chance_rate: rate(reorders / 5, opportunities / 5),
        Statistic.product_first_repeat: rate(sums[:, _Sum.first_repeats], sums[:, _Sum.first_opportunities]),
        Statistic.product_later_repeat: rate(sums[:, _Sum.later_repeats], sums[:, _Sum.later_opportunities]),
        Statistic.product_gap: np.expm1(rate(sums[:, _Sum.log_gaps], reorders)),
        Statistic.product_cart_position: rate(sums[:, _Sum.cart_positions], sales),
        Statistic.product_order_size: np.exp(rate(sums[:, _Sum.log_order_sizes], sales)),
        Statistic.product_price: _geometric_mean_prices(sums),
        Statistic.aisle_chance_rate: _group_rates(aisles, reorders, opportunities),
        Statistic.department_chance_rate: _group_rates(departments, reorders, opportunities),
    }
    table = np.empty((product_count, TABLE_WIDTH), np.float32)
    for statistic in Statistic:
        table[:, statistic] = columns[statistic]
    for weekday in range(7):
        table[:, WEEKDAY_LIFTS + weekday] = lift(sums[:, _WEEKDAY_SALES + weekday])
    for part in range(DAY_PARTS):
        table[:, HOUR_LIFTS + part] = lift(sums[:, _DAY_PART_SALES + part])
    for wait in range(actual_by_wait.shape[1]):
        table[:, TIMING_LIFTS + wait] = rate(actual_by_wait[:, wait], expected_by_wait[:, wait] * reorder_lift)
    table[:, SWITCH_RATES:] = switch_rates

    # A column that needs more of the time than the orders have is made constant, so that no model can use it.
    if dataset.traits.clock < Clock.hours:
        table[:, HOUR_LIFTS:TIMING_LIFTS] = 1
    if dataset.traits.clock < Clock.days:
        table[:, [Statistic.product_gap, *range(WEEKDAY_LIFTS, SWITCH_RATES)]] = 1
    if dataset.calendar != "dates":
        table[:, Statistic.product_silence] = 1
    return frozen(table)


def _sales_missed(sums: Doubles, times: Longs) -> Doubles:
    """Returns how many sales each product would have had since its last one, at the rate at which it sold until then.

    Time is counted in the shop's orders, so that a quiet spell for the whole shop does not count.
    """
    sales, sorted_times = sums[:, _Sum.sales], np.sort(times)
    first_sale = sorted_times.searchsorted(sums[:, _Sum.first_time])
    last_sale = sorted_times.searchsorted(sums[:, _Sum.last_time])
    orders_since = len(times) - last_sale
    orders_while_selling = abs(last_sale - first_sale) + 0.05 * len(times) + 1
    return np.where(sales > 0, sales * orders_since / orders_while_selling, UNKNOWN)


def _geometric_mean_prices(sums: Doubles) -> Doubles:
    priced_sales = sums[:, _Sum.priced_sales]
    return np.where(priced_sales > 0, np.exp(sums[:, _Sum.log_prices] / np.maximum(priced_sales, 1)), UNKNOWN)


def _log_lift_by_name(words: sparse.csr_array, actual: Doubles, expected: Doubles) -> Doubles:
    """Returns, for each product, the log reorder lift of the other products with its words, averaged over the words."""
    entries = words.tocoo()
    damping = 1 / np.sqrt(expected + 1)  # Without it, a best seller would speak for all its words.

    def among_others(counts: Doubles) -> Doubles:
        """Returns, for each entry, the smoothed total of the other products that have its word."""
        own = (counts * damping)[entries.row]
        others = np.bincount(entries.col, own)[entries.col] - own
        return np.asarray(np.maximum(others, 0) + _PRIOR_TRIALS)

    log_lifts = np.log(among_others(actual) / among_others(expected))
    # A product's squared TF-IDF weights add up to 1, so this sum is a weighted mean.
    return np.asarray(np.bincount(entries.row, log_lifts * entries.data**2, len(actual)), np.float64)


def _group_rates(groups: Ints, hits: Doubles, trials: Doubles) -> Doubles:
    """Returns, for each product, its group's rate, smoothed towards the shop's."""
    overall = hits.sum() / max(trials.sum(), 1)
    rates = (np.bincount(groups, hits) + _PRIOR_TRIALS * overall) / (np.bincount(groups, trials) + _PRIOR_TRIALS)
    return np.asarray(rates[groups], np.float64)


@kernel
def _sum_by_product(
    orders: Orders, first_orders: Longs, known: Mask, recent: Mask, very_recent: Mask, product_count: int
) -> Doubles:
    sums = np.zeros((product_count, _DAY_PART_SALES + DAY_PARTS))
    sums[:, _Sum.first_time.value] = END_OF_TIME
    sums[:, _Sum.last_time.value] = -END_OF_TIME
    last_order = np.full(product_count, -1)
    purchases = np.zeros(product_count, np.int64)  # These are the current customer's.
    for customer in range(len(first_orders) - 1):
        # A customer's known orders are always their earliest.
        first = end = first_orders[customer]
        while end < first_orders[customer + 1] and known[end]:
            end += 1
        for order in range(first, end):
            start, size = orders.starts[order], orders.starts[order + 1] - orders.starts[order]
            time, later_orders, log_size = orders.times[order], end - 1 - order, np.log(size)
            weekday, hour = weekday_and_hour(time, orders.offsets[order])
            for position in range(size):
                key = orders.products[start + position]
                if last_order[key] < first:  # The product is new to this customer.
                    purchases[key] = 0
                    sums[key, _Sum.buyers] += 1
                    sums[key, _Sum.opportunities] += later_orders
                    sums[key, _Sum.first_opportunities] += later_orders > 0
                else:
                    is_second = purchases[key] == 1
                    in_previous_order = last_order[key] == order - 1
                    sums[key, _Sum.repeat_buyers] += is_second
                    sums[key, _Sum.first_repeats] += in_previous_order and is_second
                    sums[key, _Sum.later_repeats] += in_previous_order and not is_second
                    sums[key, _Sum.later_opportunities] += later_orders > 0
                    sums[key, _Sum.log_gaps] += np.log1p((time - orders.times[last_order[key]]) / DAY)
                last_order[key] = order
                purchases[key] += 1
                sums[key, _Sum.sales] += 1
                sums[key, _Sum.recent_sales] += recent[order]
                sums[key, _Sum.very_recent_sales] += very_recent[order]
                sums[key, _Sum.first_time] = min(sums[key, _Sum.first_time], time)
                sums[key, _Sum.last_time] = max(sums[key, _Sum.last_time], time)
                sums[key, _Sum.cart_positions] += (position + 0.5) / size
                sums[key, _Sum.log_order_sizes] += log_size
                price = orders.prices[start + position]
                if price > 0:
                    sums[key, _Sum.priced_sales] += 1
                    sums[key, _Sum.log_prices] += np.log(price)
                sums[key, _WEEKDAY_SALES + weekday] += 1
                sums[key, _DAY_PART_SALES + day_part(hour)] += 1
    return sums
