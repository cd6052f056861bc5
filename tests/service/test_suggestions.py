"""Discovery, cart suggestions, association rules and substitutes, on a simulated shop with known patterns."""

import csv
import json
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import cache
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from buyagain.client import Client
from buyagain.engine.suggestions.item_graph import largest
from buyagain.errors import InputError, NotFoundError
from buyagain_training.data.splits import choose_split, select_test_window
from buyagain_training.item_features.cart_order import has_cart_order
from buyagain_training.item_features.cooccurrence import Baskets, top_cooccurring
from buyagain_training.item_features.item_graph import build_item_graph
from buyagain_training.item_features.snapshots import item_snapshots
from tests.support import shop
from tests.support.processes import Service, buyagain

PAIRS = [
    ("pasta", "pesto"),
    ("chips", "salsa"),
    ("cereal", "milk"),
    ("bread", "butter"),
    ("coffee", "filters"),
    ("gin", "tonic"),
    ("rice", "curry"),
    ("burgers", "buns"),
    ("shampoo", "conditioner"),
    ("nappies", "wipes"),
    ("crackers", "cheese"),
    ("tea", "biscuits"),
]
BRANDS = ["Acme", "Bio", "Cheap", "Deluxe"]
PARTNER = dict(PAIRS) | {second: first for first, second in PAIRS}
AT = "2020-04-01T10:00"


def kind_of(item):
    """A product's id is its brand and its kind, such as Acme-pasta."""
    return item.product_id.split("-")[1]


def simulate():
    """Products are bought in pairs, the second straight after the first. Customers mostly keep to one brand."""
    random = np.random.default_rng(0)
    orders = []
    for user in range(400):
        brand = BRANDS[user % 4]
        pair_probabilities = random.dirichlet(np.full(len(PAIRS), 0.4))
        for number in range(8):
            pairs = random.choice(len(PAIRS), random.integers(1, 4), replace=False, p=pair_probabilities)
            kinds = [kind for pair in pairs for kind in PAIRS[pair] if random.random() < 0.9] or ["tea"]
            products = [f"{brand if random.random() < 0.85 else random.choice(BRANDS)}-{kind}" for kind in kinds]
            if number > 5 and random.random() < 0.2:  # This product becomes popular only at the end.
                products.append("Xmas-pudding")
            placed_at = datetime(2020, 1, 1, 10) + timedelta(days=10 * number + user % 7)  # noqa: DTZ001
            orders.append((str(user), placed_at, products))
    return orders


@pytest.fixture(scope="module")
def grocer(tmp_path_factory):
    path = tmp_path_factory.mktemp("grocer")
    orders = simulate()
    rows = [
        (user, placed_at, product, product.replace("-", " "), product.split("-")[1])
        for user, placed_at, products in orders
        for product in products
    ]
    shop.write_csv(path / "orders.csv", "customer,date,sku,product name,category", rows)
    for command in (["import", "orders.csv"], ["train"]):
        result = buyagain(*command, cwd=path)
        assert result.returncode == 0, result.stderr
    with Service(cwd=path) as service, Client(service.url) as client:
        yield SimpleNamespace(path=path, orders=orders, client=client, http=service.http)


@pytest.fixture
def client(grocer):
    return grocer.client


@pytest.fixture
def withdraw(client):
    """A function that takes a product off offer until the end of the test."""
    withdrawn = []

    def put(product_id, field="available"):
        withdrawn.append(product_id)
        client.put_product(product_id, **{field: False})

    yield put
    for product_id in withdrawn:
        client.put_product(product_id, available=True, recommendable=True)


def ids(response):
    return [item.product_id for item in response.items]


def test_discover_favours_the_customers_brand_and_offers_only_new_products(grocer, client):
    all_products = {product for *_, products in grocer.orders for product in products}
    is_own_brand = Counter()
    for user in range(40):
        purchased = {product for buyer, _, products in grocer.orders if buyer == str(user) for product in products}
        items = client.discover(str(user), at=AT, limit=100).items
        assert {item.product_id for item in items} == all_products - purchased
        assert [item.probability for item in items] == sorted((item.probability for item in items), reverse=True)
        is_own_brand.update(item.product_id.startswith(BRANDS[user % 4]) for item in items[:3])
    assert is_own_brand[True] > is_own_brand[False]


def test_a_customer_with_no_history_gets_what_is_popular_now(client):
    assert ids(client.discover("nobody"))[0] == "Xmas-pudding"
    assert ids(client.cart_next(None, []))[0] == "Xmas-pudding"
    assert len(client.discover("nobody").items) == 10
    assert client.next_basket("nobody", include_new=True).items[0].new


def test_discover_can_page_through_the_whole_catalogue(service):
    with Client(service.url) as client:
        seen = []
        while page := ids(client.discover("nobody", limit=30, exclude=seen)):
            seen += page
        assert len(set(seen)) == len(seen) == len(client.next_basket("nobody", include_new=True, top=500).items) == 240


def test_include_new_merges_the_two_lists(client):
    old = client.next_basket("1", at=AT, top=500)
    new = client.discover("1", at=AT, limit=100)
    both = client.next_basket("1", at=AT, top=100, include_new=True, explain=True).items
    expected = [(item.probability, item.product_id, item in new.items) for item in old.items + new.items]
    assert sorted((item.probability, item.product_id, item.new) for item in both) == sorted(expected)
    assert [item.probability for item in both] == sorted((item.probability for item in both), reverse=True)
    assert {item.explanation.text for item in both if item.new} == {"not bought before"}
    sized = client.next_basket("1", at=AT, include_new=True, curve=True)
    assert ids(sized) == [item.product_id for item in both[: np.argmax(sized.curve) + 1]]
    with pytest.raises(InputError, match="none and include_new"):
        client.next_basket("1", none=True, include_new=True)


@pytest.mark.parametrize("user", [None, "nobody", "1"])
def test_the_cart_suggests_the_other_product_of_a_pair(client, user):
    hits = 0
    for first, second in PAIRS:
        suggestions = client.cart_next(user, ["unknown", f"Bio-{first}", f"Bio-{first}"], at=AT)
        hits += ids(suggestions)[0] == f"Bio-{second}"
    assert hits >= 10


def test_checkout_suggests_the_missing_product_of_a_pair(client):
    cart = ["Cheap-gin", "Cheap-tonic", "Cheap-salsa", "Cheap-rice", "Cheap-curry"]
    suggestions = client.cart_next(None, cart, checkout=True)
    assert (ids(suggestions)[0], suggestions.user_id) == ("Cheap-chips", None)
    assert not set(ids(suggestions)) & set(cart)


def test_bought_with_matches_rules_counted_from_the_orders(grocer, client):
    histories = defaultdict(list)
    for user, _, products in grocer.orders:
        histories[user].append(set(products))

    @cache
    def orders_with(product):
        return [[basket for basket in baskets if product in basket] for baskets in histories.values()]

    def share(product):
        return np.mean([len(baskets) / 8 for baskets in orders_with(product)])

    def expected_metrics(product, other):
        confidence = fmean(fmean(other in one for one in baskets) for baskets in orders_with(product) if baskets)
        return pytest.approx([confidence * share(product), confidence, confidence / share(other)], rel=1e-3)

    rules = client.bought_with("Acme-pasta", limit=100).items
    assert rules[0].product_id == "Acme-pesto"
    for rule in rules:
        assert [rule.support, rule.confidence, rule.lift] == expected_metrics("Acme-pasta", rule.product_id)
    assert buyagain("export", "--format", "rules", "rules.csv", cwd=grocer.path).returncode == 0
    with (grocer.path / "rules.csv").open() as file:
        rows = list(csv.DictReader(file))
    exported = [row["with_product_id"] for row in rows if row["product_id"] == "Acme-pasta"]
    assert exported == [rule.product_id for rule in rules]
    for row in rows:
        support, confidence, lift = (float(row[name]) for name in ("support", "confidence", "lift"))
        assert [support, confidence, lift] == expected_metrics(row["product_id"], row["with_product_id"])
        assert lift > 1
    with pytest.raises(NotFoundError):
        client.bought_with("nothing")


def test_similar_products_are_of_the_same_kind(client):
    for kind in PARTNER:
        assert [kind_of(item) for item in client.similar(f"Acme-{kind}", limit=3).items] == [kind] * 3
    client.put_product("new", name="Finest PESTO, 200 g")
    similar = client.similar("new").items
    assert [kind_of(item) == "pesto" for item in similar] == [True] * 4 + [False] * 6
    assert similar[4].similarity < similar[3].similarity / 2
    client.put_product("odd", name="Cheap kennel")
    assert client.similar("odd").items[0].similarity < 0.4


def test_an_unavailable_usual_product_gets_a_substitute(client, withdraw):
    before = client.next_basket("2", at=AT)
    usual = before.items[0]
    withdraw(usual.product_id)
    first, *others = client.next_basket("2", at=AT).items
    assert first.substitute_for == usual.product_id
    assert kind_of(first) == kind_of(usual)
    assert first.probability == usual.probability
    assert others == before.items[1:]
    assert client.next_basket("2", at=AT, limit=1).items == [first]
    everything = ids(client.next_basket("2", at=AT, top=100, include_new=True))
    assert len(set(everything)) == len(everything)
    second = client.next_basket("2", at=AT, exclude=[first.product_id]).items[0]
    assert second.substitute_for == usual.product_id
    assert second.product_id != first.product_id
    for options in ({"substitutes": False}, {"none": True}, {"exclude": [usual.product_id]}):
        assert not any(item.substitute_for for item in client.next_basket("2", at=AT, **options).items)
    withdraw(usual.product_id, "recommendable")
    assert not any(item.substitute_for for item in client.next_basket("2", at=AT).items)


def test_there_is_no_substitute_if_no_product_is_similar_enough(client, withdraw):
    usual = client.next_basket("2", at=AT).items[0]
    for brand in BRANDS:
        withdraw(f"{brand}-{kind_of(usual)}")
    assert not any(item.substitute_for for item in client.next_basket("2", at=AT).items)


@pytest.mark.parametrize("field", ["available", "recommendable"])
@pytest.mark.parametrize(
    "recommend",
    [
        lambda client, **options: client.discover("3", at=AT, **options),
        lambda client, **options: client.discover("nobody", **options),
        lambda client, **options: client.next_basket("3", at=AT, include_new=True, top=5, **options),
        lambda client, **options: client.cart_next("3", ["Bio-gin"], at=AT, **options),
        lambda client, **options: client.cart_next("3", [], at=AT, **options),
        lambda client, **options: client.cart_next(None, ["Bio-gin"], checkout=True, **options),
        lambda client, **options: client.similar("Bio-gin", **options),
        lambda client, **options: client.bought_with("Bio-gin", limit=2, **options),
    ],
)
def test_every_list_honours_exclude_and_availability(client, withdraw, recommend, field):
    before = ids(recommend(client))
    after_excluding = ids(recommend(client, exclude=before[:1]))
    withdraw(before[0], field)
    after_withdrawing = ids(recommend(client))
    for after in (after_excluding, after_withdrawing):
        assert before[0] not in after
        assert len(after) == len(before)


@pytest.mark.parametrize(
    ("body", "words"), [("{", "not JSON"), ("{}", "items"), ('{"items": [{"sku": "1"}]}', "items.0"), ("", "not JSON")]
)
def test_a_bad_cart_gets_a_message_that_says_what_is_wrong(grocer, body, words):
    response = grocer.http.post("/users/1/cart/next", content=body)
    assert response.status_code == 422
    assert words in response.json()["error"]["message"]


def test_evaluate_scores_the_suggestions(grocer):
    report = json.loads(buyagain("evaluate", "--json", "--k", "3", cwd=grocer.path).stdout)
    scores = report["suggestions"]
    for task in ("discover", "cart/next", "cart/next, anonymous", "cart/next, at checkout"):
        assert scores[task]["recall"] > scores[task]["baseline_recall"] > 0, task
    dropped, kept = scores["similar, to one dropped"], scores["similar, to one kept"]
    assert dropped["recall"] > 5 * kept["recall"]
    assert dropped["baseline_recall"] < 5 * kept["baseline_recall"]
    assert report["calibration"]["discovery model"]["error"] < 0.01


def test_the_item_graph_does_not_depend_on_test_orders(orders):
    dataset = shop.dataset_of(orders, dated=True)
    known = select_test_window(dataset, choose_split(dataset)).known
    changed = [order if seen else order._replace(products=[1, 2]) for order, seen in zip(orders, known, strict=True)]

    def graph_of(data):
        snapshot = item_snapshots(data, [known], [])[0][0]
        return build_item_graph(data, known, snapshot.links)

    for first, second in zip(graph_of(dataset), graph_of(shop.dataset_of(changed, dated=True)), strict=True):
        np.testing.assert_array_equal(first, second)


def test_alphabetically_sorted_lines_are_not_mistaken_for_cart_order(orders):
    alphabetical = [order._replace(products=sorted(order.products, key=str)) for order in orders]
    everything = np.ones(len(orders), bool)
    assert has_cart_order(shop.dataset_of(orders, dated=False), everything)
    assert not has_cart_order(shop.dataset_of(alphabetical, dated=False), everything)


@given(st.integers(0, 1000), st.booleans())
def test_cooccurrence_matches_a_dense_matrix_product(seed, beyond_chance):
    random = np.random.default_rng(seed)
    baskets = random.random((80, 9)) < random.random((80, 1)) * random.random(9)  # It has a row for each basket.
    baskets[:, 0] = False
    owners = np.sort(random.integers(random.choice([5, 30, 500]), size=80))
    found = top_cooccurring(Baskets(sparse.csr_array(baskets.astype(np.float32)), owners), 3, beyond_chance)

    by_customer = [baskets[owners == owner].astype(int) for owner in set(owners)]
    pairs = np.array([own.T @ own for own in by_customer])
    purchases = np.array([own.sum(0) for own in by_customer])
    weights = 1 / np.maximum(purchases, 1)[:, :, None]
    together, buyers = (pairs * weights).sum(0), (purchases > 0).sum(0)
    by_chance = np.outer(buyers, np.mean([own.mean(0) for own in by_customer], 0)) if beyond_chance else 0
    scores = together - by_chance - np.sqrt((pairs * weights**2).sum(0))
    scores[((pairs > 0).sum(0) < 3) | np.eye(9, dtype=bool) | (scores < 0)] = 0
    best_scores = -np.sort(-scores)[:, :3]
    np.testing.assert_allclose(np.take_along_axis(scores, found.products, 1), best_scores, atol=1e-4)
    found_together = found.confidences * buyers[:, None]
    np.testing.assert_allclose(found_together, np.take_along_axis(together, found.products, 1), rtol=1e-5)


@given(st.lists(st.integers(-2, 5)), st.integers(0, 6))
def test_largest_finds_the_top_positive_values(values, count):
    indices = largest(np.array(values, np.float32), count)
    assert len(set(indices)) == len(indices)
    expected = sorted((value for value in values if value > 0), reverse=True)[:count]
    assert sorted((values[index] for index in indices), reverse=True) == expected
