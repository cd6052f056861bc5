"""WooCommerce's payloads, which have the shapes of its REST API, version 3."""

import html
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from buyagain import clock
from buyagain.limits import MAX_ORDER_LINES
from buyagain.platforms.events import (
    Account,
    AccountEvent,
    Erasure,
    Event,
    Line,
    ListingEvent,
    ListingRemoval,
    OrderEvent,
    OrderRemoval,
    ParentEvent,
    Variant,
)
from buyagain.platforms.payloads import (
    Id,
    Identified,
    OptionalId,
    Price,
    Quantity,
    Text,
    Time,
    Url,
    hashed_addresses,
    instant,
)
from buyagain.vocabulary.customers import ERASED_ADDRESS

_PING = re.compile(rb"webhook_id=\d+")
_LARGEST_OFFSET = timedelta(hours=14)

# WordPress stores "Salt & pepper" as "Salt &amp; pepper".
_Name = Annotated[Text, AfterValidator(lambda name: name and html.unescape(name))]


class _Image(BaseModel):
    src: Url = None


# PHP writes an empty object as an empty list.
_OptionalImage = Annotated[_Image | None, BeforeValidator(lambda value: value or None)]


class _Dated(BaseModel):
    """The times without `_gmt` are on the site's clock, and none has an offset."""

    id: Id
    date_modified_gmt: Time | None = None

    @property
    def modified_at(self) -> int | None:
        return instant(self.date_modified_gmt) if self.date_modified_gmt else None


class _LineItem(BaseModel):
    id: OptionalId = None
    name: _Name = None
    product_id: OptionalId = None
    variation_id: OptionalId = None
    sku: Text = None
    quantity: Quantity = 1
    total: Price = None
    price: Price = None
    image: _OptionalImage = None

    def as_line(self) -> Line:
        fields = {"image_url": self.image.src} if self.image and self.image.src else {}
        variant = Variant(self.variation_id or self.product_id, self.product_id, self.sku, self.name, fields)
        price = self.total / self.quantity if self.total is not None and self.quantity >= 1 else self.price
        return Line(self.id or "", variant, self.quantity, price=price)


class _Billing(BaseModel):
    email: Text = None
    phone: Text = None


class _Order(_Dated):
    number: OptionalId = None
    status: Text = None
    date_created: Time | None = None
    date_created_gmt: Time
    date_paid_gmt: Text = None
    customer_id: OptionalId = None
    billing: _Billing = _Billing()
    line_items: list[_LineItem] = Field(max_length=MAX_ORDER_LINES)

    @property
    def placed_at(self) -> datetime:
        """With the site's offset, which serves until an import has named the shop's time zone."""
        utc = self.date_created_gmt.replace(tzinfo=UTC)
        offset = (self.date_created or utc).replace(tzinfo=UTC) - utc
        is_a_zone = abs(offset) <= _LARGEST_OFFSET and not offset % timedelta(minutes=15)
        return utc.astimezone(timezone(offset)) if is_a_zone else utc


class _Category(BaseModel):
    name: _Name = None


class _Product(_Dated):
    name: _Name = None
    type: Text = None
    parent_id: OptionalId = None
    status: Text = None
    sku: Text = None
    price: Price = None
    permalink: Url = None
    purchasable: bool | None = None
    manage_stock: bool | str | None = None  # A variation has "parent" here if it shares its parent's stock.
    stock_status: Text = None
    categories: list[_Category] = []
    images: list[_Image] = []
    image: _OptionalImage = None

    @property
    def is_published(self) -> bool:
        return self.status in (None, "publish")

    @property
    def available(self) -> bool | None:
        """A product whose stock is not counted is "instock" for ever, which does not say that it is there."""
        if not self.is_published or self.purchasable is False or self.stock_status == "outofstock":
            return False
        return True if self.manage_stock and self.stock_status == "instock" else None


class _Customer(_Dated):
    email: Text = None


def is_ping(body: bytes) -> bool:
    """WooCommerce sends this, unsigned, when a webhook is saved."""
    return bool(_PING.fullmatch(body))


def _order(body: bytes, is_restored: bool = False) -> Event:
    order = _Order.model_validate_json(body)
    event = OrderEvent(
        order_id=order.id,
        number=order.number or order.id,
        placed_at=order.placed_at,
        updated_at=order.modified_at or instant(order.date_created_gmt),
        words={"status": order.status},
        is_cancelled=False,
        is_paid=order.date_paid_gmt is not None,
        account=Account(order.customer_id, []) if order.customer_id else None,
        addresses=hashed_addresses([order.billing.email], [order.billing.phone]),
        lines=[item.as_line() for item in order.line_items],
        is_restored=is_restored,
    )
    # WordPress's tool for erasing personal data sends no event of its own. It only blanks each order's fields.
    return OrderRemoval(order.id, is_for_good=True, order=event) if order.billing.email == ERASED_ADDRESS else event


def _product(body: bytes, is_restored: bool = False) -> Event:
    product = _Product.model_validate_json(body)
    # The move to the bin has no time but that of its arrival, which may be after the product came back.
    updated_at = clock.now() if is_restored else product.modified_at or clock.now()
    fields = {
        "category": next((one.name for one in product.categories if one.name != "Uncategorized"), None),
        "url": product.permalink,
        "image_url": next((one.src for one in (product.image, *product.images) if one and one.src), None),
    }
    if "variable" in (product.type or ""):
        shares_no_stock = product.manage_stock is True and product.stock_status == "outofstock"
        return ParentEvent(product.id, updated_at, product.sku, product.is_published and not shares_no_stock, fields)
    listing_id = product.parent_id or product.id
    stock = {"price": product.price, "available": product.available}
    variant = Variant(product.id, listing_id, product.sku, product.name, fields | stock)
    return ListingEvent(listing_id, updated_at, [variant])


def _customer(body: bytes) -> Event:
    customer = _Customer.model_validate_json(body)
    return AccountEvent(Account(customer.id, hashed_addresses([customer.email])), customer.modified_at)


def _deleted_customer(body: bytes) -> Event:
    return Erasure(Account(Identified.model_validate_json(body).id, []), [], [])


def _binned(kind: type[OrderRemoval | ListingRemoval], body: bytes) -> Event:
    return kind(Identified.model_validate_json(body).id, is_for_good=False)


READERS: dict[str, Callable[[bytes], Event]] = {
    "order.created": _order,
    "order.updated": _order,
    "order.deleted": partial(_binned, OrderRemoval),
    "order.restored": partial(_order, is_restored=True),
    "product.created": _product,
    "product.updated": _product,
    "product.deleted": partial(_binned, ListingRemoval),
    "product.restored": partial(_product, is_restored=True),
    "customer.created": _customer,
    "customer.updated": _customer,
    "customer.deleted": _deleted_customer,
}
