"""The shelf in Chromium, with the snippets of docs/storefront.md, on stand-ins for the platforms."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.processes import Service, program_path
from tests.support.storefronts import TOKEN_SECRET, snippet, token

CUSTOMER = "9001"
HOSTILE = "<img src=x onerror=ran=1><b>&amp;"
SCRIPT = '<script src="https://buyagain.example/shelf.js"></script>'
SHOPIFY = '<script>Shopify = {routes: {root: "/de/"}, currency: {active: "EUR", rate: "1.0"}}</script>'
# The customer's usual products, each with its quantity and its fields in the catalogue.
USUAL = {
    "TEA": (2, {"name": "Tea", "price": 1234.5, "cart_id": "101", "url": "/products/tea", "image_url": "/picture.svg"}),
    "HAM": (0.25, {"name": "Ham", "price": 3, "cart_id": "102", "url": "//other.example", "image_url": "/gone.png"}),
    "JAM": (1, {"name": HOSTILE, "cart_id": "103", "url": "/\\other.example", "image_url": "//other.example/a.png"}),
}
WORDPRESS = """<?php
define('BUYAGAIN_TOKEN_SECRET', $argv[1]);
function add_action($name, $function) { $GLOBALS['hooks'][$name] = $function; }
function add_shortcode($name, $function) { add_action($name, $function); }
function get_current_user_id() { return (int) $GLOBALS['argv'][2]; }
function wp_send_json($value) { echo json_encode($value), "\\n"; }
function wp_enqueue_script($name, $url) { echo "<script src='$url'></script>"; }
function admin_url($path) { return "/wp-admin/$path"; }
function rest_url() { return '/wp-json/'; }
function get_woocommerce_currency() { return 'GBP'; }
function esc_url($text) { return htmlspecialchars($text); }
function esc_attr($text) { return htmlspecialchars($text); }
require 'buyagain.php';
$hooks['wp_ajax_buyagain_token']();
$hooks['wp_ajax_nopriv_buyagain_token']();
echo $hooks['buyagain']('');
"""
SERVE_DEMO = """
import sys
from pathlib import Path
from buyagain.settings import DemoSettings, Settings
from buyagain_cli.commands import serving
settings = DemoSettings.of(Settings(), Path.cwd())
serving.serve(settings, serving.bind_socket(settings, "127.0.0.1", int(sys.argv[-1])), workers=1)
"""


def variant(variant_id, sku, handle="other", title="Large", name="Other", **fields):
    return {"id": variant_id, "sku": sku, "handle": handle, "title": title, "name": name, **fields}


@pytest.fixture(scope="module")
def regular(storefront):
    client = storefront.client
    items = [{"product_id": product, "quantity": quantity} for product, (quantity, _) in USUAL.items()]
    for week in range(1, 9):
        client.put_order(CUSTOMER, str(week), datetime.now(UTC) - timedelta(weeks=week), items)
    client.merge_users(CUSTOMER, f"shopify:{CUSTOMER}")
    for product, (_, fields) in USUAL.items():
        client.put_product(product, **fields)


@pytest.fixture
def shop(storefront, regular, monkeypatch):
    monkeypatch.setenv("BUYAGAIN_TOKEN_SECRET", TOKEN_SECRET)
    storefront.reset()
    storefront.customer = CUSTOMER
    storefront.variants = [variant(int(fields["cart_id"]), product) for product, (_, fields) in USUAL.items()]
    return storefront


def visit(page, shop, html, state="shown"):
    shop.html = html
    page.goto(shop.url)
    shelf = page.locator("buyagain-shelf")
    expect(shelf).to_have_attribute("state", state)
    return shelf


def shelf_with(attributes):
    return f"{SCRIPT}<buyagain-shelf {attributes}></buyagain-shelf>"


def card(page, name):
    return page.get_by_role("listitem").filter(has_text=name)


def add_all(page):
    """Returns the ids of the products that failed."""
    page.evaluate("() => { window.added = new Promise((done) => addEventListener('buyagain:added', done)) }")
    page.get_by_role("button", name="Add all").click()
    return page.evaluate("async () => (await added).detail.failed.map((item) => item.product_id)")


def answer_with(page, items, **fields):
    """Puts an answer of the test's own in place of the service's."""
    items = [{"name": item["product_id"], "quantity": 1} | item for item in items]
    page.route("**/next-basket*", lambda route: route.fulfill(json={"items": items, **fields}))


def test_on_ones_own_shop_it_shows_the_basket_and_adds_by_keyboard(page, shop):
    shop.sold_out = {"JAM"}
    theme = "<style>body { font-family: Courier; color: rgb(1, 2, 3) } button { background: rgb(4, 5, 6) }</style>"
    visit(page, shop, theme + snippet("html"))
    names = [item.name for item in shop.client.next_basket(CUSTOMER).items]
    expect(page.get_by_role("region", name="Buy again").locator(".buyagain-name")).to_have_text(names)
    expect(card(page, "Tea")).to_contain_text("1.234,50 €Qty 2")
    expect(card(page, "Ham")).to_contain_text("Qty 0,25")
    expect(page.get_by_role("link")).to_have_attribute("href", f"{shop.url}/products/tea")
    expect(page.locator("img")).to_have_attribute("src", f"{shop.url}/picture.svg")
    assert not any("other.example" in url for url in page.requests)
    expect(page.get_by_role("link")).to_have_css("color", "rgb(1, 2, 3)")
    expect(card(page, "Tea").get_by_role("button")).to_have_css("background-color", "rgb(4, 5, 6)")

    page.get_by_role("link").focus()
    for key in ("Tab", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="In cart: Tea")).to_be_focused()
    expect(page.get_by_role("status")).to_have_text("In cart: Tea.")
    assert add_all(page) == ["JAM"]
    assert shop.cart == {"TEA": 2, "HAM": 0.25}
    expect(card(page, HOSTILE)).to_contain_text("Sorry, that is sold out.")
    expect(page.get_by_role("status")).to_contain_text(f"{HOSTILE}: Sorry")

    shop.customer = None
    page.evaluate("document.querySelector('buyagain-shelf').refresh()")
    expect(page.locator("buyagain-shelf[state=signed-out]")).to_be_empty()


def test_on_shopify_it_adds_whole_numbers_and_reloads_unless_something_failed(page, shop):
    shop.sold_out = {103}
    liquid = snippet("liquid").replace("{% if customer %}", "").replace("{% endif %}", "")
    visit(page, shop, SHOPIFY + liquid)
    expect(card(page, "Ham")).to_contain_text("3,00 €Qty 1")
    expect(page.get_by_role("link")).to_have_attribute("href", f"{shop.url}/de/products/tea")
    assert add_all(page) == ["JAM"]
    assert shop.cart == {101: 2, 102: 1}
    expect(card(page, HOSTILE)).to_contain_text("Ausverkauft.")

    shop.sold_out = set()
    with page.expect_event("load"):
        page.get_by_role("button", name="Add all").click()
    expect(page.get_by_role("button", name="In cart")).to_have_count(3)
    assert shop.cart == {101: 2, 102: 1, 103: 1}

    visit(page, shop, SHOPIFY.replace('"1.0"', '"0.86"') + liquid)
    expect(page.locator(".buyagain-price")).to_have_count(0)
    shop.customer = ""
    expect(visit(page, shop, SHOPIFY + liquid, "signed-out")).to_be_hidden()


def test_on_woocommerce_it_renews_the_nonce_and_tells_the_cart(page, shop, tmp_path):
    (tmp_path / "buyagain.php").write_text(snippet("php"))
    (tmp_path / "wordpress.php").write_text(WORDPRESS)
    command = [program_path("php"), "wordpress.php", TOKEN_SECRET, CUSTOMER]
    signed_in, guest, html = subprocess.check_output(command, cwd=tmp_path, text=True).split("\n", 2)
    shop.tokens, shop.sold_out, shop.cart = [guest, signed_in], {101}, {103: 1}
    visit(page, shop, html, "signed-out")
    visit(page, shop, html + "<script>addEventListener('wc-blocks_added_to_cart', () => told = true)</script>")
    expect(card(page, "Ham")).to_contain_text("3,00 £")
    expect(page.get_by_role("button", name="In cart")).to_have_count(1)
    shop.nonce = "a day later"
    assert add_all(page) == ["TEA"]
    assert shop.cart == {103: 1, 102: 1}
    expect(page.locator(".buyagain-error")).to_have_text('You cannot add "Tea".')
    assert page.evaluate("told")


def test_without_a_cart_id_shopify_gets_only_a_variant_that_is_certain(page, shop):
    shop.variants = [
        *(variant(1, "S", "shirt"), variant(2, "L", "shirt"), variant(3, "", "shirt", name="Shirt - XL")),
        *(variant(4, "twice", "shirt"), variant(5, "twice", "shirt"), variant(6, "", "shirt")),
        variant(7, "", "mug", "Default Title"),
        variant(8, "new", "cap", "Default Title"),
        *(variant(9, "found", "sock"), variant(10, "found-too", "shoe")),
    ]
    paths = {"L": "shirt", "Shirt - XL": "shirt", "x": "shirt?variant=6", "Mug": "mug"}
    uncertain = {"twice": "shirt", "gone": "shirt", "old": "cap"}
    items = [
        {"product_id": one, "url": f"https://shop.example/products/{path}"} for one, path in (paths | uncertain).items()
    ]
    answer_with(page, [*items, {"product_id": "found"}, {"product_id": "foun"}])
    visit(page, shop, SHOPIFY + shelf_with('proxy="/apps/buyagain"'))
    assert add_all(page) == [*uncertain, "foun"]
    assert list(shop.cart) == [2, 3, 6, 7, 9]
    expect(card(page, "twice")).to_contain_text("This could not be added.")


def test_without_a_cart_id_woocommerce_gets_only_a_product_that_is_certain(page, shop):
    shop.variants = [variant(1, "2"), variant(2, ""), variant(3, "", name="A &amp; B"), variant(4, "")]
    shop.variants.append(variant(5, "parent", variations=[{"id": 6}]))
    named = {"product_id": "3", "name": "A & B"}
    answer_with(page, [{"product_id": "2"}, named, {"product_id": "4"}, {"product_id": "parent"}, {"product_id": "9"}])
    visit(page, shop, shelf_with('cart="woocommerce" token-url="/token" service="/"'))
    assert add_all(page) == ["4", "parent", "9"]
    assert list(shop.cart) == [1, 3]


def test_what_is_forgotten_follows_the_cart(page, shop):
    shop.variants[0]["sku"] = "changed since"
    shelf = visit(page, shop, SHOPIFY + shelf_with('proxy="/apps/buyagain" mode="forgotten"'), "empty")
    post = "([path, body]) => fetch(path, {method: 'POST', headers: {'Content-Type': 'application/json'}, body})"
    page.evaluate(f"{post}.then((answer) => answer.json())", ["/de/cart/add.js", '{"items":[{"id":103,"quantity":1}]}'])
    expect(page.get_by_role("heading")).to_have_text("Forgot something?")
    assert sorted(page.locator(".buyagain-name").all_inner_texts()) == ["Ham", "Tea"]
    expect(card(page, "Tea")).to_contain_text("Qty 2")

    card(page, "Tea").get_by_role("button").press("Enter")
    expect(page.locator(".buyagain-name")).to_have_text(["Ham"])
    expect(page.get_by_role("button", name="Add: Ham")).to_be_focused()
    page.evaluate(f"{post}.then((answer) => answer.json())", ["/de/cart/clear.js", json.dumps({})])
    expect(shelf).to_be_hidden()


def test_a_carts_line_is_known_by_its_cart_id_first(shop):
    def forgotten(line):
        answer = shop.client.cart_next(CUSTOMER, [line], checkout=True, limit=100)
        return {item.product_id for item in answer.items if not item.new}

    assert forgotten({"product_id": "HAM", "cart_id": 101}) == {"HAM", "JAM"}
    assert forgotten({"product_id": "HAM", "cart_id": "unknown"}) == {"TEA", "JAM"}


def test_an_expired_token_is_renewed_from_an_address_that_no_cache_has(page, shop):
    shop.tokens = [token(CUSTOMER, seconds=-5)]
    shop.headers = {"Content-Security-Policy": f"default-src 'self' data: {shop.service_url}"}
    visit(page, shop, shelf_with('token-url="/token"'))
    assert len({url for url in page.requests if "/token?_=" in url}) == 2
    expect(page.get_by_role("list")).to_have_css("display", "flex")
    expect(page.get_by_role("button")).to_have_count(0)


def test_it_shows_nothing_when_there_is_nothing_to_show(page, shop):
    def assert_nothing(state, attributes=""):
        shelf = visit(page, shop, shelf_with(f'token-url="/token" style="padding: 9px" {attributes}'), state)
        expect(shelf).to_be_empty()
        expect(shelf).to_be_hidden()

    shop.tokens = ["<!doctype html><title>Sign in at www.shop.example</title>", token("a new customer")]
    assert_nothing("signed-out")
    assert_nothing("empty")
    shop.tokens = [token(CUSTOMER, secret="x" * 32)] * 2
    assert_nothing("failed")
    for fault in (lambda route: route.abort(), lambda route: route.fulfill(status=503), lambda route: None):
        page.route("**/next-basket*", fault)
        assert_nothing("failed", 'timeout="300"')


def test_only_web_addresses_are_used_whatever_the_answer_holds(page, shop):
    urls = ["javascript:ran=1", " javascript:ran=1", "data:text/html,a", "/\t/other.example", "\\\\other.example", 5]
    answer_with(page, [{"product_id": str(url), "url": url, "image_url": url} for url in urls], group="control")
    shelf = visit(page, shop, shelf_with('token-url="/token" service="/"'))
    expect(page.get_by_role("listitem")).to_have_count(len(urls))
    expect(page.locator("a, img")).to_have_count(0)
    expect(shelf).to_have_attribute("group", "control")


def test_the_demos_storefront_on_a_phone(page, trained):
    page.set_viewport_size({"width": 360, "height": 740})
    with Service(cwd=trained.path, program=(sys.executable, "-c", SERVE_DEMO)) as service:
        page.goto(f"{service.url}/store")
        first = page.locator("#usual .buyagain-item").first
        first.get_by_role("button").click()
        name = first.locator(".buyagain-name").inner_text()
        expect(page.locator("#cart li")).to_contain_text(name)
        expect(page.locator("#forgotten")).to_be_visible()
        expect(page.locator("#forgotten")).not_to_contain_text(name)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert first.get_by_role("button").bounding_box()["height"] >= 44

        page.get_by_role("button", name="Remove").click()
        expect(page.locator("#forgotten")).to_be_hidden()
        expect(first.get_by_role("button")).to_have_text("Add")
        page.get_by_label("Signed in as").select_option("")
        expect(page.locator("#usual")).to_be_hidden()
        assert f"{service.url}/store" in service.log
        assert service.http.get("/store/token?customer=1", headers={"Via": "1.1 proxy"}).status_code == 403
