"""Plain, slow twins of the reorder and None features. Each says what its feature means, with no regard for speed."""

import math
from itertools import pairwise
from statistics import median, pstdev

from tests.engine.plain_history import UNKNOWN, cosine, mean, share, weighted_mean


def reorder_features(history):
    """Returns each candidate's features by name. The basket model has the same features as the reorder model."""
    customer = customer_features(history)
    weightings = _rate_weightings(history)
    rates = {
        item: {name: history.rate(item, weights) for name, weights in weightings.items()} for item in history.items
    }
    recent_rates = {item: rates[item]["rate_5_orders"] for item in history.items}
    return {
        item: {
            **customer,
            **rates[item],
            "rate_against_best": recent_rates[item] / max(recent_rates.values()),
            **_purchases(history, item),
            **_gaps(history, item),
            **_amounts(history, item),
            **_consumption(history, item),
            **_cooccurrence(history, item, recent_rates),
            **_replacement(history, item, recent_rates),
            **_product(history, item),
            **_category(history, item, recent_rates, "aisle"),
            **_category(history, item, recent_rates, "department"),
            **_embeddings(history, item, recent_rates),
        }
        for item in history.items
    }


def none_features(history, probabilities):
    nothing = min(max(math.prod(1 - probability for probability in probabilities), 0.001), 0.999999)
    first, second, third, *_ = [*sorted(probabilities, reverse=True), 0, 0]
    return {
        "independent_log_odds": math.log(nothing / (1 - nothing)),
        "expected_reorders": sum(probabilities),
        "first_chance": first,
        "second_chance": second,
        "third_chance": third,
        "mean_chance": mean(probabilities),
        **customer_features(history),
    }


def customer_features(history):
    return {**_order_timing(history), **_order_sizes(history), **_reordering(history)}


def _order_timing(history):
    wait = history.days_ago[-1]
    gaps = _order_gaps(history)
    return {
        "orders": history.count,
        "tenure": history.days_ago[0],
        "gap": wait,
        "previous_gap": gaps[-1] if gaps else UNKNOWN,
        "mean_gap": mean(gaps),
        "gap_ratio": _overdue(wait, gaps, mean),
        "weekday": history.weekday,
        "hour": int(history.hour),
        "hours_from_last": round(_around(history.hour - history.hours[-1], 24)),
        "tables_age": history.tables_age,
    }


def _order_sizes(history):
    sizes, usual_size = history.sizes, mean(history.sizes)
    log_sizes = [math.log(size) for size in sizes]
    weightings = _rate_weightings(history)
    matches = zip(
        *(weightings[name] for name in ("rate_at_hour", "rate_on_weekday", "rate_after_like_gap")), strict=True
    )
    like_now = [hour * weekday * math.sqrt(gap) for hour, weekday, gap in matches]
    half_life = max(mean(_order_gaps(history)), 1)
    orders = list(zip(sizes, history.days_ago, strict=True))
    return {
        "distinct_products": len(history.items),
        "mean_size": usual_size,
        "size_at_this_time": math.exp(weighted_mean(log_sizes, like_now)),
        "recent_size": weighted_mean(sizes, history.decay(0.8)),
        "last_size": sizes[-1],
        "size_spread": pstdev(log_sizes),
        "days_since_large": [days for size, days in orders if size >= usual_size][-1],
        "recent_volume": sum(size * 0.5 ** (days / half_life) for size, days in orders) / usual_size,
    }


def _reordering(history):
    """The first order cannot hold a reorder, so it is left out."""
    later = range(1, history.count)
    weights = history.decay(0.8)[1:]
    reorders = [history.sizes[order] - len(history.new_in(order)) for order in later]
    shares = [count / size for count, size in zip(reorders, history.sizes[1:], strict=True)]
    is_none = [count == 0 for count in reorders]
    tried_before_last = [item for item in history.items if history.orders_with(item)[0] < history.count - 1]
    return {
        "reorder_share": weighted_mean(shares, history.sizes[1:]),
        "recent_reorder_share": weighted_mean(shares, weights),
        "last_reorder_share": shares[-1] if shares else UNKNOWN,
        "recent_reorders": weighted_mean(reorders, weights),
        "carry_over": mean(item in after for before, after in pairwise(history.baskets) for item in before),
        "none_rate": mean(is_none),
        "recent_none_rate": weighted_mean(is_none, weights),
        "last_order_rate": mean(history.rate(item, history.decay(14 / 15)) for item in history.baskets[-1]),
        "second_rate": mean(len(history.orders_with(item)) > 1 for item in tried_before_last),
    }


def _rate_weightings(history):
    """Returns the weight of each order in each purchase rate."""

    def with_slow_decay(weights):
        return [weight * decay for weight, decay in zip(weights, history.decay(14 / 15), strict=True)]

    def bell(distance, half_width):
        return 1 / (1 + (distance / half_width) ** 2)

    wait = history.days_ago[-1]
    gaps_before = [wait, *_order_gaps(history)]  # The first order has no gap, and counts as a perfect match.
    gap_ratios = [(gap + 2) / (wait + 2) for gap in gaps_before]
    return {
        "rate": history.decay(1),
        "rate_2_orders": history.decay(1 - 1 / 2),
        "rate_5_orders": history.decay(1 - 1 / 5),
        "rate_15_orders": history.decay(1 - 1 / 15),
        "rate_14_days": [0.5 ** (days / 14) for days in history.days_ago],
        "rate_60_days": [0.5 ** (days / 60) for days in history.days_ago],
        "rate_at_hour": with_slow_decay(bell(_around(hour - history.hour, 24), 2) for hour in history.hours),
        "rate_on_weekday": with_slow_decay(1 / (1 + 2 * _around(day - history.weekday, 7)) for day in history.weekdays),
        "rate_in_small_orders": with_slow_decay(1 / size for size in history.sizes),
        "rate_in_large_orders": with_slow_decay(history.sizes),
        "rate_after_like_gap": with_slow_decay(min(ratio, 1 / ratio) ** 2 for ratio in gap_ratios),
        "rate_in_season": [bell(_around(days, 365.25), 20) for days in history.days_ago],
    }


def _purchases(history, item):
    orders = history.orders_with(item)
    first, last = orders[0], orders[-1]
    held = [item in basket for basket in history.baskets]
    streaks = [len(run) for run in "".join("x" if is_held else " " for is_held in held).split()]
    return {
        "purchases": len(orders),
        "rate_since_first": (len(orders) - 0.7) / len(held[first:]),
        "recent_purchases": sum(held[-5:]),
        "recent_chance_rate": mean(held[first:][-5:]),
        "orders_since_first": history.orders_since(first),
        "orders_since_last": history.orders_since(last),
        "days_since_first": history.days_ago[first],
        "days_since_last": history.days_ago[last],
        "days_since_previous": history.days_ago[orders[-2]] if len(orders) > 1 else UNKNOWN,
        "streak": streaks[-1],
        "longest_streak": max(streaks),
        "mean_cart_position": mean(history.relative_position(item, order) for order in orders),
        "last_cart_position": history.baskets[last].index(item),
        "last_order_size": history.sizes[last],
    }


def _gaps(history, item):
    orders = history.orders_with(item)
    wait = history.days_ago[orders[-1]]
    gaps = [history.days_ago[earlier] - history.days_ago[later] for earlier, later in pairwise(orders)]
    gaps_in_orders = [later - earlier for earlier, later in pairwise(orders)]
    return {
        "own_last_gap": gaps[-1] if gaps else UNKNOWN,
        "own_mean_gap": mean(gaps),
        "own_longest_gap": max(gaps, default=UNKNOWN),
        "own_median_gap": median(gaps[-9:]) if gaps else UNKNOWN,
        "overdue_days": _overdue(wait, gaps, mean),
        "overdue_for_median": _overdue(wait, gaps[-9:], median),
        "overdue_orders": (history.count - orders[-1]) / mean(gaps_in_orders) if gaps else UNKNOWN,
        # After a single purchase this is the wait plus 1, not UNKNOWN. Released models were trained that way.
        "overdue_for_longest": wait - max(gaps, default=UNKNOWN),
    }


def _amounts(history, item):
    orders = history.orders_with(item)
    lines = [history.request.orders[order].lines[item] for order in orders]
    quantities = [line.quantity if history.request.use_quantities else 1 for line in lines]
    prices = [line.price for line in lines if line.price is not None]
    usual_price = item.statistics["product_price"]
    overdue = UNKNOWN
    if len(orders) > 1:
        days_per_unit = (history.days_ago[orders[0]] - history.days_ago[orders[-1]]) / sum(quantities[:-1])
        overdue = (history.days_ago[orders[-1]] + 1) / (days_per_unit * quantities[-1] + 1)
    return {
        "last_quantity": quantities[-1],
        "mean_quantity": mean(quantities),
        "overdue_for_quantity": overdue,
        "last_price_ratio": prices[-1] / usual_price if prices and prices[-1] > 0 and usual_price > 0 else 1,
    }


def _consumption(history, item):
    orders = history.orders_with(item)
    repeats = len(orders) - 1
    # Volume is the lines that were bought after an order, counted in orders of the customer's mean size.
    volumes = [sum(history.sizes[order + 1 :]) / mean(history.sizes) for order in orders]
    volume_gaps = [earlier - later for earlier, later in pairwise(volumes)]
    wait = history.days_ago[-1]
    repeats_per_day = (repeats + 0.3) / (history.days_ago[orders[0]] - wait + 14)
    return {
        "lines_since_last": volumes[-1],
        "line_rate_since_first": (repeats + 0.3) / (volumes[0] + 1.5),
        "overdue_lines": (volumes[-1] + 1) / mean(volume_gaps) if repeats else UNKNOWN,
        "stock": sum(0.5 ** (history.days_ago[order] / 5) for order in orders),
        "expected_in_gap": repeats_per_day * (wait + 1),
    }


def _cooccurrence(history, item, recent_rates):
    *earlier, last = map(set, history.baskets)
    weights = [len(basket & last) ** 2 / (len(basket) * len(last)) + 0.01 for basket in earlier]

    def rate(baskets):
        holding = [weight for weight, basket in zip(weights, baskets, strict=True) if item in basket]
        return sum(holding) / (sum(weights) + 0.01)

    baskets_with_it = [history.baskets[order] for order in history.orders_with(item)]
    return {
        "mean_order_size": mean(map(len, baskets_with_it)),
        "companions_rate": mean(
            mean((recent_rates[other] for other in basket if other is not item), 0) for basket in baskets_with_it
        ),
        "rate_with_last_order": rate(earlier),
        "rate_after_like_order": rate(history.baskets[1:]),
    }


def _replacement(history, item, recent_rates):
    switch_rates = item.links["switches"]
    bought_since = {other for basket in history.baskets[history.orders_with(item)[-1] + 1 :] for other in basket}
    return {
        "replaced": max((rate for other, rate in switch_rates.items() if other in bought_since), default=0),
        "substitutes_rate": sum(recent_rates.get(other, 0) for other in switch_rates),
    }


def _product(history, item):
    wait = history.days_ago[history.orders_with(item)[-1]]
    return {
        **item.statistics,
        "overdue_for_product": (wait + 1) / (item.statistics["product_gap"] + 1),
        "product_timing_lift": item.wait_lifts[wait_bucket(wait)],
        "product_weekday_lift": item.weekday_lifts[history.weekday],
        "product_hour_lift": item.hour_lifts[int(history.hour // 3)],
    }


def _category(history, item, recent_rates, level):
    members = [other for other in history.items if getattr(other, level) == getattr(item, level)]
    visits = sorted({order for other in members for order in history.orders_with(other)})
    purchases = sum(len(history.orders_with(other)) for other in members)
    return {
        f"{level}_rate": share(visits, history.decay(0.8)),
        f"{level}_days_since": history.days_ago[visits[-1]],
        f"{level}_products": len(members),
        f"{level}_loyalty": recent_rates[item] / (sum(recent_rates[other] for other in members) + 1e-6),
        f"{level}_reorder_share": (purchases - len(members)) / purchases,
        f"{level}_orders_without": sum(order > history.orders_with(item)[-1] for order in visits),
    }


def _embeddings(history, item, recent_rates):
    last = history.baskets[-1]
    others = [other for other in last[:32] if other is not item]
    return {
        "like_usual": cosine(item.embedding, sum(rate * other.embedding for other, rate in recent_rates.items())),
        "like_last_order": cosine(item.embedding, sum(other.embedding for other in last)),
        "like_closest_in_last_order": max((item.embedding @ other.embedding for other in others), default=UNKNOWN),
    }


def wait_bucket(days):
    return sum(days >= 1.5 * 1.85**step for step in range(7))


def _order_gaps(history):
    return [earlier - later for earlier, later in pairwise(history.days_ago)]


def _overdue(wait, gaps, average):
    """Returns the wait as a multiple of the average gap. A day is added to both, since either can be 0."""
    return (wait + 1) / (average(gaps) + 1) if gaps else UNKNOWN


def _around(difference, period):
    """Returns the distance on a circle, so that 23:00 is two hours from 01:00."""
    return abs(math.remainder(difference, period))
