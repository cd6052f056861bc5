"""Replaces a database's contents with a backup's, in one transaction, also under a running service."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from buyagain.chunks import in_chunks
from buyagain.engine.history import products_of, with_products
from buyagain.errors import InputError
from buyagain.store import schema
from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.backup import Contents, copy_table, count_contents
from buyagain.store.database import Database, has_orders, new_epoch, read_products, read_shop
from buyagain.store.orders.aliases import Aliases
from buyagain.store.orders.customers import forget_moves_to, product_ids_for
from buyagain.store.orders.identity import Order
from buyagain.store.orders.ledger import Ledgers
from buyagain.store.orders.tombstones import Tombstone, Tombstones
from buyagain.store.orders.versions import State, Version
from buyagain.store.platforms.known_orders import forget_removed_orders
from buyagain.store.products import put_products, remove_products
from buyagain.store.undo import SETTINGS

# The target keeps its own secret, cache, product keys and tombstones. All other tables are the backup's.
_MERGED = {schema.shop, schema.products, schema.tombstones, schema.other_secrets}


class Restored(NamedTuple):
    contents: Contents
    left_out: int  # Orders in the backup that the target knew to be deleted or erased.


def restore_backup(backup: Sqlite, database: Database, replace: bool) -> Restored:
    """When it returns, no running service answers from the old contents."""
    if isinstance(database, Sqlite) and database.path.samefile(backup.path):
        raise InputError(f"{backup.name} is the database itself. Set BUYAGAIN_DATABASE_URL to the one to restore into.")
    with backup.snapshot() as source, database.exclusive_transaction() as target:
        database.stop_writes(target)
        if has_orders(target) and not replace:
            raise InputError(
                f"the database {database.name} holds orders. Give --replace to replace them with the backup's."
            )
        shop, saved_shop = read_shop(target), read_shop(source)
        settings = {name: getattr(saved_shop, name) for name in (*SETTINGS, "migrated_as_of")}
        last_serial = max(shop.last_serial, saved_shop.last_serial)
        target.execute(schema.shop.update().values(epoch=new_epoch(), last_serial=last_serial, **settings))
        ledgers = Ledgers(database, target, dated=saved_shop.calendar in ("dates", None))
        deleted = _deleted_versions(target)
        new_keys = _restore_products(source, target, deleted)
        for table in schema.metadata.sorted_tables:
            if table not in _MERGED:
                target.execute(table.delete())
                copy_table(table, source, database, target)
        database.after_bulk_write(target)
        if any(old != new for old, new in new_keys.items()):
            ledgers.edit(_customer_ids(target), lambda ledger: ledger.rewrite(partial(_with_keys, new_keys)))
        tombstones = Tombstones(database, target, shop.secret)
        saved = [
            (row.keyed_hash, Tombstone(row.erased_at, row.until)) for row in source.execute(schema.tombstones.select())
        ]
        if tombstones.read_all(apart_from=saved):
            _erase_again(ledgers, tombstones, deleted)
        if saved:
            tombstones.add_hashed(saved)
            secrets = {saved_shop.secret, *source.scalars(schema.other_secrets.select())} - {shop.secret}
            database.upsert(target, schema.other_secrets, [(secret,) for secret in secrets])
        contents = count_contents(target)
        left_out = count_contents(source).orders - contents.orders
    database.wait_for_workers(catalogue=True)
    return Restored(contents, left_out)


def _deleted_versions(connection: sa.Connection) -> dict[str, list[Version]]:
    """What keeps the deleted orders out of exports, by the customer id that each came with."""
    table, found = schema.order_versions, defaultdict(list)
    for row in connection.execute(table.select().where(table.c.state == State.DELETED)):
        found[row.sent_for].append(Version(*row[2:]))
    return found


def _restore_products(
    source: sa.Connection, target: sa.Connection, deleted: dict[str, list[Version]]
) -> dict[int, int]:
    """Gives the target's key for each of the backup's. Running services know products by the target's keys."""
    saved = {key: product for key, product in read_products(source, sa.true()) if product.id}
    keys = put_products(target, [product._asdict() for product in saved.values()]).keys
    needed = set(keys).union(*(version.products for versions in deleted.values() for version in versions))
    remove_products(
        target, [key for key, product in read_products(target, sa.true()) if product.id and key not in needed]
    )
    return dict(zip(saved, keys, strict=True))


def _with_keys(new_keys: dict[int, int], version: Version) -> Version:
    return version._replace(
        packed=with_products(version.packed, [new_keys[key] for key in products_of(version.packed)])
    )


def _customer_ids(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.union(*(sa.select(table.c.customer_id) for table in schema.BY_CUSTOMER))))


def _erase_again(ledgers: Ledgers, tombstones: Tombstones, deleted: dict[str, list[Version]]) -> None:
    """Removes what the target had deleted or erased. `tombstones` holds those that the backup lacks."""
    database, connection = ledgers.database, ledgers.connection
    erased = []
    for some in in_chunks(sorted({*_customer_ids(connection), *deleted}), 1_000):
        aliases = Aliases(database, connection, some)
        found = ledgers.read(one for one in some if aliases.owner_of(one) == one)
        product_ids = product_ids_for(
            connection, (one for ledger in found.values() for one in ledger.versions.values())
        )
        for owner, ledger in found.items():
            ids = aliases.ids_of(owner)
            erasure = tombstones.find(ids)
            for order in ledger.orders() + ledger.returns():
                if _was_erased(order, erasure) or all(
                    tombstones.refuses_export(one, ids, product_ids(one)) for one in order.versions
                ):
                    ledger.remove(order)
            ledger.versions |= {version.digest: version for one in ids for version in deleted.get(one, ())}
            if erasure and not ledger.versions:
                erased.append(owner)
        ledgers.save(found.values())
        forget_removed_orders(database, connection, found.values())
    for owner in erased:
        forget_moves_to(ledgers, owner)
    for table in schema.BY_CUSTOMER:
        connection.execute(table.delete().where(database.among(table.c.customer_id, erased)))
    database.purge_statistics(connection, erased)
    for table in (schema.orders_to_predict, schema.replaced_orders_to_predict):
        rows = connection.execute(table.select()).all()
        gone = [
            row
            for row in rows
            if tombstones.refuses(row.customer_id, row.order_id, row.placed_at or 0, [row.customer_id])
        ]
        database.delete(connection, table, [row[:-1] for row in gone])


def _was_erased(order: Order, erasure: Tombstone | None) -> bool:
    if erasure is None:
        return False
    limits = ((one.placed_at, erasure.erased_at if one.from_api else erasure.until) for one in order.versions)
    return any(limit is not None and placed_at <= limit for placed_at, limit in limits)
