"""What a shelf shows under default settings, at a made-up wholesaler with postage, dead stock and a trade account."""

import csv
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from buyagain.client import Client, OrderItem
from buyagain.errors import InputError
from tests.support import shop
from tests.support.processes import Service, buyagain, eventually

START = datetime(2024, 1, 1, 10, tzinfo=UTC)
GONE_DAY, END_DAY = 150, 200
AT = START + timedelta(days=END_DAY + 1)
# Each product has a name, a category and a price.
PRODUCTS = {
    "cup-rose": ("Rose Regency Teacup", "Kitchen", 3.0),
    "cup-green": ("Green Regency Teacup", "Kitchen", 3.2),
    "pot": ("Rose Regency Teapot", "Kitchen", 10.0),
    "jar": ("Ceramic Storage Jar", "Kitchen", 1.0),
    "jar-gold": ("Gold Ceramic Storage Jar", "Kitchen", 19.0),
    "chain-xmas": ("Christmas Paper Chains", "Party", 2.9),
    "chain-skull": ("Skull Paper Chains", "Party", 2.9),
    "lantern": ("Carriage Lantern", "Garden", 6.0),
    "tote": ("Tote Bag", "Bags", 2.0),
    "gone": ("Jumbo Doormat", "Garden", 7.0),
    "hook": ("Brass Hook", "Hardware", 1.0),
    "screw": ("Brass Screw", "Hardware", 1.0),
    "rope": ("Jute Rope", "Hardware", 1.0),
    **{f"p{number}": (f"Widget{number}", "Gifts", 4.0) for number in range(30)},
    "POST": ("POSTAGE", "", 18.0),
}


def simulate():
    """Yields the customer, the day and the quantity of each product, for each order."""
    random = np.random.default_rng(0)
    goods = [one for one in PRODUCTS if one not in ("POST", "gone", "hook", "screw", "rope")]
    for customer in range(120):
        usual = random.choice(goods, 6, replace=False).tolist()
        for day in range(customer % 10, END_DAY, 10):
            products = [one for one in usual if random.random() < 0.6]
            products += ["gone"] * (customer % 2 == 0 and day < GONE_DAY)
            products += ["hook", "screw"] * (random.random() < 0.1)
            yield str(customer), day, dict.fromkeys([*products, "POST"], 6)
    for number in range(1_500):
        yield "trade", number * END_DAY / 1_500, {"hook": 500, "rope": 500}
    for day in range(0, END_DAY, 10):
        yield "regular", day, {"cup-rose": 24, "jar": 12, "chain-xmas": 320, "lantern": 2, "tote": 3, "POST": 1}
    for day in range(50, GONE_DAY, 10):
        yield "mats", day, {"gone": 6, "tote": 6}
    yield "once", 190, {"jar": 74_215, "tote": 8}


@pytest.fixture(scope="module")
def wholesaler(tmp_path_factory):
    path = tmp_path_factory.mktemp("wholesaler")
    rows = [
        (number, customer, START + timedelta(days=day), product, quantity, *PRODUCTS[product])
        for number, (customer, day, quantities) in enumerate(simulate())
        for product, quantity in quantities.items()
    ]
    shop.write_csv(path / "orders.csv", "order id,customer,date,sku,quantity,product name,category,unit price", rows)
    for command in (["import", "orders.csv"], ["train", "--preset", "fast"]):
        result = buyagain(*command, cwd=path)
        assert result.returncode == 0, result.stderr
    with Service(cwd=path) as service, Client(service.url) as client:
        yield SimpleNamespace(path=path, client=client)


@pytest.fixture
def client(wholesaler):
    return wholesaler.client


@pytest.fixture
def put(client):
    """A function that sets a product's flags until the end of the test."""
    changed = []

    def put_flags(product_id, **flags):
        changed.append({"product_id": product_id} | dict.fromkeys(flags))
        client.put_product(product_id, **flags)

    yield put_flags
    client.put_products(changed)


def ids(response):
    return [item.product_id for item in response.items]


def everything_offered(client, at=AT, **filters):
    lists = [
        client.next_basket("2", at=at, top=100, **filters),
        client.next_basket("2", at=at, top=100, include_new=True, **filters),
        client.discover("nobody", at=at, limit=100, **filters),
        client.cart_next("2", ["p1"], at=at, limit=100, **filters),
        client.cart_next(None, ["p1"], at=at, limit=100, **filters),
        client.similar("p1", limit=100, **filters),
        client.bought_with("hook", **filters),
    ]
    return {product_id for one in lists for product_id in ids(one)}


def test_postage_is_never_offered_unless_the_shop_says_so(client, put):
    assert "POST" not in everything_offered(client)
    assert client.product("POST").held_back == "not goods"
    assert {"lantern", "tote"} <= set(ids(client.next_basket("regular", at=AT)))
    put("POST", recommendable=True)
    assert "POST" in ids(client.next_basket("regular", at=AT, top=10))


def test_a_silent_product_is_held_back_from_the_time_that_its_silence_shows(client):
    assert "gone" not in everything_offered(client)
    assert "gone" not in everything_offered(client, at=None)
    assert "gone" in ids(client.next_basket("2", at=START + timedelta(days=GONE_DAY + 2), top=100))
    product = client.product("gone")
    assert (product.held_back, product.available) == ("silent", True)
    assert len(everything_offered(client, at=None)) == len(PRODUCTS) - 2


def test_the_shops_own_flag_wins_over_silence(client, put):
    assert ids(client.next_basket("mats", at=AT)) == ["tote"]
    put("gone", available=True)
    assert "gone" in ids(client.next_basket("mats", at=AT))


def test_one_sale_ends_a_silence(wholesaler, client):
    with Service(cwd=wholesaler.path) as other, Client(other.url) as other_client:
        client.put_order("new", "1", AT - timedelta(hours=1), ["gone"])
        try:
            assert "gone" in ids(client.next_basket("mats", at=AT))
            eventually(lambda: "gone" in ids(other_client.next_basket("mats", at=AT)))
        finally:
            client.delete_order("new", "1")


def test_one_odd_purchase_does_not_set_the_quantity(client):
    quantities = {item.product_id: item.quantity for item in client.next_basket("once", at=AT, top=2).items}
    assert quantities == {"jar": 6, "tote": 8}
    assert client.next_basket("regular", at=AT, only=["chain-xmas"]).items[0].quantity == 320


def test_a_substitute_is_the_same_kind_at_a_like_price_with_its_own_quantity_and_reason(client, put):
    for product_id in ("cup-rose", "jar", "chain-xmas"):
        put(product_id, available=False)
    items = {item.product_id: item for item in client.next_basket("regular", at=AT, explain=True).items}
    assert items.keys() == {"cup-green", "lantern", "tote"}
    cup = items["cup-green"]
    assert (cup.substitute_for, cup.quantity, cup.explanation.purchases) == ("cup-rose", 6, 0)
    assert cup.explanation.text == "in place of Rose Regency Teacup, which is unavailable; not bought before"
    assert len(client.similar("jar", limit=20).items) == 20


def test_a_trade_account_counts_as_one_customer(client):
    assert ids(client.bought_with("hook"))[0] == "screw"
    assert "rope" not in ids(client.bought_with("hook"))
    assert ids(client.cart_next(None, ["hook"], at=AT))[0] == "screw"
    assert "rope" not in ids(client.discover("nobody", at=AT, limit=20))


@pytest.mark.parametrize("days", [0.01, 1, 5, 45, 400, 4_000])
def test_any_time_gives_a_sensible_basket(client, days):
    at = START + timedelta(days=190 + days)
    items = client.next_basket("regular", at=at, explain=True).items
    assert {item.product_id for item in items} == {"cup-rose", "jar", "chain-xmas", "lantern", "tote"}
    assert ("about every 10 days" in items[0].explanation.text) == (days <= 30)


def test_filters_hold_on_every_list(client):
    assert everything_offered(client, category=["party", "Bags"]) == {"chain-xmas", "chain-skull", "tote"}
    assert everything_offered(client, category=["party, Bags"]) == {"chain-xmas", "chain-skull", "tote"}
    assert everything_offered(client, only=["tote", "pot", "POST", "unknown"]) == {"tote", "pot"}
    assert everything_offered(client, category=["Bags"], only=["tote", "pot"]) == {"tote"}
    assert everything_offered(client, category=["no such"]) == set()
    assert [one.product_id for one in client.find_products(category=["Bags"])] == ["tote"]


def test_an_order_names_a_new_product_but_renames_none(client):
    items = [OrderItem(product_id="kite", name="Red Kite", category="Toys"), OrderItem(product_id="pot", name="Pot?")]
    client.put_order("namer", "1", START, items)
    shown = {item.product_id: item.name for item in client.next_basket("namer", at=AT, top=2).items}
    assert shown == {"kite": "Red Kite", "pot": "Rose Regency Teapot"}
    assert client.product("kite").category == "Toys"


def test_price_link_and_picture_reach_answers_and_exports(wholesaler, client):
    fields = {"price": 6.5, "url": "https://shop.example/lantern", "image_url": "https://shop.example/lantern.jpg"}
    fields["cart_id"] = "44051"
    client.put_products([{"product_id": "lantern"} | fields, {"product_id": "tote", "price": 2.25}])
    for response in (
        client.next_basket("regular", at=AT, only=["lantern"]),
        client.discover("nobody", only=["lantern"]),
        client.cart_next("regular", ["tote"], only=["lantern"]),
        client.similar("tote", only=["lantern"]),
    ):
        assert [item.model_dump(include={*fields, "name"}) for item in response.items] == [
            fields | {"name": "Carriage Lantern"}
        ]
    with pytest.raises(InputError, match="url"):
        client.put_products([{"product_id": "tote", "price": 9}, {"product_id": "pot", "url": "javascript:alert(1)"}])
    assert client.product("tote").price == 2.25

    assert buyagain("export", "--format", "csv", "baskets.csv", cwd=wholesaler.path).returncode == 0
    with (wholesaler.path / "baskets.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert not {"POST", "gone"} & {row["product_id"] for row in rows}
    lantern = next(row for row in rows if row["product_id"] == "lantern")
    del fields["cart_id"]
    assert [lantern[name] for name in fields] == list(map(str, fields.values()))
