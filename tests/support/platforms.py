"""Made-up orders and products, as each platform's webhooks and exports would give them."""

import csv
import io
import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from buyagain.platforms import shopify, woocommerce
from buyagain.store import schema
from buyagain.store.platforms.writer import apply_event
from tests.support.store import Store

ZONE = "America/New_York"
START = datetime(2026, 2, 2, 14, 15, 7, tzinfo=UTC)


class Goods(NamedTuple):
    listing: int
    variant: int
    sku: str
    name: str


OAT, JAM = Goods(10, 11, "OAT-1", "Oat milk - 1 L"), Goods(20, 20, "JAM-3", "Plum jam")
RYE = Goods(30, 30, "", "Rye loaf")


class Person(NamedTuple):
    number: int | None
    email: str | None
    phone: str | None = None


ANA, BEN = Person(7001, "Ana@example.com"), Person(7002, "ben@example.com")
GUEST = Person(None, "guest.cy@example.com")


@dataclass(frozen=True)
class Sale:
    """One state of an order. `day` and `minutes` say when it was placed, and when it reached this state."""

    number: int
    buyer: Person
    items: dict[Goods, int]
    day: int = 0
    minutes: int = 0
    state: str = "paid"  # Or "pending", "cancelled" or "refunded".
    refunds: tuple[tuple[Goods, int, int], ...] = field(default=())  # Each has its quantity and its minutes.

    @property
    def placed_at(self):
        return START + timedelta(days=self.day)

    @property
    def updated_at(self):
        return self.placed_at + timedelta(minutes=self.minutes)

    def later(self, minutes=5, **changes):
        return replace(self, minutes=self.minutes + minutes, **changes)

    def refunding(self, goods, quantity, minutes=5):
        return self.later(minutes, refunds=(*self.refunds, (goods, quantity, self.minutes + minutes)))

    def left(self, goods):
        return self.items[goods] - sum(quantity for one, quantity, _ in self.refunds if one == goods)


def local(time):
    return time.astimezone(ZoneInfo(ZONE))


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def shopify_id(sale):
    return 5_000_000_000_000 + sale.number


def shopify_line(sale, goods):
    ids = {"id": sale.number * 1000 + goods.variant, "variant_id": goods.variant, "product_id": goods.listing}
    amounts = {"quantity": sale.items[goods], "current_quantity": sale.left(goods), "price": "4.50"}
    return ids | amounts | {"sku": goods.sku or None, "name": goods.name, "properties": [], "gift_card": False}


def shopify_refund(sale, index=-1):
    goods, quantity, minutes = sale.refunds[index]
    line = shopify_line(sale, goods)
    return {
        "id": sale.number * 100_000 + minutes,
        "order_id": shopify_id(sale),
        "created_at": local(sale.placed_at + timedelta(minutes=minutes)).isoformat(),
        "refund_line_items": [{"line_item_id": line["id"], "quantity": quantity, "line_item": line}],
    }


def shopify_customer(person):
    return {"id": person.number, "email": person.email, "phone": person.phone, "last_name": "Quillfeather"}


def shopify_order(sale, **changes):
    order = {
        "id": shopify_id(sale),
        "name": f"#{sale.number}",
        "email": sale.buyer.email or "",
        "phone": sale.buyer.phone,
        "created_at": local(sale.placed_at).isoformat(),
        "updated_at": local(sale.updated_at).isoformat(),
        "cancelled_at": local(sale.updated_at).isoformat() if sale.state == "cancelled" else None,
        "financial_status": _shopify_payment(sale),
        "fulfillment_status": None,
        "test": False,
        "customer": shopify_customer(sale.buyer) if sale.buyer.number else None,
        "billing_address": {"address1": "12 Lantern Row", "last_name": "Quillfeather", "phone": None},
        "line_items": [shopify_line(sale, goods) for goods in sale.items],
        "refunds": [shopify_refund(sale, index) for index in range(len(sale.refunds))],
    }
    return order | changes


def _shopify_payment(sale):
    return {"cancelled": "voided", "paid": "partially_refunded" if sale.refunds else "paid"}.get(sale.state, sale.state)


def shopify_export(*sales):
    """It has each line's quantity as it was ordered, and the order's own fields on its first row alone."""
    rows = []
    for sale in sales:
        own = {"Financial Status": _shopify_payment(sale), "Id": shopify_id(sale), "Phone": sale.buyer.phone}
        own["Cancelled at"] = f"{local(sale.updated_at):%F %T %z}" if sale.state == "cancelled" else ""
        for goods, quantity in sale.items.items():
            row = {
                "Name": f"#{sale.number}",
                "Email": sale.buyer.email,
                "Created at": f"{local(sale.placed_at):%F %T %z}",
            }
            row |= {"Lineitem quantity": quantity, "Lineitem name": goods.name, "Lineitem price": "4.50"}
            rows.append(row | {"Lineitem sku": goods.sku} | own)
            own = {}
    return as_csv(rows)


def matrixify_export(*sales):
    """It has customers' and variants' numbers, and each refund as a row of its own."""
    rows = []
    for sale in sales:
        own = {"ID": shopify_id(sale), "Name": f"#{sale.number}", "Created At": f"{local(sale.placed_at):%F %T %z}"}
        own |= {"Customer: ID": sale.buyer.number, "Email": sale.buyer.email, "Payment: Status": _shopify_payment(sale)}
        lines = [("Line Item", *line) for line in sale.items.items()]
        for kind, goods, quantity in lines + [("Refund Line", goods, -count) for goods, count, _ in sale.refunds]:
            line = {"Type": kind, "Product ID": goods.listing, "Variant ID": goods.variant, "SKU": goods.sku}
            line |= {"Name": goods.name, "Quantity": quantity, "Price": "4.50"}
            rows.append(own | {f"Line: {name}": value for name, value in line.items()})
    return as_csv(rows)


def shopify_product(*variants, day=1, stock=5, **changes):
    title = variants[0].name.partition(" - ")[0]
    product = {
        "id": variants[0].listing,
        "title": title,
        "handle": title.lower().replace(" ", "-"),
        "product_type": "Pantry",
        "status": "active",
        "published_at": "2025-01-01T09:00:00-05:00",
        "updated_at": local(START + timedelta(days=day)).isoformat(),
        "image": {"id": 1, "src": "https://cdn.example/all.jpg"},
        "images": [{"id": 1, "src": "https://cdn.example/all.jpg"}, {"id": 2, "src": "https://cdn.example/two.jpg"}],
        "variants": [
            {
                "id": goods.variant,
                "title": goods.name.partition(" - ")[2] or "Default Title",
                "sku": goods.sku,
                "price": f"{4 + day}.25",
                "image_id": 2 if position else None,
                "inventory_management": "shopify",
                "inventory_policy": "deny",
                "inventory_quantity": stock,
            }
            for position, goods in enumerate(variants)
        ],
    }
    return product | changes


def _woo_status(sale):
    return {"paid": "processing"}.get(sale.state, sale.state)


def woo_order(sale, **changes):
    lines = [
        {
            "id": goods.variant,
            "name": goods.name,
            "product_id": goods.listing,
            "variation_id": goods.variant if goods.variant != goods.listing else 0,
            "sku": goods.sku,
            "quantity": quantity,
            "total": f"{4.5 * quantity:.2f}",
            "price": 4.5,
            "image": {"id": "", "src": ""},
        }
        for goods, quantity in sale.items.items()
    ]
    order = {
        "id": sale.number,
        "number": str(sale.number),
        "status": _woo_status(sale),
        "date_created": f"{local(sale.placed_at):%FT%T}",
        "date_created_gmt": f"{sale.placed_at:%FT%T}",
        "date_modified_gmt": f"{sale.updated_at:%FT%T}",
        "date_paid_gmt": None,
        "customer_id": sale.buyer.number or 0,
        "billing": {"last_name": "Quillfeather", "email": sale.buyer.email or "", "phone": sale.buyer.phone or ""},
        "line_items": lines,
    }
    return order | changes


def webtoffee_export(*sales):
    rows = []
    for sale in sales:
        row = {"order_id": sale.number, "order_date": f"{local(sale.placed_at):%F %T}", "status": _woo_status(sale)}
        row |= {"customer_id": sale.buyer.number or 0, "billing_email": sale.buyer.email}
        for position, (goods, quantity) in enumerate(sale.items.items(), 1):
            cell = f"name:{goods.name}|product_id:{goods.listing}|sku:{goods.sku}|quantity:{quantity}|total:4.50"
            row[f"line_item_{position}"] = cell + f"|_variation_id:{goods.variant}" * (goods.variant != goods.listing)
        rows.append({"line_item_1": "", "line_item_2": ""} | row)
    return as_csv(rows)


def advanced_export(*sales, number="{}"):
    """With the plugin's default columns, which have neither customers' nor products' ids."""
    rows = []
    for sale in sales:
        own = {"Order Number": number.format(sale.number), "Order Status": _woo_status(sale)}
        own |= {"Order Date": f"{local(sale.placed_at):%F %H:%M}", "Email (Billing)": sale.buyer.email}
        for position, goods in enumerate(sale.items, 1):
            line = {"SKU": goods.sku, "Item #": position, "Item Name": goods.name, "Item Cost": "4.50"}
            rows.append(own | line | {"Quantity (- Refund)": sale.left(goods)})
    return as_csv(rows)


def woo_product(goods, day=1, **changes):
    is_variation = goods.variant != goods.listing
    product = {
        "id": goods.variant,
        "parent_id": goods.listing if is_variation else 0,
        "type": "variation" if is_variation else "simple",
        "name": goods.name,
        "sku": goods.sku,
        "status": "publish",
        "price": f"{4 + day}.25",
        "permalink": f"https://shop.example/?p={goods.variant}",
        "date_modified_gmt": f"{START + timedelta(days=day):%FT%T}",
        "manage_stock": True,
        "stock_status": "instock",
        "categories": [] if is_variation else [{"id": 1, "name": "Tea &amp; jam"}],
        "images": [],
    }
    return product | changes


class Shop(Store):
    def emptied(self):
        with self.database.exclusive_transaction() as connection:
            for table in set(schema.metadata.sorted_tables) - {schema.shop}:
                connection.execute(table.delete())
            connection.execute(schema.shop.update().values(timezone=None, calendar=None, anchor=None, last_export_at=0))
        return self

    def send(self, topic, payload):
        """Only Shopify's topics have a slash."""
        platform, readers = ("shopify", shopify.READERS) if "/" in topic else ("woocommerce", woocommerce.READERS)
        return apply_event(self.writer, platform, readers[topic](json.dumps(payload).encode())).status

    def load(self, text):
        return self.import_files(text, timezone=ZONE)

    def bought(self, customer):
        """By order id, its items."""
        return {order_id: items for order_id, _, items in self.orders(str(customer))}
