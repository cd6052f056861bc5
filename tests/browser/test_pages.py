"""The console and the report, in headless Chromium."""

import json
import shutil
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from buyagain.client import Client
from tests.support import shop
from tests.support.checks import assert_refused
from tests.support.processes import Service, buyagain
from tests.support.proxies import Nginx

HOSTILE = "<script>window.ran=1</script><img src=x onerror=ran=1><b>&amp;"
KEY = "k" * 16


@pytest.fixture(scope="module")
def store(tmp_path_factory, trained):
    """A running service in which some products have HTML and scripts in their names."""
    path = shutil.copytree(trained.path, tmp_path_factory.mktemp("store") / "work")
    with Service(cwd=path) as service, Client(service.url) as client:
        for product in range(2, shop.PRODUCTS, 8):
            client.put_product(str(product), name=f"{HOSTILE} {product}", category=HOSTILE)
        yield SimpleNamespace(path=path, url=service.url, client=client, log=lambda: service.log)


def names(page, panel):
    return page.locator(f"#{panel} li .name")


def open_console(page, store, customer="1"):
    page.goto(f"{store.url}/#customer={customer}")
    expect(page.locator("#history table")).to_be_visible()


def test_the_console_shows_a_customers_basket_and_history(page, store):
    assert f"The console is at {store.url}/ " in store.log()
    open_console(page, store)
    basket = store.client.next_basket("1", at=page.input_value("#at"), explain=True)
    expect(names(page, "basket")).to_have_text([item.name for item in basket.items])
    expect(page.locator("#basket .reason")).to_have_text([item.explanation.text for item in basket.items])
    expect(page.locator(".curve text.chosen")).to_have_text(f"{basket.expected_f1:.2f} at {len(basket.items)}")
    expect(page.locator("#history .dot")).to_have_count(sum(len(order.items) for order in store.client.orders("1")))
    expect(page.locator("#model")).to_contain_text(basket.model_version)
    expect(page.locator("#model")).to_contain_text("99% within")
    assert all(url.startswith(store.url) for url in page.requests)


def test_changing_the_time_and_replaying_an_order_by_keyboard(page, store):
    open_console(page, store)
    probabilities = page.locator("#basket .number")
    for key in ("Home", "End"):
        page.focus("#days")
        page.keyboard.press(key)
        basket = store.client.next_basket("1", at=page.input_value("#at"), explain=True)
        expect(page.locator("#basket .reason")).to_have_text([item.explanation.text for item in basket.items])
        expect(probabilities).to_have_count(len(basket.items))
    last = store.client.orders("1")[0]
    page.locator("#history thead button").last.focus()
    page.keyboard.press("Enter")
    predicted = {item.product_id for item in store.client.next_basket("1", at=last.placed_at).items}
    expect(page.locator("#basket .banner")).to_be_visible()
    expect(page.get_by_text("✓ bought")).to_have_count(len(predicted & {item.product_id for item in last.items}))
    for item in last.items:
        expect(page.locator("#basket")).to_contain_text(item.name)
    expect(page.locator("#history thead button[aria-pressed=true]")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#basket .banner")).to_have_count(0)


def test_filling_a_cart(page, store):
    open_console(page, store)
    page.fill("#product", 'no. 17"')
    page.press("#product", "Enter")
    first = store.client.find_products('no. 17"')[0]
    at = page.input_value("#at")
    expect(names(page, "cart")).to_have_text([first.name])
    for checkout in (False, True):
        page.set_checked("#checkout", checkout)
        suggestions = store.client.cart_next("1", [first.product_id], at=at, limit=8, checkout=checkout).items
        expect(names(page, "next")).to_contain_text([item.name for item in suggestions])
    expect(names(page, "similar").first).to_have_text(store.client.similar(first.product_id).items[0].name)
    expect(names(page, "discover")).to_have_count(8)
    page.locator("#cart button").click()
    expect(page.locator("#cart")).to_contain_text("Empty")


def test_names_and_ids_stay_text_and_a_phone_needs_no_sideways_scroll(page, store):
    odd_id = "<i>a/b?#&"
    store.client.put_order(odd_id, "1", "2020-01-01T10:00", ["2", "10"])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(store.url)
    page.fill("#customer", "<i>")
    expect(page.locator(".chip")).to_have_count(1)
    page.locator(".chip").click()
    expect(page.locator("#basket-title")).to_have_text(f"Next basket of {odd_id}")
    for panel in ("basket", "history", "next", "discover"):
        expect(page.locator(f"#{panel}")).to_contain_text(HOSTILE)
    assert page.locator("main img, main script, main i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_empty_loading_and_error_states(page, store):
    page.goto(f"{store.url}/#customer=nobody")
    expect(page.locator("#basket")).to_contain_text("no orders")
    page.fill("#customer", "zzz")
    expect(page.locator("#customers")).to_contain_text("No customer")
    page.fill("#customer", "ana@shop.example")
    with page.expect_response("**/users?prefix=ana*"):
        page.press("#customer", "Enter")
    expect(page.locator("#customers[aria-busy=false]")).to_contain_text("No customer")
    assert "ana" not in page.url
    held_requests = []
    page.route("**/next-basket?*", lambda route: held_requests.append(route))
    page.fill("#customer", "3")
    with page.expect_request("**/next-basket?*"):
        page.press("#customer", "Enter")
    expect(page.locator("#basket[aria-busy=true]")).to_contain_text("Loading")
    held_requests[0].abort()
    expect(page.locator("#basket [role=alert]")).to_contain_text("cannot be reached")
    expect(page.locator("#history table")).to_be_visible()
    page.unroute("**/next-basket?*")
    page.locator("#basket button").click()
    expect(page.locator("#basket .curve")).to_be_visible()


def test_the_console_asks_for_a_key_and_shows_live_accuracy(page, work):
    with Service(cwd=work, api_keys=f"read:{KEY},write:w{KEY}") as service, Client(service.url, f"w{KEY}") as client:
        client.put_order("1", "new", datetime.now(UTC), [client.next_basket("1").items[0].product_id])
        page.goto(service.url)
        for key, words in (("wrong", "refused that key"), (KEY, "New orders")):
            expect(page.locator("#key")).to_be_focused()
            page.keyboard.type(key)
            page.keyboard.press("Enter")
            expect(page.get_by_text(words)).to_be_visible()
        expect(page.locator("#history table")).to_be_visible()
        assert not any(KEY in url for url in page.requests)


def charts_of(page, file):
    """Opens a report, checks that it loads nothing else, and returns each chart's traces by its title."""
    page.goto(file.as_uri())
    expect(page.locator("figure:has(.main-svg)")).to_have_count(page.locator("[data-figure]").count())
    assert page.requests == [file.as_uri()]
    return page.evaluate("""Object.fromEntries([...document.querySelectorAll("figure")].map((figure) => [
        figure.querySelector("h4").textContent,
        figure.querySelector("[data-figure]")?._fullData.map(({x, y}) => ({x: [...x ?? []], y: [...y ?? []]}))]))""")


def test_the_reports_charts_match_the_data(page, store, orders, tmp_path):
    assert buyagain("report", tmp_path / "report.html", cwd=store.path).returncode == 0
    charts = charts_of(page, tmp_path / "report.html")
    assert len(charts) == 21
    known = [order for order in orders if order.kind != "test"]
    seen = set()
    reorders_by_hour = np.zeros(24)
    lines_by_hour = np.zeros(24)
    for order in known:
        lines = {(order.user_id, product) for product in order.products}
        if order.number > 1:  # A customer's first order cannot have a reorder.
            reorders_by_hour[order.hour] += len(lines & seen)
            lines_by_hour[order.hour] += len(lines)
        seen |= lines
    (trace,) = charts["Reorder rate by hour"]
    assert trace["y"] == pytest.approx(reorders_by_hour[trace["x"]] / lines_by_hour[trace["x"]])
    served = page.locator("figure", has_text="against simple rules").locator("li b").first
    expect(served).to_have_text(f"{store.client.model().scores['buyagain']['f1']:.3f}")
    expect(page.locator("li span", has_text="<script>window.ran=1").first).to_be_visible()
    assert_refused(buyagain("report", "no/such/report.html", cwd=store.path), "cannot write")


def test_a_report_of_orders_without_dates_or_a_model(page, orders, tmp_path):
    rows = [
        (f"someone-{order.user_id}", order.number, product) for order in orders for product in sorted(order.products)
    ]
    shop.write_csv(tmp_path / "orders.csv", "customer,sequence,sku", rows)
    assert buyagain("import", "orders.csv", cwd=tmp_path).returncode == 0
    assert "only the shop" in buyagain("report", "report.html", cwd=tmp_path).stdout
    assert list(charts_of(page, tmp_path / "report.html")) == [
        "Basket sizes",
        "Orders per customer",
        "Top products",
        "Reorder rate by product",
        "Orders with no reorder",
    ]
    assert "someone" not in (tmp_path / "report.html").read_text()


def test_the_api_docs_work_behind_a_prefix_and_load_nothing_from_elsewhere(page, store):
    # With HTTP/1.1 and no added headers, this nginx is one that a service without keys cannot tell from a client.
    with Nginx(store, "proxy_http_version 1.1; proxy_set_header Host $http_host;") as proxy:
        page.goto(f"{proxy.url}/docs")
        put_order = page.locator("#operations-orders-put_order")
        put_order.locator(".opblock-summary-control").click()
        put_order.get_by_role("button", name="Try it out").click()
        example = json.loads(put_order.locator("textarea").input_value())
        # For a field without an example Swagger UI makes up text, which would go into the catalogue.
        product = {"product_id": "196", "name": "Soda", "category": "soft drinks", "department": "beverages"}
        assert example["items"] == [product | {"quantity": 2, "price": 1.5}]
        put_order.get_by_placeholder("user_id").fill("reader")
        put_order.get_by_placeholder("order_id").fill("1")
        with page.expect_response(f"{proxy.url}/users/reader/orders/1", timeout=120_000) as answer:
            put_order.get_by_role("button", name="Execute").click()
        assert answer.value.status == 200
        store.client.erase_user("reader")
    assert all(url.startswith((f"{proxy.url}/", "data:")) for url in page.requests)
