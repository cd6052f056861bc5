"""The features of the reorder, basket and None models. A forest lists the features that it uses by name.

`plain_reorder.py` and `plain_statistics.py` in `tests/engine` give the exact definition of each one in plain Python.
"""

from collections.abc import Collection
from enum import IntEnum

from buyagain.engine.declarations import Features, Group, Need, feature, needs_mask


class Clock(IntEnum):
    """The time resolution of the training data. Features ignore any finer detail, in serving as well."""

    sequence = 0  # Only the order of a customer's orders is known.
    days = 1
    hours = 2


class Statistic(Features):
    """A product's statistics over all customers. Training computes them, and they are used as features unchanged."""

    product_popularity = feature("Its popularity, as the log of its share of orders", Group.PRODUCT, Need.TABLES)
    product_trend = feature("Its recent trend", Group.LATEST_SALES, Need.TABLES)
    product_spike = feature("Its very latest sales", Group.LATEST_SALES, Need.TABLES)
    product_silence = feature("How long nobody has bought it", Group.LATEST_SALES, Need.TABLES)
    product_reorder_rate = feature("Share of its sales that are reorders", Group.PRODUCT, Need.TABLES)
    product_second_rate = feature("Share of its buyers who buy it twice", Group.PRODUCT, Need.TABLES)
    product_chance_rate = feature("Share of its buyers' later orders with it", Group.PRODUCT, Need.TABLES)
    product_first_repeat = feature("How often a first purchase is repeated at once", Group.PRODUCT, Need.TABLES)
    product_later_repeat = feature("How often a later purchase is repeated at once", Group.PRODUCT, Need.TABLES)
    product_pull = feature("Its reorders, against what is usual for such buyers", Group.PRODUCT_TIMING, Need.TABLES)
    name_pull = feature("Reorder lift of products with similar names", Group.NAMES, Need.TABLES)
    product_gap = feature("Everyone's days between purchases", Group.PRODUCT, Need.TABLES)
    product_cart_position = feature("How far down everyone's cart it is, from 0 to 1", Group.CART_POSITION, Need.TABLES)
    product_order_size = feature("Size of everyone's orders with it", Group.PRODUCT, Need.TABLES)
    product_price = feature("Its price", Group.AMOUNTS, Need.TABLES)
    aisle_chance_rate = feature("Everyone's reorder rate in its aisle", Group.CATEGORY, Need.TABLES)
    department_chance_rate = feature("Everyone's reorder rate in its department", Group.CATEGORY, Need.TABLES)
    product_quantity = feature("The quantity that its buyers usually take", Group.AMOUNTS, Need.TABLES, released=False)
    product_quantity_limit = feature("The most that is usual for it", Group.AMOUNTS, Need.TABLES, released=False)


class Feature(Features):
    """A candidate's row holds these columns and then its `Statistic`s.

    A gap is the number of days between two of the customer's orders, or between two of their purchases of a product.
    """

    # These describe the customer and the time of the request, so they are the same for every candidate.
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

    # Each of these is the share of the customer's orders that hold the product, with its own weighting of the orders.
    # They must stay together, from `rate` up to `purchases`.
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
    rate_after_like_gap = feature("Share of orders with it, after a similar gap", Group.RATES)
    rate_in_season = feature("Share of orders with it, at this time of year", Group.RATES)

    # These describe the customer's own purchases of the product.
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
    overdue_for_product = feature("How overdue it is, by everyone's usual gap", Group.TIMING, Need.TABLES)
    mean_cart_position = feature("How far down their cart it usually is, from 0 to 1", Group.CART_POSITION)
    last_cart_position = feature("Products ahead of it in their last cart with it", Group.CART_POSITION)
    last_order_size = feature("Size of their last order with it", Group.TIMING)
    last_quantity = feature("Quantity last bought", Group.AMOUNTS)
    mean_quantity = feature("Usual quantity", Group.AMOUNTS)
    overdue_for_quantity = feature("How overdue it is, for the quantity bought", Group.AMOUNTS)
    last_price_ratio = feature("Price last paid, against its usual price", Group.AMOUNTS, Need.TABLES)

    recent_purchases = feature("Purchases in their last five orders", Group.LAST_FIVE)
    recent_chance_rate = feature("Share of their last five orders with it, since trying it", Group.LAST_FIVE)
    longest_streak = feature("Most orders in a row with it", Group.STREAKS)
    own_median_gap = feature("Their median days between purchases", Group.GAPS, Need.MEDIAN_GAP)
    overdue_for_median = feature("How overdue it is, against their median gap", Group.GAPS, Need.MEDIAN_GAP)
    overdue_for_longest = feature("Days past their longest gap", Group.GAPS)

    # These estimate consumption. The first three measure time in lines bought, so that a top-up counts for less than
    # a weekly shop.
    lines_since_last = feature("How much they have bought since it", Group.CONSUMPTION)
    line_rate_since_first = feature("Its reorders per average order's worth of lines", Group.CONSUMPTION)
    overdue_lines = feature("How overdue it is, in lines bought", Group.CONSUMPTION)
    stock = feature("How often they bought it in the last few days", Group.CONSUMPTION)
    expected_in_gap = feature("Purchases of it to expect in a gap this long", Group.CONSUMPTION)

    # These describe the other products in the customer's orders that held it.
    mean_order_size = feature("Size of their orders with it", Group.COOCCURRENCE, Need.COOCCURRENCE)
    companions_rate = feature("How typical their orders with it are", Group.COOCCURRENCE, Need.COOCCURRENCE)
    rate_with_last_order = feature("Its rate in orders like their last", Group.COOCCURRENCE, Need.COOCCURRENCE)
    rate_after_like_order = feature("Its rate after orders like their last", Group.COOCCURRENCE, Need.COOCCURRENCE)

    # These describe its substitutes, which are the products that customers switch to from it.
    replaced = feature("Whether they have moved to a substitute", Group.REPLACEMENT, Need.REPLACEMENT)
    substitutes_rate = feature("How often they buy its substitutes", Group.REPLACEMENT, Need.REPLACEMENT)

    # These compare the product's sales at a time like this with its usual sales.
    product_timing_lift = feature("Everyone's reorders after a wait this long", Group.PRODUCT_TIMING, Need.TABLES)
    product_weekday_lift = feature("Its sales on this weekday", Group.CLOCK, Need.TABLES)
    product_hour_lift = feature("Its sales at this time of day", Group.CLOCK, Need.TABLES)

    # These describe the customer's purchases in its aisle. The department's columns must follow in the same order.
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

    # These are cosine similarities between item2vec embeddings.
    like_usual = feature("Similarity to their usual products", Group.EMBEDDINGS, Need.EMBEDDINGS)
    like_last_order = feature("Similarity to their last order", Group.EMBEDDINGS, Need.EMBEDDINGS)
    like_closest_in_last_order = feature(
        "Similarity to the closest product in their last order", Group.EMBEDDINGS, Need.EMBEDDINGS
    )


class NoneFeature(Features):
    """The None model's row holds these columns and then the first `CUSTOMER_COLUMNS` columns of `Feature`."""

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
REORDER_NAMES = [member.name for member in REORDER_FEATURES]
NONE_NAMES = NoneFeature.names() + Feature.names()[:CUSTOMER_COLUMNS]

DAY_PARTS = 8  # The day is divided into this many equal parts.
WAIT_BUCKETS = 8  # The days since a purchase are divided into this many buckets.
SUBSTITUTES = 4  # Each product keeps this many substitutes.

# A row of `ProductTables.statistics` starts with the product's `Statistic`s. Four blocks follow, which start at these
# columns: its lift on each weekday, in each part of the day and after each wait, and its rate of switching to each
# substitute.
WEEKDAY_LIFTS = len(Statistic)
HOUR_LIFTS = WEEKDAY_LIFTS + 7
TIMING_LIFTS = HOUR_LIFTS + DAY_PARTS
SWITCH_RATES = TIMING_LIFTS + WAIT_BUCKETS
TABLE_WIDTH = SWITCH_RATES + SUBSTITUTES


def table_columns(statistics: list[str]) -> list[str]:
    """Returns the names of all columns of the statistics table, which a bundle stores in its manifest."""
    blocks = {"weekday_lift": 7, "hour_lift": DAY_PARTS, "timing_lift": WAIT_BUCKETS, "switch_rate": SUBSTITUTES}
    return statistics + [f"{block}_{number}" for block, size in blocks.items() for number in range(size)]


def steps_for(names: Collection[str]) -> int:
    """Returns the steps that `candidate_features` must run for these features, as a bit for each `Need`."""
    return needs_mask(REORDER_FEATURES, names)


def names_without(*groups: Group) -> list[str]:
    return [member.name for member in REORDER_FEATURES if member.group not in groups]
