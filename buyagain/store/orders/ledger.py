"""A customer's ledger: every version of their orders. Imports and the API both write through it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from buyagain.chunks import in_chunks
from buyagain.engine.history import without_amounts
from buyagain.store import schema
from buyagain.store.database import Database, read_shop
from buyagain.store.orders.identity import Order, find_orders, split_id
from buyagain.store.orders.returns import net_lines, net_returns
from buyagain.store.orders.versions import DIGEST_BYTES, NEVER, State, Version

Row = tuple[Any, ...]

# This matches every id that has had its time added, and a few more.
_MAY_HAVE_ITS_TIME = "% ____-__-__%"


class Changes:
    """Rows to write and to delete, gathered so that each table takes one statement for many customers."""

    def __init__(self) -> None:
        self.written: dict[sa.Table, list[Row]] = defaultdict(list)
        self.deleted: dict[sa.Table, list[Row]] = defaultdict(list)

    def add(self, table: sa.Table, before: dict[Row, Row], after: dict[Row, Row]) -> None:
        """Both map primary keys to whole rows."""
        self.deleted[table] += [key for key in before if key not in after]
        self.written[table] += [row for key, row in after.items() if before.get(key) != row]

    def apply(self, database: Database, connection: sa.Connection) -> None:
        for table, keys in self.deleted.items():
            database.delete(connection, table, keys)
        for table, rows in self.written.items():
            database.upsert(connection, table, rows)


class Ledger:
    """Change `versions` and `confirmations`, then call `settle` to find what must be written."""

    def __init__(self, customer_id: str, dated: bool) -> None:
        self.customer_id, self.dated = customer_id, dated
        self.versions: dict[bytes, Version] = {}
        # By an export's time and turn, the digests of the versions that it held again.
        self.confirmations: dict[tuple[int, int], bytes] = {}
        self._stored: dict[sa.Table, dict[Row, Row]] = defaultdict(dict)

    @property
    def served(self) -> Collection[Row]:
        """The rows of `orders`, as they were read or last settled."""
        return self._stored[schema.orders].values()

    @property
    def is_plain(self) -> bool:
        """Whether each stored order has only one version."""
        return not self._stored[schema.order_versions]

    def orders(self) -> list[Order]:
        """In them, each version has the time and turn of the newest export that held it."""
        return self._grouped(returns=False)

    def returns(self) -> list[Order]:
        """A return is told from another as an order is, so one that several exports hold counts once."""
        return self._grouped(returns=True)

    def _grouped(self, returns: bool) -> list[Order]:
        versions = {digest: one for digest, one in self.versions.items() if (one.state == State.RETURN) == returns}
        # What a webhook takes off an order is of that order alone, and never the same return as an export's.
        refunds = [Order([versions.pop(digest)]) for digest, one in list(versions.items()) if returns and one.from_api]
        if not versions:
            return refunds
        for (as_of, serial), digests in sorted(self.confirmations.items(), reverse=True):
            for digest in in_chunks(digests, DIGEST_BYTES):
                if (version := versions.get(digest)) and (version.as_of, version.serial) < (as_of, serial):
                    versions[digest] = version._replace(
                        as_of=as_of, serial=serial, first_serial=self.versions[digest].serial
                    )
        return find_orders(self.customer_id, versions.values(), self.dated) + refunds

    def find(self, sent_for: str, order_id: str, version: Version | None = None) -> Order | None:
        """The order that the API means by an id. A new version's time decides between several."""

        def fit(order: Order) -> tuple[bool, ...]:
            as_sent = any((own.sent_for, own.order_id) == (sent_for, order_id) for own in order.versions)
            near = version is not None and self.dated and order.is_near(version)
            return as_sent, near, order.api_id == order_id, order.name == order_id

        return max((order for order in self.orders() if order.answers_to(order_id)), key=fit, default=None)

    def holds(self, version: Version) -> bool:
        """Whether it has another version of the same order. A tombstone for that id is then for some other order."""
        stored = (one for one in self.versions.values() if split_id(one.order_id)[0] == version.order_id)
        stored = (one for one in stored if one.state != State.RETURN)
        alike = (one for one in stored if one.sent_for == version.sent_for or one.products & version.products)
        return any(version.is_near(one) if self.dated else one.placed_at == version.placed_at for one in alike)

    def add_exported(self, version: Version, digest: bytes) -> None:
        """A version that is stored already is confirmed, if this export is the newer."""
        stored = self.versions.setdefault(digest, version)
        if (stored.as_of, stored.serial) < (export := (version.as_of, version.serial)):
            self.confirmations[export] = self.confirmations.get(export, b"") + digest

    def remove(self, order: Order) -> None:
        for version in order.versions:
            del self.versions[version.digest]

    def delete(self, order: Order) -> None:
        """Keeps the times and products, by which an export without order ids would bring the order back."""
        self.remove(order)
        sent_for, order_id = self.address_of(order)
        named = order.latest._replace(sent_for=sent_for, order_id=order_id)
        for version in sorted([named, *order.versions], key=attrgetter("serial")):
            stub = version._replace(packed=without_amounts(version.packed), state=State.DELETED)
            stub = stub._replace(as_of=NEVER, updated_at=None, moved_to=None)
            self.versions[stub.digest] = stub

    def address_of(self, order: Order) -> tuple[str, str]:
        """The customer id and order id to give a new version, so that it joins this order and no other."""
        if written := order.written:
            return written.sent_for, written.order_id
        latest = order.latest
        is_usual_name = split_id(order.name)[0] == split_id(latest.order_id)[0]
        return latest.sent_for, order.name if is_usual_name else latest.order_id

    def rewrite(self, change: Callable[[Version], Version]) -> None:
        """Changes every version, and keeps its confirmations."""
        changed = {digest: change(version) for digest, version in self.versions.items()}
        self.versions = {version.digest: version for version in changed.values()}
        for export, digests in self.confirmations.items():
            known = (digest for digest in in_chunks(digests, DIGEST_BYTES) if digest in changed)
            self.confirmations[export] = b"".join(changed[digest].digest for digest in known)

    def drop_old_confirmations(self, before_serial: int) -> None:
        """Of the exports that can no longer be undone, only the newest to hold a version matters."""
        old = sorted((export for export in self.confirmations if export[1] < before_serial), reverse=True)
        seen: set[bytes] = set()
        for export in old if len(old) > 1 else ():
            digests = set(in_chunks(self.confirmations[export], DIGEST_BYTES)) - seen
            self.confirmations[export] = b"".join(digests)
            seen |= digests

    def settle(self, changes: Changes) -> list[Order]:
        """Works out the orders, and adds to `changes` whatever differs from the tables."""
        customer_id, orders = self.customer_id, self.orders()
        if came_again := [order for order in orders if _is_deleted_in_part(order)]:
            for order in came_again:
                self.delete(order)
            orders = self.orders()
        served: dict[Row, Row] = {}
        kept: dict[Row, Row] = {}
        if returns := self.returns():
            net_returns(orders, returns, self.dated)
        for order in (*orders, *returns):
            digests = [version.digest for version in order.versions]
            if len(digests) == 1 and self._needs_no_versions(order, digests[0]):
                served[customer_id, order.name] = plain_row(self.versions[digests[0]])
                continue
            kept |= {(customer_id, digest): (customer_id, digest, *self.versions[digest][:-1]) for digest in digests}
            if order.is_served and (packed := net_lines(order)):
                content = order.current.placed_at, order.current.sequence, packed
                served[customer_id, order.name] = (customer_id, order.name, *content, None, None, True, True)
        self._store(schema.orders, served, changes)
        self._store(schema.order_versions, kept, changes)
        self.settle_confirmations(changes)
        return orders

    def settle_confirmations(self, changes: Changes) -> None:
        rows: dict[Row, Row] = {}
        for export, digests in self.confirmations.items():
            if digests:
                key = (self.customer_id, *export)
                stored = self._stored[schema.confirmations].get(key)
                unchanged = stored and stored[-1] == digests
                rows[key] = (*key, digests if unchanged else b"".join(sorted(set(in_chunks(digests, DIGEST_BYTES)))))
        self._store(schema.confirmations, rows, changes)

    def _needs_no_versions(self, order: Order, digest: bytes) -> bool:
        """Whether the order's row in `orders` can stand for its one version."""
        version = order.latest
        if order.returned or (self.customer_id, digest) in self._stored[schema.order_versions]:
            return False
        as_it_came = (version.sent_for, version.order_id) == (self.customer_id, order.name)
        return order.is_served and as_it_came and not version.from_api and version.previous_day is None

    def _store(self, table: sa.Table, rows: dict[Row, Row], changes: Changes) -> None:
        changes.add(table, self._stored[table], rows)
        self._stored[table] = rows

    def _take_order(self, row: Row, migrated_as_of: Callable[[], int]) -> None:
        customer_id, order_id, placed_at, sequence, packed, as_of, serial, has_id, versioned = row
        if not versioned:
            as_of = migrated_as_of() if as_of is None else as_of
            version = Version(customer_id, order_id, placed_at, sequence, packed, as_of, serial or 0, has_id)
            self.versions.setdefault(version.digest, version)
            row = plain_row(version)
        self._stored[schema.orders][customer_id, order_id] = row

    def _take_version(self, row: Row) -> None:
        self._stored[schema.order_versions][row[:2]] = row
        self.versions[row[1]] = Version(*row[2:])

    def _take_confirmation(self, row: Row) -> None:
        self._stored[schema.confirmations][row[:3]] = row
        self.confirmations[row[1:3]] = row[3]


def _is_deleted_in_part(order: Order) -> bool:
    return len(order.versions) > 1 and {version.state == State.DELETED for version in order.versions} == {True, False}


def plain_row(version: Version) -> Row:
    """The row in `orders` of an order that has no other version."""
    return (*version[:8], False)


def is_unusual(version: Version) -> bool:
    """Whether it could have to do with a version that has another id."""
    return version.state == State.RETURN or not version.has_id or split_id(version.order_id)[1] is not None


class Ledgers:
    """Reads and writes ledgers in one transaction."""

    def __init__(self, database: Database, connection: sa.Connection, dated: bool) -> None:
        self.database, self.connection, self.dated = database, connection, dated
        self._migrated_as_of = cache(lambda: read_shop(connection).migrated_as_of)

    def read(self, customer_ids: Iterable[str], order_ids: Collection[str] | None = None) -> dict[str, Ledger]:
        """With `order_ids`, a ledger may leave out the orders that can have nothing to do with these."""
        ledgers = {customer_id: Ledger(customer_id, self.dated) for customer_id in customer_ids}
        if order_ids is not None and any(split_id(one)[1] is not None for one in order_ids):
            order_ids = None
        for row in self._rows(schema.order_versions, ledgers, order_ids):
            ledgers[row[0]]._take_version(row)
        for row in self._rows(schema.orders, ledgers, order_ids):
            ledgers[row[0]]._take_order(row, self._migrated_as_of)
        for row in self._rows(schema.confirmations, [one for one in ledgers if ledgers[one].versions], None):
            ledgers[row[0]]._take_confirmation(row)
        if order_ids is not None:
            ledgers |= self.read(one for one, ledger in ledgers.items() if _needs_all_orders(ledger))
        return ledgers

    def read_one(self, customer_id: str, order_id: str | None = None) -> Ledger:
        return self.read([customer_id], None if order_id is None else [order_id])[customer_id]

    def save(self, ledgers: Iterable[Ledger]) -> None:
        changes = Changes()
        for ledger in ledgers:
            ledger.settle(changes)
        changes.apply(self.database, self.connection)

    def edit(self, customer_ids: Sequence[str], edit: Callable[[Ledger], object]) -> None:
        """Reads, changes and saves any number of whole ledgers."""
        for some in in_chunks(customer_ids, 1_000):
            ledgers = self.read(some).values()
            for ledger in ledgers:
                edit(ledger)
            self.save(ledgers)

    def _rows(self, table: sa.Table, customer_ids: Collection[str], order_ids: Collection[str] | None) -> list[Row]:
        if not customer_ids:
            return []
        query = table.select().where(self.database.among(table.c.customer_id, customer_ids))
        if order_ids is not None:
            wanted = self.database.among(table.c.order_id, order_ids)
            if table is schema.order_versions:
                wanted |= table.c.state == State.RETURN
            query = query.where(wanted | ~table.c.has_id | table.c.order_id.like(_MAY_HAVE_ITS_TIME))
        return list(map(tuple, self.connection.execute(query).all()))


def _needs_all_orders(ledger: Ledger) -> bool:
    renamed = any(" " in row[1] for row in ledger.served if row[-1])
    return renamed or any(map(is_unusual, ledger.versions.values()))
