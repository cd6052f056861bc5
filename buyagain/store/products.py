"""Writes to the catalogue. A product keeps its integer key for ever, and is never deleted."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from buyagain.store import schema
from buyagain.store.database import read_products
from buyagain.store.records import Product

Fields = Mapping[str, Any]  # `id`, and any of `Product`'s other fields

TEXTS = {"name", "category", "department"}
_MOST_PARAMETERS = 10_000


def put_products(connection: sa.Connection, products: Sequence[Fields]) -> list[int]:
    """Adds or updates products, and gives each one's key. Fields that are left out keep their values."""
    keys, changed = _plan(connection, products)
    if not changed:
        return keys
    # This locks the shop's row, so keys and versions are committed in order and a reader sees no gaps.
    shop, table = schema.shop, schema.products
    raised = shop.update().values(catalogue_version=shop.c.catalogue_version + 1)
    version = connection.scalar(raised.returning(shop.c.catalogue_version))
    keys, changed = _plan(connection, products)  # another writer may have got in before the lock
    if rows := [{"key": key, "version": version, **product._asdict()} for key, product in changed.items()]:
        connection.execute(table.delete().where(table.c.key == sa.bindparam("key")), rows)
        connection.execute(table.insert(), rows)
    return keys


def _plan(connection: sa.Connection, products: Sequence[Fields]) -> tuple[list[int], dict[int, Product]]:
    c = schema.products.c
    wanted = c.id.in_([one["id"] for one in products]) if len(products) < _MOST_PARAMETERS else sa.true()
    stored = {product.id: (key, product) for key, product in read_products(connection, wanted)}
    keys, changed, last_key = [], {}, None
    for fields in products:
        key, old = stored.get(fields["id"], (None, None))
        if key is None:
            key = last_key = (last_key or connection.scalar(sa.select(sa.func.max(c.key))) or 0) + 1
        if (new := _updated(old, fields) if old else Product(**fields)) != old:
            stored[new.id], changed[key] = (key, new), new
        keys.append(key)
    return keys, changed


def _updated(old: Product, fields: Fields) -> Product:
    """Texts that are older than the stored ones only fill gaps."""
    if old.described_at is not None and fields.get("described_at", old.described_at) < old.described_at:
        fields = {name: value for name, value in fields.items() if name not in TEXTS or getattr(old, name) is None}
        return old._replace(**fields)._replace(described_at=old.described_at)
    return old._replace(**fields)
