"""The features of the discovery and cart models.

`tests/engine/plain_suggestions.py` gives the exact definition of each one in plain Python.
"""

from buyagain.engine.declarations import Features, Group, Need, feature
from buyagain.engine.reorder.columns import Statistic
from buyagain.engine.suggestions.item_graph import Demand


class SuggestionFeature(Features):
    """A candidate's row holds these columns, then its `Demand` and `Statistic`s. Discovery omits `Group.CART`."""

    # These describe its links from the customer's products and from the cart's. Retrieval fills them, and they must
    # stay together before `first_guess`.
    peers = feature("Strength of its links from products with the same buyers", Group.LINKS, Need.TABLES)
    peer_links = feature("Number of its links from products with the same buyers", Group.LINKS, Need.TABLES)
    near = feature("Strength of its embedding links from their usual products", Group.LINKS, Need.TABLES)
    switches = feature("How often customers switch to it from their usual products", Group.LINKS, Need.TABLES)
    rule_sum = feature("Total confidence of the rules from the cart to it", Group.CART, Need.TABLES)
    rule_best = feature("Confidence of the best rule from the cart to it", Group.CART, Need.TABLES)
    rule_of_last = feature("Confidence of the rule from the last product added", Group.CART, Need.TABLES)
    follows_last = feature("How often it follows the last product added", Group.CART, Need.TABLES)
    follows_cart = feature("How often it follows the cart's products", Group.CART, Need.TABLES)
    near_cart = feature("Strength of its best embedding link from the cart", Group.CART, Need.TABLES)
    switches_cart = feature("How often customers switch to it from the cart's products", Group.CART, Need.TABLES)

    first_guess = feature("Prior log-odds, which the forest corrects", Group.PROBABILITIES, Need.TABLES)
    peer_lift = feature("Its links from the same buyers, against its popularity", Group.LINKS, Need.TABLES)
    taste = feature("Dot product of its latent factors with theirs", Group.EMBEDDINGS, Need.TABLES)
    taste_cosine = feature("Cosine of its latent factors with theirs", Group.EMBEDDINGS, Need.TABLES)
    like_usual = feature("Similarity to their usual products", Group.EMBEDDINGS, Need.TABLES)
    weekday_lift = feature("Its sales on this weekday", Group.CLOCK, Need.TABLES)
    hour_lift = feature("Its sales at this time of day", Group.CLOCK, Need.TABLES)
    tables_age = feature("Age of the product statistics", Group.LATEST_SALES, Need.TABLES)

    # These describe the customer, so they are the same for every candidate.
    orders = feature("Orders so far", Group.CUSTOMER)
    gap = feature("Days since their last order", Group.CUSTOMER)
    mean_size = feature("Their mean order size", Group.CUSTOMER)
    distinct_products = feature("Products that they have tried", Group.CUSTOMER)
    recent_new = feature("New products in each of their recent orders", Group.CUSTOMER)
    last_new = feature("New products in their last order", Group.CUSTOMER)
    last_order_spike = feature("How much their last order's products are trending", Group.LATEST_SALES, Need.TABLES)
    last_order_best_spike = feature("The strongest trend in their last order", Group.LATEST_SALES, Need.TABLES)
    last_order_share = feature("How popular their last order's products are now", Group.LATEST_SALES, Need.TABLES)
    usual_share = feature("How popular their products are", Group.CUSTOMER, Need.TABLES)

    # These describe the customer's purchases in its aisle. The department's columns must follow in the same order.
    aisle_rate = feature("How much they buy from its aisle", Group.CATEGORY)
    aisle_products = feature("Products that they have tried in its aisle", Group.CATEGORY)
    aisle_recent_new = feature("New products that they have tried lately in its aisle", Group.CATEGORY)
    aisle_orders_since = feature("Orders since they bought from its aisle", Group.CATEGORY)
    aisle_in_cart = feature("Products in the cart from its aisle", Group.CART)
    aisle_places_back = feature("Products added since the last one from its aisle", Group.CART)
    department_rate = feature("How much they buy from its department", Group.CATEGORY)
    department_products = feature("Products that they have tried in its department", Group.CATEGORY)
    department_recent_new = feature("New products that they have tried lately in its department", Group.CATEGORY)
    department_orders_since = feature("Orders since they bought from its department", Group.CATEGORY)
    department_in_cart = feature("Products in the cart from its department", Group.CART)
    department_places_back = feature("Products added since the last one from its department", Group.CART)
    aisle_lift = feature("How much they buy from its aisle, against everyone", Group.CATEGORY, Need.TABLES)

    # These describe the cart, and compare the candidate with it.
    cart_size = feature("Products in the cart", Group.CART)
    at_checkout = feature("Whether the cart is meant to be complete", Group.CART)
    cart_against_usual = feature("The cart's size, against their usual order's", Group.CART)
    cart_new_share = feature("Share of the cart that is new to them", Group.CART)
    cart_chance = feature("Mean reorder probability of the cart's products", Group.CART, Need.TABLES)
    cart_position = feature("The usual place of the cart's products in their orders", Group.CART)
    chances_left = feature("Expected reorders that are not in the cart yet", Group.CART, Need.TABLES)
    cart_in_last_order = feature("Share of the cart that their last order held", Group.CART)
    last_chance = feature("Reorder probability of the last product added", Group.CART, Need.TABLES)
    rule_lift = feature("Lift of the best rule from the cart to it", Group.CART, Need.TABLES)
    like_cart = feature("Similarity to the cart", Group.CART, Need.TABLES)
    like_last = feature("Similarity to the last product added", Group.CART, Need.TABLES)
    taste_of_cart = feature("Cosine of its latent factors with the cart's", Group.CART, Need.TABLES)

    # These describe the customer's own purchases of it, so they are 0 for a new product.
    purchases = feature("Times that they have bought it", Group.CART)
    own_rate = feature("Share of their recent orders with it", Group.CART)
    own_position = feature("Its usual place in their cart", Group.CART)
    rate_with_cart = feature("Its rate in their orders that are like the cart", Group.CART)
    lift_with_cart = feature("Its rate in orders like the cart, against its usual rate", Group.CART)
    after_cart = feature("Whether they add it after the cart's products or before", Group.CART)
    own_follows_last = feature("How often they add it just after the last product added", Group.CART)
    orders_since_last = feature("Orders since they last bought it", Group.CART)
    rate_with_each = feature("Its mean share of their orders with each product in the cart", Group.CART)
    after_latest = feature("Whether they add it after the latest products added or before", Group.CART)
    nearness = feature("How soon after the latest products added it has come", Group.CART)
    cart_in_its_last_order = feature("Share of the cart that its last order held", Group.CART)
    passed_in_its_last_order = feature("Share of the cart's products in its last order that came after it", Group.CART)
    position_against_cart = feature("Its usual place, against that of the cart's products", Group.CART)
    place = feature("Its rank among the reorders that are left", Group.CART, Need.TABLES)


LINK_FEATURE_COUNT = int(SuggestionFeature.first_guess)
DEMAND_START = len(SuggestionFeature)
STATISTICS_START = DEMAND_START + len(Demand)
SUGGESTION_FEATURES: list[Features] = [*SuggestionFeature, *Demand, *Statistic]
SUGGESTION_NAMES = [member.name for member in SUGGESTION_FEATURES]
DISCOVER_NAMES = [member.name for member in SUGGESTION_FEATURES if member.group is not Group.CART]
