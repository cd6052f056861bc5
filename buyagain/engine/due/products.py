"""Builds the rows of the product model, which says whether a product's next purchase falls in each interval."""

from enum import IntEnum, auto

import numpy as np

from buyagain.engine.due.columns import ORDER_EDGES, PRODUCT_EDGES, OrderFeature, ProductFeature
from buyagain.engine.due.orders import spread
from buyagain.engine.history import DAY, Orders, local_day
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask, kernel
from buyagain.engine.numbering import argsort_descending, renumber
from buyagain.engine.purchase_facts import RECENT_ORDERS
from buyagain.engine.reorder.columns import Statistic
from buyagain.engine.reorder.customer_features import UNKNOWN
from buyagain.engine.reorder.features import ProductTables, look_up

# Where each bound of the products' intervals is among the orders'.
PRODUCT_EDGE_POSITIONS = np.searchsorted(ORDER_EDGES, PRODUCT_EDGES)

_FEATURE_COUNT = len(ProductFeature)
_GAP_FADING = 0.8  # Each gap between purchases weighs this much of the next.
_PRIOR_DAYS = 14.0


class _Sum(IntEnum):
    """What one pass over the history gathers for each product."""

    purchases = 0
    in_recent_orders = auto()
    last_3_orders = auto()
    last_14_days = auto()
    last_90_days = auto()
    weeks = auto()
    last_week = auto()
    first_order = auto()
    last_order = auto()
    gaps = auto()
    gap_weights = auto()
    gap_days = auto()
    gap_squares = auto()
    quantities = auto()
    last_quantity = auto()


_SUM_COUNT = len(_Sum)


@kernel
def product_rows(
    orders: Orders, at: int, customer: Floats, tables: ProductTables, offered: Mask, count: int
) -> tuple[Ints, Floats]:
    """Shortlists the `count` offered products that the customer has bought most of late. It ignores the window.

    Returns their keys, and rows that `fill_interval_columns` completes. `customer` is any of their `order_rows`.
    """
    product_of_line, keys = renumber(orders.products)
    rows = look_up(tables.rows, keys)
    aisle_of_product, aisles = renumber(look_up(tables.aisles, keys))
    order_count = len(orders.times)

    shares, aisle_shares = np.zeros(len(keys)), np.zeros(len(aisles))
    aisle_last_orders = np.zeros(len(aisles), np.int64)
    total_weight = 0.0
    for order in range(order_count):
        weight = np.exp((order + 1 - order_count) / 20)
        total_weight += weight
        for line in range(orders.starts[order], orders.starts[order + 1]):
            product = product_of_line[line]
            shares[product] += weight
            aisle_shares[aisle_of_product[product]] += weight
            aisle_last_orders[aisle_of_product[product]] = order

    shortlist, place_of_product = _shortlist(keys, shares, offered, count)
    sums = _sum_purchases(orders, at, product_of_line, place_of_product, len(shortlist))
    x = np.zeros((len(shortlist), _FEATURE_COUNT), np.float32)
    shortlisted_keys = np.empty(len(x), np.int32)
    for place, product in enumerate(shortlist):
        row, statistics, aisle = x[place], tables.statistics[rows[product]], aisle_of_product[product]
        shortlisted_keys[place] = keys[product]
        row[ProductFeature.constant] = 1
        row[ProductFeature.orders] = order_count
        row[ProductFeature.customer_days_since] = customer[OrderFeature.days_since]
        row[ProductFeature.customer_gap] = customer[OrderFeature.usual_gap]
        row[ProductFeature.mean_size] = customer[OrderFeature.mean_size]
        row[ProductFeature.reorder_share] = 1 - len(keys) / len(orders.products)
        row[ProductFeature.log_share] = np.log((shares[product] + 0.01) / (total_weight + 1))
        row[ProductFeature.aisle_days_since] = (at - orders.times[aisle_last_orders[aisle]]) / DAY
        row[ProductFeature.aisle_loyalty] = shares[product] / (aisle_shares[aisle] + 0.01)
        row[ProductFeature.log_repeat_rate] = np.log(statistics[Statistic.product_chance_rate] + 0.001)
        row[ProductFeature.product_popularity] = statistics[Statistic.product_popularity]
        row[ProductFeature.product_trend] = statistics[Statistic.product_trend]
        row[ProductFeature.product_second_rate] = statistics[Statistic.product_second_rate]
        row[ProductFeature.product_pull] = statistics[Statistic.product_pull]
        row[ProductFeature.product_gap] = statistics[Statistic.product_gap]
    _fill_purchase_columns(x, sums, orders.times, at)
    return shortlisted_keys, x


@kernel
def _shortlist(keys: Ints, shares: Doubles, offered: Mask, count: int) -> tuple[Longs, Longs]:
    """Returns the chosen products, and each product's place among them or -1."""
    shortlist, place_of_product = np.empty(count, np.int64), np.full(len(keys), -1)
    chosen = 0
    for product in argsort_descending(shares):
        if chosen < count and keys[product] < len(offered) and offered[keys[product]]:
            shortlist[chosen], place_of_product[product] = product, chosen
            chosen += 1
    return shortlist[:chosen], place_of_product


@kernel
def _sum_purchases(orders: Orders, at: int, product_of_line: Ints, place_of_product: Longs, count: int) -> Doubles:
    sums = np.zeros((count, _SUM_COUNT))
    order_count = len(orders.times)
    days = np.empty(order_count, np.int64)
    for order in range(order_count):
        days[order] = local_day(orders.times[order], orders.offsets[order])
        age, orders_after = (at - orders.times[order]) / DAY, order_count - 1 - order
        week = 1 + (at - orders.times[order]) // (7 * DAY)  # Counted back from the request, so that 0 is no week.
        weights = np.exp(-orders_after / 3), np.exp(-age / 14), np.exp(-age / 90), np.exp(-week / 12)
        for line in range(orders.starts[order], orders.starts[order + 1]):
            place = place_of_product[product_of_line[line]]
            if place < 0:
                continue
            gap = days[order] - days[np.int64(sums[place, _Sum.last_order])]
            if not sums[place, _Sum.purchases]:
                sums[place, _Sum.first_order] = order
            elif gap > 0:
                sums[place, _Sum.gaps] += 1
                sums[place, _Sum.gap_weights] = _GAP_FADING * sums[place, _Sum.gap_weights] + 1
                sums[place, _Sum.gap_days] = _GAP_FADING * sums[place, _Sum.gap_days] + gap
                sums[place, _Sum.gap_squares] = _GAP_FADING * sums[place, _Sum.gap_squares] + gap * gap
            sums[place, _Sum.purchases] += 1
            sums[place, _Sum.in_recent_orders] += orders_after < RECENT_ORDERS
            sums[place, _Sum.last_3_orders] += weights[0]
            sums[place, _Sum.last_14_days] += weights[1]
            sums[place, _Sum.last_90_days] += weights[2]
            sums[place, _Sum.weeks] += weights[3] * (week != sums[place, _Sum.last_week])
            sums[place, _Sum.last_week] = week
            sums[place, _Sum.last_order] = order
            sums[place, _Sum.quantities] += orders.quantities[line]
            sums[place, _Sum.last_quantity] = orders.quantities[line]
    return sums


@kernel
def _fill_purchase_columns(x: Floats, sums: Doubles, times: Longs, at: int) -> None:
    # These are the totals that a product would have if it were bought in every order, on every day or in every week.
    tenure = (at - times[0]) / DAY
    all_orders = np.expm1(-len(times) / 3) / np.expm1(-1 / 3)
    all_14_days = _PRIOR_DAYS - 14 * np.expm1(-tenure / 14)
    all_90_days = _PRIOR_DAYS - 90 * np.expm1(-tenure / 90)
    all_weeks = 1 - 12 * np.expm1(-tenure / (7 * 12))
    for place in range(len(x)):
        row, own = x[place], sums[place]
        purchases, gaps, last_order = own[_Sum.purchases], own[_Sum.gaps], np.int64(own[_Sum.last_order])
        days_since_first = (at - times[np.int64(own[_Sum.first_order])]) / DAY
        days_since_last = (at - times[last_order]) / DAY
        row[ProductFeature.log_rate] = np.log((own[_Sum.last_90_days] + 0.01) / all_90_days)
        row[ProductFeature.log_purchases] = np.log(purchases)
        row[ProductFeature.in_recent_orders] = own[_Sum.in_recent_orders]
        row[ProductFeature.share_3_orders] = own[_Sum.last_3_orders] / all_orders
        row[ProductFeature.rate_14_days] = own[_Sum.last_14_days] / all_14_days
        row[ProductFeature.rate_since_first] = gaps / (days_since_first + _PRIOR_DAYS)
        row[ProductFeature.week_share] = own[_Sum.weeks] / all_weeks
        row[ProductFeature.days_since_last] = days_since_last
        row[ProductFeature.orders_since_last] = len(times) - 1 - last_order
        row[ProductFeature.quantity_ratio] = own[_Sum.last_quantity] * purchases / own[_Sum.quantities]
        row[ProductFeature.mean_gap] = (days_since_first - days_since_last) / gaps if gaps else UNKNOWN
        row[ProductFeature.recent_gap] = own[_Sum.gap_days] / own[_Sum.gap_weights] if gaps else UNKNOWN
        row[ProductFeature.gap_spread] = UNKNOWN
        if gaps > 1:
            row[ProductFeature.gap_spread] = spread(own[_Sum.gap_weights], own[_Sum.gap_days], own[_Sum.gap_squares])


@kernel
def fill_interval_columns(x: Floats, interval: int, order_hazards: Doubles) -> None:
    """Makes the rows stand for an interval of `PRODUCT_EDGES`. `order_hazards` is cumulative, at `ORDER_EDGES`."""
    start, end = PRODUCT_EDGES[interval], PRODUCT_EDGES[interval + 1]
    log_length, log_start = np.log(end - start), np.log1p(start)
    log_order_rate = np.log(order_hazards[PRODUCT_EDGE_POSITIONS[interval + 1]] / end)
    for place in range(len(x)):
        x[place, ProductFeature.log_length] = log_length
        x[place, ProductFeature.log_start] = log_start
        x[place, ProductFeature.log_order_rate] = log_order_rate
        gap = x[place, ProductFeature.recent_gap]
        wait = x[place, ProductFeature.days_since_last] + (start + end) / 2
        x[place, ProductFeature.overdue] = wait / gap if gap > 0 else UNKNOWN
