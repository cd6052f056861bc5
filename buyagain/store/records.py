"""The rows that go in and out of the store."""

from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

# What the imported orders say of time: real dates, Instacart's weekdays and gaps, or only which came first.
Calendar = Literal["dates", "weekdays", "sequence"]


class Shop(NamedTuple):
    secret: bytes  # keys the hashes that stand for customers outside the orders table
    epoch: int  # a cached history counts only if it carries this
    cache: str | None  # the identity of the one Redis that may be read in this epoch
    catalogue_version: int
    timezone: str | None  # None where no import has said
    calendar: Calendar | None  # None until the first import
    anchor: int | None  # when the first import ran: shifted data ends just before it
    last_serial: int  # Exports are numbered as they are imported, and this is the latest number.
    last_export_at: int  # The time of the newest export so far.
    migrated_as_of: int  # The same when revision 1 was left. It stands for the time of the orders stored then.

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None


class Product(NamedTuple):
    id: str  # This is empty for a key that stands for no product.
    name: str | None = None
    category: str | None = None  # Instacart's aisle
    department: str | None = None
    available: bool = True
    recommendable: bool = True
    described_at: int | None = None  # the time that the three texts are from
    former_id: str | None = None  # The id that it had before, such as its name before it got a SKU. This still works.

    @property
    def ids(self) -> list[str]:
        return [one for one in (self.id, self.former_id) if one]


NO_PRODUCT = Product("", available=False, recommendable=False)


class OrderToPredict(NamedTuple):
    customer_id: str
    order_id: str
    placed_at: int
