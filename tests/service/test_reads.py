"""The read routes, on a real server."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta, timezone

import numpy as np
import pytest

from buyagain.client import AsyncClient, BasketRequest, Client
from buyagain.engine.history import DAY
from buyagain.errors import InputError, NotFoundError
from buyagain.inference.explanations import explain
from buyagain.limits import MAX_BATCH
from buyagain.schemas import BasketQuery
from tests.support import shop
from tests.support.checks import bought

AT = "2199-01-01T10:00:00"


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as connected:
        yield connected


def test_a_basket_has_the_documented_fields(service, client, orders):
    basket = service.http.get("/users/1/next-basket").json()
    assert list(basket) == ["user_id", "items", "none_probability", "include_none", "expected_f1", "model_version"]
    item = basket["items"][0]
    assert list(item) == ["product_id", "name", "price", "url", "image_url", "cart_id", "probability", "quantity"]
    assert item["name"] == f'Crème, "no. {item["product_id"]}"'
    purchases = {str(product) for order in orders if order.user_id == 1 for product in order.products}
    assert bought(client, "1") == purchases


def test_every_default_basket_has_items_and_consistent_probabilities(client):
    for basket in client.next_baskets(BasketRequest(user_id=user) for user in range(1, 301)):
        probabilities = [item.probability for item in basket.items]
        assert probabilities == sorted(probabilities, reverse=True)
        assert 0 < basket.none_probability <= 1 - probabilities[0]
        assert 0 < basket.expected_f1 <= 1
        assert not basket.include_none


def test_none_is_an_item_only_when_asked(client):
    requests = []
    for user in range(1, 40):
        first_order = client.orders(str(user))[-1]
        requests.append(BasketRequest(user_id=user, at=first_order.placed_at + timedelta(days=1)))
    assert any(basket.include_none for basket in client.next_baskets(requests, none=True))


def test_top_and_limit(client):
    ranked = client.next_basket("2", at=AT, top=500).items
    best = client.next_basket("2", at=AT)
    assert best.items == ranked[: len(best.items)]
    assert len(best.items) > 1
    assert client.next_basket("2", at=AT, limit=1).items == ranked[:1]
    assert client.next_basket("2", at=AT, limit=500) == best
    assert client.next_basket("2", at=AT, top=7, limit=6).items == ranked[:6]
    assert max(client.next_basket("2", at=AT, top=k).expected_f1 for k in range(1, len(ranked))) == best.expected_f1


def test_at_counts_only_orders_strictly_before_it(service, client):
    first = client.orders("3")[-1]
    assert client.next_basket("3", at=first.placed_at).items == []
    later = first.placed_at + timedelta(microseconds=1)
    basket = client.next_basket("3", at=later, top=500)
    assert {item.product_id for item in basket.items} == {item.product_id for item in first.items}
    in_another_zone = later.astimezone(timezone(timedelta(hours=9)))
    assert client.next_basket("3", at=in_another_zone, top=500) == basket
    assert client.next_basket("3", at=later.replace(tzinfo=None), top=500) == basket
    unescaped = service.http.get(f"/users/3/next-basket?top=500&at={in_another_zone.isoformat()}")
    assert unescaped.json()["expected_f1"] == basket.expected_f1


def test_a_customer_with_no_history(service):
    response = service.http.get("/users/nobody/next-basket")
    assert (response.status_code, response.json()["items"], response.json()["none_probability"]) == (200, [], 1)


def test_exclude_applies_before_the_basket_is_sized(service, client):
    best = client.next_basket("2", at=AT)
    cart = [item.product_id for item in best.items]
    rest = client.next_basket("2", at=AT, exclude=[*cart, "unknown"])
    assert rest.items
    assert not {item.product_id for item in rest.items} & set(cart)
    assert rest.none_probability == best.none_probability
    with_commas = service.http.get("/users/2/next-basket", params={"at": AT, "exclude": ",".join(cart)})
    assert with_commas.json()["expected_f1"] == rest.expected_f1


@pytest.mark.parametrize("options", [{}, {"none": True}, {"top": 3, "explain": True}])
def test_batch_equals_single_requests(replicas, options):
    client = replicas.reader
    users = [*map(str, range(40, 0, -1)), "nobody", "40"]
    requests = [BasketRequest(user_id=user, at=AT, exclude=["9"]) for user in users]
    with ThreadPoolExecutor(8) as pool:
        singles = pool.map(lambda user: client.next_basket(user, at=AT, exclude=["9"], **options), users)
        assert client.next_baskets(requests, **options) == list(singles)


def test_the_kaggle_file_is_the_batch_with_none(client):
    requests = [BasketRequest(user_id=user % 320, order_id=f"o{user}", at=AT) for user in range(MAX_BATCH + 5)]
    expected = []
    for basket in client.next_baskets(requests, none=True):
        products = [item.product_id for item in basket.items]
        if basket.include_none:
            products.append("None")
        expected.append(f"{basket.order_id},{' '.join(products)}")
    assert client.kaggle_file(requests).splitlines() == ["order_id,products", *expected]
    for order_id, message in ((None, "needs an order_id"), ("=1+1", "cannot hold"), ("a\nb", "cannot hold")):
        with pytest.raises(InputError, match=message):
            client.kaggle_file([BasketRequest(user_id="1", order_id=order_id)])


def test_the_expected_f1_curve_peaks_at_the_baskets_size(client):
    for none in (False, True):
        basket = client.next_basket("2", at=AT, curve=True, none=none)
        assert (np.argmax(basket.curve) + 1, max(basket.curve)) == (len(basket.items), basket.expected_f1)


def test_finding_customers_and_products(replicas, orders):
    client = replicas.reader
    counts = Counter(str(order.user_id) for order in orders if order.kind != "test")
    found = [(customer.user_id, customer.orders) for customer in client.find_users("29", limit=3)]
    assert found == [(user, counts[user]) for user in ("29", "290", "291")]
    assert client.find_users("%") == []
    matches = {product.product_id for product in client.find_products("CRÈME 23", limit=100)}
    assert matches == {str(product) for product in range(1, shop.PRODUCTS + 1) if str(product).startswith("23")}
    assert client.find_products("23")[0].product_id == "23"
    assert client.model().orders == counts.total()
    with pytest.raises(NotFoundError):
        client.similar("nothing")


def test_explanations():
    days_by_product = {1: [0, 10, 20, 30, 40, 50, 60], 2: [35, 45, 55, 63], 3: [5]}
    purchases = sorted((day * DAY, [product]) for product, days in days_by_product.items() for day in days)
    history = shop.history_of(*purchases)
    assert [facts["text"] for facts in explain(history, 64 * DAY, 0, [1, 2, 3], True)] == [
        "in 6 of the last 10 orders, about every 10 days, last 4 days ago",
        "in 4 of the last 10 orders, about every 9 days, last bought yesterday",
        "in 1 earlier order, last 59 days ago",
    ]
    assert explain(history, 1, 0, [1], True)[0]["text"] == "in the only order so far, last bought today"
    assert explain(history, 64 * DAY, 0, [1], False)[0]["text"] == "in 6 of the last 10 orders"


@pytest.mark.parametrize(
    "query", ["top=0", "top=x", "limit=501", "at=soon", "at=0001-01-01", "at=1700000000", "none=maybe", "limt=3"]
)
def test_a_bad_parameter_is_named(service, query):
    response = service.http.get(f"/users/1/next-basket?{query}")
    assert response.status_code == 422
    assert response.json()["error"]["message"].startswith(query.split("=")[0])


def test_probes_and_docs(service, client):
    assert client.health() == client.ready()
    assert client.ready().model_version == client.next_basket("1").model_version
    assert "swagger" in service.http.get("/docs").text
    schema = service.http.get("/openapi.json").json()
    parameters = schema["paths"]["/users/{user_id}/next-basket"]["get"]["parameters"]
    assert {parameter["name"] for parameter in parameters} == {"user_id", *BasketQuery.model_fields}
    assert "key" in schema["components"]["securitySchemes"]
    example = schema["components"]["schemas"]["Batch"]["examples"][0]
    assert service.http.post("/next-basket/batch", json=example).json()["results"][0]["items"]


def test_the_async_client_matches_the_sync_client(service, client):
    async def read_async():
        async with AsyncClient(service.url) as other:
            return await asyncio.gather(other.next_basket("1", at=AT), other.orders("1"), other.similar("1"))

    def public_names(client_class):
        return [name for name in dir(client_class) if not name.startswith("_")]

    assert asyncio.run(read_async()) == [client.next_basket("1", at=AT), client.orders("1"), client.similar("1")]
    assert public_names(Client) == public_names(AsyncClient)
