from itertools import chain, combinations, product
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from buyagain.engine.basket.expected_f1 import best_basket
from buyagain.engine.basket.metrics import Prediction, score_order

probabilities = st.lists(st.floats(0.001, 0.999), min_size=1, max_size=6).map(
    lambda values: np.sort(values)[::-1].copy()
)


def subsets(count):
    return map(set, chain.from_iterable(combinations(range(count), size) for size in range(count + 1)))


def slow_expected_f1(basket, p, empty_truth):
    """Averages F1 over every possible order. An order with no product counts as holding `empty_truth`."""
    total = 0.0
    for outcome in product([False, True], repeat=len(p)):
        truth = {i for i, hit in enumerate(outcome) if hit} or empty_truth
        probability = prod(one if hit else 1 - one for one, hit in zip(p, outcome, strict=True))
        total += probability * 2 * len(basket & truth) / (len(basket) + len(truth))
    return total


@given(probabilities)
def test_with_none_it_equals_brute_force_over_all_subsets(p):
    size, include_none, expected = best_basket(p, float(np.prod(1 - p)), True, 0, 500)
    baskets = [basket for subset in subsets(len(p)) for basket in (subset, subset | {None}) if basket]
    assert expected == pytest.approx(max(slow_expected_f1(basket, p, {None}) for basket in baskets))
    chosen = set(range(size)) | ({None} if include_none else set())
    assert slow_expected_f1(chosen, p, {None}) == pytest.approx(expected)


@given(probabilities, st.floats(0, 1), st.integers(1, 6))
def test_the_default_equals_brute_force_given_a_reorder(p, share, limit):
    none_probability = share * (1 - p[0])
    given_a_reorder = p / (1 - none_probability)
    size, include_none, expected = best_basket(p, none_probability, False, 0, limit)
    allowed = [basket for basket in subsets(len(p)) if 1 <= len(basket) <= limit]
    assert 1 <= size <= limit
    assert not include_none
    assert expected == pytest.approx(max(slow_expected_f1(basket, given_a_reorder, set()) for basket in allowed))
    assert slow_expected_f1(set(range(size)), given_a_reorder, set()) == pytest.approx(expected)


@given(probabilities, st.integers(1, 8))
def test_top_takes_exactly_that_many(p, top):
    size, _, expected = best_basket(p, 0.0, False, top, top)
    assert size == min(top, len(p))
    assert expected == pytest.approx(slow_expected_f1(set(range(size)), p, set()))


def test_unlikely_products_give_none_only_when_asked():
    p = np.array([0.02, 0.01])
    assert best_basket(p, 0.97, True, 0, 500)[:2] == (0, True)
    assert best_basket(p, 0.97, False, 0, 500)[0] >= 1


def test_no_candidates():
    assert best_basket(np.zeros(0), 1.0, False, 0, 500) == (0, False, 0.0)
    assert best_basket(np.zeros(0), 1.0, True, 0, 500) == (0, True, 1.0)


def test_a_long_tail_counts_as_in_a_simulation():
    p = np.concatenate([np.linspace(0.6, 0.1, 10), np.full(1500, 0.004)])
    size, _, expected = best_basket(p, 0.0, False, 0, 500)
    truth = np.random.default_rng(0).random((10_000, len(p))) < p
    assert expected == pytest.approx(np.mean(2 * truth[:, :size].sum(1) / (size + truth.sum(1))), abs=0.005)


def test_a_wholesale_basket_is_not_cut_short():
    assert best_basket(np.repeat([0.9, 0.01], 200), 0.0, False, 0, 500)[0] == 200


def test_the_metrics():
    keys = np.array([1, 2, 3], np.int32)
    assert score_order(Prediction(keys, keys, True, keys), keys[:0]).kaggle_f1 == 2 / (3 + 2)
    ndcg = (1 / np.log2(3)) / (1 + 1 / np.log2(3))
    outcome = score_order(Prediction(keys, keys[:2], True, keys), np.array([2, 9], np.int32), k=2)
    assert outcome == pytest.approx((2 / 5, 2 / 5, 1 / 3, 1 / 2, 1 / 2, ndcg, 3))
