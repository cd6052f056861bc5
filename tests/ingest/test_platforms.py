"""Exports in the shapes of real platforms, whose names alone would mislead. Each holds the same small shop."""

import json

import polars as pl
import pytest

from buyagain.errors import InputError
from buyagain_cli.output.import_reports import summary_in_words
from buyagain_training.ingest.questions import OpenQuestionsError
from tests.support.exports import import_files, read, summary_of
from tests.support.layouts import CALLED_OFF, LINES, ORDERS, PRODUCTS, assert_is_the_shop, write_lines, write_rows

PLAIN = "Order={order}|Customer={customer}|Date={at}|Product={name}|Qty={quantity}"
FLAT = {
    "TikTok Shop": "Order ID={order}|Order Status={status:Completed/Canceled}|SKU ID=17293{product}|Seller SKU={sku}|"
    "Product Name={name}|Quantity={quantity}|SKU Unit Original Price=USD {price}|Order Amount=USD {order_total}|"
    "Created Time={at:%m/%d/%Y %I:%M:%S %p}|Paid Time={at:%m/%d/%Y %I:59:00 %p}|Buyer Username=u_{customer}",
    "Shopify analytics": "Day={at:%F}|Order name=#{order}|Customer email={email}|Product title={name}|"
    "Net items sold={quantity}|Net sales={total}",
    "Woo analytics": "Date={at}|Order #={order}|Customer={person}|Product name={name}|Items sold={quantity}",
    "Lazada": "orderItemId={id}|sellerSku={sku}|createTime={at:%d %b %Y %H:%M}|updateTime=31 Mar 2025 10:00|"
    "orderNumber={order}|customerName={person}|unitPrice={price}|itemName={name}|qty={quantity}|"
    "status={status:delivered/canceled}",
    "Kaggle retail": "Transaction_ID={order}|Customer_ID={customer}|Date={at:%F}|Total_Purchases={quantity}|"
    "Amount={price}|Total_Amount={total}|products={name}",
    "Zoho Books": "Invoice Date={at:%F}|Invoice ID=46{order}|Invoice Number=INV-{order}|Customer ID={customer}|"
    "Invoice Status={status:Closed/Void}|Sales Order Number={odd:SO-7/}|Item Name={name}|Quantity={quantity}",
    "eBay, with few addresses": "Order Number=12-{order}|Buyer Username=u_{customer}|Buyer Name={person}|"
    "Buyer Email={odd:a@members.ebay.com/}|Item Number=2654{product}|Item Title={name}|Quantity={quantity}|"
    "Sale Date={at:%b-%d-%y}",
    "eBay, with an address for each order": "Order Number=12-{order}|Buyer Username=u_{customer}|"
    "Buyer Email=x{order}@members.ebay.com|Custom Label={sku}|Quantity={quantity}|Sale Date={at:%F}",
    "Bling": "Número pedido={order}|Nome Comprador={person}|Data={at:%d/%m/%Y}|Endereço Comprador=Rua A|"
    "Bairro Comprador=Sé|Número Comprador={odd:12/40}|Produto={name}|SKU={sku}|Quantidade={quantity}",
    "Youzan": "订单号=E{order}|订单商品状态={status:交易完成/待付款}|订单创建时间={at}|商品名称={name}|"
    "商品数量={quantity}|买家昵称=小明|买家手机号=1380013800{customer[1]}",
    "a first name beside a phone": "Date={at}|Customer=Sam{odd:/my}|Phone={phone}|Item={name}|Qty={quantity}",
    "addresses for a few": "Order={order}|Date={at}|Customer Name={person}|Email={odd:/}|SKU={sku}|Qty={quantity}",
    "EC-CUBE": "注文ID={order}|注文番号={order}|会員ID={customer}|対応状況(ID)={status:5/3}|"
    "対応状況(名称)={status:発送済み/注文取消し}|注文日={at}|商品コード={sku}|商品名={name}|価格={price}|個数={quantity}",
    "BASE": "注文ID=A{order}|注文日時={at}|メールアドレス={email}|商品名={name}|価格={price}|数量={quantity}|"
    "発送状況={status:発送済み/入金待ち}",
    "MercadoLibre": "# de venta={order}|Fecha de venta={at:%d} de marzo de 2025 {at:%H:%M} hs.|"
    "Estado={status:Entregado/Cancelada por el comprador}|Unidades={quantity}|SKU={sku}|Comprador={person}|"
    "Ciudad=León|Estado={odd:Jalisco/Puebla}",
    "a state before the status": "Pedido={order}|Fecha={at}|Cliente={customer}|Ciudad=León|Estado=Jalisco|SKU={sku}|"
    "Cantidad={quantity}|Estado={status:Entregado/Cancelado}",
    "a product's status": f"{PLAIN}|Product Status={{odd:Active/Draft}}",
    "a subscription's status": f"{PLAIN}|Subscription Status={{odd:active/cancelled}}",
    "a member's status": f"{PLAIN}|Membership={{odd:Active/Expired}}|Status={{status:paid/void}}",
    "a label's status": f"{PLAIN}|Status=Completed|Print Status={{odd:Pending/Failed}}",
    "Lightspeed": f"{PLAIN}|Completed={{status:Yes/No}}",
    "classicmodels": "ORDERNUMBER={order}|QUANTITYORDERED={quantity}|PRICEEACH={price}|ORDERLINENUMBER={position}|"
    "SALES={total}|ORDERDATE={at:%F}|STATUS={status:Shipped/Cancelled}|PRODUCTCODE={sku}|CUSTOMERNAME={person}|STATE=NY",
    "AdventureWorks": "ProductKey={product}|OrderDateKey={at:%Y%m%d}|CustomerKey={customer}|SalesOrderNumber=SO{order}|"
    "SalesOrderLineNumber={position}|OrderQuantity={quantity}|UnitPrice={price}",
    "SAP": "Sales Document={order}|Item={position}0|Sold-To Party={customer}|Document Date={at:%d.%m.%Y}|"
    "Material={sku}|Order Quantity={quantity}",
    "Dynamics": "Document No.={order}|Line No.={position}0000|Sell-to Customer No.={customer}|Type=Item|No.={sku}|"
    "Variant Code=STD|Description={name}|Quantity={quantity}|Unit Price={price}|Posting Date={at:%F}",
    "QuickBooks Desktop": "TxnDate={at:%F}|RefNumber={order}|Customer={person}|Item={name}|Quantity={quantity}",
    "Sage": "Customer Reference={customer}|Invoice Number={order}|Invoice Date={at:%d/%m/%Y}|"
    "Customer Order Number=PO{odd:1/2}|Product Code={sku}|Quantity={quantity}",
    "MYOB": "Customer={person}|Invoice No.={order}|Date={at:%F}|Item Number={sku}|Qty={quantity}|Record ID={customer}",
    "OpenCart": "order_id={order}|customer_id={customer}|date_added={at}|order_product_id={id}|product_id={product}|"
    "quantity={quantity}",
    "ERPNext": "Item Code={sku}|Invoice={order}|Posting Date={at:%F}|Customer={customer}|Stock Qty={quantity}|"
    "Rate={price}|Amount={total}",
    "Smaregi": "取引ID={order}|取引日時={at}|会員ID=9{customer}|会員コード={customer}|商品コード={sku}|数量={quantity}",
    "SAP, with rejected lines": f"{PLAIN}|Reason for Rejection={{status:/Too expensive}}",
    "JTL": "Auftragsnummer={order}|Auftragsdatum={at:%d.%m.%Y}|Kundennummer={customer}|Bezeichnung={name}|"
    "Positionstyp={status:Artikel/Versandposition}|Menge={quantity}",
    "Sage 50": f"{PLAIN}|Type={{status:Product Invoice/Product Proforma}}",
    "dunnhumby": "SHOP_WEEK={at:%Y%W}|SHOP_DATE={at:%Y%m%d}|QUANTITY={quantity}|SPEND={total}|PROD_CODE={sku}|"
    "CUST_CODE={customer}|BASKET_ID={order}",
    "Rakuten": "注文番号={order}|注文日時={at}|注文者メールアドレス={email}|"
    "商品明細ID={id}|商品ID={product}|個数={quantity}",
    "Fortnox": "Ordernummer={order}|Orderdatum={at:%F}|Kundnummer={customer}|Benämning={name}|Antal={quantity}|"
    "Pris={price}|Makulerad={status:Nej/Ja}",
    "a type only for postage": f"{PLAIN}|Type={{status:/Shipping}}",
    "ways of delivery": f"{PLAIN}|Order Type={{odd:Shipping/Pickup}}",
    "a reason beside a status": f"{PLAIN}|Status={{status:Paid/Void}}|Cancel reason={{odd:/Asked too late}}",
    "a sheet kept by hand": "Date={at}|Name={person}|Phone={phone}|Order={name}|Qty={quantity}|Total={total}",
    "a sheet with no phones": "Date={at}|Name={person}|Order={name}|Qty={quantity}",
    "Google Forms": "Timestamp={at}|Username={email}|Name={person}|What would you like to order?={name}|"
    "Quantity={quantity}",
}


@pytest.mark.parametrize("name", FLAT)
def test_a_flat_export(tmp_path, name):
    layout = FLAT[name]
    path = write_lines(tmp_path / "orders.csv", layout, LINES + CALLED_OFF * ("{status" in layout))
    assert_is_the_shop(read(path), prices="{price}" in layout or "{total}" in layout)


def answer_to(*paths, **options):
    with pytest.raises(OpenQuestionsError) as caught:
        read(*paths, **options)
    return [question.answer[-1] for question in caught.value.questions]


@pytest.mark.parametrize(
    ("layout", "answers"),
    [
        ("Timestamp={at}|Email={email}|Name={person}|Pick your treat!={name}", ["product=Pick your treat!"]),
        (
            "Order={order}|Date={at}|Customer Name={person}|Email=x{order}@relay.example|SKU={sku}",
            ["customer=Customer Name"],
        ),
        (
            "Date={at}|Transaction ID=T{order}|Quantity={quantity}|Description={name}|Account=a@b.example",
            ["customer=NAME"],
        ),
        ("Order={order}|Customer={customer}|Kiedy={at}|Shipped=2025-04-01|SKU={sku}", ["date=NAME"]),
        ("Order={order}|Customer={customer}|Date={at}|SKU={sku}|current_state={odd:5/6}", ["5=MEANING"]),
        (f"{PLAIN}|Dunning Status={{odd:Success/Snoozed}}", ["Snoozed=MEANING"]),
        (f"{PLAIN}|Status=Paid|Cancellation Reason={{odd:Moving/}}", ["cancelled=Cancellation Reason"]),
    ],
    ids=["a form", "a relay's addresses", "SumUp", "two dates", "a status in numbers", "an odd status", "a reason"],
)
def test_what_the_values_do_not_settle_is_asked(tmp_path, layout, answers):
    assert answer_to(write_lines(tmp_path / "orders.csv", layout)) == answers


def test_a_status_that_may_be_the_customers(tmp_path):
    rows = [[one.customer, one.at, one.sku, "Cancelled" if one.customer == "K2" else "Active"] for one in LINES]
    assert answer_to(write_rows(tmp_path / "orders.csv", ["Member", "Date", "SKU", "Status"], rows)) == ["status="]


HEADS = [lines[0] for lines in [*ORDERS, CALLED_OFF]]
EACH_PRODUCT = list({line.product: line for line in LINES}.values())
EACH_CUSTOMER = list({line.customer: line for line in LINES}.values())
ROWS = {"lines": LINES + CALLED_OFF, "orders": HEADS, "products": EACH_PRODUCT, "customers": EACH_CUSTOMER}
DATABASES = {
    "thelook": {
        "order_items lines": "id={id}|order_id={order}|user_id={customer}|product_id={product}|"
        "inventory_item_id=9{id}|status={status:Complete/Cancelled}|created_at={at}|quantity={quantity}",
        "orders orders": "order_id={order}|user_id={customer}|status={status:Complete/Cancelled}|created_at={at}|"
        "num_of_item={order_lines}",
        "products products": "id={product}|cost=1.1|category=Food|name={name}|retail_price={price}|sku=F{sku}",
        "users customers": "id={customer}|email={email}|state=Ohio|created_at=2024-01-13",
        "inventory_items lines": "id=9{id}|product_id={product}|created_at=2024-01-13|sold_at={at}|product_name={name}",
        "distribution_centers customers": "id={position}|name=Memphis|latitude=35.1",
    },
    "a status only in the orders": {
        "items lines": "order_id={order}|user_id={customer}|sku={sku}|name={name}|quantity={quantity}|created_at={at}",
        "orders orders": "id={order}|status={status:paid/cancelled}",
    },
    "Olist": {
        "olist_order_items_dataset lines": "order_id=o{order}|order_item_id={position}|product_id={sku}|"
        "shipping_limit_date=2025-04-01|price={price}|quantity={quantity}|product_name={name}",
        "olist_orders_dataset orders": "order_id=o{order}|customer_id=c{order}|"
        "order_status={status:delivered/canceled}|order_purchase_timestamp={at}|order_approved_at={at}",
        "olist_customers_dataset orders": "customer_id=c{order}|customer_unique_id={customer}|customer_state=SP",
        "olist_order_payments_dataset orders": "order_id=o{order}|payment_type=boleto|payment_value={order_total}",
    },
    "Spree": {
        "spree_line_items lines": "id={id}|variant_id={product}|order_id={order}|quantity={quantity}|name={name}",
        "spree_orders orders": "id={order}|number=R{order}|item_total={total}|state={status:complete/cart}|"
        "user_id={customer}|created_at={at}|payment_state={status:paid/}|item_count={order_lines}",
    },
    "PrestaShop": {
        "ps_order_detail lines": "id_order_detail={id}|id_order={order}|product_id=1|product_attribute_id={product}|"
        "product_name={name}|product_quantity={quantity}|product_price={price}",
        "ps_orders orders": "id_order={order}|reference=XKBK{order}|id_customer={customer}|id_cart=7{order}|"
        "current_state={status:5/6}|payment=Card|valid={status:1/0}|date_add={at}|date_upd=2025-04-01 10:00:00",
    },
    "Taobao": {
        "ExportOrderDetailList lines": "订单编号={order}|标题={name}|价格={price}|购买数量={quantity}|商家编码={sku}",
        "ExportOrderList orders": "订单编号={order}|买家会员名={customer}|总金额={order_total}|"
        "订单状态={status:交易成功/交易关闭}|订单创建时间={at}|宝贝标题={name}…|宝贝总数量={order_lines}",
    },
    "TPC-H": {
        "lineitem lines": "l_orderkey={order}|l_partkey={product}|l_suppkey=4|l_linenumber={position}|"
        "l_quantity={quantity}|l_extendedprice={total}|l_shipdate=2025-04-01|l_receiptdate=2025-04-03",
        "orders orders": "o_orderkey={order}|o_custkey={customer}|o_orderstatus={status:done/void}|o_orderdate={at:%F}",
        "part products": "p_partkey={product}|p_name={name}|p_size=7",
    },
}  # fmt: skip


def write_tables(folder, tables):
    for name, layout in tables.items():
        stem, rows = name.split()
        write_lines(folder / f"{stem}.csv", layout, ROWS[rows])
    return folder


@pytest.mark.parametrize("name", DATABASES)
def test_a_databases_tables(tmp_path, name):
    data = read(write_tables(tmp_path, DATABASES[name]))
    assert_is_the_shop(data)
    assert set(data.products["name"]) == {name for _, name, _ in PRODUCTS}


@pytest.mark.parametrize("name", ["thelook", "Olist", "Taobao"])
def test_the_tables_are_joined_in_the_same_way_the_next_time(tmp_path, shop, name):
    write_tables(tmp_path, DATABASES[name])
    first, second = (import_files([tmp_path], shop.database) for _ in range(2))
    assert (second.columns, second.new_or_changed_orders) == (first.columns, 0)


def test_the_column_of_a_table_of_customers_can_be_named(tmp_path):
    tables = {name: layout.replace("customer_unique_id", "osoba") for name, layout in DATABASES["Olist"].items()}
    assert_is_the_shop(read(write_tables(tmp_path, tables), columns={"customer": "osoba"}))


def test_two_tables_whose_names_are_not_known_take_one_round_of_questions(tmp_path):
    tables = {
        "pozycje lines": "zam={order}|towar={name}|qty={quantity}",
        "zamowienia orders": "zam={order}|klient={customer}|data={at}|status={status:paid/void}",
    }
    answers = answer_to(write_tables(tmp_path, tables))
    assert answers == ["product=towar", "customer=klient"]
    assert_is_the_shop(read(tmp_path, columns=dict(one.split("=") for one in answers)))


def filled(template, line):
    """A record in which each text is formatted from the line."""
    if isinstance(template, dict):
        return {key: filled(value, line) for key, value in template.items()}
    if isinstance(template, list):
        return [filled(value, line) for value in template]
    return (
        template.format(**line.fields, cents=round(100 * line.total), unix=int(line.at.timestamp()))
        if template
        else template
    )


ITEMS = "\0items"  # This stands for the list of items in an order's template.
# The document's and the order's templates, and the item's.
DOCUMENTS = {
    "Shopify GraphQL": (
        lambda orders: {"data": {"orders": {"edges": [{"node": one} for one in orders]}}},
        {"id": "gid://shopify/Order/{order}", "name": "#{order}", "createdAt": "{at}", "cancelledAt": None,
         "displayFinancialStatus": "{status:PAID/VOIDED}", "displayFulfillmentStatus": "UNFULFILLED",
         "customer": {"id": "gid://shopify/Customer/{customer}", "state": "{odd:ENABLED/DECLINED}"},
         "lineItems": {"nodes": ITEMS}},
        {"title": "{name}", "sku": "{sku}", "quantity": "{quantity}"},
    ),
    "Shopware 6": (
        lambda orders: {"total": 9, "data": orders},
        {"id": "a{order}", "orderNumber": "{order}", "orderDateTime": "{at}", "orderDate": "{at:%F}",
         "stateMachineState": {"name": "Zustand", "technicalName": "{status:completed/cancelled}"},
         "orderCustomer": {"customerId": "{customer}", "email": "{email}"}, "lineItems": ITEMS},
        {"productId": "p{product}", "label": "{name}", "quantity": "{quantity}", "unitPrice": "{price}"},
    ),
    "Stripe": (
        lambda orders: {"object": "list", "data": orders},
        {"id": "in_{order}", "customer": "cus_{customer}", "created": "{unix}", "status": "{status:paid/void}",
         "lines": {"object": "list", "data": ITEMS}},
        {"id": "il_{id}", "amount": "{cents}",
         "description": "{quantity} \N{MULTIPLICATION SIGN} {name} (at ${price} / week)",
         "quantity": "{quantity}", "price": {"id": "price_{product}", "product": "prod_{product}"}},
    ),
    "Clover": (
        lambda orders: {"elements": orders},
        {"id": "O{order}", "createdTime": "{unix}000", "state": "locked", "paymentState": "{status:PAID/REFUNDED}",
         "customers": {"elements": [{"id": "{customer}"}]}, "lineItems": {"elements": ITEMS}},
        {"id": "L{id}", "item": {"id": "{sku}"}, "name": "{name}", "quantity": "{quantity}"},
    ),
    "QuickBooks Online": (
        lambda orders: {"QueryResponse": {"Invoice": orders, "maxResults": 9}, "time": "2025-04-01T10:00:00-07:00"},
        {"Id": "{order}", "DocNumber": "{order}", "TxnDate": "{at:%F}", "DueDate": "2025-05-01",
         "CustomerRef": {"value": "{customer}", "name": "{person}"}, "TotalAmt": "{order_total}", "Line": ITEMS},
        {"Id": "{position}", "LineNum": "{position}", "Amount": "{total}", "DetailType": "SalesItemLineDetail",
         "SalesItemLineDetail": {"ItemRef": {"value": "{product}", "name": "{name}"}, "UnitPrice": "{price}",
                                 "Qty": "{quantity}"}},
    ),
    "GA4": (
        list,
        {"event_date": "{at:%Y%m%d}", "event_timestamp": "{unix}000000", "event_name": "{status:purchase/add_to_cart}",
         "user_id": None, "user_pseudo_id": "17.{customer}", "ecommerce": {"transaction_id": "{order}"},
         "items": ITEMS},
        {"item_id": "{sku}", "item_name": "{name}", "price": "{price}", "quantity": "{quantity}"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_json_document(tmp_path, name):
    document, order, item = DOCUMENTS[name]
    records = []
    for lines in [*ORDERS, CALLED_OFF] if "{status" in str(order) else ORDERS:
        items = json.dumps([filled(item, line) for line in lines])
        records.append(json.loads(json.dumps(filled(order, lines[0])).replace(json.dumps(ITEMS), items)))
    (path := tmp_path / "orders.json").write_text(json.dumps(document(records)))
    data = read(path)
    assert_is_the_shop(data, prices="{price}" in str(item))
    assert set(data.products["name"]) == {name for _, name, _ in PRODUCTS}


def test_shopifys_bulk_export_with_a_record_for_each_item(tmp_path):
    records = []
    for lines in [*ORDERS, CALLED_OFF]:
        order = filled({**DOCUMENTS["Shopify GraphQL"][1], "lineItems": None}, lines[0])
        item = {"id": "gid://shopify/LineItem/{id}", **DOCUMENTS["Shopify GraphQL"][2], "__parentId": order["id"]}
        records += [order, *(filled(item, line) for line in lines)]
    (path := tmp_path / "bulk.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert_is_the_shop(read(path))


def test_paypals_payments_with_and_without_rows_for_their_items(tmp_path):
    rows = [["03/02/2025", "08:00:00", "", "General Withdrawal", "Completed", -90, "shop@example.com", "W1", "", ""]]
    for lines in ORDERS:
        when, who = [f"{lines[0].at:%m/%d/%Y}", f"{lines[0].at:%T}", lines[0].person], [lines[0].email, lines[0].order]
        whole = [sum(one.total for one in lines), *who, ", ".join(one.name for one in lines), lines[0].quantity]
        rows.append([*when, "Website Payment", "Completed", *whole])
        items = [[*when, "Shopping Cart Item", "Completed", one.total, *who, one.name, one.quantity] for one in lines]
        rows += items if len(items) > 1 else []
    header = "Date,Time,Name,Type,Status,Gross,From Email Address,Transaction ID,Item Title,Quantity"
    assert_is_the_shop(read(write_rows(tmp_path / "Download.csv", header.split(","), rows)), prices=True)


@pytest.mark.parametrize(
    ("column", "item", "between", "end"),
    [
        (
            "My Products: Products",
            "{name} (Amount: {price} USD, Quantity: {quantity})",
            "\n",
            "\nTotal: {order_total} USD",
        ),
        ("Order", "{quantity} x {name}", ", ", ""),
        ("Product(s)", "{quantity}\N{MULTIPLICATION SIGN} {name}", ", ", ""),
    ],
    ids=["Jotform", "by hand", "Woo analytics"],
)
def test_an_order_in_one_cell(tmp_path, column, item, between, end):
    cells = [between.join(filled(item, one) for one in lines) + filled(end, lines[0]) for lines in ORDERS]
    rows = [[one.at, one.person, one.email, cell, 9] for one, cell in zip(HEADS, cells, strict=False)]
    path = write_rows(tmp_path / "orders.csv", ["Submission Date", "Name", "Email", column, "Items sold"], rows)
    data = read(path)
    assert_is_the_shop(data)
    assert set(data.products["id"]) == {name for _, name, _ in PRODUCTS}


def test_a_column_for_each_product(tmp_path):
    names = [name for _, name, _ in PRODUCTS]
    rows = [
        [
            lines[0].at,
            lines[0].customer,
            *(sum(one.quantity for one in lines if one.name == name) or "" for name in names),
        ]
        for lines in ORDERS
    ]
    summary = summary_of(write_rows(tmp_path / "orders.csv", ["Date", "Customer", *names], rows))
    assert (summary.orders, summary.lines, summary.products, summary.units) == (9, 19, 5, 46)
    path = write_rows(tmp_path / "orders.csv", ["Date", "Customer", *names[:2]], [row[:4] for row in rows[:1]])
    with pytest.raises(OpenQuestionsError, match="'product=Product columns'"):
        read(path)
    assert summary_of(path, columns={"product": "Product columns"}).units == 5


def test_ditto_marks(tmp_path):
    rows = [[*([one.at, one.person] if one.position == 1 else ['"', "〃"]), one.name, one.quantity] for one in LINES]
    assert_is_the_shop(read(write_rows(tmp_path / "orders.csv", ["Date", "Customer", "Item", "Qty"], rows)))


@pytest.mark.parametrize(
    "columns",
    [
        "Product=Latte|Size={name}",
        "Product ID=7|Product Name=Latte|Size={name}",
        "No.=70|Variant Code={name}|Description=Latte",
        "商品管理番号=latte|商品名=ラテ|SKU管理番号={product}",
    ],
)
def test_a_product_in_several_sizes(tmp_path, columns):
    layout = f"Order={{order}}|Customer={{customer}}|Date={{at}}|{columns}|Qty={{quantity}}"
    assert_is_the_shop(read(write_lines(tmp_path / "orders.csv", layout)))


def test_sizes_in_columns_that_are_named_by_hand(tmp_path):
    path = write_lines(tmp_path / "orders.csv", "Customer={customer}|Date={at}|Co=Latte|Jaki={name}|Qty={quantity}")
    assert_is_the_shop(read(path, columns={"product": "Co", "variant": "Jaki"}))


def test_names_that_are_typed_by_hand(tmp_path):
    lines = [one._replace(person=one.person.replace("Bo Fenn", "Nan")) for one in LINES]
    lines[5:9] = [
        one._replace(name=one.name.upper(), person=one.person.lower().replace(" ", "  ")) for one in lines[5:9]
    ]
    data = read(write_lines(tmp_path / "orders.csv", "Date={at}|Customer={person}|Item={name}|Qty={quantity}", lines))
    assert_is_the_shop(data)
    assert "Oat milk" in data.products["id"]


def test_a_till_is_no_line_id_and_a_product_line_is_no_name(tmp_path):
    layout = "Order={order}|Customer={customer}|Date={at}|SKU={sku}|Qty={quantity}|POS=POS 1|PRODUCTLINE=Food"
    summary = summary_of(write_lines(tmp_path / "orders.csv", layout, LINES + LINES[:1]))
    assert summary.units == 48
    assert summary.columns["orders.csv"]["category"] == ["PRODUCTLINE"]
    assert "name" in summary.missing_roles


@pytest.mark.parametrize(("currency", "price"), [("usd", 12), ("jpy", 1200), ("kwd", 1.2)])
def test_stripes_amounts_are_in_the_currencys_smallest_unit(tmp_path, currency, price):
    lines = {"data": [{"description": "Tea", "amount": 2400, "quantity": 2}]}
    invoice = {"id": "in_1", "customer": "cus_1", "created": 1741000000, "currency": currency, "lines": lines}
    (path := tmp_path / "invoices.json").write_text(json.dumps([invoice]))
    assert summary_of(path).example_orders[0].items[0].price == price


@pytest.mark.parametrize(("customers", "months", "warns"), [(60, 3, True), (59, 3, False), (60, 1, False)])
def test_a_warning_where_nobody_orders_twice(tmp_path, customers, months, warns):
    rows = [[order, f"c{order % customers}", f"2025-0{1 + order % months}-15", "tea"] for order in range(60)]
    summary = summary_of(write_rows(tmp_path / "orders.csv", ["order_id", "customer_id", "date", "sku"], rows))
    assert ("Nobody has ordered twice" in summary_in_words(summary, True, None)) == warns


def test_parquet_whose_floats_have_rounded_the_ids(tmp_path):
    def written(product):
        items = pl.Series([[{"sku": product}]], dtype=pl.List(pl.Struct({"sku": pl.Float32})))
        pl.DataFrame({"customer": "a", "date": "2025-03-03", "items": items}).write_parquet(tmp_path / "orders.parquet")
        return tmp_path / "orders.parquet"

    assert read(written(2.0**24 - 1)).products["id"].to_list() == ["16777215"]
    with pytest.raises(InputError, match="product ids that are too large for float32"):
        read(written(2.0**24 + 1))
