"""What a webhook says, in terms that both platforms share. No event holds a person's name or a readable address."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

Platform = Literal["shopify", "woocommerce"]


def qualified(platform: Platform, number: str) -> str:
    """Such as shopify:123. The bare number could be anyone's id in another of the shop's systems."""
    return f"{platform}:{number}"


class Variant(NamedTuple):
    """The thing that is sold, by all that an export may know it by."""

    cart_id: str | None  # None for a custom item, or one that has been deleted since.
    listing_id: str | None
    sku: str | None
    name: str | None
    fields: dict[str, Any]  # Any others of the stored product's.


class Line(NamedTuple):
    line_id: str
    variant: Variant
    quantity: float
    removed: float = 0  # How much of the quantity has been edited out or refunded.
    price: float | None = None


class Account(NamedTuple):
    number: str
    addresses: list[str]  # Hashed. The platform lets no other account have them at the same time.


@dataclass
class RefundEvent:
    order_id: str
    refund_id: str
    made_at: int | None
    lines: list[Line]


@dataclass
class OrderEvent:
    order_id: str
    number: str  # As the shop's staff know it, such as #1001.
    placed_at: datetime  # Without an offset, this and the next are on the shop's clock.
    updated_at: datetime
    words: dict[str, str | None]  # Its status, payment and fulfilment, in the platform's words.
    is_cancelled: bool
    is_paid: bool  # This decides where a status is the shop's own, and has no known meaning.
    account: Account | None
    addresses: list[str]  # Hashed, as they were typed at the checkout. An export goes by the first.
    lines: list[Line]
    refunds: list[RefundEvent] = field(default_factory=list)  # The lines' `removed` includes these.
    is_restored: bool = False
    is_first: bool = False  # Any other event of the same second is newer.


@dataclass
class OrderRemoval:
    order_id: str
    is_for_good: bool  # Otherwise it is in the bin, and may come back.
    order: OrderEvent | None = None  # Where the payload has more than the id.


@dataclass
class OrderRestore:
    """It has only the id. A restore with the whole order is an `OrderEvent`."""

    order_id: str


@dataclass
class ListingEvent:
    listing_id: str
    updated_at: int
    variants: list[Variant]
    is_complete: bool = False  # A stored variant that it lacks has been deleted.
    is_restored: bool = False


@dataclass
class ParentEvent:
    """A WooCommerce product that has variations. Each of those has events of its own."""

    listing_id: str
    updated_at: int
    sku: str | None
    is_on_sale: bool
    defaults: dict[str, Any]  # These are for the variations that lack them.


@dataclass
class ListingRemoval:
    listing_id: str
    is_for_good: bool


@dataclass
class AccountEvent:
    account: Account
    updated_at: int | None


@dataclass
class AccountMerge:
    kept: Account
    deleted: Account


@dataclass
class AccountRemoval:
    """No erasure. Shopify deletes an account that has orders only by merging it into another."""

    account: Account


@dataclass
class Erasure:
    account: Account | None
    addresses: list[str]
    order_ids: list[str]


@dataclass
class Notice:
    """A request that a person must answer."""

    text: str


OrderChange = OrderEvent | RefundEvent | OrderRemoval | OrderRestore
ListingChange = ListingEvent | ParentEvent | ListingRemoval
Change = OrderChange | ListingChange | AccountEvent | AccountMerge | AccountRemoval | Erasure
Event = Change | Notice
