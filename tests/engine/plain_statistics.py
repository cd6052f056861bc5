"""Plain, slow twins of the `Statistic` and `Demand` features, which training computes from all customers' orders."""

import math
from collections import Counter, defaultdict
from datetime import timedelta
from typing import NamedTuple

from buyagain.inference.words import terms_of
from tests.engine.plain_history import UNKNOWN, mean
from tests.engine.plain_reorder import wait_bucket
from tests.engine.random_cases import Item, Order

PRIOR = 20  # A rate is smoothed as if it had this many more trials at the level above.


class Sale(NamedTuple):
    item: Item
    order: Order
    orders_before: list[Order]  # These are the same customer's.
    orders_after: list[Order]

    @property
    def earlier_purchases(self):
        return [order for order in self.orders_before if self.item in order.lines]


def statistics(customers, names, calendar):
    """Returns each product's statistics by name. `customers` holds each one's orders, and `names` each product's."""
    items = list(names)
    orders = [order for history in customers for order in history]
    sales = [
        Sale(item, order, history[:number], history[number + 1 :])
        for history in customers
        for number, order in enumerate(history)
        for item in order.lines
    ]
    firsts = [sale for sale in sales if not sale.earlier_purchases]
    reorders = [sale for sale in sales if sale.earlier_purchases]
    latest, very_latest = _latest_orders(customers, calendar)

    def smoothed_mean(some_sales, value):
        return _smoothed(items, [(sale.item, value(sale), 1) for sale in some_sales])[0]

    def lift(some_orders):
        times = {order.placed for order in some_orders}
        overall = mean(sale.order.placed in times for sale in sales)
        rates = smoothed_mean(sales, lambda sale: sale.order.placed in times)
        return {item: rate / overall for item, rate in rates.items()}

    def repeat_rate(some_sales):
        followed = [sale for sale in some_sales if sale.orders_after]
        return smoothed_mean(followed, lambda sale: sale.item in sale.orders_after[0].lines)

    def later_purchases(sale):
        return sum(sale.item in order.lines for order in sale.orders_after)

    trend, spike = lift(latest), lift(very_latest)
    reorder_rate = smoothed_mean(sales, lambda sale: bool(sale.earlier_purchases))
    second_rate = smoothed_mean(firsts, lambda sale: later_purchases(sale) > 0)
    first_repeat, later_repeat = repeat_rate(firsts), repeat_rate(reorders)
    log_gap = smoothed_mean(reorders, lambda sale: math.log1p(_days_between(sale.earlier_purchases[-1], sale.order)))
    log_size = smoothed_mean(sales, lambda sale: math.log(len(sale.order.lines)))
    position = smoothed_mean(
        sales, lambda sale: (list(sale.order.lines).index(sale.item) + 0.5) / len(sale.order.lines)
    )

    later_orders = [(sale.item, later_purchases(sale), len(sale.orders_after)) for sale in firsts]
    _, aisle_rate = _smoothed(items, later_orders)
    _, department_rate = _smoothed(items, later_orders, "department")
    # One buyer's later orders are not independent trials, so five of them count as one.
    later_order_rate, _ = _smoothed(items, [(item, hits / 5, trials / 5) for item, hits, trials in later_orders])

    against_expected = _reorders_against_expected(sales)
    reorder_lift, _ = _smoothed(items, against_expected)
    name_lift = _lift_by_name(names, against_expected)

    features = {}
    for item in items:
        own = [sale.order for sale in sales if sale.item is item]
        prices = [order.lines[item].price for order in own if order.lines[item].price]
        features[item] = {
            "product_popularity": math.log(len(own) / len(orders) + 1e-5),
            "product_trend": trend[item],
            "product_spike": spike[item],
            "product_silence": _missed_sales(own, orders) if calendar == "dates" else 1,
            "product_reorder_rate": reorder_rate[item],
            "product_second_rate": second_rate[item],
            "product_chance_rate": later_order_rate[item],
            "product_first_repeat": first_repeat[item],
            "product_later_repeat": later_repeat[item],
            "product_pull": reorder_lift[item],
            "name_pull": name_lift[item],
            "product_gap": 1 if calendar == "sequence" else math.expm1(log_gap[item]),
            "product_cart_position": position[item],
            "product_order_size": math.exp(log_size[item]),
            "product_price": math.exp(mean(map(math.log, prices))) if prices else UNKNOWN,
            "aisle_chance_rate": aisle_rate[item],
            "department_chance_rate": department_rate[item],
        } | _quantity_range(item, firsts)
    return features


def demand(customers, items, calendar):
    """Returns each product's demand features by name."""
    orders = [order for history in customers for order in history]
    latest, very_latest = _latest_orders(customers, calendar)
    # The new products of each order but a customer's first, by the order's time.
    new_products = {
        order.placed: order.lines.keys() - {item for earlier in history[:number] for item in earlier.lines}
        for history in customers
        for number, order in enumerate(history)
        if number > 0
    }

    def smoothed(hits, prior):
        return (sum(hits) + 100 * prior) / (len(hits) + 100)

    def customers_shares(item, some_orders):
        """For each customer who placed any of these orders, the share of theirs that hold the product."""
        times = {order.placed for order in some_orders}
        theirs = [[order for order in history if order.placed in times] for history in customers]
        return [mean(item in order.lines for order in own) for own in theirs if own]

    def share(item, some_orders, prior):
        return smoothed(customers_shares(item, some_orders), prior)

    def new_share(item, some_orders, prior):
        return smoothed([item in new_products[one.placed] for one in some_orders if one.placed in new_products], prior)

    lines = [item for order in orders for item in order.lines]
    order_shares = {item: mean(customers_shares(item, orders)) for item in items}
    features = {}
    for item in items:
        in_aisle = sum(order_shares[other] for other in items if other.aisle == item.aisle)
        buyer_share = mean(any(item in order.lines for order in history) for history in customers) + 1e-4
        lately_share = share(item, latest, share(item, orders, 0))
        always_new = new_share(item, orders, 0)
        new_rate = mean([always_new, new_share(item, latest, always_new)])
        parts = [1 / len(order.lines) for order in latest if item in order.lines]
        features[item] = {
            "order_share": order_shares[item],
            "buyer_share": buyer_share,
            "lately_share": lately_share,
            "very_lately_share": share(item, very_latest, lately_share),
            "first_rate": new_rate / max(1 - buyer_share, 0.2),
            "first_share": new_share(item, very_latest, new_rate),
            "part_of_order": mean(parts + 5 * [len(orders) / len(lines)]),
            "aisle_share": in_aisle / sum(order_shares.values()),
        }
    return features


def _quantity_range(item, first_purchases):
    def quantile(sales, share):
        quantities = sorted(sale.order.lines[sale.item].quantity for sale in sales)
        return quantities[int(share * (len(quantities) - 1))]

    own = [sale for sale in first_purchases if sale.item is item]
    if len(own) < 2:
        usual, limit = quantile(first_purchases, 0.5), 5 * quantile(first_purchases, 0.99)
    else:
        usual, limit = quantile(own, 0.5), max(4 * quantile(own, 0.5), 1.5 * quantile(own, 0.9))
    return {"product_quantity": usual, "product_quantity_limit": limit}


def _smoothed(items, counts, level="aisle"):
    """Returns each product's rate and its category's, from (product, hits, trials) triples.

    A product's rate is smoothed towards its category's, and that towards the whole shop's.
    """
    hits, trials = Counter(), Counter()
    for item, hit_count, trial_count in counts:
        for scope in (item, getattr(item, level), "shop"):
            hits[scope] += hit_count
            trials[scope] += trial_count

    def rate(scope, prior):
        return (hits[scope] + PRIOR * prior) / (trials[scope] + PRIOR)

    by_category = {item: rate(getattr(item, level), hits["shop"] / trials["shop"]) for item in items}
    return {item: rate(item, by_category[item]) for item in items}, by_category


def _latest_orders(customers, calendar):
    """Returns the latest 8% and 1.5% of the orders. Without dates, it takes each customer's last three and last one."""
    if calendar != "dates":
        return [[order for history in customers for order in history[-count:]] for count in (3, 1)]
    orders = sorted((order for history in customers for order in history), key=lambda order: order.placed)
    return [orders[int((1 - share) * (len(orders) - 1)) :] for share in (0.08, 0.015)]


def _missed_sales(own_orders, orders):
    """Returns the sales that the product would have had since its last, had it kept selling as it did until then."""
    if not own_orders:
        return UNKNOWN
    first, last = min(order.placed for order in own_orders), max(order.placed for order in own_orders)
    while_selling = sum(first <= order.placed < last for order in orders)
    since = sum(order.placed >= last for order in orders)
    return since * len(own_orders) / (while_selling + 0.05 * len(orders) + 1)


def _reorders_against_expected(sales):
    """Returns a (product, was reordered, expected probability) triple for each opportunity to reorder.

    The opportunities are the orders after a purchase, up to the next purchase or the sixteenth. The expectation is the
    reorder rate of all opportunities with a similar purchase history and a similar wait.
    """
    opportunities = []
    for sale in sales:
        held = [sale.item in order.lines for order in (sale.order, *reversed(sale.orders_before))]
        weights = [0.85**steps_back for steps_back in range(len(held))]
        recent_rate = sum(weight for weight, is_held in zip(weights, held, strict=True) if is_held) / sum(weights)
        for steps, order in enumerate(sale.orders_after[:16]):
            situation = min(sum(held), 5), min(int(8 * recent_rate), 7), steps
            wait = wait_bucket(_days_between(sale.order, order))
            opportunities.append((sale.item, situation, wait, sale.item in order.lines))
            if sale.item in order.lines:
                break

    by_situation, by_wait = defaultdict(list), defaultdict(list)
    for _, situation, wait, reordered in opportunities:
        by_situation[situation].append(reordered)
        by_wait[situation, wait].append(reordered)
    expected = {
        (situation, wait): mean([*outcomes, mean([*by_situation[situation], 0])])
        for (situation, wait), outcomes in by_wait.items()
    }
    return [(item, reordered, expected[situation, wait]) for item, situation, wait, reordered in opportunities]


def _lift_by_name(names, against_expected):
    """Returns the log reorder lift of the other products that share each word, averaged by squared TF-IDF weight."""
    actual, expected = Counter(), Counter()
    for item, reordered, probability in against_expected:
        actual[item] += reordered
        expected[item] += probability
    words = {item: terms_of(name) for item, name in names.items()}

    def log_lift(word, item):
        others = [other for other in names if other is not item and word in words[other]]

        def total(counts):
            """A best seller is damped, so that it does not speak for all of its words."""
            return sum(counts[other] / math.sqrt(expected[other] + 1) for other in others)

        return math.log((total(actual) + PRIOR) / (total(expected) + PRIOR))

    def idf(word):
        documents = len(names) + 1  # The catalogue has an empty entry for key 0.
        return 1 + math.log((1 + documents) / (1 + sum(word in own for own in words.values())))

    lifts = {}
    for item in names:
        weights = {word: (count * idf(word)) ** 2 for word, count in Counter(words[item]).items()}
        lifts[item] = sum(weight * log_lift(word, item) for word, weight in weights.items()) / (
            sum(weights.values()) or 1
        )
    return lifts


def _days_between(earlier, later):
    return (later.placed - earlier.placed) / timedelta(days=1)
