"""Exports of every shape give the shop's real orders, with no flag."""

import json
import zipfile

import polars as pl
import pytest
import xlsxwriter

from tests.support.exports import orders_in, read, summary_of
from tests.support.layouts import LAYOUTS, LINES, ORDERS, assert_is_the_shop, write_lines, write_rows

BASE = 4, 8, 16, 5, 41


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        **dict.fromkeys(
            [
                "big_ids.csv", "bigcommerce.csv", "chinese.csv", "customer_zero.csv", "magento_parent_child.csv",
                "matrixify.csv", "nested_details.json", "odoo_orders.csv", "quickbooks.csv", "quoted_header.csv",
                "rows_twice.csv", "shopify_phone_only.csv", "shopify_shared_sku.csv", "shopify_sku_added_later.csv",
                "two_tables", "walk_in_names.csv", "woo_advanced.csv", "woo_advanced_no_sku.csv",
            ],
            BASE,
        ),
        "etsy.csv": (4, 8, 16, 6, 41),
        "events_user_id.csv": (4, 8, 16, 5, 16),
        "future_date.csv": (4, 7, 14, 5, 38),
        "products_list.csv": (4, 10, 19, 5, 19),
        "sales_order_number.csv": (4, 8, 16, 5, 16),
        "status_not_english.csv": (3, 5, 11, 4, 29),
        "woo_variations.csv": (1, 2, 3, 2, 5),
    }.items(),
)  # fmt: skip
def test_the_platforms_layouts(name, expected):
    summary = summary_of(LAYOUTS / name)
    assert (summary.customers, summary.orders, summary.lines, summary.products, summary.units) == expected


@pytest.mark.parametrize("name", ["quickbooks.csv", "magento_parent_child.csv", "matrixify.csv", "odoo_orders.csv"])
def test_their_names_and_prices(name):
    summary = summary_of(LAYOUTS / name)
    assert [(item.name, item.price) for item in summary.example_orders[0].items] == [
        ("Oat milk", 2.1),
        ("Rye loaf", 3.4),
    ]
    assert "no customer" not in summary.skipped_by_reason


@pytest.mark.parametrize(
    ("header", "date", "encoding"),
    [
        ("Bestellnummer|Bestelldatum|Kd.-Nr.|Artikelnummer|Artikelbezeichnung|Menge|Einzelpreis",
         "%d. März %Y um %H:%M Uhr", "cp1252"),
        ("N° de commande|Date de la commande|Code client|Référence produit|Désignation|Qté|Prix unitaire TTC",
         "%d mars %Y à %Hh%M", "cp1252"),
        ("Nº de pedido|Fecha del pedido|ID de cliente|Código de artículo|Descripción|Cantidad|Precio unitario",
         "%d de marzo de %Y", "utf-8"),
        ("Número do Pedido|Data da Compra|Código do Cliente|Código do Produto|Nome do Produto|Qtde|Preço Unitário",
         "%d/%m/%Y", "cp1252"),
        ("Numero ordine|Data ordine|Codice cliente|Codice articolo|Descrizione|Quantità|Prezzo",
         "%d marzo %Y", "utf-8"),
        ("Ordernummer|Besteldatum|Klantnummer|Artikelcode|Omschrijving|Aantal|Prijs per stuk",
         "maandag %d mrt. %Y", "utf-8"),
        ("注文番号|注文日時|顧客ID|商品コード|商品名|数量|単価",
         "%Y年%m月%d日(月) %H時%M分", "cp932"),
        ("订单编号|下单时间|买家会员名|商品编码|商品名称|购买数量|单价(元)",
         "%Y年%m月%d日 %H:%M:%S", "gb18030"),
        ("SalesOrderID|OrderDate|CustomerKey|ProductKey|ProductName|OrderQty|UnitPrice (USD)",
         "%Y%m%d", "utf-8"),
        ("o_orderkey|o_orderdate|c_custkey|l_itemkey|description|l_quantity|l_price",
         "%F", "utf-8"),
    ],
    ids=lambda value: value[:12].encode("ascii", "replace").decode(),
)  # fmt: skip
def test_other_languages(tmp_path, header, date, encoding):
    rows = [
        [one.order, one.at.strftime(date), one.customer, one.sku, one.name, one.quantity, one.price] for one in LINES
    ]
    path = write_rows(tmp_path / "orders.csv", header.split("|"), rows, encoding, ";")
    assert_is_the_shop(read(path), prices=True)
    assert summary_of(path).unused_columns == []


WHO_WHEN = "Customer={customer}|Date={at}"
BY_VALUES = {
    "a position called item": f"Order={{order}}|{WHO_WHEN}|Item No={{position}}|Description={{name}}|Qty={{quantity}}",
    "a line's id called item": f"Order={{order}}|{WHO_WHEN}|item_id={{id}}|Item Name={{name}}|Qty={{quantity}}",
    "a total called price": f"Order={{order}}|{WHO_WHEN}|SKU={{sku}}|Qty={{quantity}}|Price={{total}}",
    "a price called amount": f"Order={{order}}|{WHO_WHEN}|SKU={{sku}}|Qty={{quantity}}|Amount={{price}}",
    "a quantity called amount": f"Order={{order}}|{WHO_WHEN}|SKU={{sku}}|Amount={{quantity}}|Price={{price}}",
    "a quantity that a total explains": f"Order={{order}}|{WHO_WHEN}|SKU={{sku}}|Ilość={{quantity}}|Total={{total}}",
    "a quantity with a remark": f"Order={{order}}|{WHO_WHEN}|SKU={{sku}}|Qty Shipped={{quantity}}|Qty Returned=0",
    "an order's total": "Order={order}|Total={order}.50|" + f"{WHO_WHEN}|SKU={{sku}}|Qty={{quantity}}|Rate={{price}}",
    "a bare id for the order": "ID={order}|Customer={customer}|Date={at:%F}|SKU={sku}|Qty={quantity}",
    "an order id with a remark": "Web Order No={order}|Customer={customer}|Date={at:%F}|SKU={sku}|Qty={quantity}",
    "an unknown id for the order": "Chit No={order}|Customer={customer}|Date={at:%F}|SKU={sku}|Qty={quantity}",
    "a line's id called sale": f"Sale ID={{id}}|Receipt={{order}}|{WHO_WHEN}|SKU={{sku}}|Qty={{quantity}}",
    "names alone": "Num={order}|Date={at}|Name={person}|Product={name}|Qty={quantity}",
    "first and last names": "Order={order}|Date={at}|First Name={person}|Last Name=X|Product={name}|Qty={quantity}",
    "addresses under any name": "Order={order}|Date={at}|Login={email}|Product={name}|Qty={quantity}",
    "phone numbers": "Order={order}|Date={at}|Mobile=0171 234 56{customer[1]}|Product={name}|Qty={quantity}",
    "the shop's own phone": f"Order={{order}}|{WHO_WHEN}|Phone=030 1234567|Product={{name}}|Qty={{quantity}}",
    "dates under any name": "Order={order}|Customer={customer}|Kiedy={at}|Product={name}|Qty={quantity}",
    "a date in parts": "No={order}|User={customer}|Day={at:%d}|Month={at:%m}|Year={at:%Y}|SKU={sku}|Qty={quantity}",
    "a weekday": "Order={order}|Customer={customer}|Day={at:%A}|Time={at}|SKU={sku}|Qty={quantity}",
    "an empty id": f"Order={{order}}|{WHO_WHEN}|Product ID=|SKU={{sku}}|Qty={{quantity}}",
}


@pytest.mark.parametrize("name", BY_VALUES)
def test_columns_are_judged_by_their_values(tmp_path, name):
    has_prices = "{price}" in BY_VALUES[name] or "{total}" in BY_VALUES[name]
    assert_is_the_shop(read(write_lines(tmp_path / "orders.csv", BY_VALUES[name])), prices=has_prices)


def one_row_each(path, header, cells):
    rows = [[lines[0].order, lines[0].customer, lines[0].at, *cells(lines)] for lines in ORDERS]
    return write_rows(path, ["Order ID", "Customer", "Date", *header], rows)


@pytest.mark.parametrize(
    ("separator", "item"),
    [
        (", ", "{0.quantity} x {0.name}"),
        ("\n", "{0.quantity}\N{MULTIPLICATION SIGN} {0.name}"),
        ("; ", "{0.name} x{0.quantity}"),
        (" | ", "{0.name} ({0.quantity})"),
        (",", "{0.sku}:{0.quantity}"),
        (", ", "{0.quantity} x {0.name}, fresh"),
        (", ", "{0.name} (small, fresh) x {0.quantity}"),
        ("|", "sku:{0.sku};qty:{0.quantity};name:{0.name}"),
    ],
)
def test_products_with_their_quantities_in_one_cell(tmp_path, separator, item):
    path = one_row_each(tmp_path / "orders.csv", ["Items"], lambda lines: [separator.join(map(item.format, lines))])
    assert_is_the_shop(read(path))


@pytest.mark.parametrize("write", [", ".join, json.dumps, repr], ids=["commas", "json", "python"])
def test_lists_side_by_side(tmp_path, write):
    def cells(lines):
        return [write([str(getattr(line, field)) for line in lines]) for field in ("name", "quantity", "price")]

    assert_is_the_shop(
        read(one_row_each(tmp_path / "orders.csv", ["Product", "Quantity", "Price"], cells)), prices=True
    )


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_objects_in_one_cell(tmp_path, write):
    def cells(lines):
        return [write([{"sku": one.sku, "name": one.name, "quantity": one.quantity} for one in lines]), 99.5]

    assert_is_the_shop(read(one_row_each(tmp_path / "orders.csv", ["cart", "Total"], cells)))


def test_an_orders_quantity_is_not_each_products(tmp_path):
    def cells(lines):
        return [", ".join(one.name for one in lines), 1 if len(lines) == 1 else 30]

    assert_is_the_shop(read(one_row_each(tmp_path / "orders.csv", ["Products", "Qty"], cells)), quantities=False)


def test_commas_in_names_make_no_list(tmp_path):
    names = ["Tea, green", "Tea, black", "Beans, baked", "Milk, 2%, 1 gal", "Beans, green"]
    rows = [[f"K{day % 2}", f"2025-03-{day + 13}", name] for day, name in enumerate(names * 2)]
    assert set(read(write_rows(tmp_path / "orders.csv", ["Customer", "Date", "Product"], rows)).products["id"]) == {
        *names
    }


def test_a_name_with_a_comma_in_a_list(tmp_path):
    def cells(lines):
        return [", ".join(one.name.replace("Green tea", "Tea, green") for one in lines)]

    data = read(one_row_each(tmp_path / "orders.csv", ["Products"], cells))
    assert "Tea, green" in data.products["id"]
    assert_is_the_shop(data, quantities=False)


@pytest.mark.parametrize("names", [("Product {}", "Qty {}"), ("item{}_sku", "item{}_quantity"), ("商品名{}", "数量{}")])
def test_numbered_columns(tmp_path, names):
    header = [name.format(number) for number in (1, 2, 3) for name in names]
    path = one_row_each(
        tmp_path / "o.csv", header, lambda lines: [cell for one in lines for cell in (one.sku, one.quantity)]
    )
    assert_is_the_shop(read(path))
    assert not read(path).skipped


def test_continuation_rows(tmp_path):
    rows = [[*([one.customer, one.at] if one.position == 1 else ["", ""]), one.sku, one.quantity] for one in LINES]
    assert_is_the_shop(read(write_rows(tmp_path / "orders.csv", ["Customer", "Date", "SKU", "Qty"], rows)))


def test_a_pivot_table_that_names_each_customer_once(tmp_path):
    lines = sorted(LINES, key=lambda one: one.customer)
    firsts = {one.customer: one for one in reversed(lines)}.values()
    rows = [[one.customer * (one in firsts), one.at, one.sku, one.quantity] for one in lines]
    assert_is_the_shop(read(write_rows(tmp_path / "orders.csv", ["Customer", "Date", "SKU", "Qty"], rows)))


def test_a_report_with_a_heading_for_each_customer(tmp_path):
    rows = []
    for person in sorted({one.person for one in LINES}):
        own = [
            ["", one.at, "Invoice", one.order, one.name, one.quantity, one.price]
            for one in LINES
            if one.person == person
        ]
        rows += [[person], *own, [f"Total for {person}", "", "", "", "", 9, ""]]
    header = ["", "Date", "Transaction Type", "Num", "Product/Service", "Qty", "Sales Price"]
    assert_is_the_shop(read(write_rows(tmp_path / "orders.csv", header, rows)), prices=True)


def test_rows_that_come_twice_add_up_only_without_a_line_id(tmp_path):
    layout = f"Order={{order}}|{WHO_WHEN}|SKU={{sku}}|Qty={{quantity}}"
    for line_id in ("id={id}", "Line={position}", "order_item_id={id}"):
        assert_is_the_shop(read(write_lines(tmp_path / "orders.csv", f"{line_id}|{layout}", LINES + LINES[3:9])))
    assert summary_of(write_lines(tmp_path / "orders.csv", layout, LINES * 2)).units == 2 * 46


def test_an_orders_own_row_and_its_payments(tmp_path):
    rows = []
    for lines in ORDERS:
        order = [lines[0].at, lines[0].order, lines[0].customer]
        rows.append([*order, "Sale", 9, " + ".join(one.name for one in lines), ""])
        rows += [[*order, "Sale Line", one.quantity, one.name, one.sku] for one in lines]
        rows.append([*order, "Payment", "", "Cash", "CASH"])
    header = ["Date", "Receipt Number", "Customer Code", "Line Type", "Quantity", "Description", "Sku"]
    assert_is_the_shop(read(write_rows(tmp_path / "orders.csv", header, rows)))


def _tables():
    firsts = [lines[0] for lines in ORDERS]
    return {
        "customers": pl.DataFrame({"id": ["K1", "K2"], "name": ["Ada", "Bo"], "created_at": "2024-01-13"}),
        "order_items": pl.DataFrame(
            [{"id": one.id, "order_id": one.order, "product_id": one.product, "qty": one.quantity} for one in LINES]
        ),
        "orders": pl.DataFrame(
            [{"id": one.order, "user_id": one.customer, "created_at": str(one.at), "status": "paid"} for one in firsts]
        ),
        "payments": pl.DataFrame({"id": [1, 2], "order_id": [1001, 1002], "amount": [3.5, 4.5]}),
        "products": pl.DataFrame([{"id": one.product, "name": one.name} for one in LINES]).unique(),
    }


@pytest.mark.parametrize("form", ["folder", "zip", "xlsx"])
def test_the_tables_of_a_database(tmp_path, form):
    path = tmp_path / f"shop.{form}"
    if form == "folder":
        path.mkdir()
        for name, frame in _tables().items():
            frame.write_csv(path / f"{name}.csv")
    elif form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, frame in _tables().items():
                archive.writestr(f"{name}.csv", frame.write_csv())
    else:
        with xlsxwriter.Workbook(path) as book:
            for name, frame in _tables().items():
                frame.write_excel(book, name)
    data = read(path)
    assert_is_the_shop(data)
    assert data.products["name"][0] == "Oat milk"


def _records(items):
    return [
        {"id": lines[0].order, "created_at": str(lines[0].at), "customer": {"id": lines[0].customer}, **items(lines)}
        for lines in ORDERS
    ]


NESTED = {
    "any name": lambda lines: {"pozycje": [{"sku": one.sku, "qty": one.quantity} for one in lines]},
    "beside refunds and taxes": lambda lines: {
        "refunds": [{"line_items": [{"sku": "X", "quantity": 1, "name": "X", "price": 1}]}],
        "tax_lines": [{"title": "VAT", "price": 1}],
        "line_items": [{"id": one.id, "sku": one.sku, "quantity": one.quantity, "tax_lines": [1]} for one in lines],
    },
    "a product object": lambda lines: {
        "entries": [{"product": {"id": one.product, "name": one.name}, "quantity": one.quantity} for one in lines]
    },
    "edges and nodes": lambda lines: {
        "lineItems": {"edges": [{"node": {"sku": one.sku, "quantity": one.quantity}} for one in lines]}
    },
    "side by side": lambda lines: {"skus": [one.sku for one in lines], "quantities": [one.quantity for one in lines]},
    "one item without its list": lambda lines: {
        "items": items if len(items := [{"sku": one.sku, "qty": one.quantity} for one in lines]) > 1 else items[0]
    },
}


@pytest.mark.parametrize("name", NESTED)
@pytest.mark.parametrize(
    "wrap", [list, lambda records: {"count": 9, "payload": {"sales": records}}], ids=["bare", "wrapped"]
)
def test_nested_items(tmp_path, name, wrap):
    (path := tmp_path / "orders.json").write_text(json.dumps(wrap(_records(NESTED[name]))))
    data = read(path)
    assert_is_the_shop(data)
    assert {order for _, order in orders_in(data)} == {str(lines[0].order) for lines in ORDERS}
