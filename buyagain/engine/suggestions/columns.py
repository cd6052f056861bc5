"""The columns of the forests that suggest new products and what goes in the cart next."""

from enum import auto

from buyagain.engine.reorder.columns import Columns, Statistic
from buyagain.engine.suggestions.item_graph import Demand


class SuggestionFeature(Columns):
    """A candidate's row: these, then its demand and its statistics. Discovery leaves out those of the cart."""

    # How it is linked to the customer's products, and to the cart's.
    peers = auto()
    peer_links = auto()
    near = auto()
    switches = auto()
    rule_sum = auto()
    rule_best = auto()
    rule_of_last = auto()
    follows_last = auto()
    follows_cart = auto()
    near_cart = auto()
    switches_cart = auto()

    first_guess = auto()  # log-odds, which the forest corrects
    peer_lift = auto()
    taste = auto()
    taste_cosine = auto()
    like_usual = auto()
    weekday_lift = auto()
    hour_lift = auto()
    tables_age = auto()

    # The customer.
    orders = auto()
    gap = auto()
    mean_size = auto()
    distinct_products = auto()
    recent_new = auto()  # products in an order
    last_new = auto()
    last_order_spike = auto()  # the mean over its products, of the log: whether they buy what is selling now
    last_order_best_spike = auto()
    last_order_share = auto()  # how popular its products are now
    usual_share = auto()

    # The customer and its aisle. The department's columns follow in the same order.
    aisle_rate = auto()
    aisle_products = auto()
    aisle_recent_new = auto()
    aisle_orders_since = auto()
    aisle_in_cart = auto()
    aisle_places_back = auto()  # in the cart, to the last product from there
    department_rate = auto()
    department_products = auto()
    department_recent_new = auto()
    department_orders_since = auto()
    department_in_cart = auto()
    department_places_back = auto()
    aisle_lift = auto()

    cart_size = auto()
    at_checkout = auto()
    cart_against_usual = auto()
    cart_new_share = auto()
    cart_chance = auto()  # the mean that the reorder model gave its products
    cart_position = auto()  # the mean that they have had in the customer's orders
    chances_left = auto()
    cart_in_last_order = auto()  # the share of the cart that the last order held
    last_chance = auto()  # that the reorder model gave the product that went in last
    rule_lift = auto()
    like_cart = auto()
    like_last = auto()
    taste_of_cart = auto()

    # Where the customer has bought it before.
    purchases = auto()
    own_rate = auto()
    own_position = auto()
    rate_with_cart = auto()  # in their orders that are like the cart
    lift_with_cart = auto()
    after_cart = auto()  # from -1 to 1: whether they add it after the cart's products
    own_follows_last = auto()
    orders_since_last = auto()
    rate_with_each = auto()  # its mean share of the orders that held a product of the cart
    after_latest = auto()  # as `after_cart`, for the products that went in last
    nearness = auto()  # how soon after those it has come
    cart_in_its_last_order = auto()  # the share of the cart that its last order held
    passed_in_its_last_order = auto()  # the share of those that came after it there
    position_against_cart = auto()
    place = auto()  # in the reorder model's ranking of what is left


SOURCES = int(SuggestionFeature.first_guess)
DEMAND, STATISTICS = len(SuggestionFeature), len(SuggestionFeature) + len(Demand)
SUGGESTION_NAMES = SuggestionFeature.names() + Demand.names() + Statistic.names()
_OF_THE_CART = (
    SuggestionFeature.names()[SuggestionFeature.rule_sum : SOURCES]
    + SuggestionFeature.names()[SuggestionFeature.cart_size :]
)
DISCOVER_NAMES = [
    name for name in SUGGESTION_NAMES if name not in _OF_THE_CART and not name.endswith(("_in_cart", "_back"))
]
