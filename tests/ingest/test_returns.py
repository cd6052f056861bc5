"""Returns are netted against their purchases, and lines that are not goods are listed."""

from itertools import permutations

import pytest

from buyagain.inference.catalogue import is_recommendable
from tests.support.exports import import_files, summary_of
from tests.support.layouts import LAYOUTS

WEEKS = LAYOUTS / "returns_week1.csv", LAYOUTS / "returns_week2.csv"


def baskets(shop):
    return {customer: [items for _, _, items in orders] for customer, orders in shop.everything().items()}


def offered(shop):
    return {one.name for one in shop.products().values() if is_recommendable(one)}


@pytest.mark.parametrize("weeks", [(0, 1, 0), (1, 0, 1)])
def test_a_return_in_another_import_is_netted_once(shop, weeks):
    summaries = [import_files([WEEKS[week]], shop.database) for week in weeks]
    assert baskets(shop) == {"K2": ["MUG-2*8 POST"], "K3": ["LAMP-4*2"]}
    assert offered(shop) == {"Storage jar", "Blue mug", "Cake tin", "Carriage lantern"}
    assert [one.returned_lines for one in summaries] == [(1, 3)[week] for week in weeks]
    assert summaries[-1].new_or_changed_orders == 0


def test_undoing_the_import_of_a_return_brings_the_purchase_back(shop):
    for path in WEEKS:
        import_files([path], shop.database)
    shop.undo()
    assert baskets(shop) == {"K2": ["MUG-2*12 TIN-3*6 POST"]}


def test_a_refund_at_a_till(shop):
    summary = import_files([LAYOUTS / "square_refund.csv"], shop.database)
    assert baskets(shop) == {"K1": ["Oat latte - Regular Custom Amount"]}
    assert [one.name for one in summary.not_goods] == ["Custom Amount"]
    assert {one.category for one in shop.products().values()} == {None}


def test_fees_are_listed():
    found = summary_of(LAYOUTS / "fee_lines.csv").not_goods
    assert {one.name: one.kind for one in found} == {"Tip": "tip", "Shipping Protection": "postage"}


def test_a_wholesalers_ledger_with_credit_notes(shop):
    """This is the layout of UCI's Online Retail data set."""
    rows = [
        "536365,85123A,HEART T-LIGHT HOLDER,6,12/1/2010 8:26,2.55,17850.0",
        "536365,71053,WHITE METAL LANTERN,6,12/1/2010 8:26,3.39,17850.0",
        "536365,POST,POSTAGE,3,12/1/2010 8:26,18,17850.0",
        "C536379,D,Discount,-1,12/1/2010 9:41,27.5,17850.0",
        "536381,DOT,DOTCOM POSTAGE,1,12/1/2010 9:45,569.77,15311.0",
        "536381,M,Manual,2,12/1/2010 9:45,1.25,15311.0",
        "536381,BANK CHARGES,Bank Charges,1,12/1/2010 9:45,15,15311.0",
        "536381,C2,CARRIAGE,1,12/1/2010 9:45,50,15311.0",
        "536381,23166,CERAMIC STORAGE JAR,12,12/1/2010 9:45,1.04,15311.0",
        "536414,22139,,-56,12/1/2010 11:52,0,",
        "C536391,85123A,HEART T-LIGHT HOLDER,-2,12/13/2010 10:24,2.55,17850.0",
        "C536391,22556,PLASTERS IN TIN,-12,12/13/2010 10:24,1.65,17850.0",
        "541431,23166,CERAMIC STORAGE JAR,74215,1/18/2011 10:01,1.04,15311.0",
        "C541433,23166,CERAMIC STORAGE JAR,-74215,1/18/2011 10:17,1.04,15311.0",
        "A563185,B,Adjust bad debt,1,8/12/2011 14:50,-11062.06,",
    ]
    header = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID"
    for _ in range(2):
        summary = shop.import_rows(*rows, header=header)
        assert baskets(shop) == {"17850": ["85123A*4 71053*6 POST*3"], "15311": ["DOT M*2 BANK CHARGES C2 23166*12"]}
    assert (summary.orders, summary.returned_lines) == (3, 4)
    assert {one.product_id for one in summary.not_goods} == {"POST", "DOT", "M", "BANK CHARGES", "C2"}
    assert None not in offered(shop)


@pytest.mark.parametrize(
    ("columns", "rows", "left"),
    [
        ("qty,type", ["1,2025-03-13,tea,5,Sale", "2,2025-03-14,tea,2,Refund"], "tea*3"),
        ("qty,type", ["1,2025-03-13,tea,5,Invoice", "2,2025-03-14,tea,-2,Credit Note"], "tea*3"),
        ("qty,price", ["1,2025-03-13,tea,5,2", "2,2025-03-14,tea,-5,0.25"], "tea*5"),
        ("qty,price", ["1,2025-03-13,tea,5,2", "2,2025-03-14,tea,2,-2"], "tea*3"),
        ("qty,price", ["1,2025-03-13,tea,5,2", "1,2025-03-13,tea,1,-0.5"], "tea*5"),
        ("qty", ["1,2025-03-13,tea,5", "1,2025-03-13,tea,-2"], "tea*3"),
        ("qty", ["1,2025-03-13,tea,-2", "2,2025-03-14,tea,5"], "tea*5"),
        ("qty,qty returned", ["1,2025-03-13,tea,5,2"], "tea*3"),
        ("qty,status", ["1,2025-03-10,tea,5,paid", "2,2025-03-13,tea,5,refunded", "3,2025-03-14,tea,-5,"], "tea*5"),
    ],
    ids=["kind", "credit note", "overcharge", "price", "discount", "same receipt", "too early", "column", "refunded"],
)
def test_the_ways_of_writing_a_return(shop, columns, rows, left):
    for _ in range(2):
        shop.import_rows(*(f"a,{row}" for row in rows), header=f"customer,order,date,sku,{columns}")
        assert baskets(shop) == {"a": [left]}


@pytest.mark.parametrize("order", list(permutations(range(3)))[::2])
def test_overlapping_exports_without_order_ids(shop, order):
    rows = "a,2025-03-13 09:00,tea,5", "a,2025-03-14 09:00,tea,-2", "a,2025-03-20 09:00,jam,1"
    for number in order:
        shop.import_rows(*(rows[:1], rows[:2], rows[1:])[number], header="customer,date,sku,qty")
    assert baskets(shop) == {"a": ["tea*3", "jam"]}


def test_a_way_of_delivery_beside_returns_is_a_purchase(shop):
    shop.import_rows(
        "ann,1,2025-01-01,tea,3,Shipping",
        "ann,1,2025-01-01,jam,1,Shipping",
        "bob,2,2025-01-02,tea,2,Sale",
        "ann,3,2025-01-05,tea,1,Return",
        header="customer,order,date,sku,qty,order type",
    )
    assert baskets(shop) == {"ann": ["tea*2 jam"], "bob": ["tea*2"]}
