"""Silent spells, on shops that are simulated at random."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from buyagain.engine.history import DAY, END_OF_TIME
from buyagain.engine.silence import Sales, silent_spells
from buyagain.inference.silence import Silence


def sales_of(times, customers, held):
    """`held` has a row for each order and a column for each product key."""
    starts = np.append(0, held.sum(axis=1).cumsum())
    return Sales(np.array(times, np.int64), np.array(customers, np.int32), starts, np.nonzero(held)[1].astype(np.int32))


def random_shop(seed, orders=4_000, products=200):
    random = np.random.default_rng(seed)
    times = np.sort(random.integers(200 * DAY, size=orders))
    return (
        times,
        random.integers(500, size=orders),
        random.random((orders, products)) < 0.2 * random.random(products) ** 3,
    )


def test_products_that_keep_selling_are_hardly_ever_silent():
    assert sum(len(silent_spells(sales_of(*random_shop(seed))).keys) for seed in range(5)) <= 1


def test_a_best_seller_that_stops_is_silent_within_ten_days():
    times, customers, held = random_shop(0)
    held[:, 7] = (np.arange(len(times)) % 9 == 0) & (times < 100 * DAY)
    silence = Silence(silent_spells(sales_of(times, customers, held)))
    assert [silence.keys_at(day * DAY).tolist() for day in (100, 103, 110, 9_999)] == [[], [], [7], [7]]


def test_a_holiday_silences_nothing():
    times, customers, held = random_shop(0)
    times[2_000:] += 60 * DAY
    assert not len(silent_spells(sales_of(times, customers, held)).keys)


def test_a_product_of_one_customer_is_not_gone_when_they_are_away():
    times, customers, held = random_shop(0)
    customers[:2_000:5] = 501
    held[:, 7] = customers == 501
    assert 7 not in silent_spells(sales_of(times, customers, held)).keys


@given(st.integers(0, 1_000), st.integers(300, 1_000))
def test_later_orders_change_nothing_before_them(seed, count):
    times, customers, held = random_shop(seed, orders=1_000, products=20)
    held[250 : 250 + seed, :10] = False
    whole = Silence(silent_spells(sales_of(times, customers, held)))
    earlier = Silence(silent_spells(sales_of(times[:count], customers[:count], held[:count])))
    at = times[count] if count < len(times) else END_OF_TIME
    assert whole.keys_at(at).tolist() == earlier.keys_at(at).tolist()
