"""The console's views of the whole shop, in headless Chromium. The shop has real dates, and its service has keys."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from buyagain.bundle.last_training import record_training
from buyagain.bundle.registry import ModelRegistry
from tests.support.console import PHONE, assert_fits_a_phone, ids, names, open_view
from tests.support.due import READ_KEY, WRITE_KEY, serving
from tests.support.processes import eventually
from tests.support.proxies import Nginx


@pytest.fixture(scope="module")
def shop(dated, tmp_path_factory):
    with serving(dated, tmp_path_factory.mktemp("console")) as running:
        yield running


def enter_key(page, key):
    expect(page.locator("#key")).to_be_focused()
    page.keyboard.type(f"{key}\n")


def open_console(page, url, place=""):
    page.goto(f"{url}/#{place}")
    enter_key(page, READ_KEY)


def test_it_asks_for_a_key_and_works_behind_a_prefix(page, shop):
    with Nginx(shop.service) as proxy:
        page.goto(f"{proxy.url}/")
        enter_key(page, "wrong")
        expect(page.get_by_text("refused that key")).to_be_visible()
        enter_key(page, READ_KEY)
        expect(page.locator("#arrivals")).to_contain_text("No new orders are arriving")
        assert "F1" not in page.inner_text("main")
        open_view(page, "Customers")
        expect(page.locator("#history table")).to_be_visible()
        page.go_back()
        expect(page.locator("#arrivals")).to_be_visible()
    assert all(url.startswith(f"{proxy.url}/") and READ_KEY not in url for url in page.requests)


def test_the_lists_of_a_shop_whose_orders_are_old_lead_to_its_customers(page, shop):
    page.set_viewport_size(PHONE)
    open_console(page, shop.service.url, "view=reminders")
    expect(page.locator(".banner")).to_contain_text("this list is for the day after")
    at = (shop.client.activity().last_order_at + timedelta(1, minutes=1)).replace(second=0, microsecond=0)
    for audience, label, words in (("quiet", "Gone quiet", "have gone quiet"), ("due", "Due", "are due within 7 days")):
        page.get_by_role("button", name=label).click()
        listed = shop.client.audience(audience, at=at, customers=50, limit=3)
        expect(page.locator("#audience h2")).to_have_text(f"{listed.total} customers {words}")
        expect(page.locator("#audience a")).to_have_text([member.user_id for member in listed.users])
    assert_fits_a_phone(page)

    page.locator("#audience a").first.click()
    due = shop.client.due(listed.users[0].user_id, at=at, limit=5)
    expect(ids(page, "due")).to_have_text([item.product_id for item in due.items])
    expect(page.locator("#due dd").first).to_have_text(due.status)
    page.go_back()
    page.select_option("#within", "30")
    expect(page.locator("#audience h2")).to_contain_text("within 30 days")


def test_a_write_key_changes_what_is_held_back(page, shop):
    open_console(page, shop.service.url)
    page.get_by_role("link", name="Not goods").click()
    expect(ids(page, "catalogue")).to_have_text(["post"])
    page.get_by_role("button", name="Offer it").click()
    enter_key(page, "wrong")
    expect(page.get_by_text("not a write key")).to_be_visible()
    enter_key(page, WRITE_KEY)
    expect(page.locator("#outcome")).to_contain_text("is now on offer")
    expect(page.locator("#catalogue")).to_contain_text("No product")
    assert shop.client.product("post").held_back is None
    page.get_by_role("button", name="Undo").click()
    expect(ids(page, "catalogue")).to_have_text(["post"])

    page.get_by_role("button", name="All products").click()
    page.fill("#search", "figs")
    expect(ids(page, "catalogue")).to_have_text(["figs"])
    page.get_by_role("button", name="Mark unavailable").dblclick()
    expect(page.locator("#catalogue .tag")).to_have_text("unavailable")
    assert shop.client.product("figs").held_back == "unavailable"
    shop.client.put_product("figs", available=None)


def test_the_experiments_result(page, shop):
    with shop.finished_experiment():
        open_console(page, shop.service.url, "view=experiment")
        report = shop.client.experiment()
        expect(page.locator("#experiment")).to_contain_text(report.conclusion)
        revenue = page.get_by_role("row", name="Revenue per customer").get_by_role("cell")
        expect(revenue.first).to_have_text(f"{report.metrics['revenue'].treatment:,.2f}")


def activate_a_copy_with_a_rule(folder, version):
    registry = ModelRegistry(folder)
    manifest = shutil.copytree(folder / registry.activated()[-1], folder / version) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": version, "rule": "last order"}))
    registry.activate(version)


def test_the_overview_follows_orders_trainings_and_a_change_to_a_rule(page, shop):
    """It comes last, since it leaves the shop with a recent order and another model."""
    shop.client.put_order("c1", "new", datetime.now(UTC), [shop.client.next_basket("c1").items[0].product_id])
    eventually(lambda: "live_f1_count{" in shop.client.metrics())
    open_console(page, shop.service.url)
    expect(page.locator("#arrivals")).to_contain_text("Orders are arriving")
    page.click("#model-title")
    expect(page.locator("#model")).to_contain_text("New orders")
    expect(page.locator("#model")).to_contain_text("99% within")

    record_training(shop.path / "models", "failed")
    activate_a_copy_with_a_rule(shop.path / "models", "20300101-000000-0000")
    expect(page.locator("#accuracy")).to_contain_text("Baskets hold a repeat of the last order")
    expect(page.locator("#model")).to_contain_text("Earlier models were scored on 1 order")
    expect(page.locator("#arrivals")).to_contain_text("failed")
    page.goto(f"{shop.service.url}/#customer=c1")
    expect(page.locator("#basket")).to_contain_text("does not beat that rule")
    expect(names(page, "basket")).to_have_text([item.name for item in shop.client.orders("c1")[0].items])


def test_the_headline_compares_the_model_with_the_most_bought_products(page, store):
    scores = store.client.model().scores
    lead = scores["buyagain"]["f1"] / scores["personal top-N"]["f1"] - 1
    page.goto(store.url)
    expect(page.locator("#accuracy h2")).to_contain_text(f"{lead:.0%} better than each customer's most bought products")
