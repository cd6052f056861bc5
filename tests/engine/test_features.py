"""The feature kernels against plain statements of what they mean."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from buyagain.engine.declarations import Need
from buyagain.engine.history import DAY, HOUR
from buyagain.engine.kernel import frozen
from buyagain.engine.reorder.columns import (
    REORDER_FEATURES,
    REORDER_NAMES,
    SWITCH_RATES,
    TABLE_WIDTH,
    TIMING_LIFTS,
    Clock,
    Statistic,
    steps_for,
)
from buyagain.engine.reorder.features import ProductTables, UnknownProductError, candidate_features, wait_class
from buyagain_training.item_features.statistics import product_statistics
from buyagain_training.item_features.switching import observed_switching
from tests.support import shop

KEYS = np.arange(10, dtype=np.int32)
VECTORS = np.random.default_rng(0).normal(size=(10, 4)).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
STATISTICS = np.random.default_rng(1).random((10, TABLE_WIDTH), np.float32)
SUBSTITUTES = (KEYS[:, None] + np.array([1, 2, 4, 5], np.int32)) % 10
ARRAYS = map(frozen, (KEYS, KEYS % 4, KEYS % 2, STATISTICS, VECTORS, SUBSTITUTES))
TABLES = ProductTables(*ARRAYS, 10 * DAY, int(Clock.hours), True, steps_for(REORDER_NAMES))

basket = st.lists(st.integers(1, 9), min_size=1, max_size=5, unique=True)
histories = st.lists(st.tuples(st.integers(0, 2000), basket), min_size=1, max_size=8).map(sorted)


def slow_features(key, hours, baskets, now):
    count, ages = len(baskets), [(now - hour) / 24 for hour in hours]
    holding = [i for i, products in enumerate(baskets) if key in products]
    first, last = holding[0], holding[-1]
    gaps = [ages[a] - ages[b] for a, b in pairwise(holding)]
    reorders = [len(set(products) & set().union(*baskets[:i])) for i, products in enumerate(baskets)][1:]
    aisle = [i for i, products in enumerate(baskets) if any(p % 4 == key % 4 for p in products)]
    last_order = VECTORS[baskets[-1]].sum(axis=0)

    def rate(weights, among=holding):
        return sum(weights[i] for i in among) / sum(weights)

    recency = [0.8 ** (count - i) for i in range(count)]
    mean_size, lasts = np.mean([len(b) for b in baskets]), {p: i for i, b in enumerate(baskets) for p in b}
    similarity = [len({*b} & {*baskets[-1]}) ** 2 / len(b) / len(baskets[-1]) + 0.01 for b in baskets[:-1]]
    switches = zip(SUBSTITUTES[key], STATISTICS[key, SWITCH_RATES:], strict=True)
    return {
        "recent_purchases": sum(i >= count - 5 for i in holding),
        "recent_chance_rate": sum(i >= count - 5 for i in holding) / min(5, count - first),
        "longest_streak": max(next(n for n in range(count + 1) if i + n not in holding) for i in holding),
        "own_median_gap": np.median(gaps) if gaps else -1,
        "overdue_for_longest": ages[last] - max(gaps, default=-1),
        "lines_since_last": sum(map(len, baskets[last + 1 :])) / mean_size,
        "stock": sum(0.5 ** (ages[i] / 5) for i in holding),
        "days_since_large": min(age for age, b in zip(ages, baskets, strict=True) if len(b) >= mean_size),
        "mean_order_size": np.mean([len(baskets[i]) for i in holding]),
        "rate_after_like_order": sum(similarity[i - 1] for i in holding if i) / (sum(similarity) + 0.01),
        "replaced": max((rate for other, rate in switches if lasts.get(other, -1) > last), default=0),
        "tables_age": max(now / 24 - 10, 0),
        "orders": count,
        "gap": ages[-1],
        "tenure": ages[0],
        "hour": now % 24,
        "weekday": (now // 24 + 3) % 7,
        "mean_size": np.mean([len(products) for products in baskets]),
        "reorder_share": sum(reorders) / sum(map(len, baskets[1:])) if reorders else -1,
        "none_rate": np.mean([n == 0 for n in reorders]) if reorders else -1,
        "carry_over": sum(len({*a} & {*b}) for a, b in pairwise(baskets)) / sum(map(len, baskets[:-1]))
        if reorders
        else -1,
        "rate": len(holding) / count,
        "rate_5_orders": rate(recency),
        "rate_14_days": rate([0.5 ** (age / 14) for age in ages]),
        "purchases": len(holding),
        "orders_since_first": count - 1 - first,
        "orders_since_last": count - 1 - last,
        "days_since_last": ages[last],
        "streak": next(n for n in range(count + 1) if last - n not in holding),
        "own_last_gap": gaps[-1] if gaps else -1,
        "own_mean_gap": np.mean(gaps) if gaps else -1,
        "own_longest_gap": max(gaps, default=-1),
        "last_cart_position": baskets[last].index(key),
        "aisle_rate": rate(recency, aisle),
        "aisle_days_since": ages[aisle[-1]],
        "aisle_orders_without": sum(i > last for i in aisle),
        "department_products": len({p for products in baskets for p in products if p % 2 == key % 2}),
        "like_last_order": VECTORS[key] @ last_order / np.linalg.norm(last_order),
        "like_closest_in_last_order": max((VECTORS[key] @ VECTORS[p] for p in baskets[-1] if p != key), default=-1),
        "product_gap": STATISTICS[key, Statistic.product_gap],
    }


@given(histories, st.integers(1, 500))
def test_features_mean_what_their_names_say(orders, wait):
    hours, baskets = zip(*orders, strict=True)
    now = hours[-1] + wait
    keys, x = candidate_features(shop.history_of(*((h * HOUR, b) for h, b in orders)), now * HOUR, 0, TABLES)
    assert keys.tolist() == list(dict.fromkeys(p for products in baskets for p in products))
    assert np.isfinite(x).all()
    for key, row in zip(keys.tolist(), x, strict=True):
        expected = slow_features(key, hours, baskets, now)
        assert {name: row[REORDER_NAMES.index(name)] for name in expected} == pytest.approx(expected, abs=1e-4)


@given(histories, st.integers(0, 2000))
def test_orders_from_the_request_on_change_nothing(orders, now):
    orders = [(hour * HOUR, products) for hour, products in orders]
    earlier = [order for order in orders if order[0] < now * HOUR]
    with_later, without = (candidate_features(shop.history_of(*o), now * HOUR, 0, TABLES) for o in (orders, earlier))
    np.testing.assert_array_equal(with_later[1], without[1])


@pytest.mark.parametrize("need", [need for need in Need if need > Need.TABLES])
def test_a_step_that_is_skipped_changes_only_its_own_columns(need):
    columns = [one.name for one in REORDER_FEATURES if one.needs is need]
    history = shop.history_of((0, [1, 2]), (DAY, [1, 3, 5]), (3 * DAY, [1, 2, 6]), (4 * DAY, [3, 6]))
    fewer = TABLES._replace(steps=steps_for(set(REORDER_NAMES) - set(columns)))
    whole, partial = (candidate_features(history, 9 * DAY, 0, tables)[1] for tables in (TABLES, fewer))
    assert {REORDER_NAMES[column] for column in np.flatnonzero((whole != partial).any(axis=0))} == set(columns)


def test_pull_and_timing_show_a_product_that_is_bought_every_other_week():
    random, orders = np.random.default_rng(0), []
    for user in range(200):
        for week in range(10):
            products = [p for p in range(3, 9) if random.random() < 0.5] + [1] * (week % 2) + [2] * (week == 0)
            orders.append(shop.Order(0, user, "prior", week, 7 * week, 9, 7, products or [9]))
    table = product_statistics(shop.dataset_of(orders, False), np.ones(len(orders), bool), np.float32(0))
    assert table[2, Statistic.product_pull] < 0.5 < table[3, Statistic.product_pull]
    after_one, after_two = (table[1, TIMING_LIFTS + wait_class(days)] for days in (7.0, 14.0))
    assert after_one < 0.2 < 1.2 < after_two


def test_switching_finds_the_product_that_customers_move_to():
    orders = [
        shop.Order(0, user, "prior", n, n, 9, 1, [2, 1 + 12 * (n % 2) if user < 50 else 25 + 12 * (n % 2)])
        for user in range(100)
        for n in range(6)
    ]
    found = observed_switching(shop.dataset_of(orders, False), np.ones(len(orders), bool), 2)
    assert found.products[[1, 13, 25, 2]].tolist() == [[13, 0], [1, 0], [37, 0], [0, 0]]


def test_thousands_of_orders_over_decades_stay_finite():
    history = shop.history_of((0, [9]), *((day * DAY, [1 + day % 3]) for day in range(9_000, 15_000)))
    assert np.isfinite(candidate_features(history, 40_000 * DAY, 0, TABLES)[1]).all()


def test_a_key_beyond_the_tables_is_not_read():
    with pytest.raises(UnknownProductError):
        candidate_features(shop.history_of((0, [10])), 1, 0, TABLES)


def test_product_statistics_count_the_known_orders(orders):
    dataset = shop.dataset_of(orders, dated=True)
    table = product_statistics(dataset, dataset.orders.times < 60 * DAY, np.float32(0))
    known = [order for order in orders if order.day < 60]
    lines = [(order.user_id, p) for order in known for p in order.products]

    def smoothed(counts, prior):
        return (len(counts) - len(set(counts)) + 20 * prior) / (len(counts) + 20)

    for key in (1, 50, 240):
        aisle = smoothed(
            [x for x in lines if x[1] % shop.AISLES == key % shop.AISLES], 1 - len(set(lines)) / len(lines)
        )
        own = [line for line in lines if line[1] == key]
        assert table[key, Statistic.product_reorder_rate] == pytest.approx(smoothed(own, aisle))
        assert table[key, Statistic.product_popularity] == pytest.approx(np.log(len(own) / len(known) + 1e-5))
