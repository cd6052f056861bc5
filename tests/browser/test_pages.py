"""The report and the API's docs, in headless Chromium."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import shop
from tests.support.checks import assert_refused
from tests.support.processes import buyagain
from tests.support.proxies import Nginx


def charts_of(page, file):
    """Opens a report, checks that it loads nothing else, and returns each chart's traces by its title."""
    page.goto(file.as_uri(), timeout=120_000)  # Drawing the charts is slow on a busy machine.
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
        page.route(lambda url: not url.startswith(proxy.url), lambda route: route.abort())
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
