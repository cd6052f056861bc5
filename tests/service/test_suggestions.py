"""New products, the cart, rules and substitutes, on a shop whose habits are known."""

import csv
import json
from collections import Counter
from datetime import datetime, timedelta
from itertools import permutations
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
from buyagain_training.item_features.cooccurrence import partners_in
from buyagain_training.item_features.item_graph import item_graph_of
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


def kind(item):
    return item.product_id.split("-")[1]


def simulate():
    """Products go in pairs, the second straight after the first. Customers mostly keep to a brand."""
    random, orders = np.random.default_rng(0), []
    for user in range(400):
        brand, liked = BRANDS[user % 4], random.dirichlet(np.full(len(PAIRS), 0.4))
        for number in range(8):
            pairs = random.choice(len(PAIRS), random.integers(1, 4), replace=False, p=liked)
            kinds = [one for pair in pairs for one in PAIRS[pair] if random.random() < 0.9] or ["tea"]
            products = [f"{brand if random.random() < 0.85 else random.choice(BRANDS)}-{one}" for one in kinds]
            products += ["Xmas-pudding"] * (number > 5 and random.random() < 0.2)
            orders.append((str(user), datetime(2020, 1, 1, 10) + timedelta(10 * number + user % 7), products))  # noqa: DTZ001
    return orders


@pytest.fixture(scope="module")
def grocer(tmp_path_factory):
    path, orders = tmp_path_factory.mktemp("grocer"), simulate()
    rows = [(user, time, p, p.replace("-", " "), p.split("-")[1]) for user, time, products in orders for p in products]
    shop.write_csv(path / "orders.csv", "customer,date,sku,product name,category", rows)
    for command in (["import", "orders.csv"], ["train"]):
        assert (result := buyagain(*command, cwd=path)).returncode == 0, result.stderr
    with Service(cwd=path) as service, Client(service.url) as client:
        yield SimpleNamespace(path=path, orders=orders, client=client, http=service.http)


@pytest.fixture
def client(grocer):
    return grocer.client


@pytest.fixture
def withdraw(client):
    withdrawn = []

    def put(product_id, field="available"):
        withdrawn.append(product_id)
        client.put_product(product_id, **{field: False})

    yield put
    for product_id in withdrawn:
        client.put_product(product_id, available=True, recommendable=True)


def ids(answer):
    return [item.product_id for item in answer.items]


def test_discover_offers_the_customers_brand_and_nothing_that_they_know(grocer, client):
    brands = Counter()
    for user in range(40):
        known = {p for one, _, products in grocer.orders if one == str(user) for p in products}
        items = client.discover(str(user), at=AT, limit=100).items
        assert {item.product_id for item in items} == {p for *_, products in grocer.orders for p in products} - known
        assert [item.probability for item in items] == sorted((item.probability for item in items), reverse=True)
        brands.update(item.product_id.startswith(BRANDS[user % 4]) for item in items[:3])
    assert brands[True] > brands[False]


def test_a_customer_with_no_history_gets_what_is_popular_now(client):
    assert ids(client.discover("nobody"))[0] == "Xmas-pudding"
    assert ids(client.cart_next(None, []))[0] == "Xmas-pudding"
    assert len(client.discover("nobody").items) == 10
    assert client.next_basket("nobody", include_new=True).items[0].new


def test_discover_goes_on_to_the_last_product(service):
    with Client(service.url) as client:
        seen = []
        while page := ids(client.discover("nobody", limit=30, exclude=seen)):
            seen += page
        assert len(set(seen)) == len(seen) == len(client.next_basket("nobody", include_new=True, top=500).items) == 240


def test_include_new_merges_the_two_lists(client):
    old, new = client.next_basket("1", at=AT, top=500), client.discover("1", at=AT, limit=100)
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
def test_the_cart_brings_up_its_partner(client, user):
    firsts = [client.cart_next(user, ["unknown", f"Bio-{first}", f"Bio-{first}"], at=AT).items[0] for first, _ in PAIRS]
    assert sum(item.product_id == f"Bio-{second}" for item, (_, second) in zip(firsts, PAIRS, strict=True)) >= 10


def test_at_checkout_the_missing_partner_is_forgotten(client):
    cart = ["Cheap-gin", "Cheap-tonic", "Cheap-salsa", "Cheap-rice", "Cheap-curry"]
    answer = client.cart_next(None, cart, checkout=True)
    assert (ids(answer)[0], answer.user_id) == ("Cheap-chips", None)
    assert not set(ids(answer)) & set(cart)


def test_bought_with_gives_the_rules_as_counted(grocer, client):
    baskets = [set(products) for *_, products in grocer.orders]
    single = Counter(p for basket in baskets for p in basket)
    both = Counter(pair for basket in baskets for pair in permutations(basket, 2))

    def measures(a, b):
        confidence = both[a, b] / single[a]
        return pytest.approx([both[a, b] / len(baskets), confidence, confidence * len(baskets) / single[b]], rel=1e-3)

    rules = client.bought_with("Acme-pasta", limit=100).items
    assert rules[0].product_id == "Acme-pesto"
    assert all([one.support, one.confidence, one.lift] == measures("Acme-pasta", one.product_id) for one in rules)
    assert buyagain("export", "--format", "rules", "rules.csv", cwd=grocer.path).returncode == 0
    with (grocer.path / "rules.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["with_product_id"] for row in rows if row["product_id"] == "Acme-pasta"] == [
        r.product_id for r in rules
    ]
    for row in rows:
        figures = [float(row[name]) for name in ("support", "confidence", "lift")]
        assert figures == measures(row["product_id"], row["with_product_id"])
        assert figures[2] > 1
    with pytest.raises(NotFoundError):
        client.bought_with("nothing")


def test_similar_products_are_to_buy_instead(client):
    for one in PARTNER:
        assert [kind(item) for item in client.similar(f"Acme-{one}", limit=3).items] == [one] * 3
    client.put_product("new", name="Finest PESTO, 200 g")
    assert [kind(item) for item in client.similar("new").items] == ["pesto"] * 4
    client.put_product("odd", name="Cheap kennel")
    assert client.similar("odd").items[0].similarity < 0.4


def test_an_unavailable_usual_product_gets_a_substitute(client, withdraw):
    before = client.next_basket("2", at=AT)
    usual = before.items[0]
    withdraw(usual.product_id)
    first, *others = client.next_basket("2", at=AT).items
    assert (first.substitute_for, kind(first), first.probability) == (usual.product_id, kind(usual), usual.probability)
    assert others == before.items[1:]
    assert client.next_basket("2", at=AT, limit=1).items == [first]
    everything = ids(client.next_basket("2", at=AT, top=100, include_new=True))
    assert len(set(everything)) == len(everything)
    second = client.next_basket("2", at=AT, exclude=[first.product_id]).items[0]
    assert (second.substitute_for, second.product_id == first.product_id) == (usual.product_id, False)
    for options in ({"substitutes": False}, {"none": True}, {"exclude": [usual.product_id]}):
        assert not any(item.substitute_for for item in client.next_basket("2", at=AT, **options).items)
    withdraw(usual.product_id, "recommendable")
    assert not any(item.substitute_for for item in client.next_basket("2", at=AT).items)


def test_nothing_unlike_it_stands_in(client, withdraw):
    usual = client.next_basket("2", at=AT).items[0]
    for brand in BRANDS:
        withdraw(f"{brand}-{kind(usual)}")
    assert not any(item.substitute_for for item in client.next_basket("2", at=AT).items)


@pytest.mark.parametrize("field", ["available", "recommendable"])
@pytest.mark.parametrize(
    "ask",
    [
        lambda client, **more: client.discover("3", at=AT, **more),
        lambda client, **more: client.discover("nobody", **more),
        lambda client, **more: client.next_basket("3", at=AT, include_new=True, top=5, **more),
        lambda client, **more: client.cart_next("3", ["Bio-gin"], at=AT, **more),
        lambda client, **more: client.cart_next("3", [], at=AT, **more),
        lambda client, **more: client.cart_next(None, ["Bio-gin"], checkout=True, **more),
        lambda client, **more: client.similar("Bio-gin", **more),
        lambda client, **more: client.bought_with("Bio-gin", limit=2, **more),
    ],
)
def test_every_list_honours_exclude_and_availability(client, withdraw, ask, field):
    before = ids(ask(client))
    without = ids(ask(client, exclude=before[:1]))
    assert (before[0] in without, len(without)) == (False, len(before))
    withdraw(before[0], field)
    without = ids(ask(client))
    assert (before[0] in without, len(without)) == (False, len(before))


@pytest.mark.parametrize(
    ("body", "words"), [("{", "not JSON"), ("{}", "items"), ('{"items": [{"sku": "1"}]}', "items.0"), ("", "not JSON")]
)
def test_a_bad_cart_is_named(grocer, body, words):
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


def test_the_market_knows_nothing_of_held_out_orders(orders):
    dataset = shop.dataset_of(orders, dated=True)
    known = select_test_window(dataset, choose_split(dataset)).known
    changed = [order if seen else order._replace(products=[1, 2]) for order, seen in zip(orders, known, strict=True)]
    markets = [
        item_graph_of(one, known, item_snapshots(one, [known], [])[0][0].links)
        for one in (dataset, shop.dataset_of(changed, True))
    ]
    for first, second in zip(*markets, strict=True):
        np.testing.assert_array_equal(first, second)


def test_sorted_lines_are_not_taken_for_the_order_of_adding(orders):
    by_name = [order._replace(products=sorted(order.products, key=str)) for order in orders]
    everything = np.ones(len(orders), bool)
    assert [has_cart_order(shop.dataset_of(some, False), everything) for some in (orders, by_name)] == [True, False]


@given(st.integers(0, 1000), st.booleans())
def test_partners_equal_the_dense_product(seed, beyond_chance):
    random = np.random.default_rng(seed)
    dense = random.random((80, 9)) < random.random((80, 1)) * random.random(9)
    dense[:, 0] = False
    found, together = (
        partners_in(sparse.csr_array(dense.astype(np.float32)), 3, beyond_chance),
        dense.T @ dense.astype(int),
    )
    scores = together - np.outer(dense.sum(0), dense.mean(0)) * beyond_chance - np.sqrt(together)
    scores[(together < 3) | np.eye(9, dtype=bool) | (scores < 0)] = 0
    np.testing.assert_allclose(np.take_along_axis(scores, found.products, 1), -np.sort(-scores)[:, :3], atol=1e-4)
    np.testing.assert_allclose(
        found.confidences * dense.sum(0)[:, None], np.take_along_axis(together, found.products, 1), 1e-5
    )


@given(st.lists(st.integers(-2, 5)), st.integers(0, 6))
def test_largest(values, count):
    places = largest(np.array(values, np.float32), count)
    assert len(set(places)) == len(places)
    assert sorted(values[place] for place in places)[::-1] == sorted((v for v in values if v > 0), reverse=True)[:count]
