"""Keyed hashes that stand for a customer or an order, in Redis and in the record of what was deleted."""

import hashlib

import sqlalchemy as sa

from buyagain.store import schema


def marker(secret: bytes, customer_id: str, order_id: str | None = None) -> bytes:
    text = customer_id if order_id is None else f"{customer_id}\0{order_id}"  # no id holds a NUL
    return hashlib.blake2b(text.encode(), key=secret, digest_size=16).digest()


class Deletions:
    """What must not be stored again: all of it, or only what bears on one order."""

    def __init__(self, connection: sa.Connection, secret: bytes, only: tuple[str, str] | None = None) -> None:
        query = schema.deletions.select()
        if only:
            query = query.where(schema.deletions.c.marker.in_([marker(secret, only[0]), marker(secret, *only)]))
        self._secret = secret
        self._erased_at: dict[bytes, int | None] = {row[0]: row[1] for row in connection.execute(query)}

    def __bool__(self) -> bool:
        return bool(self._erased_at)

    def cover(self, customer_id: str, order_id: str, placed_at: int) -> bool:
        erased_at = self._erased_at.get(marker(self._secret, customer_id))
        return (erased_at is not None and placed_at <= erased_at) or (
            marker(self._secret, customer_id, order_id) in self._erased_at
        )
