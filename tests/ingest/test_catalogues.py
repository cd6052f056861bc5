"""A catalogue, beside the orders or alone."""

import json

import pytest

from buyagain.errors import InputError
from tests.support.exports import import_files
from tests.support.layouts import LAYOUTS
from tests.support.processes import buyagain


def availability(shop):
    return {one.id: one.available for one in shop.products().values()}


def test_a_discontinued_product(shop):
    folder = LAYOUTS / "discontinued"
    import_files([folder / "orders.csv"], shop.database, catalogue=folder / "products.csv")
    assert availability(shop) == {"1": False, "2": True, "3": True, "4": True, "5": True}


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("Available", ["yes", "no", ""], [True, False, None]),
        ("availability", ["in stock", "out_of_stock", "preorder"], [True, False, True]),
        ("Status", ["active", "draft", "archived"], [None, False, False]),
        ("Published", ["1", "0", ""], [None, False, None]),
        ("Stock", ["12", "0", "-1"], [True, False, False]),
        ("Lagerbestand", [">10", "ausverkauft", ""], [True, False, None]),
        ("Discontinued", ["TRUE", "FALSE", "2025-01-31"], [False, None, False]),
    ],
)
def test_whether_a_product_can_be_bought(shop, column, cells, expected):
    shop.import_catalogue(f"sku,{column}\n" + "".join(f"p{number},{cell}\n" for number, cell in enumerate(cells)))
    assert list(availability(shop).values()) == expected


@pytest.mark.parametrize("column", ["cart_id", "Variant ID"])
def test_a_catalogue_gives_the_ids_that_the_cart_takes(shop, column):
    shop.import_catalogue(f"sku,{column}\ntea,'44051\njam,44052.0\nrye,4.40512E+13\noat,\n")
    cart_ids = {product.id: product.cart_id for product in shop.products().values()}
    assert cart_ids == {"tea": "44051", "jam": "44052", "rye": None, "oat": None}


def test_a_product_that_is_listed_again_is_no_longer_unavailable(shop):
    shop.import_catalogue("sku,status\ntea,archived\n", saved_at="2025-04-01")
    shop.import_catalogue("sku,status\ntea,active\n")
    assert availability(shop) == {"tea": None}


def test_a_word_that_is_not_known_is_asked_about(shop):
    with pytest.raises(InputError, match="whether 'soon' in the catalogue means yes or no"):
        shop.import_catalogue("sku,available\ntea,soon\n")


def test_prices_links_and_pictures(shop):
    rows = [
        "id,title,price,link,image_link",
        'tea,Tea,4.50 EUR,https://shop.example/tea,"https://shop.example/1.jpg, https://shop.example/2.jpg"',
        "jam,Jam,,javascript:alert(1),",
    ]
    shop.import_catalogue("\n".join(rows))
    assert [(one.name, one.price, one.url, one.image_url) for one in shop.products().values()] == [
        ("Tea", 4.5, "https://shop.example/tea", "https://shop.example/1.jpg"),
        ("Jam", None, None, None),
    ]


def test_it_counts_only_where_it_is_newer_than_the_last_put(shop):
    shop.import_rows("a,1,2025-03-13,tea", "a,1,2025-03-13,jam")
    shop.writer.put_products([{"id": "tea", "available": True, "price": 5}])
    text = "sku,stock,price\ntea,0,4\njam,0,3\n"
    shop.import_catalogue(text, saved_at="2025-04-01")
    assert {one.id: (one.available, one.price) for one in shop.products().values()} == {
        "tea": (True, 5),
        "jam": (False, 3),
    }
    shop.import_catalogue(text)
    assert (shop.products()["tea"].available, shop.products()["tea"].price) == (False, 4)
    shop.undo()
    assert availability(shop) == {"tea": True, "jam": False}


def test_only_a_long_list_of_unknown_ids_is_refused(shop):
    shop.import_rows("a,1,2025-03-13,tea")
    lines = ["sku,name", *(f"p{number},Jam" for number in range(51))]
    with pytest.raises(InputError, match="none of the products"):
        shop.import_catalogue("\n".join(lines))
    shop.import_catalogue("\n".join(lines[:-1]))
    assert len(shop.products()) == 51


def test_the_command(tmp_path):
    result = buyagain("import", "--catalogue", str(LAYOUTS / "discontinued/products.csv"), "--json", cwd=tmp_path)
    assert json.loads(result.stdout).items() >= {"products": 5, "unavailable": 1, "unused_columns": []}.items()
