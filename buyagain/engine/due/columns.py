"""The features of the two hazard models. A row stands for one interval of the days after a request.

Each model's first column is its simple model's log-odds, which is a weighted sum of the terms that follow it.
`tests/engine/plain_due.py` gives the exact definition of each feature in plain Python.
"""

from typing import Any

import numpy as np

from buyagain.engine.declarations import Features, Group, Need, feature
from buyagain.limits import MAX_WINDOW_DAYS

# The intervals' bounds, in days after the request. Each bound of the products' is also one of the orders'.
ORDER_EDGES = np.array([0, 1, 2, 4, 7, 10, 14, 21, 30, 45, 60, 90, 135, MAX_WINDOW_DAYS], np.float64)
PRODUCT_EDGES = np.array([0, 7, 14, 30, 60, MAX_WINDOW_DAYS], np.float64)


def _customer(title: str) -> Any:
    return feature(title, Group.CUSTOMER)


class OrderFeature(Features):
    """A visit is a day on which the customer ordered, and a gap is the days from one visit to the next."""

    simple = feature("Log-odds of an order, by the simple model", Group.PROBABILITIES)
    constant = _customer("Always 1")
    lifetime_odds = _customer("Log-odds of an order, by MBG/NBD")
    month_odds = _customer("Log-odds of an order, by their visits in recent weeks")
    season_odds = _customer("Log-odds of an order, by their visits in recent months")
    gap_odds = _customer("Log-odds of an order, by how many of their gaps ended after such a wait")
    log_start = _customer("How far ahead the interval starts")
    one_visit = _customer("Whether they have visited only once")
    shop_season = feature("The shop's orders at that time last year", Group.LATEST_SALES, Need.TABLES)

    visits = _customer("Visits so far")
    tenure = _customer("Days since their first visit")
    days_since = _customer("Days since their last visit")
    alive = _customer("Probability that they are still a customer, by MBG/NBD")
    usual_gap = _customer("Their usual gap")
    longest_gap = _customer("The longest of their recent gaps")
    last_gap = _customer("Their last gap")
    gap_spread = _customer("How much their gaps vary")
    overdue = _customer("Their wait by the middle of the interval, against their usual gap")
    visits_in_week = _customer("Visits in the last week or so")
    trend = _customer("Their visits in recent weeks, against recent months")
    last_size = _customer("Size of their last visit")
    last_size_ratio = _customer("Size of their last visit, against usual")
    mean_size = _customer("Their mean size of visit")
    stock = _customer("How much they have bought in the last week or so, in visits")
    mean_spend = feature("What they spend on a visit", Group.AMOUNTS)
    year_spend = feature("What they spent in the year up to their last visit", Group.AMOUNTS)
    weekday = feature("The weekday, for an interval of under a week", Group.CLOCK)
    weekday_lift = feature("Their visits on the interval's weekdays, against other days", Group.CLOCK)
    month_lift = feature("Their visits at that time of the month, against other days", Group.CLOCK)
    visits_last_year = feature("Their visits at that time last year", Group.CLOCK)


class ProductFeature(Features):
    """A purchase is an order that holds the product."""

    simple = feature("Log-odds of a purchase, by the simple model", Group.PROBABILITIES)
    constant = _customer("Always 1")
    log_length = _customer("Length of the interval")
    log_start = _customer("How far ahead the interval starts")
    log_order_rate = feature("Orders a day to expect of them, until the interval ends", Group.PROBABILITIES)
    log_share = feature("Share of their recent orders with it", Group.RATES)
    log_rate = feature("Their purchases a day, in recent months", Group.RATES)
    log_purchases = feature("Times that they have bought it", Group.RATES)
    log_repeat_rate = feature("Share of its buyers' later orders with it", Group.PRODUCT, Need.TABLES)

    # These describe the customer, so they are the same for every product.
    orders = _customer("Orders so far")
    customer_days_since = _customer("Days since their last order")
    customer_gap = _customer("Their usual days between visits")
    mean_size = _customer("Their mean size of visit")
    reorder_share = _customer("Share of their lines that are reorders")

    in_recent_orders = feature("Purchases in their last ten orders", Group.RATES)
    share_3_orders = feature("Share of their last 3 or so orders with it", Group.RATES)
    rate_14_days = feature("Their purchases a day, in recent weeks", Group.RATES)
    rate_since_first = feature("Their purchases a day, since trying it", Group.RATES)
    week_share = feature("Share of recent weeks in which they bought it", Group.RATES)
    days_since_last = feature("Days since they last bought it", Group.TIMING)
    orders_since_last = feature("Orders since they last bought it", Group.TIMING)
    mean_gap = feature("Their mean days between purchases", Group.TIMING)
    recent_gap = feature("Their days between recent purchases", Group.TIMING)
    gap_spread = feature("How much those days vary", Group.GAPS)
    overdue = feature("Its wait by the middle of the interval, against their recent gaps", Group.TIMING)
    quantity_ratio = feature("Quantity last bought, against usual", Group.AMOUNTS)
    aisle_days_since = feature("Days since they bought from its aisle", Group.CATEGORY)
    aisle_loyalty = feature("Its share of their recent purchases in its aisle", Group.CATEGORY)

    product_popularity = feature("Its popularity", Group.PRODUCT, Need.TABLES)
    product_trend = feature("Its recent trend", Group.LATEST_SALES, Need.TABLES)
    product_second_rate = feature("Share of its buyers who buy it twice", Group.PRODUCT, Need.TABLES)
    product_pull = feature("Its reorders, against what is usual for such buyers", Group.PRODUCT_TIMING, Need.TABLES)
    product_gap = feature("Everyone's days between purchases", Group.PRODUCT, Need.TABLES)
