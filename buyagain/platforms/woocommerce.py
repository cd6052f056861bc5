"""WooCommerce's payloads, which have the shapes of its REST API, version 3."""

import html
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from buyagain import clock
from buyagain.errors import InputError
from buyagain.limits import MAX_ORDER_LINES
from buyagain.platforms.events import (
    Account,
    AccountEvent,
    Erasure,
    Event,
    Line,
    ListingEvent,
    ListingRemoval,
    Notice,
    OrderEvent,
    OrderRemoval,
    OrderRestore,
    ParentEvent,
    Variant,
)
from buyagain.platforms.payloads import (
    Id,
    Identified,
    Many,
    Maybe,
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


class _Dated(BaseModel):
    """The times without `_gmt` are on the site's clock, and none has an offset."""

    id: Id
    date_modified_gmt: Maybe[Time] = None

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
    image: Maybe[_Image] = None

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
    date_created: Maybe[Time] = None
    date_created_gmt: Maybe[Time] = None
    date_modified: Maybe[Time] = None
    date_paid_gmt: Text = None
    customer_id: OptionalId = None
    billing: Maybe[_Billing] = None
    line_items: list[_LineItem] = Field(max_length=MAX_ORDER_LINES)

    @property
    def placed_at(self) -> datetime:
        """With the site's offset, which serves until an import has named the shop's time zone."""
        if not self.date_created_gmt:
            if not self.date_created:
                raise InputError("the order has neither date_created_gmt nor date_created")
            return self.date_created
        utc = self.date_created_gmt.replace(tzinfo=UTC)
        offset = (self.date_created or utc).replace(tzinfo=UTC) - utc
        is_a_zone = abs(offset) <= _LARGEST_OFFSET and not offset % timedelta(minutes=15)
        return utc.astimezone(timezone(offset)) if is_a_zone else utc

    @property
    def updated_at(self) -> datetime:
        if self.date_modified_gmt:
            return self.date_modified_gmt.replace(tzinfo=UTC)
        return self.date_modified or self.placed_at


class _Restore(Identified):
    line_items: object = None


class _Failure(BaseModel):
    code: str = Field(pattern=r"^[a-z_]{1,100}$")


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
    in_stock: bool | None = None  # Version 2 of the API has this in place of the one above.
    stock_quantity: Quantity | None = None
    categories: Many[_Category] = []
    images: Many[_Image] = []
    image: Maybe[_Image] = None

    @property
    def is_published(self) -> bool:
        return self.status in (None, "publish")

    @property
    def is_sold_out(self) -> bool:
        if self.stock_status:
            return self.stock_status == "outofstock"
        if self.in_stock is not None:
            return not self.in_stock
        return bool(self.manage_stock) and self.stock_quantity is not None and self.stock_quantity <= 0

    @property
    def available(self) -> bool | None:
        """A product whose stock is not counted is "instock" for ever, which does not say that it is there."""
        if not self.is_published or self.purchasable is False or self.is_sold_out:
            return False
        return True if self.manage_stock and self.stock_status == "instock" else None


class _Customer(_Dated):
    email: Text = None


def is_ping(body: bytes) -> bool:
    """WooCommerce sends this, unsigned, when a webhook is saved."""
    return bool(_PING.fullmatch(body))


def _order(body: bytes, is_restored: bool = False) -> Event:
    order = _Order.model_validate_json(body)
    billing = order.billing or _Billing()
    event = OrderEvent(
        order_id=order.id,
        number=order.number or order.id,
        placed_at=order.placed_at,
        updated_at=order.updated_at,
        words={"status": order.status},
        is_cancelled=False,
        is_paid=order.date_paid_gmt is not None,
        account=Account(order.customer_id, []) if order.customer_id else None,
        addresses=hashed_addresses([billing.email], [billing.phone]),
        lines=[item.as_line() for item in order.line_items],
        is_restored=is_restored,
    )
    # WordPress's tool for erasing personal data sends no event of its own. It only blanks each order's fields.
    return OrderRemoval(order.id, is_for_good=True, order=event) if billing.email == ERASED_ADDRESS else event


def _restored_order(body: bytes) -> Event:
    order = _Restore.model_validate_json(body)
    return _order(body, is_restored=True) if order.line_items else OrderRestore(order.id)


def _product(body: bytes, is_restored: bool = False) -> Event:
    product = _Product.model_validate_json(body)
    updated_at = product.modified_at or clock.now()
    fields = {
        "category": next((one.name for one in product.categories if one.name != "Uncategorized"), None),
        "url": product.permalink,
        "image_url": next((one.src for one in (product.image, *product.images) if one and one.src), None),
    }
    if "variable" in (product.type or ""):
        shares_no_stock = product.manage_stock is True and product.is_sold_out
        # The move to the bin has no time but that of its arrival, which may be after the product came back.
        updated_at = clock.now() if is_restored else updated_at
        return ParentEvent(product.id, updated_at, product.sku, product.is_published and not shares_no_stock, fields)
    listing_id = product.parent_id or product.id
    stock = {"price": product.price, "available": product.available}
    variant = Variant(product.id, listing_id, product.sku, product.name, fields | stock)
    return ListingEvent(listing_id, updated_at, [variant], is_restored=is_restored)


def _customer(body: bytes) -> Event:
    customer = _Customer.model_validate_json(body)
    return AccountEvent(Account(customer.id, hashed_addresses([customer.email])), customer.modified_at)


def _deleted_customer(body: bytes) -> Event:
    return Erasure(Account(Identified.model_validate_json(body).id, []), [], [])


def _binned(kind: type[OrderRemoval | ListingRemoval], body: bytes) -> Event:
    return kind(Identified.model_validate_json(body).id, is_for_good=False)


def _unless_failed(read: Callable[[bytes], Event], body: bytes) -> Event:
    """WooCommerce sends its REST API's error where that cannot give the payload. A 422 would turn the webhook off."""
    try:
        code = _Failure.model_validate_json(body).code
    except ValidationError:
        return read(body)
    return Notice(
        f"WooCommerce sent the error {code} in place of an event. If this goes on, have an administrator "
        "add the webhook again, and import an export of the days that were missed."
    )


_READERS: dict[str, Callable[[bytes], Event]] = {
    "order.created": _order,
    "order.updated": _order,
    "order.deleted": partial(_binned, OrderRemoval),
    "order.restored": _restored_order,
    "product.created": _product,
    "product.updated": _product,
    "product.deleted": partial(_binned, ListingRemoval),
    "product.restored": partial(_product, is_restored=True),
    "customer.created": _customer,
    "customer.updated": _customer,
    "customer.deleted": _deleted_customer,
}
READERS: dict[str, Callable[[bytes], Event]] = {
    topic: partial(_unless_failed, read) for topic, read in _READERS.items()
}
