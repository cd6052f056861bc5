"""The console's view of a customer, in headless Chromium."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.console import HOSTILE, PHONE, assert_fits_a_phone, ids, names, open_customer, open_view
from tests.support.processes import Service
from tests.support.store import import_folder

REGULAR = "regular"


@pytest.fixture(scope="module")
def regular(store):
    """A customer with more orders and products than the grid shows at once. Two of their products share a name."""
    twins = [{"product_id": one, "name": "Bread"} for one in ("white", "brown")]
    store.client.put_products([*twins, {"product_id": "post", "name": "Postage"}])
    for number in range(1, 23):
        products = ["white", "post", f"once-{number}", f"also-{number}"]
        if number in (1, 4):
            products.append("brown")
        if number == 4:
            products.remove("white")
        store.client.put_order(
            REGULAR, f"r{number}", datetime(2020, 1, 1, tzinfo=UTC) + timedelta(7 * number), products
        )


def expect_basket_for_the_time_shown(page, store):
    basket = store.client.next_basket("1", at=page.input_value("#at"), explain=True)
    expect(page.locator("#basket .reason")).to_have_text([item.explanation.text for item in basket.items])
    return basket


def test_it_shows_a_customers_basket_and_history(page, store):
    assert f"The console is at {store.url}/ " in store.log()
    open_customer(page, store.url)
    basket = expect_basket_for_the_time_shown(page, store)
    expect(names(page, "basket")).to_have_text([item.name for item in basket.items])
    assert "F1" not in page.inner_text("main")
    page.get_by_text("Why the basket ends at").click()
    expect(page.locator(".curve text.chosen")).to_have_text(f"{basket.expected_f1:.2f} at {len(basket.items)}")
    for button in page.get_by_role("button", name="more product").all():
        button.click()
    expect(page.locator("#history .dot")).to_have_count(sum(len(order.items) for order in store.client.orders("1")))
    assert all(url.startswith(store.url) for url in page.requests)


def test_the_date_the_slider_and_the_link_tell_one_time(page, store):
    open_customer(page, store.url)
    last_order = store.client.orders("1")[0].placed_at
    page.fill("#at", f"{last_order + timedelta(3):%Y-%m-%dT%H:%M}")
    expect(page.locator("#days")).to_have_value("3")
    page.focus("#at")
    page.locator("#days").evaluate("(slider) => { slider.value = 20; slider.dispatchEvent(new Event('input')) }")
    shown = f"{last_order + timedelta(20, minutes=1):%Y-%m-%dT%H:%M}"
    expect(page.locator("#at")).to_have_value(shown)
    expect_basket_for_the_time_shown(page, store)
    page.reload()
    expect(page.locator("#at")).to_have_value(shown)

    page.click("#now")
    expect(page.locator("#at")).not_to_have_value(shown)
    assert abs(datetime.fromisoformat(page.input_value("#at") + "Z") - datetime.now(UTC)) < timedelta(minutes=10)
    assert int(page.input_value("#days")) < int(page.get_attribute("#days", "max"))


def test_a_replay_puts_each_product_in_one_class_whatever_the_stock_is_today(page, store, regular):
    store.client.put_product("white", available=False)
    open_customer(page, store.url, REGULAR, "&replay=r5")
    expect(page.locator("#basket li", has_text="✓ bought").locator(".id")).to_have_text(["white"])
    store.client.put_product("white", available=None)

    page.select_option("#replay", "r4")
    expect(page.locator("#basket .banner")).to_contain_text("Replay of order 4")
    expect(page.locator("#basket li", has_text="not bought").locator(".id").first).to_have_text("white")
    expect(ids(page, "never-offered")).to_have_text(["post"])
    expect(names(page, "first-time")).to_have_text(["once-4", "also-4"])
    expect(page.locator("#basket .id", has_text="brown")).to_have_count(1)
    expect(page.locator("#history td.replayed .dot")).to_have_count(4)

    page.select_option("#replay", "r1")
    expect(page.locator("#basket")).to_contain_text("their first order")
    page.go_back()
    expect(page.locator("#basket .banner")).to_contain_text("Replay of order 4")


def test_a_replay_is_near_by_keyboard_and_in_sight_on_a_phone(page, store, regular):
    page.set_viewport_size(PHONE)
    open_customer(page, store.url, REGULAR)
    page.fill("#customer", REGULAR)
    expect(page.locator(".chip")).to_have_count(1)
    for key in ("Tab", "Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#basket .banner")).to_contain_text("Replay of order 22")
    page.get_by_role("button", name="Leave replay").click()
    expect(page.locator("#basket .banner")).to_have_count(0)

    oldest = page.get_by_role("button", name="Replay order 5", exact=True)
    page.locator("#history .scroller").evaluate("(grid) => { grid.scrollLeft = -grid.scrollWidth }")
    oldest.evaluate("(button) => button.closest('section').scrollIntoView()")
    left = oldest.bounding_box()["x"]
    oldest.click()
    expect(page.locator("#basket .banner")).to_be_in_viewport()
    assert oldest.bounding_box()["x"] == pytest.approx(left, abs=2)
    page.get_by_role("button", name="Older").click()
    expect(page.locator("#history thead button").first).to_have_text("order 1")


def test_a_new_order_appears_by_itself(page, store):
    store.client.put_order("returning", "1", datetime.now(UTC) - timedelta(9), ["1"])
    open_customer(page, store.url, "returning")
    store.client.put_order("returning", "2", datetime.now(UTC), ["1", "3"])
    expect(page.locator("#history thead button")).to_have_text(["order 1", "order 2"])
    expect(page.locator("#basket .reason").first).to_contain_text("today")


def test_enter_opens_only_a_customer_who_exists(page, store, regular):
    for number in (1, 2):
        store.client.put_order(f"twin-{number}", "1", "2020-01-01T10:00", ["1"])
    store.client.put_order("Ana@Shop.example", "1", "2020-01-01T10:00", ["5"])
    open_customer(page, store.url)
    for typed, words in (("twin", "Several ids"), ("zzz", "No customer"), ("bob@shop.example", "No customer")):
        page.fill("#customer", typed)
        page.press("#customer", "Enter")
        expect(page.get_by_text(words)).to_be_visible()
        assert page.url.endswith("#customer=1")
    for typed, customer in (("regu", REGULAR), ("2", "2"), ("ana@shop.example", None)):
        page.fill("#customer", typed)
        page.press("#customer", "Enter")
        stored_id = customer or store.client.find_users(typed)[0].user_id
        expect(page.locator("#basket-title")).to_have_text(f"Next basket of {stored_id}")
    expect(ids(page, "history")).to_have_text(["5"])
    assert "ana" not in page.url
    page.goto(f"{store.url}/#customer=nobody")
    expect(page.locator("#basket")).to_contain_text("no orders")


def test_filling_a_cart(page, store):
    open_customer(page, store.url)
    page.focus("#product")
    page.keyboard.type("creme 17\ncreme 1")
    first = store.client.find_products("creme 17")[0]
    expect(names(page, "cart")).to_have_text([first.name])
    expect(names(page, "products")).to_have_count(6)
    expect(page.locator("#product")).to_have_value("creme 1")
    page.get_by_role("button", name="Show more", exact=True).click()
    expect(names(page, "products")).to_have_count(12)

    for checkout in (False, True):
        page.set_checked("#checkout", checkout)
        suggestions = store.client.cart_next("1", [first.product_id], limit=8, checkout=checkout).items
        expect(names(page, "next").first).to_have_text(suggestions[0].name)
    expect(names(page, "similar").first).to_have_text(store.client.similar(first.product_id).items[0].name)
    expect(names(page, "discover")).to_have_count(8)

    page.locator("#next button").first.dblclick()
    page.locator(".chip[aria-pressed=true]").click()
    open_view(page, "Overview")
    page.go_back()
    expect(names(page, "cart")).to_have_text([first.name, suggestions[0].name])
    page.locator("#cart button").first.dblclick()
    expect(names(page, "cart")).to_have_text([suggestions[0].name])


def test_names_and_ids_stay_text_and_a_phone_needs_no_sideways_scroll(page, store):
    odd_id = "<i>a/b?#&"
    store.client.put_order(odd_id, "1", "2020-01-01T10:00", ["2", "10"])
    page.set_viewport_size(PHONE)
    open_customer(page, store.url)
    page.fill("#customer", "<i>")
    expect(page.locator(".chip")).to_have_count(1)
    page.locator(".chip").click()
    expect(page.locator("#basket-title")).to_have_text(f"Next basket of {odd_id}")
    for panel in ("basket", "history", "next", "discover"):
        expect(page.locator(f"#{panel}")).to_contain_text(HOSTILE)
    assert page.locator("main img, main script, main i").count() == 0
    assert_fits_a_phone(page)
    page.goto(f"{store.url}/#view=products&search=script")
    expect(page.locator("#catalogue .reason").first).to_have_text(HOSTILE)
    assert_fits_a_phone(page)


def test_a_shop_without_dates_has_no_reminders_and_numbers_its_orders(page, store):
    open_customer(page, store.url)
    expect(page.locator("#history thead button").first).to_have_text("order 1")
    expect(page.locator("#due")).to_have_count(0)
    open_view(page, "Reminders")
    expect(page.locator("main")).to_contain_text("no dates")
    open_view(page, "Experiment")
    expect(page.locator("#experiment")).to_contain_text("No experiment has been run")


def test_every_panel_recovers_from_an_outage_by_itself(page, store):
    open_customer(page, store.url)
    page.locator("#next button").first.click()
    any_call = re.compile("/(users|products|activity)")
    page.route(any_call, lambda route: route.abort())
    page.locator("#days").fill("30")
    expect(page.locator("#basket")).to_contain_text("cannot be reached")
    expect(page.get_by_role("alert")).to_contain_text("catch up by itself")
    page.unroute(any_call)
    expect(page.get_by_text("cannot be reached")).to_have_count(0)
    expect_basket_for_the_time_shown(page, store)
    expect(names(page, "discover")).to_have_count(8)
    expect(names(page, "cart")).to_have_count(1)


def test_a_banner_says_while_the_database_is_down(page, postgres, redis, trained, folder):
    database_url = postgres.new_database()
    import_folder(folder, database_url)
    with Service(cwd=trained.path, database_url=database_url, redis_url=redis.url) as service:
        open_customer(page, service.url)
        expect(names(page, "basket").first).to_be_visible()
        with postgres.down():
            expect(page.locator("#outage")).to_contain_text("The database is down")
            expect(page.locator("#basket .error")).to_contain_text("may be stale")
            expect(page.locator("#history table")).to_be_visible()
        expect(page.locator(".error")).to_have_count(0)
