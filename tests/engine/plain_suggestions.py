"""Plain, slow twins of candidate retrieval and of the discovery and cart features."""

import math
from collections import defaultdict

import numpy as np

from tests.engine.plain_history import UNKNOWN, cosine, mean, unit, weighted_mean

NEVER = 1000


class PlainSuggestions:
    """`reorder_probabilities` is the reorder model's ranking, best first. For discovery it and the cart are empty."""

    def __init__(self, history, cart, excluded, at_checkout, reorder_probabilities, popular):
        self.history, self.cart, self.at_checkout = history, cart, at_checkout
        self.reorder_probabilities = reorder_probabilities
        self.rates = {item: history.rate(item, history.decay(0.9)) for item in history.items}
        # A seed is a product whose links are followed.
        most_bought = sorted(history.items, key=self.rates.get, reverse=True)[:20]
        self.seed_weights = {item: math.sqrt(self.rates[item]) for item in most_bought}
        self.cart_seeds = cart[-16:]

        unwanted = {*cart, *excluded}
        self.reorders = [item for item in reorder_probabilities if item.offered and item not in unwanted][:64]
        new_count = 64 - min(len(reorder_probabilities), 32)
        linked = {
            *(
                item
                for seed in most_bought
                for kind in ("peers", "neighbours", "switches")
                for item in seed.links[kind]
            ),
            *(
                item
                for seed in self.cart_seeds
                for kind in ("rules", "neighbours", "follows", "switches")
                for item in seed.links[kind]
            ),
        }
        popular_count = new_count + len(history.items) + len(cart) + len(excluded)
        best_sellers = [item for item in popular if item.offered][:popular_count]
        retrieved = {item for item in linked.union(best_sellers) if item.offered} - unwanted - set(history.items)
        self.new = sorted(retrieved, key=self._prior, reverse=True)[:new_count]

    def features(self):
        """Returns each candidate's features by name."""
        priors = {item: self._prior(item) for item in self.reorders + self.new}
        odds = {item: (prior + 1e-7) / (1 - prior + 1e-7) for item, prior in priors.items()}
        odds_factor = self._odds_factor(sum(odds.values()))
        shared = {**self._customer(), **self._popularity(), **self._cart()}
        return {
            item: {
                "first_guess": math.log(odds[item] * odds_factor),
                **shared,
                **self._links(item),
                **self._product(item),
                **self._similarity(item),
                **self._category(item, "aisle"),
                **self._category(item, "department"),
                **self._own_purchases(item),
            }
            for item in priors
        }

    def _prior(self, item):
        if item in self.reorder_probabilities:
            return self.reorder_probabilities[item]
        links, demand = self._links(item), item.demand
        base_rate = demand["first_rate"] + demand["first_share"] if self.history.count else 2 * demand["lately_share"]
        odds = base_rate * (0.3 + 2 * links["peer_lift"] + 5 * links["near"])
        odds += 0.01 * links["switches"] + 0.1 * links["rule_sum"] + 0.3 * links["follows_last"] + 1e-7
        return odds / (1 + odds)

    def _odds_factor(self, total_odds):
        if not self.cart:
            return 1
        if self.at_checkout:
            return 1 / (total_odds + 1.5)
        return ((len(self.cart) + 1) / (mean(self.history.sizes, 8) + 1)) ** 0.7

    def _links(self, item):
        def from_history(kind):
            return sum(weight * seed.links[kind].get(item, 0) for seed, weight in self.seed_weights.items())

        def from_cart(kind):
            return [seed.links[kind].get(item, 0) for seed in self.cart_seeds] or [0]

        total_weight = sum(self.seed_weights.values()) or 1
        peers, rules, follows = from_history("peers") / total_weight, from_cart("rules"), from_cart("follows")
        return {
            "peers": peers,
            "peer_links": sum(item in seed.links["peers"] for seed in self.seed_weights),
            "peer_lift": peers / item.demand["buyer_share"],
            "near": from_history("neighbours") / total_weight,
            "switches": from_history("switches"),
            "rule_sum": sum(rules),
            "rule_best": max(rules),
            "rule_of_last": rules[-1],
            "rule_lift": max(rules) / (item.demand["order_share"] + 1e-6),
            "follows_last": follows[-1],
            "follows_cart": sum(follows),
            "near_cart": max(from_cart("neighbours")),
            "switches_cart": sum(from_cart("switches")),
        }

    def _product(self, item):
        aisle_lines = sum(rate for other, rate in self.rates.items() if other.aisle == item.aisle)
        everyones_aisle_lines = mean(self.history.sizes, 0) * item.demand["aisle_share"]
        return {
            **item.statistics,
            **item.demand,
            "weekday_lift": item.weekday_lifts[self.history.weekday],
            "hour_lift": item.hour_lifts[int(self.history.hour // 3)],
            "aisle_lift": aisle_lines / (everyones_aisle_lines + 0.01),
        }

    def _similarity(self, item):
        no_embedding, no_factors = np.zeros_like(item.embedding), np.zeros_like(item.factors)
        weights = {other: math.sqrt(rate) for other, rate in self.rates.items()}
        customer_embedding = sum((weight * other.embedding for other, weight in weights.items()), no_embedding)
        customer_factors = sum((weight * other.factors for other, weight in weights.items()), no_factors)
        return {
            "like_usual": cosine(item.embedding, customer_embedding),
            "taste": item.factors @ unit(customer_factors),
            "taste_cosine": cosine(item.factors, customer_factors),
            "like_cart": cosine(item.embedding, sum((other.embedding for other in self.cart), no_embedding)),
            "like_last": cosine(item.embedding, self.cart[-1].embedding) if self.cart else 0,
            "taste_of_cart": cosine(item.factors, sum((other.factors for other in self.cart), no_factors)),
        }

    def _recently_tried(self, is_counted):
        """Returns how many new products of some kind an order holds, as a recent mean. The first order is left out."""
        history = self.history
        counts = [sum(map(is_counted, history.new_in(order))) for order in range(1, history.count)]
        return weighted_mean(counts, history.decay(0.8)[1:]) if counts else 0

    def _customer(self):
        """Without a history these are all 0."""
        history = self.history
        return {
            "tables_age": history.tables_age,
            "orders": history.count,
            "gap": history.days_ago[-1] if history.count else 0,
            "mean_size": mean(history.sizes, 0),
            "distinct_products": len(history.items),
            "recent_new": self._recently_tried(lambda _: True) if history.count > 1 else len(history.items) / 2,
            "last_new": len(history.new_in(history.count - 1)) if history.count else 0,
        }

    def _popularity(self):
        last_order = [item.demand for item in self.history.baskets[-1]] if self.history.count else []
        spikes = [math.log((one["very_lately_share"] + 2e-4) / (one["order_share"] + 2e-4)) for one in last_order]
        return {
            "last_order_spike": mean(spikes, 0),
            "last_order_best_spike": max(spikes, default=0),
            "last_order_share": mean((demand["very_lately_share"] for demand in last_order), 0),
            "usual_share": mean((item.demand["order_share"] for item in self.history.items), 0),
        }

    def _category(self, item, level):
        def is_member(other):
            return getattr(other, level) == getattr(item, level)

        history = self.history
        bought = list(filter(is_member, history.items))
        orders_since = [history.orders_since(history.orders_with(other)[-1]) for other in bought]
        places_back = [places for places, other in enumerate(reversed(self.cart)) if is_member(other)]
        return {
            f"{level}_rate": sum(self.rates[other] for other in bought),
            f"{level}_products": len(bought),
            f"{level}_recent_new": self._recently_tried(is_member),
            f"{level}_orders_since": min(orders_since, default=NEVER),
            f"{level}_in_cart": len(places_back),
            f"{level}_places_back": min(places_back, default=NEVER),
        }

    def _usual_position(self, items):
        """Returns the mean position of the products' purchases, with one more purchase in the middle as a prior."""
        history = self.history
        return mean([0.5, *(history.relative_position(i, order) for i in items for order in history.orders_with(i))])

    def _cart(self):
        """Without a cart these are all 0."""
        history, cart = self.history, self.cart
        probabilities = defaultdict(float, self.reorder_probabilities)
        usual_size = mean(history.sizes)
        return {
            "cart_size": len(cart),
            "at_checkout": bool(cart) and self.at_checkout,
            "cart_against_usual": (len(cart) / usual_size if history.count else UNKNOWN) if cart else 0,
            "cart_new_share": mean((item not in history.items for item in cart), 0),
            "cart_chance": mean((probabilities[item] for item in cart), 0),
            "last_chance": probabilities[cart[-1]] if cart else 0,
            "chances_left": sum(probabilities[item] for item in history.items if item not in cart) if cart else 0,
            # These two are also 0 when no reorder is left to suggest. Released models were trained that way.
            "cart_position": self._usual_position(cart) if cart and self.reorders else 0,
            "cart_in_last_order": mean(item in history.baskets[-1] for item in cart) if cart and self.reorders else 0,
        }

    def _own_purchases(self, item):
        """For a new product, or without a cart, these are all 0."""
        if not self.cart or item not in self.reorders:
            return dict.fromkeys(_OWN_PURCHASE_NAMES, 0)
        history, cart = self.history, self.cart
        orders = history.orders_with(item)
        recency = [max(weight, 0.1) for weight in history.decay(0.93)]
        cart_weights = {other: 0.6 ** min(places_back, 20) for places_back, other in enumerate(reversed(cart))}

        # A lead is how many places before the product one of the cart's came in an order. It is negative for after.
        leads = {
            order: {
                other: history.baskets[order].index(item) - position
                for position, other in enumerate(history.baskets[order])
                if other in cart_weights
            }
            for order in orders
        }

        def recent_mean(score):
            return sum(recency[order] * score(leads[order]) for order in orders) / (len(orders) + 1)

        def after_cart(leads):
            return sum(math.copysign(1, lead) for lead in leads.values()) / (len(leads) + 1)

        def after_latest(leads):
            return sum(math.copysign(cart_weights[other], lead) for other, lead in leads.items())

        def nearness(leads):
            return sum(cart_weights[other] * 0.6 ** (lead - 1) for other, lead in leads.items() if lead > 0)

        def confidence(other):
            """Returns the smoothed share of the customer's orders with `other` that also hold the product."""
            return sum(other in leads[order] for order in orders) / (len(history.orders_with(other)) + 1)

        overlaps = [len(cart_weights.keys() & basket) ** 2 / len(basket) for basket in history.baskets]
        like_cart = [(overlap + 0.02) * weight for overlap, weight in zip(overlaps, recency, strict=True)]
        rate_with_cart = history.rate(item, like_cart)
        follows_last = sum(leads[order].get(cart[-1]) in (1, 2) for order in orders)
        last_leads = leads[orders[-1]].values()
        return {
            "purchases": len(orders),
            "own_rate": self.rates[item],
            "own_position": self._usual_position([item]),
            "position_against_cart": self._usual_position([item]) - self._usual_position(cart),
            "orders_since_last": history.orders_since(orders[-1]),
            "place": self.reorders.index(item),
            "rate_with_cart": rate_with_cart,
            "lift_with_cart": (rate_with_cart + 0.02) / (self.rates[item] + 0.02),
            "rate_with_each": mean(map(confidence, cart)),
            "own_follows_last": follows_last / (len(history.orders_with(cart[-1])) + 1),
            "after_cart": recent_mean(after_cart),
            "after_latest": recent_mean(after_latest),
            "nearness": recent_mean(nearness),
            "cart_in_its_last_order": len(last_leads) / len(cart),
            "passed_in_its_last_order": mean([0.5, *(lead < 0 for lead in last_leads)]),
        }


_OWN_PURCHASE_NAMES = [
    *("purchases", "own_rate", "own_position", "position_against_cart", "orders_since_last", "place"),
    *("rate_with_cart", "lift_with_cart", "rate_with_each", "own_follows_last", "after_cart", "after_latest"),
    *("nearness", "cart_in_its_last_order", "passed_in_its_last_order"),
]
