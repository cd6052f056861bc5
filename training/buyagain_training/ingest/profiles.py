"""What each kind of export calls its columns. Names are compared without case, spaces or punctuation."""

from dataclasses import dataclass

# A role takes its value from the first of its sources that is not blank. "a + b" joins two columns.
Sources = dict[str, list[str]]


@dataclass(frozen=True)
class Profile:
    name: str
    marks: list[str]  # the columns that tell this export from others
    sources: Sources
    item_columns: str | None = None  # a pattern for columns that each pack one item as key:value|key:value
    unique_ids: bool = True  # The platform never gives two orders one id.


PROFILES = [
    Profile(
        "Shopify",
        marks=["Name", "Email", "Lineitem name", "Lineitem quantity"],
        sources={
            "customer": ["Email"],
            "product": ["Lineitem sku", "Lineitem name"],
            "order": ["Name"],
            "date": ["Created at"],
            "quantity": ["Lineitem quantity"],
            "price": ["Lineitem price"],
            "name": ["Lineitem name"],
            "payment": ["Financial Status"],
            "cancelled": ["Cancelled at"],
        },
    ),
    Profile(
        "Square",
        marks=["Item", "Qty", "Gross Sales", "Transaction ID", "Customer ID"],
        sources={
            "customer": ["Customer ID"],
            "product": ["SKU", "Item + Price Point Name", "Item"],
            "order": ["Transaction ID"],
            "date": ["Date"],
            "time": ["Time"],
            "zone": ["Time Zone"],
            "quantity": ["Qty"],
            "total": ["Gross Sales"],
            "name": ["Item + Price Point Name", "Item"],
            "category": ["Category"],
            "kind": ["Event Type"],
        },
    ),
    Profile(
        "WooCommerce",
        marks=["order_id", "order_date", "line_item_1"],
        sources={
            "customer": ["customer_id", "billing_email", "customer_email"],
            "product": ["line_item.sku", "line_item.variation_id", "line_item.product_id", "line_item.name"],
            "order": ["order_id"],
            "date": ["order_date"],
            "quantity": ["line_item.quantity"],
            "total": ["line_item.total"],
            "name": ["line_item.name"],
            "status": ["status"],
        },
        item_columns=r"lineitem\d+",
    ),
    Profile(
        "Ta-Feng",
        marks=["TRANSACTION_DT", "PRODUCT_SUBCLASS", "AMOUNT", "SALES_PRICE"],
        sources={
            "customer": ["CUSTOMER_ID"],
            "product": ["PRODUCT_ID"],
            "date": ["TRANSACTION_DT"],
            "quantity": ["AMOUNT"],
            "total": ["SALES_PRICE"],
            "category": ["PRODUCT_SUBCLASS"],
        },
    ),
]
ITEM_FIELDS = ["sku", "variation_id", "product_id", "name", "quantity", "total"]

# For any other export: patterns by role, the surest first.
_ID = "(id|no|nr|num|number|code|key|ref|reference|uuid)"
_CUSTOMER = "(customer|cust|user|client|member|household|shopper|buyer|account|loyalty|loyaltycard|kunden?|cliente)"
_PRODUCT = "((product|prod|item|lineitem|article|artikel|goods|stock|producto|produit)s?)"
_ORDER = "(order|invoice|basket|receipt|transaction|trans|txn|ticket|bill|sale|purchase|bestell|rechnungs|cart)"
_LINE = "((line|order)?items?|lines?|products?)?"  # what a nested item's fields begin with
_WHEN = "(date|datetime|timestamp|ts|dt|at|on|day|datum)"
LINE_ID = "(order|line)+s?(items?)?(id|no|number)"  # of the row itself, and no product's
EMAIL = f"({_CUSTOMER}|billing|contact)?e?mail(address)?"
USUAL = {
    "customer": [
        f"customerunique{_ID}",
        f"(customer|cust){_ID}",
        f"({_CUSTOMER}|membership){_ID}|card(no|nr|number|id)",
        f"{_CUSTOMER}|uid",
        EMAIL,
        f"{_CUSTOMER}name",
    ],
    "product": [
        f"{_LINE}(product|prod){_ID}",
        f"{_LINE}(variant)?sku{_ID}?",
        f"{_LINE}{_PRODUCT}{_ID}",
        f"{_LINE}(upc|ean|gtin|barcode|plu|asin|isbn|variantid)",
        _PRODUCT,
    ],
    "order": ["orderid", f"order{_ID}", f"{_ORDER}{_ID}", _ORDER],
    "date": [
        f"(order|ordered|placed|orderplaced|ordercreated|orderpurchased?){_WHEN}|dateoforder|dateordered",
        f"({_ORDER}|purchased|sold|sales){_WHEN}(time)?|dateof{_ORDER}",
        f"date|datetime|timestamp|datum|fecha|created({_WHEN}|time)?|datecreated|event(time|date|timestamp)|tdat",
        f"({_ORDER}|purchased)?time|day|ts|when|(paid|processed){_WHEN}",
    ],
    "time": [f"{_ORDER}?(time|timeofday|hour|hourofday)|uhrzeit|hora"],
    "zone": ["timezone|tz"],
    "sequence": [
        f"({_ORDER}|visit|trip)?(seq|sequence|index|rank){_ID}?",
        f"({_ORDER}|visit|trip)(no|nr|num|number)|visit",
    ],
    "quantity": [
        f"{_LINE}(quantity|qty)(ordered|sold|purchased)?|(order|ordered|sales?|sold|net|total|purchased?)(quantity|qty)|menge|anzahl|cantidad",
        "units(sold)?",
    ],
    "price": [f"{_LINE}unitprice|price(each|perunit)|einzelpreis", f"{_LINE}price|preis|precio"],
    "total": ["(line|item)(total|amount|value)|salesvalue|extendedprice", "sales|sales(amount|price)|revenue"],
    "name": [f"{_LINE}{_PRODUCT}(name|title)", f"{_PRODUCT}?desc(ription)?|title|bezeichnung", _PRODUCT],
    "category": [
        f"{_PRODUCT}?(sub(category|class)|aisle)(name)?",
        f"{_PRODUCT}?(category|kategorie|group)(name|code|id)?|aisleid",
    ],
    "department": [f"{_PRODUCT}?(department|dept)(name|id)?", f"{_PRODUCT}?category(name)?"],
    "status": [f"{_ORDER}(status|state)", "status"],
    "payment": ["(financial|payment)status"],
    "cancelled": ["(is)?(cancell?ed|void|voided)(at|on|date|flag)?|cancell?(ation)?date"],
    "kind": [f"({_ORDER}|event|line|document)?type"],
    "returned": ["(is)?(return|returned|refund|refunded)(flag)?"],
}
# In a catalogue every column is about the product.
USUAL_IN_CATALOGUE = {
    "product": [*USUAL["product"], _ID],
    "name": ["name", *USUAL["name"], f"{_PRODUCT}type"],
    "category": USUAL["category"],
    "department": USUAL["department"],
}
