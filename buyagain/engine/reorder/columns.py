"""The names of the columns that the models see. A forest names those that it reads, and finds them by name."""

from collections.abc import Collection
from enum import IntEnum, auto


class Columns(IntEnum):
    """Numbered from 0, in the order written."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count

    @classmethod
    def names(cls) -> list[str]:
        return list(cls.__members__)


class Clock(IntEnum):
    """How much the shop's orders say about time. The features see no more than this, in serving too."""

    sequence = 0
    days = 1
    hours = 2


class Statistic(Columns):
    """What all customers' orders say about a product. Each is a feature as it stands."""

    product_popularity = auto()  # log of the share of orders that hold it
    product_trend = auto()  # its share of the latest orders over its share of all
    product_spike = auto()  # the same for the very latest orders, where an offer shows
    product_silence = auto()  # sales that were to be expected since its last one
    product_reorder_rate = auto()  # share of its sales that are reorders
    product_second_rate = auto()  # share of its buyers who bought it twice
    product_chance_rate = auto()  # share of its buyers' later orders that hold it
    product_first_repeat = auto()  # chance that the order after a first purchase holds it
    product_later_repeat = auto()  # the same after any later purchase
    product_pull = auto()  # its reorders over those of any product with the same buyers' habits
    name_pull = auto()  # the same for products with its words in their names
    product_gap = auto()  # typical days between purchases
    product_cart_position = auto()
    product_order_size = auto()  # typical size of the orders that hold it
    product_price = auto()  # typical; -1 where it is not known
    aisle_chance_rate = auto()
    department_chance_rate = auto()


class Feature(Columns):
    """A candidate's row: these, then its statistics. A gap is the days between two orders or purchases."""

    # The customer and the time of the request: the same in all of a customer's rows.
    orders = auto()
    tenure = auto()
    gap = auto()
    previous_gap = auto()
    mean_gap = auto()
    gap_ratio = auto()
    weekday = auto()
    hour = auto()
    hours_from_last = auto()
    distinct_products = auto()
    mean_size = auto()
    size_at_this_time = auto()  # of earlier orders at a like hour, weekday and gap
    recent_size = auto()
    last_size = auto()
    reorder_share = auto()
    recent_reorder_share = auto()
    last_reorder_share = auto()
    recent_reorders = auto()
    carry_over = auto()  # share of an order that the next one repeats
    none_rate = auto()
    recent_none_rate = auto()
    size_spread = auto()  # standard deviation of the log of order sizes
    days_since_large = auto()  # an order of at least the mean size
    recent_volume = auto()  # lines bought lately, against the customer's usual pace
    last_order_rate = auto()  # how usual the last order's products are
    second_rate = auto()  # share of the products bought twice, of those that had the chance
    tables_age = auto()  # days since the last order that the product tables saw

    # The share of the customer's orders that hold the product, under different weights on the orders.
    rate = auto()
    rate_2_orders = auto()
    rate_5_orders = auto()
    rate_15_orders = auto()
    rate_14_days = auto()
    rate_60_days = auto()
    rate_at_hour = auto()
    rate_on_weekday = auto()
    rate_in_small_orders = auto()
    rate_in_large_orders = auto()
    rate_after_like_gap = auto()
    rate_in_season = auto()

    # The customer and the product.
    purchases = auto()
    rate_since_first = auto()
    rate_against_best = auto()
    orders_since_first = auto()
    orders_since_last = auto()
    days_since_first = auto()
    days_since_last = auto()
    days_since_previous = auto()
    streak = auto()  # orders in a row with it, up to the last one that held it
    own_last_gap = auto()
    own_mean_gap = auto()
    own_longest_gap = auto()
    overdue_days = auto()
    overdue_orders = auto()
    overdue_for_product = auto()
    mean_cart_position = auto()
    last_cart_position = auto()
    last_order_size = auto()
    last_quantity = auto()
    mean_quantity = auto()
    overdue_for_quantity = auto()  # as if a larger purchase lasted longer
    last_price_ratio = auto()  # to the product's typical price

    recent_purchases = auto()  # in the last five orders
    recent_chance_rate = auto()  # the same, over those of the five that it could have been in
    longest_streak = auto()
    own_median_gap = auto()
    overdue_for_median = auto()
    overdue_for_longest = auto()

    # Time measured in lines bought, so that a top-up counts for less than a weekly shop.
    lines_since_last = auto()  # in orders of the mean size
    line_rate_since_first = auto()
    overdue_lines = auto()
    stock = auto()  # purchases, each halving in five days
    expected_in_gap = auto()  # purchases, at its pace since the first

    # The products that it was ordered with.
    mean_order_size = auto()
    companions_rate = auto()  # how usual they are
    rate_with_last_order = auto()  # in orders like the last one
    rate_after_like_order = auto()  # in orders that followed one like the last

    # The products that customers move to from it.
    replaced = auto()  # the highest switching rate to one that was bought since
    substitutes_rate = auto()  # their recent rates, summed

    # The product at this time, against its usual sales.
    product_timing_lift = auto()  # so many days after a purchase
    product_weekday_lift = auto()
    product_hour_lift = auto()

    # The customer and the product's aisle. The department's columns follow in the same order.
    aisle_rate = auto()
    aisle_days_since = auto()
    aisle_products = auto()
    aisle_loyalty = auto()  # the product's share of recent purchases there
    aisle_reorder_share = auto()
    aisle_orders_without = auto()  # orders from there since the product was last bought
    department_rate = auto()
    department_days_since = auto()
    department_products = auto()
    department_loyalty = auto()
    department_reorder_share = auto()
    department_orders_without = auto()

    # Cosines between item2vec vectors.
    like_usual = auto()
    like_last_order = auto()
    like_closest_in_last_order = auto()


class NoneFeature(Columns):
    """The None model's row: these, then the customer's columns of `Feature`."""

    independent_log_odds = auto()  # of no reorder, if the products were independent
    expected_reorders = auto()
    first_chance = auto()
    second_chance = auto()
    third_chance = auto()
    mean_chance = auto()


class Step(Columns):
    """The steps of the feature function that are skipped where a model reads none of their columns."""

    median_gap = auto()
    companions = auto()
    replacement = auto()
    embeddings = auto()


STEP_COLUMNS = {
    Step.median_gap: ["own_median_gap", "overdue_for_median"],
    Step.companions: ["mean_order_size", "companions_rate", "rate_with_last_order", "rate_after_like_order"],
    Step.replacement: ["replaced", "substitutes_rate"],
    Step.embeddings: ["like_usual", "like_last_order", "like_closest_in_last_order"],
}


def steps_for(names: Collection[str]) -> int:
    """A bit for each step that fills one of these columns."""
    return sum(1 << step for step, columns in STEP_COLUMNS.items() if any(name in names for name in columns))


CUSTOMER_COLUMNS = int(Feature.rate)
REORDER_NAMES = Feature.names() + Statistic.names()
NONE_NAMES = NoneFeature.names() + Feature.names()[:CUSTOMER_COLUMNS]

# A product's row in the tables: its statistics, then its lift on each weekday, in each part of the day and
# after each length of wait, then the rate of switching to each of its substitutes.
DAY_PARTS, WAITS, SUBSTITUTES = 8, 8, 4
WEEKDAY_LIFTS = len(Statistic)
HOUR_LIFTS = WEEKDAY_LIFTS + 7
TIMING_LIFTS = HOUR_LIFTS + DAY_PARTS
SWITCH_RATES = TIMING_LIFTS + WAITS
TABLE_WIDTH = SWITCH_RATES + SUBSTITUTES
