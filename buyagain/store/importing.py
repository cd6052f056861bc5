"""The writes of one import. They are one transaction: all of it lands, or none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any

import orjson
import sqlalchemy as sa

from buyagain import clock
from buyagain.engine.history import with_time_of
from buyagain.errors import InputError
from buyagain.platforms.events import Account, ListingEvent, Platform
from buyagain.store import schema
from buyagain.store.database import Database, new_epoch, read_shop
from buyagain.store.orders.aliases import Aliases
from buyagain.store.orders.identity import Order
from buyagain.store.orders.ledger import Changes, Ledger, Ledgers, is_unusual, plain_row
from buyagain.store.orders.moves import ExportIds, find_moves, record_move
from buyagain.store.orders.returns import net_lines
from buyagain.store.orders.tombstones import Tombstones
from buyagain.store.orders.versions import NEVER, State, Version
from buyagain.store.platforms.conventions import read_conventions
from buyagain.store.platforms.exported import ExportedId, follow_events, link_shopify_accounts, remember_order_ids
from buyagain.store.platforms.listings import Listings
from buyagain.store.products import Fields, put_products, unless_older
from buyagain.store.records import Calendar, OrderToPredict
from buyagain.store.undo import UndoLog, drop_arrived_orders

_KINDS = {"dates": "dates", "weekdays": "Instacart's weekdays", "sequence": "no dates"}


class Outcome(Enum):
    """What an import did with an order."""

    CHANGED = auto()  # It is new, or differs from the stored one.
    CANCELLED = auto()  # It was stored, and is now removed.
    DELETED = auto()  # It was deleted or erased through the API, and so is left out.
    OUTDATED = auto()  # A newer version is stored.
    REPEATED = auto()  # It has no id, and other orders hold the same purchase.
    MOVED = auto()  # It has passed to another customer, or to another date.


class Import:
    """Call `begin`, then put the products, then the orders, and then the orders to predict."""

    def __init__(self, database: Database, connection: sa.Connection, calendar: Calendar | None) -> None:
        """An import of a catalogue alone has no `calendar`."""
        self._shop = shop = read_shop(connection)
        calendar = calendar or shop.calendar
        self._database, self._connection, self._calendar = database, connection, calendar
        if shop.calendar and calendar and shop.calendar != calendar:
            raise InputError(
                f"the orders in the database {database.name} have {_KINDS[shop.calendar]}, and these have "
                f"{_KINDS[calendar]}. For another shop, set BUYAGAIN_DATABASE_URL or work in another folder."
            )
        self.anchor, self.timezone = shop.anchor or clock.now(), shop.timezone
        self.is_first = shop.calendar is None
        self.outcomes: Counter[Outcome] = Counter()
        self.has_written = False
        self._ledgers = Ledgers(database, connection, dated=calendar == "dates")
        self._tombstones = Tombstones(database, connection, shop.secret)
        self._has_tombstones = self._tombstones.read_all()
        self._was_empty = not any(connection.execute(table.select().limit(1)).first() for table in schema.BY_CUSTOMER)
        has_facts = schema.platform_orders.c.facts.is_not(None)
        self._has_events = bool(connection.scalar(sa.select(sa.exists().where(has_facts))))
        self.platform: Platform | None = None  # Whose export it is, if it is of a platform that sends events.
        self._product_ids: dict[int, str] = {}
        # By a phone number's hash, how the files spell it. Revision 1 knew a customer whom it erased by that spelling.
        self.spellings: Mapping[str, Sequence[str]] = {}

    def begin(self, description: str, fingerprint: str, exports: int, as_of: int, timezone: str | None) -> int:
        """Gives the turn of the first export. The others follow it, and `as_of` is the newest one's time."""
        self._undo = UndoLog(self._database, self._connection, self._shop, description, fingerprint)
        self._settings = {
            "last_serial": max(self._shop.last_serial, self._undo.first_serial + max(exports, 1) - 1),
            "timezone": timezone or self.timezone,
            "calendar": self._calendar,
            "last_export_at": max(self._shop.last_export_at, as_of),
            "anchor": self.anchor if self._calendar else None,
        }
        return self._undo.first_serial

    def stored_times(self) -> Iterator[Sequence[sa.Row[str, str, int]]]:
        """Customer id, order id and time of all stored orders, some at a time."""
        c = schema.orders.c
        query = sa.select(c.customer_id, c.order_id, c.placed_at).execution_options(yield_per=50_000)
        return self._connection.execute(query).partitions()

    def put_products(self, products: Iterable[Fields]) -> list[int]:
        """Each one's key. A file never clears a field, so one that is None keeps its stored value.

        The exception is `available`, where it has a time: a product that is no longer discontinued is as it was before.
        """
        given = [
            {name: value for name, value in one.items() if value is not None}
            | ({"available": one["available"]} if one.get("stocked_at") else {})
            for one in products
        ]
        keys, replaced = put_products(self._connection, given, unless_older)
        self._undo.add_products(replaced)
        self._product_ids |= {key: fields["id"] for key, fields in zip(keys, given, strict=True)}
        return keys

    def put_listings(self, platform: Platform, events: Sequence[ListingEvent]) -> None:
        """Takes a platform's own list of its products, as if each had come by webhook."""
        variants = [variant for event in events for variant in event.variants]
        conventions = read_conventions(self._connection, platform)
        listings = Listings(self._database, self._connection, conventions, variants, (one.listing_id for one in events))
        for event in events:
            listings.describe(event)
        self._undo.add_products(put_products(self._connection, listings.changes).replaced)

    def remember_order_ids(self, ids: Sequence[ExportedId]) -> None:
        """Call before the orders are put."""
        remember_order_ids(self._database, self._connection, ids)

    def link_shopify_accounts(self, accounts: Iterable[Account]) -> int:
        """Call after the orders are put. It counts the new links."""
        serial = self._undo.first_serial
        return link_shopify_accounts(self._database, self._connection, self._tombstones, accounts, serial)

    def remember_layouts(self, answers: Mapping[str, Mapping[str, Any]]) -> None:
        """Takes the answers by layout. Of the imports that can no longer be undone, only the latest's are kept."""
        table, newer = schema.layouts, schema.layouts.alias()
        is_outdated = sa.exists().where(
            newer.c.layout == table.c.layout,
            newer.c.first_serial > table.c.first_serial,
            newer.c.first_serial < self._undo.oldest_serial,
        )
        self._connection.execute(table.delete().where(is_outdated))
        rows = [(layout, self._undo.first_serial, orjson.dumps(one).decode()) for layout, one in answers.items()]
        self._database.upsert(self._connection, table, rows)

    def put_orders(self, by_customer: dict[str, list[Version]]) -> None:
        """Each call takes all of some customers' versions. A cancellation with no date has `NEVER` as its time."""
        changes = Changes()
        if self._has_events:
            by_customer, removed = follow_events(self._database, self._connection, by_customer, self.platform)
            self.outcomes[Outcome.DELETED] += sum(version.state == State.PLACED for version in removed)
        if self._was_empty and not self._has_tombstones:
            by_customer = self._put_plain_orders(by_customer, changes)
        aliases = Aliases(self._database, self._connection, by_customer.keys())
        by_owner: dict[str, list[Version]] = defaultdict(list)
        for customer_id, versions in by_customer.items():
            by_owner[aliases.owner_of(customer_id)] += versions
        all_versions = [version for versions in by_owner.values() for version in versions]
        order_ids = None if any(map(is_unusual, all_versions)) else {version.order_id for version in all_versions}
        for owner, ledger in self._ledgers.read(by_owner, order_ids).items():
            self._add_to_ledger(ledger, by_owner[owner], aliases.ids_of(owner), changes)
        self.has_written |= bool(changes.written[schema.orders] or changes.deleted[schema.orders])
        changes.apply(self._database, self._connection)

    def _put_plain_orders(self, by_customer: dict[str, list[Version]], changes: Changes) -> dict[str, list[Version]]:
        """In an empty database most customers need no ledger, which would take longer. Gives the others."""
        others = {}
        for customer_id, versions in by_customer.items():
            order_ids = {one.order_id for one in versions if one.state == State.PLACED and " " not in one.order_id}
            if len(order_ids) == len(versions) and len({version.serial for version in versions}) == 1:
                changes.written[schema.orders] += map(plain_row, versions)
                self.outcomes[Outcome.CHANGED] += len(versions)
            else:
                others[customer_id] = versions
        return others

    def _add_to_ledger(self, ledger: Ledger, versions: list[Version], ids: list[str], changes: Changes) -> None:
        known, served_before = len(ledger.versions), {row[1]: row[2:5] for row in ledger.served}
        added = []
        # The newest export goes first, so that a version that several hold needs no confirmation.
        for version in sorted(versions, key=lambda one: (one.placed_at == NEVER, -one.serial)):
            if version.placed_at == NEVER:
                if not (order := ledger.find(version.sent_for, version.order_id)):
                    continue
                packed = with_time_of(version.packed, order.latest.packed)
                version = version._replace(placed_at=order.latest.placed_at, packed=packed)
            digest = version.digest
            if digest not in ledger.versions and self._is_refused(version, ledger, ids):
                self.outcomes[Outcome.DELETED] += version.state == State.PLACED
                continue
            ledger.add_exported(version, digest)
            added.append(version)
        ledger.drop_old_confirmations(self._undo.oldest_serial)
        if len(ledger.versions) == known and ledger.is_plain:
            ledger.settle_confirmations(changes)
        else:
            self._count(ledger.settle(changes), added, served_before)

    def _is_refused(self, version: Version, ledger: Ledger, customer_ids: list[str]) -> bool:
        if not self._has_tombstones:
            return False
        product_ids = [self._product_ids[key] for key in version.products]
        spellings = self.spellings.get(version.sent_for, ())
        forms = [version, *(version._replace(sent_for=one) for one in spellings)]
        refused = (self._tombstones.refuses_export(one, [*customer_ids, *spellings], product_ids) for one in forms)
        return any(refused) and not ledger.holds(version)

    def _count(self, orders: list[Order], added: list[Version], served_before: dict[str, tuple[object, ...]]) -> None:
        first_serial = self._undo.first_serial
        contents_before = set(served_before.values())
        names_gone = served_before.keys() - {order.name for order in orders if order.is_served}
        by_id_and_time = {(version.order_id, version.placed_at): version for version in reversed(added)}
        for order in orders:
            current = order.current
            incoming = next(
                filter(None, (by_id_and_time.get((one.order_id, one.placed_at)) for one in order.versions)), None
            )
            if current.state == State.DELETED:
                self.outcomes[Outcome.DELETED] += any(
                    not one.from_api and one.serial >= first_serial for one in order.versions
                )
            elif order.is_served and order.returned:
                packed = net_lines(order)
                is_as_before = (*current[2:4], packed) in contents_before if packed else order.name not in served_before
                self.outcomes[Outcome.CHANGED] += not is_as_before
            elif order.is_served and current[2:5] not in contents_before:
                self.outcomes[Outcome.CHANGED] += 1
            elif order.is_repeat:
                self.outcomes[Outcome.REPEATED] += bool(incoming) or order.name in served_before
            elif order.name in names_gone:
                self.outcomes[Outcome.CANCELLED] += 1
            elif incoming and not _say_the_same(incoming, current):
                self.outcomes[Outcome.OUTDATED] += 1

    def settle_moves(self, exports: Sequence[ExportIds]) -> None:
        """Call when all the orders have been put."""
        if self._was_empty and len(exports) <= 1:
            return
        moves = find_moves(self._ledgers, exports, self._undo.first_serial)
        for move in moves:
            record_move(move, self._undo.first_serial)
            older = move.older.order
            if older.is_served and not older.latest.from_api and older.latest.serial >= self._undo.first_serial:
                # It was this import's own version that gave way.
                self.outcomes[Outcome.CHANGED] = max(self.outcomes[Outcome.CHANGED] - 1, 0)
                self.outcomes[
                    Outcome.DELETED if move.newer.order.latest.state == State.DELETED else Outcome.OUTDATED
                ] += 1
            elif older.is_served:
                self.outcomes[Outcome.MOVED if move.newer.order.is_served else Outcome.CANCELLED] += 1
        self._ledgers.save({move.older.ledger for move in moves})
        self.has_written |= bool(moves)

    def put_orders_to_predict(self, orders: Sequence[OrderToPredict]) -> None:
        """An order whose lines have arrived is no longer one to predict."""
        table = schema.orders_to_predict
        stored = {(row.customer_id, row.order_id): row.placed_at for row in self._connection.execute(table.select())}
        aliases = Aliases(self._database, self._connection, {order.customer_id for order in orders})
        new = []
        for order in orders:
            owned = order._replace(customer_id=aliases.owner_of(order.customer_id))
            refused = self._has_tombstones and self._tombstones.refuses(*order, aliases.ids_of(order.customer_id))
            if stored.get(owned[:2]) != order.placed_at and not refused:
                new.append(owned)
        self._database.upsert(self._connection, table, new)
        changed = {order[:2] for order in new} | set(drop_arrived_orders(self._connection))
        self._undo.add_orders_to_predict({key: stored.get(key) for key in changed})

    def end(self) -> None:
        """From here to the commit no write to the API runs, so none can have been missed."""
        if self.has_written:
            self._database.after_bulk_write(self._connection)
        self._database.stop_writes(self._connection)
        unsettled = schema.unsettled_customers
        customer_ids = self._connection.scalars(unsettled.delete().returning(unsettled.c.customer_id)).all()
        self._ledgers.edit(customer_ids, lambda _: None)
        epoch = new_epoch() if self.has_written or customer_ids else schema.shop.c.epoch
        self._connection.execute(schema.shop.update().values(epoch=epoch, **self._settings))


def _say_the_same(one: Version, other: Version) -> bool:
    if State.PLACED not in (one.state, other.state):
        return True
    return one.state == other.state and one.products == other.products


@contextmanager
def importing(database: Database, calendar: Calendar | None) -> Iterator[Import]:
    """When the block has ended, no running service answers from an older history."""
    with database.exclusive_transaction() as connection:
        writes = Import(database, connection, calendar)
        yield writes
        writes.end()
    database.wait_for_workers()
