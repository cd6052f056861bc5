"""The rows that go in and out of the store."""

from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

# What the imported orders record about time: real dates, Instacart's weekdays and gaps, or only their sequence.
Calendar = Literal["dates", "weekdays", "sequence"]


class Shop(NamedTuple):
    """The one row of the `shop` table."""

    secret: bytes  # The key for the hashes that replace ids in Redis and in tombstones.
    epoch: int  # A cached history is valid only if it carries this number.
    cache: str | None  # The identity of the one Redis that may be read in this epoch, or None if there is no cache.
    catalogue_version: int
    timezone: str | None  # None until an import gives one.
    calendar: Calendar | None  # None until the first import.
    anchor: int | None  # When the first import ran. Orders without real dates are shifted to end just before it.
    last_serial: int  # Exports are numbered as they are imported, and this is the latest number.
    last_export_at: int  # The time of the newest export so far.
    # `last_export_at` as it was set by the migration from revision 1. It is the `as_of` of the orders stored before.
    migrated_as_of: int

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None


class Product(NamedTuple):
    id: str  # This is empty for a key that stands for no product.
    name: str | None = None
    category: str | None = None  # Instacart calls this the aisle.
    department: str | None = None
    # These two are the shop's own word, and None where it has not given any. They win over what is inferred.
    available: bool | None = None
    recommendable: bool | None = None
    described_at: int | None = None  # The time that the name, category and department date from.
    former_id: str | None = None  # The id that it had before, such as its name before it got a SKU. This still works.
    price: float | None = None
    url: str | None = None
    image_url: str | None = None
    listed_at: int | None = None  # The time that the price and the two addresses date from.
    stocked_at: int | None = None  # The time that `available` dates from.
    cart_id: str | None = None  # What the platform's cart takes: Shopify's variant id, or WooCommerce's post id.
    listing_id: str | None = None  # The platform's id of the product that this is a variant of.
    # True while it counts as sold out, although its stock may just not be counted. False once a sale has shown that.
    is_stock_in_doubt: bool | None = None

    @property
    def ids(self) -> list[str]:
        return [one for one in (self.id, self.former_id) if one]


NO_PRODUCT = Product("", available=False, recommendable=False)


class OwnedHistory(NamedTuple):
    owner: str  # The id under which the orders are stored. For an alias, it is not the id that was asked for.
    packed: bytes  # This is empty for an unknown customer.


class OrderToPredict(NamedTuple):
    customer_id: str
    order_id: str
    placed_at: int
