"""The rows that go in and out of the store."""

from typing import NamedTuple


class Shop(NamedTuple):
    secret: bytes  # keys the hashes that stand for customers outside the orders table
    epoch: int  # a cached history counts only if it carries this
    catalogue_version: int
    timezone: str
    dated: bool | None  # None until the first import; False where the times are made up
    anchor: int | None  # when the first import ran: shifted data ends just before it


class Product(NamedTuple):
    id: str
    name: str | None = None
    aisle: str | None = None
    department: str | None = None


class OrderToPredict(NamedTuple):
    customer_id: str
    order_id: str
    placed_at: int


OrderRow = tuple[str, str, int, int, bytes]  # as the columns of the orders table
