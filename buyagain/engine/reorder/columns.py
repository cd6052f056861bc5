"""The features of the reorder and None models. A forest names those that it reads, and finds them by name."""

from collections.abc import Collection
from enum import IntEnum

from buyagain.engine.declarations import Features, Group, Need, feature, needs_mask


class Clock(IntEnum):
    """How much the shop's orders say about time. The features see no more than this, in serving too."""

    sequence = 0
    days = 1
    hours = 2


class Statistic(Features):
    """What all customers' orders say about a product. Each is a feature as it stands."""

    product_popularity = feature("Its popularity", Group.PRODUCT, Need.TABLES)
    product_trend = feature("Its recent trend", Group.LATEST_SALES, Need.TABLES)
    product_spike = feature("Its very latest sales", Group.LATEST_SALES, Need.TABLES)
    product_silence = feature("How long nobody has bought it", Group.LATEST_SALES, Need.TABLES)
    product_reorder_rate = feature("Share of its sales that are reorders", Group.PRODUCT, Need.TABLES)
    product_second_rate = feature("Share of its buyers who buy it twice", Group.PRODUCT, Need.TABLES)
    product_chance_rate = feature("Share of its buyers' later orders with it", Group.PRODUCT, Need.TABLES)
    product_first_repeat = feature("How often a first purchase is repeated at once", Group.PRODUCT, Need.TABLES)
    product_later_repeat = feature("How often a later purchase is repeated at once", Group.PRODUCT, Need.TABLES)
    product_pull = feature("Its pull, beyond its buyers' habits", Group.PRODUCT_TIMING, Need.TABLES)
    name_pull = feature("The pull of products with a like name", Group.NAMES, Need.TABLES)
    product_gap = feature("Everyone's days between purchases", Group.PRODUCT, Need.TABLES)
    product_cart_position = feature("Its place in everyone's cart", Group.CART_POSITION, Need.TABLES)
    product_order_size = feature("Size of everyone's orders with it", Group.PRODUCT, Need.TABLES)
    product_price = feature("Its price", Group.AMOUNTS, Need.TABLES)
    aisle_chance_rate = feature("Everyone's reorder rate in its aisle", Group.CATEGORY, Need.TABLES)
    department_chance_rate = feature("Everyone's reorder rate in its department", Group.CATEGORY, Need.TABLES)


class Feature(Features):
    """A candidate's row: these, then its statistics. A gap is the days between two orders or purchases."""

    # The customer and the time of the request: the same in all of a customer's rows.
    orders = feature("Orders so far", Group.CUSTOMER)
    tenure = feature("Days since their first order", Group.CUSTOMER)
    gap = feature("Days since their last order", Group.CUSTOMER)
    previous_gap = feature("Days between their last two orders", Group.CUSTOMER)
    mean_gap = feature("Their usual days between orders", Group.CUSTOMER)
    gap_ratio = feature("Days since their last order, against usual", Group.CUSTOMER)
    weekday = feature("Weekday", Group.CLOCK)
    hour = feature("Hour", Group.CLOCK)
    hours_from_last = feature("Time of day, against their last order's", Group.CLOCK)
    distinct_products = feature("Products that they have tried", Group.CUSTOMER)
    mean_size = feature("Their mean order size", Group.CUSTOMER)
    size_at_this_time = feature("Their order size at times like this", Group.CUSTOMER)
    recent_size = feature("Their recent order size", Group.CUSTOMER)
    last_size = feature("Size of their last order", Group.CUSTOMER)
    reorder_share = feature("Share of their lines that are reorders", Group.CUSTOMER)
    recent_reorder_share = feature("Share of their recent lines that are reorders", Group.CUSTOMER)
    last_reorder_share = feature("Share of their last order that was reorders", Group.CUSTOMER)
    recent_reorders = feature("Reorders in their recent orders", Group.CUSTOMER)
    carry_over = feature("How much of an order they repeat in the next", Group.CUSTOMER)
    none_rate = feature("Share of their orders with no reorder", Group.NONE_HISTORY)
    recent_none_rate = feature("Share of their recent orders with no reorder", Group.NONE_HISTORY)
    size_spread = feature("How much their order size varies", Group.CUSTOMER)
    days_since_large = feature("Days since their last large order", Group.CONSUMPTION)
    recent_volume = feature("How much they have bought lately", Group.CONSUMPTION)
    last_order_rate = feature("How typical their last order was", Group.CUSTOMER)
    second_rate = feature("Share of products that they buy a second time", Group.CUSTOMER)
    tables_age = feature("Age of the product statistics", Group.LATEST_SALES, Need.TABLES)

    # The share of the customer's orders that hold the product, under different weights on the orders.
    rate = feature("Share of their orders with it", Group.RATES)
    rate_2_orders = feature("Share of their last 2 or so orders with it", Group.RATES)
    rate_5_orders = feature("Share of their last 5 or so orders with it", Group.RATES)
    rate_15_orders = feature("Share of their last 15 or so orders with it", Group.RATES)
    rate_14_days = feature("Share of orders with it, in recent weeks", Group.RATES)
    rate_60_days = feature("Share of orders with it, in recent months", Group.RATES)
    rate_at_hour = feature("Share of orders with it, at this hour", Group.CLOCK)
    rate_on_weekday = feature("Share of orders with it, on this weekday", Group.CLOCK)
    rate_in_small_orders = feature("Share of their small orders with it", Group.RATES)
    rate_in_large_orders = feature("Share of their large orders with it", Group.CONSUMPTION)
    rate_after_like_gap = feature("Share of orders with it, after a like gap", Group.RATES)
    rate_in_season = feature("Share of orders with it, at this time of year", Group.RATES)

    # The customer and the product.
    purchases = feature("Times that they have bought it", Group.RATES)
    rate_since_first = feature("Share of orders with it, since first trying it", Group.RATES)
    rate_against_best = feature("Its rate against their favourite's", Group.RATES)
    orders_since_first = feature("Orders since they first bought it", Group.TIMING)
    orders_since_last = feature("Orders since they last bought it", Group.TIMING)
    days_since_first = feature("Days since they first bought it", Group.TIMING)
    days_since_last = feature("Days since they last bought it", Group.TIMING)
    days_since_previous = feature("Days since the purchase before last", Group.TIMING)
    streak = feature("Orders in a row with it", Group.STREAKS)
    own_last_gap = feature("Days between their last two purchases", Group.TIMING)
    own_mean_gap = feature("Their mean days between purchases", Group.TIMING)
    own_longest_gap = feature("Their longest gap between purchases", Group.GAPS)
    overdue_days = feature("How overdue it is, in days", Group.TIMING)
    overdue_orders = feature("How overdue it is, in orders", Group.TIMING)
    overdue_for_product = feature("How overdue it is, by everyone's pace", Group.TIMING, Need.TABLES)
    mean_cart_position = feature("Its usual place in their cart", Group.CART_POSITION)
    last_cart_position = feature("Its last place in their cart", Group.CART_POSITION)
    last_order_size = feature("Size of their last order with it", Group.TIMING)
    last_quantity = feature("Quantity last bought", Group.AMOUNTS)
    mean_quantity = feature("Usual quantity", Group.AMOUNTS)
    overdue_for_quantity = feature("How overdue it is, for the quantity bought", Group.AMOUNTS)
    last_price_ratio = feature("Price last paid, against its usual price", Group.AMOUNTS, Need.TABLES)

    recent_purchases = feature("Purchases in their last five orders", Group.LAST_FIVE)
    recent_chance_rate = feature("Share of their last five chances taken", Group.LAST_FIVE)
    longest_streak = feature("Most orders in a row with it", Group.STREAKS)
    own_median_gap = feature("Their median days between purchases", Group.GAPS, Need.MEDIAN_GAP)
    overdue_for_median = feature("How overdue it is, against their median gap", Group.GAPS, Need.MEDIAN_GAP)
    overdue_for_longest = feature("Days past their longest gap", Group.GAPS)

    # Time measured in lines bought, so that a top-up counts for less than a weekly shop.
    lines_since_last = feature("How much they have bought since it", Group.CONSUMPTION)
    line_rate_since_first = feature("Its share of all they bought since trying it", Group.CONSUMPTION)
    overdue_lines = feature("How overdue it is, in lines bought", Group.CONSUMPTION)
    stock = feature("How much of it they bought in the last days", Group.CONSUMPTION)
    expected_in_gap = feature("How much of it they use in a gap this long", Group.CONSUMPTION)

    # The products that it was ordered with.
    mean_order_size = feature("Size of their orders with it", Group.COOCCURRENCE, Need.COOCCURRENCE)
    companions_rate = feature("How typical their orders with it are", Group.COOCCURRENCE, Need.COOCCURRENCE)
    rate_with_last_order = feature("Its rate in orders like their last", Group.COOCCURRENCE, Need.COOCCURRENCE)
    rate_after_like_order = feature("Its rate after orders like their last", Group.COOCCURRENCE, Need.COOCCURRENCE)

    # The products that customers move to from it.
    replaced = feature("Whether they have moved to a substitute", Group.REPLACEMENT, Need.REPLACEMENT)
    substitutes_rate = feature("How often they buy its substitutes", Group.REPLACEMENT, Need.REPLACEMENT)

    # The product at this time, against its usual sales.
    product_timing_lift = feature("Everyone's reorders after a wait this long", Group.PRODUCT_TIMING, Need.TABLES)
    product_weekday_lift = feature("Its sales on this weekday", Group.CLOCK, Need.TABLES)
    product_hour_lift = feature("Its sales at this time of day", Group.CLOCK, Need.TABLES)

    # The customer and the product's aisle. The department's columns follow in the same order.
    aisle_rate = feature("How often they buy from its aisle", Group.CATEGORY)
    aisle_days_since = feature("Days since they bought from its aisle", Group.CATEGORY)
    aisle_products = feature("Products that they have tried in its aisle", Group.CATEGORY)
    aisle_loyalty = feature("Its share of their purchases in its aisle", Group.CATEGORY)
    aisle_reorder_share = feature("Their loyalty to products in its aisle", Group.CATEGORY)
    aisle_orders_without = feature("Visits to its aisle since they bought it", Group.CATEGORY)
    department_rate = feature("How often they buy from its department", Group.CATEGORY)
    department_days_since = feature("Days since they bought from its department", Group.CATEGORY)
    department_products = feature("Products that they have tried in its department", Group.CATEGORY)
    department_loyalty = feature("Its share of their purchases in its department", Group.CATEGORY)
    department_reorder_share = feature("Their loyalty to products in its department", Group.CATEGORY)
    department_orders_without = feature("Visits to its department since they bought it", Group.CATEGORY)

    # Cosines between item2vec vectors.
    like_usual = feature("Likeness to their usual products", Group.EMBEDDINGS, Need.EMBEDDINGS)
    like_last_order = feature("Likeness to their last order", Group.EMBEDDINGS, Need.EMBEDDINGS)
    like_closest_in_last_order = feature(
        "Likeness to one product in their last order", Group.EMBEDDINGS, Need.EMBEDDINGS
    )


class NoneFeature(Features):
    """The None model's row: these, then the customer's columns of `Feature`."""

    independent_log_odds = feature(
        "Log-odds of no reorder, if products were independent", Group.PROBABILITIES, Need.TABLES
    )
    expected_reorders = feature("Expected number of reorders", Group.PROBABILITIES, Need.TABLES)
    first_chance = feature("Probability of the likeliest product", Group.PROBABILITIES, Need.TABLES)
    second_chance = feature("Probability of the second likeliest", Group.PROBABILITIES, Need.TABLES)
    third_chance = feature("Probability of the third likeliest", Group.PROBABILITIES, Need.TABLES)
    mean_chance = feature("Mean probability of their products", Group.PROBABILITIES, Need.TABLES)


CUSTOMER_COLUMNS = int(Feature.rate)
REORDER_FEATURES: list[Features] = [*Feature, *Statistic]
REORDER_NAMES = [one.name for one in REORDER_FEATURES]
NONE_NAMES = NoneFeature.names() + Feature.names()[:CUSTOMER_COLUMNS]

# A product's row in the tables: its statistics, then its lift on each weekday, in each part of the day and
# after each length of wait, then the rate of switching to each of its substitutes.
DAY_PARTS, WAITS, SUBSTITUTES = 8, 8, 4
WEEKDAY_LIFTS = len(Statistic)
HOUR_LIFTS = WEEKDAY_LIFTS + 7
TIMING_LIFTS = HOUR_LIFTS + DAY_PARTS
SWITCH_RATES = TIMING_LIFTS + WAITS
TABLE_WIDTH = SWITCH_RATES + SUBSTITUTES


def table_columns(statistics: list[str]) -> list[str]:
    """The names of a table row's columns, given those of its statistics. Bundles list these."""
    blocks = {"weekday_lift": 7, "hour_lift": DAY_PARTS, "timing_lift": WAITS, "switch_rate": SUBSTITUTES}
    return statistics + [f"{block}_{number}" for block, size in blocks.items() for number in range(size)]


def steps_for(names: Collection[str]) -> int:
    """What the feature function must compute for a model that reads these features, as a bit for each `Need`."""
    return needs_mask(REORDER_FEATURES, names)


def names_without(*groups: Group) -> list[str]:
    return [one.name for one in REORDER_FEATURES if one.group not in groups]
