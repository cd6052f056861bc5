"""WooCommerce's events, alone and beside its exports."""

from datetime import UTC, datetime

import pytest

from buyagain.ids import stored_id
from buyagain.platforms.woocommerce import READERS
from tests.support.platforms import (
    ANA,
    BEN,
    GUEST,
    JAM,
    OAT,
    RYE,
    Goods,
    Person,
    Sale,
    advanced_export,
    as_csv,
    shopify_export,
    webtoffee_export,
    woo_order,
    woo_product,
)

SALE = Sale(71, ANA, {OAT: 3, RYE: 1})
NEXT = Sale(72, BEN, {JAM: 1}, day=9)


def update(shop, sale, topic="order.updated", **changes):
    return shop.send(topic, woo_order(sale, **changes))


@pytest.mark.parametrize("export", [webtoffee_export, advanced_export])
@pytest.mark.parametrize("export_first", [True, False])
def test_an_order_lands_once_on_one_customer_and_the_same_products(shop, export, export_first):
    guests = Sale(70, GUEST, {RYE: 2}, day=-1)
    steps = [lambda: [update(shop, one) for one in (guests, SALE)], lambda: shop.load(export(guests, SALE, NEXT))]
    for step in reversed(steps) if export_first else steps:
        step()
    shop.send("customer.updated", {"id": ANA.number, "email": ANA.email})
    assert [order[:2] for order in shop.orders("7001")] == [("71", "2026-02-02 09:15")]
    assert (sum(map(len, shop.everything().values())), list(shop.bought(GUEST.email))) == (3, ["70"])
    assert sorted(one.cart_id for one in shop.products().values() if one.name != JAM.name) == ["11", "30"]


def test_an_export_with_ids_gives_the_cart_ids_by_itself(shop):
    shop.load(webtoffee_export(SALE))
    assert {one.id: one.cart_id for one in shop.products().values()} == {"OAT-1": "11", "30": "30"}


def test_an_export_without_its_time_zone_holds_the_same_order(shop):
    shop.import_files(webtoffee_export(SALE))
    update(shop, SALE.later(items={OAT: 1}))
    assert shop.orders("7001") == [("71", "2026-02-02 09:15", "OAT-1")]


@pytest.mark.parametrize("export_first", [True, False])
@pytest.mark.parametrize("export", [webtoffee_export, lambda *sales: advanced_export(*sales, number="WEB-{}")])
def test_a_plugins_order_numbers(shop, export, export_first):
    sale = Sale(71, GUEST, {OAT: 1})
    steps = [lambda: update(shop, sale, number="WEB-71"), lambda: shop.load(export(sale, NEXT))]
    for step in reversed(steps) if export_first else steps:
        step()
    assert len(shop.orders(GUEST.email)) == 1
    shop.send("order.deleted", {"id": 71})
    assert shop.orders(GUEST.email) == []


@pytest.mark.parametrize("export", [webtoffee_export, advanced_export])
def test_the_bin(any_shop, export):
    sale = Sale(71, GUEST, {OAT: 1})
    any_shop.load(export(sale))
    assert [any_shop.send("order.deleted", {"id": 71}) for _ in range(2)] == ["applied", "unchanged"]
    update(any_shop, sale.later())
    any_shop.load(export(sale, NEXT))
    assert any_shop.bought(GUEST.email) == {}
    for _ in range(2):
        update(any_shop, sale.later(10), "order.restored")
    assert list(any_shop.bought(GUEST.email)) == ["71"]
    any_shop.send("order.deleted", {"id": 71})
    update(any_shop, sale.later(10), "order.restored")
    assert any_shop.bought(GUEST.email) == {}


def test_the_bins_events_may_overtake_the_others(shop):
    shop.send("order.deleted", {"id": 71})
    update(shop, SALE, "order.created")
    update(shop, NEXT.later(), "order.restored")
    shop.send("order.deleted", {"id": 72})
    assert list(shop.everything()) == ["7002"]


def test_two_restores_in_one_second_both_count(shop):
    now = f"{datetime.now(UTC):%FT%T}"
    update(shop, SALE)
    for _ in range(2):
        shop.send("order.deleted", {"id": 71})
        assert shop.bought(7001) == {}
        update(shop, SALE, "order.restored", date_modified_gmt=now)
        assert list(shop.bought(7001)) == ["71"]


def test_a_payload_may_lack_all_but_the_obvious_fields(shop):
    shop.load(webtoffee_export(NEXT))
    order = {"id": 71, "customer_id": 7001, "date_created": "2026-02-02T09:15:07", "billing": []}
    for quantity, modified in ((2, "2026-02-02T10:00:00"), (5, "")):
        lines = [{"sku": JAM.sku, "quantity": quantity}]
        shop.send("order.updated", order | {"date_modified": modified, "line_items": lines})
    for topic in ("order.deleted", "order.restored"):
        for number in (71, 72):
            shop.send(topic, {"id": number})
    assert (shop.orders("7001"), list(shop.bought(7002))) == ([("71", "2026-02-02 09:15", "JAM-3*2")], ["72"])
    for stock in ({"in_stock": False}, {"manage_stock": True, "stock_quantity": 0}):
        shop.send("product.updated", {"id": 20, "sku": JAM.sku, "categories": None, "images": None} | stock)
        assert shop.products()[JAM.sku].available is False


def test_an_error_in_place_of_a_payload_is_logged_and_not_refused():
    notice = READERS["order.updated"](b'{"code": "woocommerce_rest_cannot_view", "data": {"status": 401}}')
    assert "the error woocommerce_rest_cannot_view" in notice.text


def test_statuses(shop):
    words = ["pending", "on-hold", "completed", "failed", "refunded", "checkout-draft", "trash", "qz", "qz"]
    for number, word in enumerate(words):
        update(shop, Sale(number + 1, ANA, {OAT: 1}, day=number), status=word, date_paid_gmt="2026" * (number == 8))
    assert list(shop.bought(7001)) == ["2", "3", "9"]


def test_a_status_means_what_an_import_was_told(shop):
    shop.import_files(webtoffee_export(NEXT), statuses={"pending": "purchase"})
    update(shop, SALE.later(state="pending"))
    assert list(shop.bought(7001)) == ["71"]


def test_a_guests_order_passes_to_their_account_and_their_others_do_not(shop):
    guest = Person(None, ANA.email)
    first, second = Sale(70, guest, {JAM: 1}, day=-1), Sale(71, guest, {OAT: 1})
    shop.load(webtoffee_export(first, second, NEXT))
    update(shop, second.later(buyer=ANA))
    shop.send("customer.updated", {"id": ANA.number, "email": ANA.email})
    assert (list(shop.bought(ANA.email)), list(shop.bought(7001))) == (["70"], ["71"])


def test_a_billing_address_shows_nobody_anothers_history(shop):
    shop.load(advanced_export(SALE))
    update(shop, Sale(73, Person(666, ANA.email), {JAM: 1}, day=2))
    assert shop.bought(666) == {}
    shop.send("customer.updated", {"id": ANA.number, "email": ANA.email})
    update(shop, Sale(74, Person(666, ANA.email), {JAM: 1}, day=3))
    assert "71" in shop.bought(7001)
    assert list(shop.bought(666)) == ["74"]


@pytest.mark.parametrize("layout", ["own", "advanced", "shopify"])
def test_an_export_of_addresses_keeps_its_histories_whatever_its_column_or_typos(shop, layout):
    sales = SALE, NEXT, Sale(73, Person(None, "cy@example,com"), {JAM: 1})
    rows = [
        {"order_id": one.number, "customer_id": one.buyer.email, "date": one.placed_at, "sku": "A"} for one in sales
    ]
    shop.load({"own": as_csv(rows), "advanced": advanced_export(*sales), "shopify": shopify_export(*sales)}[layout])
    update(shop, Sale(74, ANA, {JAM: 1}, day=20))
    assert len(shop.orders(ANA.email)) == 2


def test_an_export_of_numbers_may_have_more_guests_than_accounts(shop):
    customers = ANA.number, BEN.email, GUEST.email
    shop.load(as_csv([{"customer": one, "date": SALE.placed_at, "sku": "A"} for one in customers]))
    update(shop, Sale(74, ANA, {JAM: 1}, day=20))
    assert len(shop.orders("7001")) == 2


def test_a_corrected_date_moves_the_order(shop):
    shop.load(webtoffee_export(SALE))
    update(shop, Sale(71, ANA, SALE.items, day=5))
    assert [order[:2] for order in shop.orders("7001")] == [("71", "2026-02-07 09:15")]


def test_erasure_by_deleting_the_user_and_by_blanking_an_order(any_shop):
    guests = Sale(70, GUEST, {JAM: 1}, day=-1)
    any_shop.load(webtoffee_export(guests, SALE, NEXT))
    update(any_shop, SALE)
    any_shop.send("customer.deleted", {"id": ANA.number})
    blanked = guests.later(buyer=Person(None, "deleted@site.invalid"))
    update(any_shop, blanked)
    update(any_shop, SALE.later(buyer=Person(None, ANA.email)))
    for sales in ([guests, SALE], [blanked, Sale(69, blanked.buyer, {JAM: 1}), NEXT]):
        any_shop.load(webtoffee_export(*sales))
    assert list(any_shop.everything()) == ["7002"]
    assert not any(text in any_shop.dump() for text in ("'7001'", stored_id(ANA.email), stored_id(GUEST.email)))


def test_products_follow_their_events(shop):
    def state():
        jam = shop.products()["JAM-3"]
        return jam.price, jam.available

    shop.send("product.created", woo_product(JAM, day=2, images=[{"src": "https://shop.example/plum jam.jpg"}]))
    shop.send("product.updated", woo_product(JAM, day=1, stock_status="outofstock"))
    jam = shop.products()["JAM-3"]
    assert (jam.category, jam.image_url, jam.cart_id) == ("Tea & jam", "https://shop.example/plum%20jam.jpg", "20")
    assert state() == (6.25, True)
    shop.send("product.deleted", {"id": 20})
    shop.send("product.updated", woo_product(JAM, day=3))
    assert state()[1] is False
    shop.send("product.restored", woo_product(JAM, day=4, manage_stock=False, price=""))
    assert state() == (6.25, None)
    shop.send("product.updated", woo_product(JAM, day=5))
    shop.send("product.restored", woo_product(JAM, day=4))
    assert state() == (9.25, True)


def test_variations_follow_their_parent_and_keep_their_own_stock(shop):
    dark, decaf = Goods(40, 41, "COF", "Coffee - Dark"), Goods(40, 42, "COF", "Coffee - Decaf")
    parent = woo_product(Goods(40, 40, "COF", "Coffee"), day=2, type="variable")

    def availability():
        return {one.cart_id: one.available for one in shop.products().values()}

    update(shop, Sale(71, ANA, {dark: 1, decaf: 1}))
    shop.send("product.updated", woo_product(decaf, stock_status="outofstock"))
    shop.send("product.updated", parent)
    assert availability() == {"41": None, "42": False}
    assert {one.category for one in shop.products().values()} == {"Tea & jam"}
    shop.send("product.deleted", {"id": 40})
    assert availability() == {"41": False, "42": False}
    shop.send("product.restored", parent)
    assert availability() == {"41": None, "42": False}
    shop.load(webtoffee_export(Sale(71, ANA, {dark: 1, decaf: 1}), Sale(72, BEN, {decaf: 1}, day=9)))
    assert len(shop.products()) == 2
