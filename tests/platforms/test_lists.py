"""A Shopify shop's first day: its lists of customers and products give the numbers that its orders lack."""

import json

import pytest

from buyagain.errors import InputError
from buyagain.settings import Settings
from buyagain.store.database import Database
from buyagain_cli.commands.imports import import_paths
from buyagain_training.ingest.options import Options
from tests.support.exports import SAMPLES
from tests.support.platforms import ANA, BEN, OAT, RYE, Sale, shopify_export, shopify_product

CUSTOMERS, PRODUCTS = SAMPLES / "shopify_customers.csv", SAMPLES / "shopify_products.csv"
SALES = [Sale(1001, ANA, {OAT: 1, RYE: 1}), Sale(1002, BEN._replace(email=None, phone="+15550100001"), {OAT: 1})]


@pytest.fixture
def run_import(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(Database, "wait_for_workers", lambda *_, **__: None)
    monkeypatch.chdir(tmp_path)
    settings = Settings(database_url=f"sqlite:///{shop.database.path}")
    return lambda *paths, catalogue=None, **flags: import_paths(
        settings, list(paths), Options(catalogue=catalogue), **flags
    )


def test_one_import_takes_the_orders_with_both_lists(shop, run_import, tmp_path, capsys):
    (orders := tmp_path / "orders.csv").write_text(shopify_export(*SALES))
    run_import(CUSTOMERS, orders, catalogue=PRODUCTS)
    assert "Linked 2 to their orders" in capsys.readouterr().out
    assert [list(shop.bought(f"shopify:{number}")) for number in (7001, 7002, 7003)] == [["#1001"], ["#1002"], []]
    assert [(one.id, one.name, one.price, one.available, one.image_url) for one in shop.products().values()] == [
        ("OAT-1", "Oat milk - 1 L", 4.5, True, "https://cdn.example/oat.jpg"),
        ("Rye loaf", "Rye loaf", 3.25, None, "https://cdn.example/rye.jpg"),
        ("OAT-2", "Oat milk - 2 L", 8.0, False, "https://cdn.example/oat-2.jpg"),
    ]


def test_the_links_are_undone_and_erased(shop, run_import):
    shop.load(shopify_export(*SALES))
    run_import(CUSTOMERS, dry_run=True)
    assert shop.bought("shopify:7001") == {}
    run_import(CUSTOMERS)
    shop.erase("shopify:7001")
    assert (shop.bought(ANA.email), "shopify:7001" in shop.dump()) == ({}, False)
    shop.undo()
    assert (len(shop.everything()), "shopify:7002" in shop.dump()) == (1, False)


def test_the_storefronts_list_gives_the_cart_ids(shop, run_import, tmp_path):
    shop.load(shopify_export(*SALES))
    products = [shopify_product(OAT), shopify_product(RYE)]
    for product, available in zip(products, (True, False), strict=True):
        product["variants"][0]["available"] = available
    (path := tmp_path / "products.json").write_text(text := json.dumps({"products": products}))
    run_import(path)
    assert [(one.cart_id, one.available) for one in shop.products().values()] == [("11", None), ("30", False)]
    shop.undo()
    assert [one.cart_id for one in shop.products().values()] == [None, None]
    path.write_text(text[:-20])
    with pytest.raises(InputError, match=r"products\.json: it is not JSON"):
        run_import(path)
