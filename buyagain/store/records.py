"""The rows that go in and out of the store."""

from typing import NamedTuple


class Shop(NamedTuple):
    secret: bytes  # keys the hashes that stand for customers outside the orders table
    epoch: int  # a cached history counts only if it carries this
    cache: str | None  # the identity of the one Redis that may be read in this epoch
    catalogue_version: int
    timezone: str
    dated: bool | None  # None until the first import; False where the times are made up
    anchor: int | None  # when the first import ran: shifted data ends just before it


class Product(NamedTuple):
    id: str
    name: str | None = None
    category: str | None = None  # Instacart's aisle
    department: str | None = None
    available: bool = True
    recommendable: bool = True


class OrderToPredict(NamedTuple):
    customer_id: str
    order_id: str
    placed_at: int


OrderRow = tuple[str, str, int, int, bytes]  # as the first columns of the orders table
