"""Takes back the latest import. Its versions are dropped, and the orders are worked out again from the others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from buyagain import clock
from buyagain.chunks import in_chunks
from buyagain.engine.history import products_of
from buyagain.errors import InputError
from buyagain.store import schema
from buyagain.store.database import Database, new_epoch, read_products, read_shop
from buyagain.store.orders.ledger import Changes, Ledger, Ledgers
from buyagain.store.orders.versions import State
from buyagain.store.products import Fields, put_products, remove_products
from buyagain.store.records import Product, Shop

MAX_UNDOS = 10
SETTINGS = "timezone", "calendar", "anchor", "last_export_at"  # The columns of `shop` that an import sets.

_LOGS = schema.imports, schema.replaced_products, schema.replaced_orders_to_predict, schema.imported_links
_WITH_SERIALS = schema.orders, schema.order_versions, schema.confirmations


class Undone(NamedTuple):
    description: str
    imported_at: int
    removed_orders: int
    restored_orders: int
    removed_products: int
    next_description: str | None  # Of the import that another undo would take back.


class UndoLog:
    """Records what one import replaces, apart from orders, whose earlier versions stay in their ledgers."""

    def __init__(self, database: Database, connection: sa.Connection, shop: Shop, description: str, fingerprint: str):
        self._database, self._connection = database, connection
        self.first_serial: int
        earlier = connection.execute(schema.imports.select().order_by(schema.imports.c.first_serial.desc())).all()
        if earlier and earlier[0].fingerprint == fingerprint:
            # The same import again is no step of its own, so one undo takes back both.
            self.first_serial, self.oldest_serial = earlier[0].first_serial, earlier[-1].first_serial
            return
        self.first_serial = shop.last_serial + 1
        self.oldest_serial = min([self.first_serial, *(one.first_serial for one in earlier[: MAX_UNDOS - 1])])
        for table in _LOGS:
            connection.execute(table.delete().where(table.c.first_serial < self.oldest_serial))
        settings = (getattr(shop, name) for name in SETTINGS)
        database.upsert(
            connection, schema.imports, [(self.first_serial, clock.now(), description, fingerprint, *settings)]
        )

    def add_products(self, replaced: Mapping[str, Product | None]) -> None:
        self._add(schema.replaced_products, {(one,): old and _as_json(old) for one, old in replaced.items()})

    def add_orders_to_predict(self, times_before: Mapping[tuple[str, str], int | None]) -> None:
        self._add(schema.replaced_orders_to_predict, times_before)

    def _add(self, table: sa.Table, before: Mapping[Any, object]) -> None:
        """Where an import is repeated, what it replaced the first time stands."""
        logged = {
            row[:-2]
            for row in self._connection.execute(table.select().where(table.c.first_serial == self.first_serial))
        }
        rows = [(*key, self.first_serial, value) for key, value in before.items() if key not in logged]
        self._database.upsert(self._connection, table, rows)


def preserve_across_undo(database: Database, connection: sa.Connection, products: Sequence[Fields]) -> None:
    """Makes the API's changes to products in what the imports replaced too, so that an undo keeps them."""
    table, c = schema.replaced_products, schema.products.c
    given = [fields["id"] for fields in products]
    stored = read_products(connection, database.among(c.id, given) | database.among(c.former_id, given))
    all_ids = {one: product.ids for _, product in stored for one in product.ids}
    changes: dict[str, dict[str, Any]] = defaultdict(dict)
    for fields in products:
        is_renamed = "former_id" in fields
        for product_id in all_ids.get(fields["id"], ()):
            changes[product_id] |= {name: value for name, value in fields.items() if name != "id" or is_renamed}
    logged = connection.execute(table.select().where(database.among(table.c.id, changes))).all()
    rows = [(one, serial, _as_json(_from_json(one, old)._replace(**changes[one]))) for one, serial, old in logged]
    database.upsert(connection, table, rows)


def drop_arrived_orders(connection: sa.Connection) -> list[tuple[str, str]]:
    """Removes the orders to predict whose lines are stored, and gives their keys."""
    table = schema.orders_to_predict
    arrived = sa.exists().where(*(column == schema.orders.c[column.name] for column in table.primary_key))
    rows = connection.execute(table.delete().where(arrived).returning(*table.primary_key))
    return [(row.customer_id, row.order_id) for row in rows]


def undo_import(database: Database) -> Undone:
    """When it returns, no running service answers from what was taken back."""
    with database.exclusive_transaction() as connection:
        database.stop_writes(connection)
        latest = connection.execute(
            schema.imports.select().order_by(schema.imports.c.first_serial.desc()).limit(2)
        ).all()
        if not latest:
            raise InputError(
                f"the database {database.name} has no import to undo. "
                f"Only the latest {MAX_UNDOS} can be undone, and none that version 0.1.0 made."
            )
        undone = latest[0]
        ledgers = Ledgers(database, connection, dated=read_shop(connection).calendar == "dates")
        removed, restored = _undo_orders(ledgers, undone.first_serial)
        _undo_orders_to_predict(database, connection, undone.first_serial)
        removed_products = _undo_products(connection, undone.first_serial)
        links = schema.imported_links.c
        linked = sa.select(links.alias).where(links.first_serial == undone.first_serial)
        connection.execute(schema.aliases.delete().where(schema.aliases.c.alias.in_(linked)))
        for table in (*_LOGS, schema.layouts):
            connection.execute(table.delete().where(table.c.first_serial == undone.first_serial))
        settings = {name: getattr(undone, name) for name in SETTINGS}
        connection.execute(schema.shop.update().values(epoch=new_epoch(), **settings))
        database.after_bulk_write(connection)
    database.wait_for_workers(catalogue=True)
    next_description = latest[1].description if len(latest) > 1 else None
    return Undone(undone.description, undone.imported_at, removed, restored, removed_products, next_description)


def _undo_orders(ledgers: Ledgers, first_serial: int) -> tuple[int, int]:
    """Counts the orders that are gone, and those that are back as they were."""
    connection, orders = ledgers.connection, schema.orders
    # A customer who has versions may have one that takes the place of what is dropped. The others need no ledger.
    versioned = sa.select(schema.order_versions.c.customer_id)
    imported = (sa.select(table.c.customer_id).where(table.c.serial >= first_serial) for table in _WITH_SERIALS)
    customers = sa.union(*imported).subquery()
    customer_ids = connection.scalars(customers.select().where(customers.c.customer_id.in_(versioned))).all()
    removed = restored = 0
    for some in in_chunks(customer_ids, 1_000):
        changes = Changes()
        for ledger in ledgers.read(some).values():
            before = {row[2:5] for row in ledger.served}
            _drop_exports(ledger, first_serial)
            ledger.settle(changes)
            after = {row[2:5] for row in ledger.served}
            restored += len(after - before)
            removed += max(len(before) - len(after), 0)
        changes.apply(ledgers.database, connection)
    removed += connection.execute(orders.delete().where(orders.c.serial >= first_serial)).rowcount
    connection.execute(schema.confirmations.delete().where(schema.confirmations.c.serial >= first_serial))
    return removed, restored


def _drop_exports(ledger: Ledger, first_serial: int) -> None:
    """What the API has written or deleted stays."""
    for digest, version in list(ledger.versions.items()):
        if version.serial >= first_serial and not version.from_api and version.state != State.DELETED:
            del ledger.versions[digest]
    for as_of, serial in list(ledger.confirmations):
        if serial >= first_serial:
            del ledger.confirmations[as_of, serial]


def _undo_orders_to_predict(database: Database, connection: sa.Connection, first_serial: int) -> None:
    log = schema.replaced_orders_to_predict
    rows = connection.execute(log.select().where(log.c.first_serial == first_serial)).all()
    database.delete(connection, schema.orders_to_predict, [row[:2] for row in rows])
    before = [(row.customer_id, row.order_id, row.placed_at) for row in rows if row.placed_at is not None]
    database.upsert(connection, schema.orders_to_predict, before)
    drop_arrived_orders(connection)


def _undo_products(connection: sa.Connection, first_serial: int) -> int:
    """Counts the products that are removed. One that a later order holds stays, without the import's texts."""
    log = schema.replaced_products
    logged = {row.id: row.fields for row in connection.execute(log.select().where(log.c.first_serial == first_serial))}
    put_products(connection, [_from_json(one, fields)._asdict() for one, fields in logged.items()])
    added = {key for key, product in read_products(connection, sa.true()) if logged.get(product.id, "") is None}
    if added:
        # Only the API can have used them since, and all that it writes is in this table.
        for packed in connection.scalars(sa.select(schema.order_versions.c.packed).execution_options(yield_per=10_000)):
            added.difference_update(products_of(packed))
    remove_products(connection, added)
    return len(added)


def _as_json(product: Product) -> str:
    return orjson.dumps(product._asdict()).decode()


def _from_json(product_id: str, fields: str | None) -> Product:
    return Product(**orjson.loads(fields)) if fields else Product(product_id)
