"""A version is what one export or one write to the API said of an order. This decides which of two is newer."""

import hashlib
from enum import StrEnum
from typing import NamedTuple

from buyagain.engine.history import DAY, HOUR, MINUTE, offset_of, products_of

# The time of a version that gives none. Any export that holds the order is newer.
NEVER = -(2**62)
DIGEST_BYTES = 8

# An order's time may differ by this much between two sources, such as when it was created and when it was paid.
SAME_OCCASION = 12 * HOUR
# Lines without an order id are one order until there is a longer pause than this.
SAME_VISIT = 30 * MINUTE


class State(StrEnum):
    PLACED = "placed"
    UNPAID = "unpaid"  # Unlike a cancelled order, it may well be paid later.
    CANCELLED = "cancelled"
    MOVED = "moved"  # It has passed to another customer.
    RETURN = "return"  # It is no order, but the products and quantities that came back from earlier ones.
    DELETED = "deleted"  # By the API, and for good.


Rank = tuple[bool, int, bool, bool, int, bool, bytes]


class Version(NamedTuple):
    """The first eight fields are also the first columns of the `orders` table."""

    sent_for: str  # The customer id that it came with, which may since have been merged into another.
    order_id: str  # An order that came without an id has its time here.
    placed_at: int
    sequence: int
    packed: bytes
    as_of: int  # When the shop's own system held the order in this form.
    serial: int  # The export's number, or for the API a count of the writes to this order.
    has_id: bool = True
    from_api: bool = False
    state: str = State.PLACED
    updated_at: int | None = None  # As the API's caller gave it.
    previous_day: int | None = None  # Where this version corrects the order's date, the day that it had before.
    moved_to: str | None = None
    first_serial: int = 0  # Where a later export has confirmed it, the one that brought it. This is not stored.

    @property
    def rank(self) -> Rank:
        """The newest version wins. Of two with one time, a cancellation wins, then the API, then the later arrival."""
        called_off = self.state in (State.CANCELLED, State.UNPAID)
        moved = self.state == State.MOVED
        return self.state == State.DELETED, self.as_of, called_off, self.from_api, self.serial, moved, self.packed

    @property
    def digest(self) -> bytes:
        """Versions that say the same have the same digest, whenever they said it."""
        sequence = "api" if self.from_api else self.sequence
        text = f"{self.sent_for}\0{self.order_id}\0{sequence}\0{self.state}\0{self.moved_to}\0"
        return hashlib.blake2b(text.encode() + self.packed, digest_size=DIGEST_BYTES).digest()

    @property
    def local_time(self) -> int:
        """What the shop's clock showed when the order was placed."""
        return self.placed_at + offset_of(self.packed) * MINUTE

    @property
    def day(self) -> int:
        return self.local_time // DAY

    @property
    def has_time(self) -> bool:
        """A date with no time of day is stored as midnight."""
        return self.local_time % DAY != 0

    @property
    def products(self) -> frozenset[int]:
        return frozenset(products_of(self.packed))

    def is_near(self, other: "Version") -> bool:
        """Whether the two times could be those of one order."""
        if self.day == other.day:
            return True
        return self.has_time and other.has_time and abs(self.placed_at - other.placed_at) <= SAME_OCCASION

    def is_same_visit(self, other: "Version") -> bool:
        """Clock times count as well as instants, since a file may have been imported without its time zone."""
        if not (self.has_time and other.has_time):
            return self.day == other.day
        return min(abs(self.placed_at - other.placed_at), abs(self.local_time - other.local_time)) <= SAME_VISIT

    def is_from_same_export(self, other: "Version") -> bool:
        shared = {self.serial, self.first_serial} & {other.serial, other.first_serial}
        return any(shared) and not self.from_api and not other.from_api
