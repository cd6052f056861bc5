"""The webhooks over HTTP, on a service that has a model, no API keys and at first no database."""

import base64
import hmac
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.platforms import (
    ANA,
    JAM,
    OAT,
    Goods,
    Person,
    Sale,
    Shop,
    shopify_order,
    shopify_product,
    woo_order,
)
from tests.support.processes import Service, eventually

SECRETS = {"shopify_secret": "the app's", "shopify_notifications_secret": "the store's", "woocommerce_secret": "wöo"}


@pytest.fixture(scope="module")
def hooked(tmp_path_factory, dated):
    path = tmp_path_factory.mktemp("webhooks")
    shutil.copytree(dated.path / "models", path / "models")
    with Service(cwd=path, **SECRETS) as service, Shop(f"sqlite:///{path / 'buyagain.db'}", path) as shop:
        yield SimpleNamespace(shop=shop, service=service, http=service.http)


def send(hooked, topic, payload, secret=None, **headers):
    body = payload if isinstance(payload, bytes) else json.dumps(payload, indent=1).encode()
    platform = "shopify" if "/" in topic else "woocommerce"
    signature = base64.b64encode(hmac.digest((secret or SECRETS[f"{platform}_secret"]).encode(), body, "sha256"))
    names = (
        ("X-Shopify-Topic", "X-Shopify-Hmac-SHA256")
        if "/" in topic
        else ("X-WC-Webhook-Topic", "X-WC-Webhook-Signature")
    )
    headers |= dict(zip(names, (topic, signature), strict=True))
    return hooked.http.post(f"/webhooks/{platform}", content=body, headers=headers)


def test_both_are_off_without_their_secrets(service):
    for platform in ("shopify", "woocommerce"):
        response = service.http.post(f"/webhooks/{platform}", content="webhook_id=1")
        assert response.status_code == 404
        assert f"BUYAGAIN_{platform.upper()}_SECRET" in response.text


def test_orders_through_a_proxy_give_a_basket_with_cart_ids(hooked):
    proxied = {"Host": "buyagain.example", "X-Forwarded-For": "192.0.2.1"}
    for week in range(4):
        response = send(hooked, "orders/create", shopify_order(Sale(1001 + week, ANA, {OAT: 2}, 7 * week)), **proxied)
        assert response.json() == {"status": "applied"}
    send(hooked, "products/update", shopify_product(OAT), secret="the store's")
    (item,) = hooked.http.get("/users/shopify:7001/next-basket?limit=5").json()["items"]
    assert [item[name] for name in ("product_id", "cart_id", "price", "quantity")] == ["OAT-1", "11", 5.25, 2]
    assert hooked.http.get("/users/shopify:7001/next-basket", headers=proxied).status_code == 403


@pytest.mark.parametrize(("topic", "payload"), [("orders/create", shopify_order), ("order.created", woo_order)])
def test_a_wrong_signature_stores_nothing(hooked, topic, payload):
    order = payload(Sale(2001, Person(2, "two@example.com"), {JAM: 1}))
    signed = send(hooked, topic, order, secret="another").request
    responses = [
        hooked.http.send(signed),
        hooked.http.post(signed.url, json=order),
        hooked.http.post(
            signed.url, json=order, headers={name: "é".encode() for name in signed.headers if "x-" in name}
        ),
    ]
    assert [response.status_code for response in responses] == [401] * 3
    assert hooked.shop.bought("two@example.com") == hooked.shop.bought(2) == {}


def test_what_is_no_event_gets_200(hooked):
    assert hooked.http.post("/webhooks/woocommerce", data={"webhook_id": 12}).status_code == 200
    assert hooked.http.post("/webhooks/shopify", data={"webhook_id": 12}).status_code == 401
    for topic in ("coupon.created", "themes/publish", "orders/edited"):
        assert send(hooked, topic, {"id": 1}).json() == {"status": "ignored"}
    for topic in ("customers/data_request", "shop/redact"):
        assert send(hooked, topic, {"customer": {"email": "asks@example.com"}}).json() == {"status": "logged"}
    eventually(lambda: "Nothing was deleted" in hooked.service.log)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"<html>", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "object"),
        (b"{}", "id"),
        (b'{"id": 5, "date_created_gmt": "0001-01-01T00:00:00", "line_items": []}', "date_created_gmt"),
        (b'{"id": 5, "date_created_gmt": "2026-01-01T00:00:00", "line_items": [{"quantity": 1e99}]}', "quantity"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_payload_is_refused_with_its_reason(hooked, body, message):
    response = send(hooked, "order.updated", body)
    assert response.status_code == 422
    assert message in response.json()["error"]["message"]


def test_a_payload_may_be_larger_than_the_apis_limit(hooked):
    goods = {Goods(900, 1000 + number, f"BULK-{number}", f"Bulk - {number}"): 1 for number in range(300)}
    order = shopify_order(Sale(3001, Person(3, "three@example.com"), goods), note="x" * 3 * 2**20)
    assert send(hooked, "orders/create", order).status_code == 200
    assert len(hooked.shop.bought("shopify:3")["#3001"].split()) == 300
    assert send(hooked, "orders/create", order | {"note": "x" * 9 * 2**20}).status_code == 413


def test_an_event_waits_for_an_import_and_is_committed_before_its_answer(hooked):
    order = woo_order(Sale(4001, Person(4, "four@example.com"), {JAM: 1}))
    with ThreadPoolExecutor(4) as pool:
        with hooked.shop.database.exclusive_transaction():
            sent = [pool.submit(send, hooked, "order.created", order) for _ in range(4)]
            time.sleep(1)  # This is longer than a write waits for a lock.
            assert not any(one.done() for one in sent)
        assert sorted(one.result().json()["status"] for one in sent) == ["applied", *["unchanged"] * 3]
    assert hooked.shop.bought(4) == {"4001": "JAM-3"}


def test_logs_and_metrics_hold_nothing_personal(hooked):
    send(hooked, "orders/paid", shopify_order(Sale(5001, Person(5, "five@example.com"), {JAM: 1})))
    send(hooked, "five@example.com/topic", {})
    send(hooked, "orders/paid", {"id": 1, "created_at": "five@example.com"})
    metrics = hooked.http.get("/metrics").text
    assert 'buyagain_webhook_events_total{platform="shopify",status="applied",topic="orders/paid"} 1' in metrics
    eventually(lambda: "could not be read. created_at" in hooked.service.log)
    assert not any(text in metrics + hooked.service.log for text in ("@example.com", "Quillfeather", "the app's"))
