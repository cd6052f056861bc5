"""Writes to the catalogue. A product keeps its integer key, and no key is ever given to another product."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from buyagain import clock
from buyagain.store import schema
from buyagain.store.database import read_products
from buyagain.store.records import NO_PRODUCT, Product

Fields = Mapping[str, Any]  # `id`, and any of `Product`'s other fields
Update = Callable[[Product, Fields], Product]

TEXTS = {"name", "category", "department"}
# By the field that says when they date from, the fields that change together.
DATED_FIELDS = {"described_at": TEXTS, "listed_at": {"price", "url", "image_url"}, "stocked_at": {"available"}}
_MAX_PARAMETERS = 10_000


class ProductsPut(NamedTuple):
    keys: list[int]  # In the order given.
    replaced: dict[str, Product | None]  # By id, what each changed product was before. None means that it is new.


def overwritten(old: Product, fields: Fields) -> Product:
    return old._replace(**fields)


def unless_older(old: Product, fields: Fields) -> Product:
    """Fields that are older than the stored ones only fill gaps. An older availability does not even do that."""
    kept = dict(fields)
    for stamp, names in DATED_FIELDS.items():
        stored_at = getattr(old, stamp)
        if stored_at is not None and fields.get(stamp, stored_at) < stored_at <= clock.now():
            for name in (stamp, *(one for one in names if one == "available" or getattr(old, one) is not None)):
                kept.pop(name, None)
    return old._replace(**kept)


def filling_gaps(old: Product, fields: Fields) -> Product:
    return old._replace(**{name: value for name, value in fields.items() if getattr(old, name) is None})


def stamped(fields: Fields) -> Fields:
    """With the present time for each of the fields that are given."""
    return {**fields, **{stamp: clock.now() for stamp, names in DATED_FIELDS.items() if names & fields.keys()}}


def put_products(connection: sa.Connection, products: Sequence[Fields], update: Update = overwritten) -> ProductsPut:
    """Adds or updates products. Fields that are left out keep their values. One with a `former_id` is renamed."""
    put, changed = _plan(connection, products, update)
    if not changed:
        return put
    version = _next_version(connection)
    put, changed = _plan(connection, products, update)  # Another writer may have got in before the lock.
    _write(connection, [{"key": key, "version": version, **product._asdict()} for key, product in changed.items()])
    return put


def remove_products(connection: sa.Connection, keys: Collection[int]) -> None:
    """No order may hold them. Their ids go too, since a wrongly chosen column may have put anything there."""
    if keys:
        blank = NO_PRODUCT._asdict() | {"id": None, "version": _next_version(connection)}
        _write(connection, [{"key": key, **blank} for key in keys])


def _next_version(connection: sa.Connection) -> int:
    """This locks the shop's row, so keys and versions are committed in order and a reader sees no gaps."""
    version = schema.shop.c.catalogue_version
    raised = schema.shop.update().values(catalogue_version=version + 1)
    return int(connection.execute(raised.returning(version)).scalar_one())


def _write(connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(schema.products.delete().where(schema.products.c.key == sa.bindparam("key")), rows)
        connection.execute(schema.products.insert(), rows)


def _plan(
    connection: sa.Connection, products: Sequence[Fields], update: Update
) -> tuple[ProductsPut, dict[int, Product]]:
    c = schema.products.c
    ids = [one for fields in products for one in (fields["id"], fields.get("former_id")) if one]
    wanted = c.id.in_(ids) | c.former_id.in_(ids) if len(ids) < _MAX_PARAMETERS else sa.true()
    stored = {one: (key, product) for key, product in read_products(connection, wanted) for one in product.ids}
    put, changed, last_key = ProductsPut([], {}), {}, None
    for fields in products:
        key, old = stored.get(fields["id"]) or stored.get(fields.get("former_id", "")) or (None, None)
        if old and "former_id" not in fields:
            fields = {**fields, "id": old.id}  # Using a former id does not bring it back.
        if key is None:
            key = last_key = (last_key or connection.scalar(sa.select(sa.func.max(c.key))) or 0) + 1
        if (new := update(old, fields) if old else Product(**fields)) != old:
            for one in old.ids if old else ():
                del stored[one]
            stored |= dict.fromkeys(new.ids, (key, new))
            changed[key] = new
            put.replaced.setdefault(new.id, old)
        put.keys.append(key)
    return put, changed
