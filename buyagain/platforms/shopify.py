"""Shopify's payloads, which have the shapes of its REST Admin API."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from pydantic import AliasChoices, BaseModel, Field

from buyagain import clock
from buyagain.limits import MAX_ORDER_LINES
from buyagain.platforms.events import (
    Account,
    AccountEvent,
    AccountMerge,
    AccountRemoval,
    Erasure,
    Event,
    Line,
    ListingEvent,
    ListingRemoval,
    Notice,
    OrderEvent,
    OrderRemoval,
    RefundEvent,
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
    as_url,
    hashed_addresses,
    instant,
)

_ONLY_VARIANT = "Default Title"
_DATA_REQUEST = (
    "Shopify passed on a customer's request for their data. GET /users/shopify:ID/orders gives their history, "
    "for the id in Shopify's request."
)
_SHOP_ERASURE = (
    "Shopify asks for the shop's data to be erased, as it does after an app is removed. Nothing was deleted. "
    "If the shop has left for good, delete the database, its backups and the models."
)


class _Contact(BaseModel):
    email: Text = None
    phone: Text = None


class Customer(_Contact):
    id: OptionalId = None
    updated_at: Maybe[Time] = None

    @property
    def addresses(self) -> list[str]:
        return hashed_addresses([self.email], [self.phone])

    @property
    def account(self) -> Account | None:
        return Account(self.id, self.addresses) if self.id else None


class _LineItem(BaseModel):
    id: OptionalId = None
    variant_id: OptionalId = None
    product_id: OptionalId = None
    sku: Text = None
    name: Text = None
    title: Text = None
    variant_title: Text = None
    quantity: Quantity = 1
    current_quantity: Quantity | None = None
    price: Price = None
    gift_card: bool | None = None

    @property
    def variant(self) -> Variant:
        name = self.name or _full_name(self.title, self.variant_title)
        fields = {"recommendable": False} if self.gift_card else {}
        return Variant(self.variant_id, self.product_id, self.sku, name, fields)

    def as_line(self) -> Line:
        removed = 0 if self.current_quantity is None else self.quantity - self.current_quantity
        return Line(self.id or "", self.variant, self.quantity + max(-removed, 0), max(removed, 0), self.price)


class _RefundLine(BaseModel):
    line_item_id: OptionalId = None
    line_item: Maybe[_LineItem] = None
    quantity: Quantity

    def as_line(self) -> Line:
        item = self.line_item or _LineItem()
        return Line(self.line_item_id or item.id or "", item.variant, self.quantity)


class _Refund(BaseModel):
    id: OptionalId = None
    created_at: Maybe[Time] = None
    refund_line_items: Many[_RefundLine] = Field([], max_length=MAX_ORDER_LINES)

    def as_event(self, order_id: str) -> RefundEvent:
        lines = [one.as_line() for one in self.refund_line_items]
        made_at = instant(self.created_at) if self.created_at else None
        return RefundEvent(order_id, self.id or f"at {made_at}", made_at, lines)


class _SeparateRefund(_Refund):
    order_id: Id


class _Order(_Contact):
    id: Id
    name: OptionalId = None
    order_number: OptionalId = None
    contact_email: Text = None
    created_at: Time = Field(validation_alias=AliasChoices("created_at", "processed_at"))
    updated_at: Maybe[Time] = None
    cancelled_at: Maybe[Time] = None
    financial_status: Text = None
    fulfillment_status: Text = None
    test: bool | None = None
    customer: Maybe[Customer] = None
    billing_address: Maybe[_Contact] = None
    line_items: list[_LineItem] = Field(max_length=MAX_ORDER_LINES)
    refunds: Many[_Refund] = []


class _Cancellation(Identified):
    line_items: object = None


class _Image(BaseModel):
    id: OptionalId = None
    src: Url = None


class _Variant(BaseModel):
    id: OptionalId = None
    title: Text = None
    sku: Text = None
    price: Price = None
    updated_at: Maybe[Time] = None
    image_id: OptionalId = None
    inventory_management: Text = None
    inventory_policy: Text = None
    inventory_quantity: Quantity | None = None
    # A storefront's products.json has these two in place of the four above.
    featured_image: Maybe[_Image] = None
    available: bool | None = None

    def stock(self) -> dict[str, bool | None]:
        """That a product can be ordered without any stock does not say that it is there."""
        if self.available is not None:
            return {"available": None if self.available else False}
        says_if_counted = "inventory_management" in self.model_fields_set
        is_uncounted = self.inventory_quantity is None or (says_if_counted and not self.inventory_management)
        if is_uncounted or (self.inventory_policy == "continue" and (self.inventory_quantity or 0) <= 0):
            return {"available": None}
        if (self.inventory_quantity or 0) > 0:
            return {"available": True}
        # Newer versions of the API leave out whether stock is counted, and a variant whose stock is not has 0 too.
        return {"available": False, "is_stock_in_doubt": not says_if_counted}


class Product(BaseModel):
    id: OptionalId = None
    title: Text = None
    handle: Text = None
    product_type: Text = None
    status: Text = None
    published_at: Text = None
    updated_at: Maybe[Time] = None
    image: Maybe[_Image] = None
    images: Many[_Image] = []
    variants: Many[_Variant] = Field([], max_length=MAX_ORDER_LINES)
    variant_gids: Many[object] = []  # All of them, where `variants` has only the first hundred.

    def as_event(self, unknown_time: int) -> ListingEvent:
        # A change of stock may move only its variant's time.
        times = map(instant, filter(None, [self.updated_at, *(one.updated_at for one in self.variants)]))
        is_complete = len(self.variants) >= max(len(self.variant_gids), 1) and all(one.id for one in self.variants)
        variants = [self._as_variant(one) for one in self.variants]
        return ListingEvent(self.id or "", max(times, default=unknown_time), variants, is_complete)

    def _as_variant(self, variant: _Variant) -> Variant:
        own_images = [one for one in self.images if one.id and one.id == variant.image_id]
        images = filter(None, [variant.featured_image, *own_images, self.image, *self.images])
        choice = f"?variant={variant.id}" if variant.id and len(self.variants) > 1 else ""
        is_unpublished = "published_at" in self.model_fields_set and not self.published_at
        is_on_sale = self.status in (None, "active", "unlisted") and not is_unpublished
        fields = {
            "category": self.product_type,
            "price": variant.price,
            # The payload does not name the shop's domain, and a path serves on any of its own pages.
            "url": as_url(f"/products/{self.handle}{choice}") if self.handle else None,
            "image_url": next((one.src for one in images if one.src), None),
            **(variant.stock() if is_on_sale else {"available": False}),
        }
        return Variant(variant.id, self.id, variant.sku, _full_name(self.title, variant.title), fields)


class _IdentifiedProduct(Product):
    id: Id


class _Redaction(BaseModel):
    customer: Customer
    orders_to_redact: Many[Id] = []


class _Merge(BaseModel):
    admin_graphql_api_customer_kept_id: Id
    admin_graphql_api_customer_deleted_id: Id
    status: Text = None


def _full_name(title: str | None, variant_title: str | None) -> str | None:
    """As an order's line and the export of orders have it."""
    return f"{title} - {variant_title}" if title and variant_title not in (None, _ONLY_VARIANT) else title


def _order(body: bytes, is_first: bool = False, is_cancelled: bool = False) -> Event:
    order = _Order.model_validate_json(body)
    customer = order.customer or Customer()
    cancelled_at = order.cancelled_at or (datetime.now(UTC) if is_cancelled else None)
    phones = [order.phone, order.billing_address.phone if order.billing_address else None]
    event = OrderEvent(
        order_id=order.id,
        number=order.name or (f"#{order.order_number}" if order.order_number else order.id),
        placed_at=order.created_at,
        updated_at=max(filter(None, [order.updated_at, cancelled_at]), key=instant, default=order.created_at),
        words={"payment": order.financial_status, "fulfilment": order.fulfillment_status},
        is_cancelled=cancelled_at is not None,
        is_paid=True,
        account=customer.account,
        addresses=hashed_addresses([order.email or order.contact_email], phones) or customer.addresses,
        lines=[item.as_line() for item in order.line_items],
        refunds=[refund.as_event(order.id) for refund in order.refunds],
        is_first=is_first,
    )
    return OrderRemoval(order.id, is_for_good=True, order=event) if order.test else event


def _cancellation(body: bytes) -> Event:
    """An app may have Shopify send only some of the fields."""
    order = _Cancellation.model_validate_json(body)
    return _order(body, is_cancelled=True) if order.line_items else OrderRemoval(order.id, is_for_good=False)


def _refund(body: bytes) -> Event:
    refund = _SeparateRefund.model_validate_json(body)
    return refund.as_event(refund.order_id)


def _product(body: bytes) -> Event:
    return _IdentifiedProduct.model_validate_json(body).as_event(clock.now())


def _customer(body: bytes) -> Event:
    customer, number = Customer.model_validate_json(body), Identified.model_validate_json(body).id
    updated_at = instant(customer.updated_at) if customer.updated_at else None
    return AccountEvent(Account(number, customer.addresses), updated_at)


def _deleted_customer(body: bytes) -> Event:
    return AccountRemoval(Account(Identified.model_validate_json(body).id, []))


def _merge(body: bytes) -> Event:
    merge = _Merge.model_validate_json(body)
    if merge.status not in (None, "completed"):
        return Notice("Shopify did not complete a merge of two customers, so their histories stay apart.")
    ids = merge.admin_graphql_api_customer_kept_id, merge.admin_graphql_api_customer_deleted_id
    kept, deleted = (Account(one.removeprefix("gid://shopify/Customer/"), []) for one in ids)
    return AccountMerge(kept, deleted)


def _redaction(body: bytes) -> Event:
    request = _Redaction.model_validate_json(body)
    return Erasure(request.customer.account, request.customer.addresses, request.orders_to_redact)


def _removal(kind: type[OrderRemoval | ListingRemoval], body: bytes) -> Event:
    return kind(Identified.model_validate_json(body).id, is_for_good=True)


# orders/edited holds only the differences, and orders/updated follows it with the whole order.
_ORDER_TOPICS = "updated", "paid", "fulfilled", "partially_fulfilled"
READERS: dict[str, Callable[[bytes], Event]] = {
    **{f"orders/{topic}": _order for topic in _ORDER_TOPICS},
    "orders/create": partial(_order, is_first=True),
    "orders/cancelled": _cancellation,
    "orders/delete": partial(_removal, OrderRemoval),
    "refunds/create": _refund,
    "products/create": _product,
    "products/update": _product,
    "products/delete": partial(_removal, ListingRemoval),
    "customers/create": _customer,
    "customers/update": _customer,
    "customers/delete": _deleted_customer,
    "customers/merge": _merge,
    "customers/redact": _redaction,
    "customers/data_request": lambda _: Notice(_DATA_REQUEST),
    "shop/redact": lambda _: Notice(_SHOP_ERASURE),
}
