"""Shopify's events, alone and beside its exports."""

from itertools import permutations

import pytest

from buyagain.errors import InputError
from buyagain.ids import stored_id
from tests.support.platforms import (
    ANA,
    BEN,
    JAM,
    OAT,
    RYE,
    Goods,
    Person,
    Sale,
    as_csv,
    matrixify_export,
    shopify_customer,
    shopify_export,
    shopify_id,
    shopify_order,
    shopify_product,
    shopify_refund,
)

SALE = Sale(1001, ANA, {OAT: 3, RYE: 1})
NEXT = Sale(1002, BEN, {JAM: 1}, day=9)  # An export that holds it is newer than any event of the first.
BIG_OAT = Goods(10, 12, "OAT-2", "Oat milk - 2 L")


def update(shop, sale, **changes):
    return shop.send("orders/updated", shopify_order(sale, **changes))


@pytest.mark.parametrize("export_first", [True, False])
def test_an_order_lands_once_on_the_exports_customer_and_products(any_shop, export_first):
    steps = [lambda: update(any_shop, SALE), lambda: any_shop.load(shopify_export(SALE))]
    for step in reversed(steps) if export_first else steps:
        step()
    assert any_shop.everything() == {stored_id(ANA.email): [("#1001", "2026-02-02 09:15", "OAT-1*3 Rye loaf")]}
    assert any_shop.orders("shopify:7001") == any_shop.orders(ANA.email)
    assert {one.id: one.cart_id for one in any_shop.products().values()} == {"OAT-1": "11", "Rye loaf": "30"}
    assert update(any_shop, SALE) == "unchanged"
    assert not any(text in any_shop.dump().lower() for text in ("example.com", "quillfeather", "lantern"))


def test_an_order_counts_once_it_is_paid_and_until_it_is_cancelled(shop):
    pending, paid = SALE.later(0, state="pending"), SALE.later(0)
    update(shop, pending)
    assert shop.bought(ANA.email) == {}
    assert [update(shop, paid), update(shop, pending)] == ["applied", "outdated"]
    assert list(shop.bought(ANA.email)) == ["#1001"]
    assert [update(shop, paid.later(state="cancelled")), update(shop, paid)] == ["applied", "outdated"]
    shop.load(shopify_export(paid))
    assert shop.bought(ANA.email) == {}
    update(shop, NEXT.later(state="pending"), fulfillment_status="fulfilled")
    assert list(shop.bought(BEN.email)) == ["#1002"]


@pytest.mark.parametrize("export", [shopify_export, matrixify_export])
def test_a_refund_is_taken_off_once_in_any_order(shop, export):
    steps = [
        lambda sale: update(shop, sale),
        lambda sale: shop.send("refunds/create", shopify_refund(sale)),
        lambda sale: shop.load(export(sale, NEXT)),
    ]
    for number, order in enumerate(permutations(steps), 2001):
        for step in order:
            step(Sale(number, ANA, {OAT: 3}).refunding(OAT, 1))
    quantities = [items.partition("*")[2] for items in shop.bought("shopify:7001").values()]
    assert quantities == ["2"] * 6


def test_a_refund_alone_finds_an_order_that_only_an_export_brought(shop):
    shop.load(shopify_export(SALE, NEXT))
    first = SALE.refunding(OAT, 1)
    for sale in (first, first, first.refunding(RYE, 1)):
        shop.send("refunds/create", shopify_refund(sale))
    assert shop.bought(ANA.email) == {"#1001": "OAT-1*2"}


def test_a_refund_adds_to_an_edit_that_the_order_told_of(shop):
    edited = shopify_order(SALE.refunding(OAT, 1), refunds=[])
    shop.send("refunds/create", shopify_refund(SALE.refunding(OAT, 1, minutes=60)))
    shop.send("orders/updated", edited)
    assert shop.bought(ANA.email) == {"#1001": "OAT-1 Rye loaf"}


def test_test_orders_and_deleted_ones_stay_out_of_exports_too(shop):
    unseen = Sale(1003, ANA, {JAM: 1}, day=1)
    shop.load(shopify_export(SALE))
    for sale in (SALE, unseen):
        shop.send("orders/delete", {"id": shopify_id(sale)})
    update(shop, NEXT, test=True)
    assert "JAM-3" not in shop.products()
    assert update(shop, SALE.later()) == "ignored"
    assert shop.load(shopify_export(SALE, unseen, NEXT)).deleted_orders == 3
    assert shop.everything() == {}


@pytest.mark.parametrize("came_by", ["export", "event"])
def test_an_order_follows_its_new_customer(shop, came_by):
    shop.load(shopify_export(SALE, Sale(1000, ANA, {JAM: 1}, day=-1)))
    if came_by == "event":
        update(shop, SALE)
    update(shop, SALE.later(buyer=BEN))
    update(shop, SALE)
    shop.load(shopify_export(SALE))
    assert (list(shop.bought(ANA.email)), list(shop.bought("shopify:7002"))) == (["#1000"], ["#1001"])


def test_a_new_address_keeps_the_history_and_an_old_one_gives_it_to_nobody(any_shop):
    moved = ANA._replace(email="ana@new.example")
    heir = Person(7003, ANA.email)
    update(any_shop, SALE)
    any_shop.send("customers/update", shopify_customer(moved))
    theirs = Sale(1003, heir, {JAM: 2}, day=3)
    update(any_shop, theirs)
    any_shop.load(shopify_export(SALE, Sale(1002, moved, {JAM: 1}, day=2), theirs, NEXT.later(number=1004)))
    assert list(any_shop.bought("shopify:7001")) == ["#1001", "#1002"]
    assert list(any_shop.bought("shopify:7003")) == ["#1003"]
    any_shop.send("customers/redact", {"customer": shopify_customer(heir), "orders_to_redact": []})
    assert (len(any_shop.bought("shopify:7001")), any_shop.bought("shopify:7003")) == (2, {})


@pytest.mark.parametrize("kept_has_orders", [True, False])
def test_a_merge_in_shopify_deletes_an_account_and_loses_no_order(shop, kept_has_orders):
    for sale in [SALE, NEXT][: 1 + kept_has_orders]:
        update(shop, sale)
    merge = {
        "admin_graphql_api_customer_kept_id": f"gid://shopify/Customer/{BEN.number}",
        "admin_graphql_api_customer_deleted_id": f"gid://shopify/Customer/{ANA.number}",
    }
    shop.send("customers/delete", shopify_customer(ANA))
    shop.send("customers/merge", merge | {"status": "completed"})
    shop.send("customers/delete", shopify_customer(ANA))
    assert list(shop.bought("shopify:7002")) == ["#1001", "#1002"][: 1 + kept_has_orders]
    assert len(shop.everything()) == 1


def test_typing_anothers_address_links_nothing(shop):
    shop.load(shopify_export(NEXT))
    update(shop, SALE, email=BEN.email)
    assert "#1002" not in shop.bought("shopify:7001")


def test_customers_without_an_address(shop):
    by_phone, nameless = Person(7005, None, "+1 555-010-0001"), Person(7006, None)
    sales = [Sale(1001, by_phone, {OAT: 1}), Sale(1002, nameless, {OAT: 1}), Sale(1003, Person(None, None), {OAT: 1})]
    assert [update(shop, sale) for sale in sales] == ["applied", "applied", "ignored"]
    shop.load(shopify_export(*sales))
    assert set(shop.everything()) == {stored_id("+15550100001"), "shopify:7006"}
    assert list(shop.bought("shopify:7005")) == ["#1001"]


def test_nothing_is_kept_of_an_account_without_orders(shop):
    before = shop.dump()
    assert shop.send("customers/create", shopify_customer(ANA)) == "ignored"
    assert shop.dump() == before
    update(shop, SALE)
    shop.send("orders/delete", {"id": shopify_id(SALE)})
    shop.send("customers/delete", {"id": ANA.number})
    assert not any(text in shop.dump() for text in (stored_id(ANA.email), "shopify:7001"))


@pytest.mark.parametrize("how", ["event", "api", "restore"])
def test_an_erasure_leaves_nothing_and_late_events_bring_nothing_back(any_shop, how):
    update(any_shop, SALE.refunding(OAT, 1))
    backup = any_shop.backup()
    if how == "event":
        any_shop.send("customers/redact", {"customer": {"id": 7001}, "orders_to_redact": [shopify_id(SALE)]})
    else:
        any_shop.erase("shopify:7001")
    if how == "restore":
        any_shop.restore(backup)
    assert update(any_shop, SALE.later(60)) == "ignored"
    assert any_shop.send("customers/update", shopify_customer(ANA)) == "ignored"
    any_shop.load(shopify_export(SALE, NEXT))
    assert list(any_shop.everything()) == [stored_id(BEN.email)]
    assert not any(text in any_shop.dump() for text in (stored_id(ANA.email), "shopify:7001", '"marks":["'))


def test_events_survive_an_undo_a_merge_and_a_restore(shop):
    shop.load(shopify_export(SALE, NEXT))
    update(shop, SALE.refunding(OAT, 1))
    shop.undo()
    shop.merge("42", ANA.email)
    shop.restore(shop.backup())
    shop.send("refunds/create", shopify_refund(SALE.refunding(RYE, 1, minutes=30)))
    assert shop.everything() == {"42": [("#1001", "2026-02-02 09:15", "OAT-1*2")]}
    shop.delete("shopify:7001", "#1001")
    assert (update(shop, SALE.later(90)), shop.everything()) == ("ignored", {})


@pytest.mark.parametrize("export_first", [True, False])
def test_matrixifys_numbers_are_the_same_customers_and_products(shop, export_first):
    buyer = ANA._replace(number=7_001_000_000_001)
    old, new = Sale(1000, buyer, {OAT: 1}, day=-3), Sale(1001, buyer, {OAT: 2})
    steps = [lambda: update(shop, new), lambda: shop.load(matrixify_export(old, new))]
    for step in reversed(steps) if export_first else steps:
        step()
    assert (len(shop.everything()), len(shop.products())) == (1, 1)
    assert list(shop.bought(f"shopify:{buyer.number}")) == ["#1000", "#1001"]


@pytest.mark.parametrize("export_first", [True, False])
@pytest.mark.parametrize("order_id", [1001, shopify_id(SALE)])
def test_the_shops_own_export_may_spell_an_orders_id_otherwise(shop, order_id, export_first):
    def row(order_id, day):
        return {"order_id": order_id, "email": ANA.email, "date": f"2026-02-{day} 09:15:07", "sku": OAT.sku}

    export = as_csv([row(order_id, "02"), row(order_id + 1, "20")])
    steps = [lambda: update(shop, Sale(1001, ANA, {OAT: 1})), lambda: shop.load(export)]
    for step in reversed(steps) if export_first else steps:
        step()
    assert len(shop.orders(ANA.email)) == 2
    update(shop, Sale(1002, ANA, {OAT: 1}, day=40))  # Only the same time shows that it is the same order.
    assert len(shop.orders(ANA.email)) == 3


def test_a_payload_may_lack_all_but_the_obvious_fields(shop):
    def order(number, quantity, **fields):
        lines = [{"id": 1, "sku": OAT.sku, "quantity": quantity}]
        own = {"id": number, "order_number": number, "processed_at": SALE.placed_at.isoformat(), "line_items": lines}
        return own | {"customer": {"email": ANA.email}} | fields

    shop.send("orders/updated", order(1, 3, refunds=None, cancelled_at="", billing_address=None))
    shop.send("orders/create", order(1, 9))
    shop.send("refunds/create", {"order_id": 1, "refund_line_items": [{"line_item_id": 1, "quantity": 1}]})
    for cancellation in (order(2, 1), {"id": 3}):
        shop.send("orders/create", order(cancellation["id"], 1))
        shop.send("orders/cancelled", cancellation)
    assert shop.bought(ANA.email) == {"#1": "OAT-1*2"}
    shop.send("products/update", {"id": 10, "images": None, "variants": [{"sku": OAT.sku, "price": 3}]})
    assert shop.products()[OAT.sku].price == 3
    shop.send("customers/redact", {"customer": {"email": ANA.email}, "orders_to_redact": None})
    assert shop.everything() == {}


def test_an_order_from_the_future_is_refused(shop):
    with pytest.raises(InputError, match="in the future"):
        update(shop, Sale(1001, ANA, {OAT: 1}, day=20_000))


def test_products_follow_their_events(any_shop):
    any_shop.load(shopify_export(SALE))

    def listed():
        oats = [one for one in any_shop.products().values() if one.id.startswith("OAT")]
        return [(one.id, one.cart_id, one.price, one.available) for one in oats]

    any_shop.send("products/update", shopify_product(OAT, BIG_OAT, day=2))
    any_shop.send("products/update", shopify_product(OAT, day=1, stock=0))
    assert listed() == [("OAT-1", "11", 6.25, True), ("OAT-2", "12", 6.25, True)]
    big = any_shop.products()["OAT-2"]
    assert (big.name, big.category, big.url) == ("Oat milk - 2 L", "Pantry", "/products/oat-milk?variant=12")
    assert big.image_url == "https://cdn.example/two.jpg"
    any_shop.send("products/update", shopify_product(OAT, day=3))
    assert listed() == [("OAT-1", "11", 7.25, True), ("OAT-2", None, 6.25, False)]
    any_shop.send("products/delete", {"id": OAT.listing})
    any_shop.send("products/update", shopify_product(OAT, day=4))
    assert listed()[0] == ("OAT-1", "11", 7.25, False)


@pytest.mark.parametrize(
    ("of_product", "of_variant", "available"),
    [
        ({}, {"inventory_quantity": 0}, False),
        ({}, {"inventory_quantity": 0, "inventory_policy": "continue"}, None),
        ({}, {"inventory_quantity": 0, "inventory_management": None}, None),
        ({"status": "archived"}, {}, False),
        ({"published_at": None}, {}, False),
    ],
)
def test_whether_a_variant_can_be_bought(shop, of_product, of_variant, available):
    product = shopify_product(OAT, **of_product)
    product["variants"][0] |= of_variant
    shop.send("products/create", product)
    assert shop.products()["OAT-1"].available is available


def test_a_sale_shows_that_a_stock_of_nothing_is_not_counted(shop):
    def send_without_tracking(day):
        product = shopify_product(JAM, day=day, stock=0)
        del product["variants"][0]["inventory_management"]
        shop.send("products/update", product)
        return shop.products()["JAM-3"].available

    assert send_without_tracking(day=1) is False
    update(shop, NEXT)
    assert shop.products()["JAM-3"].available is None
    assert send_without_tracking(day=20) is None


def test_a_product_keeps_its_history_under_a_new_sku_or_name(shop):
    shop.load(shopify_export(SALE))
    update(shop, SALE)
    oat, rye = OAT._replace(sku="OAT-NEW"), RYE._replace(name="Dark rye")
    for goods in (oat, rye):
        shop.send("products/update", shopify_product(goods))
    shop.load(shopify_export(SALE, Sale(1002, ANA, {oat: 1, rye: 1}, day=5)))
    assert list(shop.bought(ANA.email).values()) == ["OAT-NEW*3 Rye loaf", "OAT-NEW Rye loaf"]
    shop.undo()
    shop.undo()
    assert shop.bought(ANA.email) == {"#1001": "OAT-NEW*3 Rye loaf"}


def test_variants_that_share_a_sku_stay_apart_in_later_exports(shop):
    twin = BIG_OAT._replace(sku=OAT.sku)
    sales = [Sale(1001, ANA, {OAT: 1}), Sale(1002, ANA, {twin: 1}, day=1)]
    for sale in sales:
        update(shop, sale)
    shop.load(shopify_export(*sales, NEXT.later(number=1003)))
    assert list(shop.bought(ANA.email).values()) == ["OAT-1", "Oat milk - 2 L"]
