"""Tombstones keep deleted orders and erased customers from being stored again. Each is a keyed hash of an id."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from buyagain.store import schema
from buyagain.store.database import Database
from buyagain.store.orders.identity import could_be_a_counter, id_with_time
from buyagain.store.orders.versions import Version


class Tombstone(NamedTuple):
    erased_at: int | None  # This is set only for a customer. The API refuses their orders up to it.
    until: int | None  # An export's orders are refused if they were placed up to this time.

    def joined(self, other: "Tombstone") -> "Tombstone":
        """One that refuses all that either of the two does."""
        pairs = ([time for time in pair if time is not None] for pair in zip(self, other, strict=True))
        return Tombstone(*(max(times, default=None) for times in pairs))


def keyed_hash(secret: bytes, subject: str) -> bytes:
    """It stands for the subject here, and for a customer's id in Redis too."""
    return hashlib.blake2b(subject.encode(), key=secret, digest_size=16).digest()


def order_subject(customer_id: str, order_id: str) -> str:
    return f"{customer_id}\0{order_id}"  # No id holds a NUL.


def purchase_subjects(version: Version, product_ids: Iterable[str]) -> list[str]:
    """These name no customer, so they still match when an export has moved an erased order to another one.

    Two tills may each have a receipt 17 on one day. So such an id needs all the same products, and any other id one.
    """
    baskets = [sorted(product_ids)] if could_be_a_counter(version.order_id) else [[one] for one in product_ids]
    return ["\0".join([day_subject(version), *basket]) for basket in baskets]


def day_subject(version: Version) -> str:
    """It refuses nothing. Where it has no tombstone, the purchase's other subjects need not be looked up."""
    return f"\0{version.order_id}\0{version.day}"


class Tombstones:
    def __init__(self, database: Database, connection: sa.Connection, secret: bytes) -> None:
        self._database, self._connection = database, connection
        self._secrets = [secret, *connection.scalars(schema.other_secrets.select())]
        self._all: dict[bytes, Tombstone] | None = None

    def read_all(self, apart_from: Iterable[tuple[bytes, Tombstone]] = ()) -> bool:
        """Spares a query for each look-up. Says whether there are any."""
        self._all = dict(self._read(sa.true()).items() - set(apart_from))
        return bool(self._all)

    def find(self, subjects: Iterable[str]) -> Tombstone | None:
        """What the subjects' tombstones refuse together, if there are any."""
        hashes = [keyed_hash(secret, subject) for subject in subjects for secret in self._secrets]
        known = self._read(schema.tombstones.c.keyed_hash.in_(hashes)) if self._all is None else self._all
        found = None
        for tombstone in filter(None, map(known.get, hashes)):
            found = found.joined(tombstone) if found else tombstone
        return found

    def refuses(self, customer_id: str, order_id: str, placed_at: int, all_ids: Collection[str]) -> bool:
        """By the API's rule, in which an id is one order whatever its date. `all_ids` include the aliases."""
        found = self.find([customer_id])
        if found and found.erased_at is not None and placed_at <= found.erased_at:
            return True
        return self.has_order(order_id, all_ids)

    def has_order(self, order_id: str, all_ids: Collection[str]) -> bool:
        return self.find(order_subject(one, order_id) for one in all_ids) is not None

    def refuses_export(self, version: Version, all_ids: Collection[str], product_ids: Iterable[str]) -> bool:
        """By the rule for files, in which a later order may have the id of a deleted one."""
        order_ids = {version.order_id, *(id_with_time(version.order_id, time) for time in _clock_times(version))}
        subjects = [order_subject(one, order_id) for one in all_ids for order_id in order_ids]
        found = self.find([version.sent_for, *subjects])
        if found and found.until is not None and version.placed_at <= found.until:
            return True
        return self._has_purchase(version, product_ids)

    def refuses_put(self, version: Version, all_ids: Collection[str], product_ids: Iterable[str]) -> bool:
        subjects = [version.sent_for, day_subject(version), *(order_subject(one, version.order_id) for one in all_ids)]
        if self.find(subjects) is None:  # One query settles the usual case.
            return False
        refused = self.refuses(version.sent_for, version.order_id, version.placed_at, all_ids)
        return refused or self._has_purchase(version, product_ids)

    def _has_purchase(self, version: Version, product_ids: Iterable[str]) -> bool:
        return bool(self.find([day_subject(version)]) and self.find(purchase_subjects(version, product_ids)))

    def add(self, by_subject: dict[str, Tombstone]) -> None:
        self.add_hashed([(keyed_hash(self._secrets[0], subject), one) for subject, one in by_subject.items()])

    def add_hashed(self, tombstones: Sequence[tuple[bytes, Tombstone]]) -> None:
        few = len(tombstones) < 10_000
        old = self._read(schema.tombstones.c.keyed_hash.in_([key for key, _ in tombstones]) if few else sa.true())
        rows = [(key, *new.joined(old.get(key, new))) for key, new in tombstones]
        self._database.upsert(self._connection, schema.tombstones, rows)

    def _read(self, where: sa.ColumnElement[bool]) -> dict[bytes, Tombstone]:
        rows = self._connection.execute(schema.tombstones.select().where(where))
        return {key: Tombstone(erased_at, until) for key, erased_at, until in rows}


def _clock_times(version: Version) -> set[int]:
    """Revision 1 added the time to an id as the file gave it, which may have been in UTC."""
    return {version.local_time, version.placed_at}
