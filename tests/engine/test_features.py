"""Properties of the reorder features. `test_twins.py` checks the value of each one."""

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
    TABLE_WIDTH,
    TIMING_LIFTS,
    Clock,
    Statistic,
    steps_for,
)
from buyagain.engine.reorder.features import ProductTables, UnknownProductError, candidate_features, wait_bucket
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


@given(histories, st.integers(1, 500))
def test_each_product_bought_gets_a_finite_row(orders, wait):
    """Unlike the twins' cases, these histories can have several orders at the same instant."""
    history = shop.history_of(*((hour * HOUR, products) for hour, products in orders))
    last_hour, _ = orders[-1]
    keys, x = candidate_features(history, (last_hour + wait) * HOUR, 0, TABLES)
    assert keys.tolist() == list(dict.fromkeys(key for _, products in orders for key in products))
    assert np.isfinite(x).all()


@given(histories, st.integers(0, 2000))
def test_orders_from_the_request_on_change_nothing(orders, now):
    orders = [(hour * HOUR, products) for hour, products in orders]
    earlier = [order for order in orders if order[0] < now * HOUR]
    _, with_later = candidate_features(shop.history_of(*orders), now * HOUR, 0, TABLES)
    _, without = candidate_features(shop.history_of(*earlier), now * HOUR, 0, TABLES)
    np.testing.assert_array_equal(with_later, without)


@pytest.mark.parametrize("need", [need for need in Need if need > Need.TABLES])
def test_a_step_that_is_skipped_changes_only_its_own_columns(need):
    columns = [one.name for one in REORDER_FEATURES if one.needs is need]
    history = shop.history_of((0, [1, 2]), (DAY, [1, 3, 5]), (3 * DAY, [1, 2, 6]), (4 * DAY, [3, 6]))
    fewer = TABLES._replace(steps=steps_for(set(REORDER_NAMES) - set(columns)))
    _, whole = candidate_features(history, 9 * DAY, 0, TABLES)
    _, partial = candidate_features(history, 9 * DAY, 0, fewer)
    changed = np.flatnonzero((whole != partial).any(axis=0))
    assert {REORDER_NAMES[column] for column in changed} == set(columns)


def test_reorder_lift_and_timing_show_a_product_that_is_bought_every_other_week():
    random, orders = np.random.default_rng(0), []
    for user in range(200):
        for week in range(10):
            # Product 1 is bought every other week, product 2 only once, and the others at random.
            products = [p for p in range(3, 9) if random.random() < 0.5] + [1] * (week % 2) + [2] * (week == 0)
            orders.append(shop.Order(0, user, "prior", week, 7 * week, 9, 7, products or [9]))
    table = product_statistics(shop.dataset_of(orders, False), np.ones(len(orders), bool), np.float32(0))
    assert table[2, Statistic.product_pull] < 0.5 < table[3, Statistic.product_pull]
    after_one, after_two = (table[1, TIMING_LIFTS + wait_bucket(days)] for days in (7.0, 14.0))
    assert after_one < 0.2 < 1.2 < after_two


def test_switching_finds_the_product_that_customers_move_to():
    """Half of the customers alternate between products 1 and 13, and half between 25 and 37. All share an aisle."""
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
