"""Compares every declared feature with its plain twin, on seeded random cases.

A new feature needs a twin in one of the `plain_` modules, or these tests fail.
"""

from functools import cache
from itertools import pairwise
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

from buyagain.clock import to_engine_time
from buyagain.engine.declarations import Features
from buyagain.engine.due.columns import ORDER_EDGES, PRODUCT_EDGES, OrderFeature, ProductFeature
from buyagain.engine.due.model import HazardModel, interval_hazards
from buyagain.engine.due.orders import Population, order_rows
from buyagain.engine.due.products import fill_interval_columns, product_rows
from buyagain.engine.history import DAY, unpack
from buyagain.engine.kernel import frozen
from buyagain.engine.reorder.columns import NONE_NAMES, REORDER_NAMES, Statistic
from buyagain.engine.reorder.features import candidate_features
from buyagain.engine.reorder.model import Ranking, none_features
from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.columns import DISCOVER_NAMES, SUGGESTION_NAMES
from buyagain.engine.suggestions.item_graph import Demand
from buyagain.engine.suggestions.ranker import SuggestionRanker
from buyagain.engine.trees.forest import NO_TREES
from buyagain.inference.catalogue import Catalogue
from buyagain.store.records import Product
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.item_graph import build_item_graph
from buyagain_training.item_features.names import fit_name_features
from buyagain_training.item_features.snapshots import item_snapshots
from buyagain_training.item_features.statistics import product_statistics
from tests.engine import plain_due, plain_reorder, plain_statistics
from tests.engine.plain_history import History
from tests.engine.plain_suggestions import PlainSuggestions
from tests.engine.random_cases import Shop, keys_of, packed_history, random_request

# Each shape is a customer's number of products, their number of orders, and their largest order. The long history
# passes the limits on gaps and order weights, and the wide ones pass those on seeds, candidates and order size.
SHAPES = [(1, 1, 1), (5, 1, 5), (2, 2, 1), (6, 2, 4), (3, 5, 2), (12, 4, 3), (15, 9, 8), (6, 40, 4), (90, 5, 70)]
NO_HISTORY = (8, 0, 1)
ORDER_NAMES, PRODUCT_NAMES = OrderFeature.names(), ProductFeature.names()
TABLE_NAMES = Statistic.names() + Demand.names()


class Comparison(NamedTuple):
    """One row of features by name, as the kernel gives it and as the twin does."""

    case: str
    actual: dict[str, float]
    expected: dict[str, float]


def by_name(names, row):
    return dict(zip(names, row.tolist(), strict=True))


@cache
def the_shop():
    return Shop()


def random_customers(shapes, repeats):
    """Yields a seed, its generator, the products that the customer chooses from, and their request."""
    for seed, (product_count, order_count, max_size) in enumerate(shapes * repeats):
        random = Random(seed)
        items = the_shop().related_items(random, product_count)
        yield seed, random, items, random_request(random, items, order_count, max_size)


def reorder_matrix(request):
    return candidate_features(
        packed_history(request.orders), *to_engine_time(request.at, None), the_shop().tables(request)
    )


def compare_reorder():
    for seed, _, _, request in random_customers(SHAPES, 10):
        expected = plain_reorder.reorder_features(History(request))
        keys, x = reorder_matrix(request)
        assert the_shop().items(keys) == list(expected)
        for row, (item, features) in zip(x, expected.items(), strict=True):
            yield Comparison(f"seed {seed}, {item}", by_name(REORDER_NAMES, row), features)


def compare_none():
    for seed, random, _, request in random_customers(SHAPES, 10):
        keys, x = reorder_matrix(request)
        highest = random.choice([1e-8, 0.2, 1])
        probabilities = [random.uniform(0, highest) for _ in keys]
        (row,) = none_features(x, np.array(probabilities))
        expected = plain_reorder.none_features(History(request), probabilities)
        yield Comparison(f"seed {seed}", by_name(NONE_NAMES, row), expected)


def compare_suggestions(with_cart):
    shop = the_shop()
    for seed, random, items, request in random_customers([NO_HISTORY, *SHAPES], 6 if with_cart else 3):
        history = History(request)
        choices = list(dict.fromkeys(items + random.sample(shop.catalogue, 3)))
        excluded = random.sample(choices, random.choice([0, 0, 2]))
        cart, at_checkout, probabilities, ranking = [], False, {}, None
        if with_cart:
            cart = random.sample(choices, min(random.choice([1, 2, 3, 5, 25]), len(choices)))
            at_checkout = random.random() < 0.3
            ranked = random.sample(history.items, len(history.items))
            descending = sorted((random.uniform(0.01, 0.95) for _ in ranked), reverse=True)
            probabilities = dict(zip(ranked, descending, strict=True))
            ranking = Ranking(keys_of(ranked), np.array(descending), 0.1)

        ranker = SuggestionRanker(NO_TREES, NO_TREES, shop.tables(request), shop.graph, shop.availability)
        keys, x, reorder_count = ranker.candidates(
            packed_history(request.orders),
            *to_engine_time(request.at, None),
            Cart(keys_of(cart), keys_of(excluded), at_checkout),
            ranking,
        )
        plain = PlainSuggestions(history, cart, excluded, at_checkout, probabilities, shop.popular)
        candidates = shop.items(keys)
        assert candidates[:reorder_count] == plain.reorders
        assert sorted(keys[reorder_count:]) == sorted(keys_of(plain.new))
        expected = plain.features()
        for item, row in zip(candidates, x, strict=True):
            yield Comparison(f"seed {seed}, {item}", by_name(SUGGESTION_NAMES, row), expected[item])


def compare_product_tables():
    """Each customer's last order is hidden from training, and the last two products never sell."""
    items = Shop(known=40, removed=0, newer=0).catalogue
    for seed, calendar in enumerate(["dates", "weekdays", "sequence"]):
        random = Random(seed)
        words = ["oat", "milk", "rye", "bread", "red", "tea"]
        names = {item: " ".join(random.choices(words, k=random.randrange(4))) or None for item in items}
        customers = [
            random_request(random, random.sample(items[:-2], 20), random.choice([2, 3, 6, 12, 30]), 5).orders
            for _ in range(40)
        ]
        catalogue = Catalogue(
            (item.key, Product(str(item.key), names[item], f"aisle {item.aisle}", f"department {item.department}"))
            for item in items
        )
        histories = {str(number): packed_history(orders) for number, orders in enumerate(customers)}
        dataset = Dataset(histories, catalogue, fit_name_features(catalogue), calendar)
        known = np.array([order is not orders[-1] for orders in customers for order in orders])
        (snapshot,), _ = item_snapshots(dataset, [known], [])
        statistics = product_statistics(dataset, known, np.float32(0))[:, : len(Statistic)]
        table = np.hstack([statistics, build_item_graph(dataset, known, snapshot.links).demand])

        known_orders = [orders[:-1] for orders in customers]
        expected_statistics = plain_statistics.statistics(known_orders, names, calendar)
        expected_demand = plain_statistics.demand(known_orders, items, calendar)
        for item in items:
            expected = expected_statistics[item] | expected_demand[item]
            yield Comparison(f"{calendar}, {item}", by_name(TABLE_NAMES, table[item.key]), expected)


def hazard_cases():
    """Yields a seed, its generator, a request, its orders and time as the engine takes them, and a population."""
    for seed, random, _, request in random_customers(SHAPES, 6):
        at, offset = to_engine_time(request.at, None)
        daily_visits = [random.randrange(5 + day % 200) for day in range(random.choice([100, 900]))]
        parameters = [random.uniform(0.2, high) for high in (2, 40, 2, 20, 60)]
        first_day = at // DAY - random.choice([300, 450, 800])
        population = Population(*parameters, first_day, frozen(np.cumsum([0.0, *daily_visits])))
        yield seed, random, request, (unpack(packed_history(request.orders)), at, offset), population


def fill_simple(x, names, random):
    """Fills the first column with random weights for the next few, and returns those by name."""
    weights = np.array([0, *(random.uniform(0.1, 1) for _ in range(4))])
    interval_hazards(HazardModel(weights, NO_TREES), x)
    return by_name(names[1:5], weights[1:])


def compare_order_hazards():
    for seed, random, request, arguments, population in hazard_cases():
        x = order_rows(*arguments, population)
        weights = fill_simple(x, ORDER_NAMES, random)
        for row, (start, end) in zip(x, pairwise(ORDER_EDGES.tolist()), strict=True):
            expected = plain_due.with_simple(plain_due.order_features(request, population, start, end), weights)
            yield Comparison(f"seed {seed}, from day {start}", by_name(ORDER_NAMES, row), expected)


def compare_product_hazards():
    shop = the_shop()
    for seed, random, request, (past, at, offset), population in hazard_cases():
        customer = order_rows(past, at, offset, population)[0]
        keys, x = product_rows(past, at, customer, shop.tables(request), shop.availability.offered, 20)
        interval, order_hazards = random.randrange(len(PRODUCT_EDGES) - 1), np.sqrt(ORDER_EDGES)
        fill_interval_columns(x, interval, order_hazards)
        weights = fill_simple(x, PRODUCT_NAMES, random)
        start, end = PRODUCT_EDGES[interval : interval + 2].tolist()
        expected = plain_due.product_features(request, by_name(ORDER_NAMES, customer), end**0.5, start, end, 20)
        assert shop.items(keys) == list(expected)
        for row, (item, features) in zip(x, expected.items(), strict=True):
            case = f"seed {seed}, {item}"
            yield Comparison(case, by_name(PRODUCT_NAMES, row), plain_due.with_simple(features, weights))


# Each entry has the comparisons, the features that are computed, and those of them that are used.
FEATURE_SETS = {
    "product tables": (compare_product_tables, TABLE_NAMES, TABLE_NAMES),
    "reorder": (compare_reorder, REORDER_NAMES, REORDER_NAMES),
    "none": (compare_none, NONE_NAMES, NONE_NAMES),
    "discovery": (lambda: compare_suggestions(with_cart=False), SUGGESTION_NAMES, DISCOVER_NAMES),
    "cart": (lambda: compare_suggestions(with_cart=True), SUGGESTION_NAMES, SUGGESTION_NAMES),
    "order hazards": (compare_order_hazards, ORDER_NAMES, set(ORDER_NAMES) - {"constant"}),
    "product hazards": (compare_product_hazards, PRODUCT_NAMES, set(PRODUCT_NAMES) - {"constant"}),
}


class Results(NamedTuple):
    comparisons: list[Comparison]
    declared: list[str]
    used: list[str]


@pytest.fixture(scope="module", params=FEATURE_SETS)
def results(request):
    compare, declared, used = FEATURE_SETS[request.param]
    return Results(list(compare()), declared, used)


def test_every_declared_feature_has_a_twin(results):
    assert len(set(results.declared)) == len(results.declared)
    for comparison in results.comparisons:
        assert set(comparison.expected) == set(results.declared)


def test_every_kind_of_feature_is_compared():
    compared = {name for _, declared, _ in FEATURE_SETS.values() for name in declared}
    assert compared == {name for kind in Features.__subclasses__() for name in kind.names()}


def test_every_feature_equals_its_twin(results):
    mismatches = []
    for name in results.declared:
        actual = np.array([comparison.actual[name] for comparison in results.comparisons])
        expected = np.array([comparison.expected[name] for comparison in results.comparisons], float)
        wrong = np.flatnonzero(~np.isclose(actual, expected, rtol=1e-4, atol=2e-5))
        if len(wrong):
            first = wrong[0]
            mismatches.append(f"{name} is {actual[first]}, not {expected[first]} ({results.comparisons[first].case})")
    assert not mismatches, "\n".join(mismatches)


def test_the_cases_exercise_every_feature(results):
    """A feature that never varied would equal its twin by accident."""
    constant = [name for name in results.used if len({one.expected[name] for one in results.comparisons}) == 1]
    assert not constant
