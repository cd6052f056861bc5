"""Finds the stored product that a platform's variant is, and works out what an event changes in it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from buyagain import clock
from buyagain.engine.history import MINUTE
from buyagain.limits import MAX_ID_LENGTH
from buyagain.platforms.events import ListingEvent, ParentEvent, Variant
from buyagain.store import schema
from buyagain.store.database import Database, read_products
from buyagain.store.platforms.conventions import Conventions
from buyagain.store.products import Fields, filling_gaps, unless_older
from buyagain.store.records import Product


class Listings:
    """Holds the products that some variants could be. Its methods add to `changes`, which the caller writes."""

    def __init__(
        self,
        database: Database,
        connection: sa.Connection,
        conventions: Conventions,
        variants: Sequence[Variant],
        listing_ids: Iterable[str] = (),
    ) -> None:
        self._conventions = conventions
        self.changes: list[Fields] = []
        self._by_id: dict[str, Product] = {}
        self._indexes: dict[str, dict[str | None, dict[str, Product]]] = {
            name: defaultdict(dict) for name in ("cart_id", "listing_id", "name")
        }
        c, among = schema.products.c, database.among
        ids = {one for variant in variants for one in (variant.sku, variant.name, *_numbers_of(variant)) if one}
        ids |= (listing_ids := set(listing_ids))
        conditions = [among(column, ids) for column in (c.id, c.former_id, c.cart_id)]
        conditions += [among(c.listing_id, listing_ids)] if listing_ids else []
        for condition in conditions:
            self._hold_all(read_products(connection, condition))
        # Names have no index, so they are looked up only for what nothing else finds.
        if names := {one.name for one in variants if one.name and not one.sku and not self.find(one)}:
            self._hold_all(read_products(connection, among(c.name, names)))

    def find(self, variant: Variant) -> Product | None:
        sku = self._own_sku(variant)
        if sku and sku in self._by_id:
            return self._by_id[sku]
        if by_cart_id := self._with("cart_id", variant.cart_id):
            return next((one for one in by_cart_id if one.available is not False), by_cart_id[0])
        for number in _numbers_of(variant):
            product = self._by_id.get(number)
            # A number may be another product's SKU, and a listing's number may stand for another of its variants.
            is_sure = number == variant.cart_id and not variant.sku
            if product and not product.cart_id and (is_sure or _is_named_alike(product, variant)):
                return product
        by_name = self._by_id.get(variant.name or "")
        if by_name and not (sku and by_name.cart_id and variant.cart_id):
            return by_name
        namesakes = [] if sku else self._with("name", variant.name)
        is_free = len(namesakes) == 1 and not (namesakes[0].cart_id and variant.cart_id)
        return namesakes[0] if is_free else None

    def sell(self, variant: Variant, placed_at: int) -> str | None:
        """Gives the product's id, or None if the line names none. A line only fills in what a product lacks."""
        if not (old := self.find(variant) or self._new(variant)):
            return None
        new = filling_gaps(old, _identity(variant) | variant.fields)
        new = self._with_sku(new, variant, is_current=placed_at >= (old.listed_at or 0)) if not old.former_id else new
        sold_out_at = old.stocked_at if old.is_stock_in_doubt and old.stocked_at == old.listed_at else None
        if sold_out_at and placed_at > sold_out_at + MINUTE:
            new = new._replace(available=None, is_stock_in_doubt=False)
        self._change(old, new)
        return new.id

    def describe(self, event: ListingEvent) -> None:
        time = min(event.updated_at, clock.now())
        cart_ids = {variant.cart_id for variant in event.variants}
        for old in self._with("listing_id", event.listing_id) if event.is_complete else ():
            if old.cart_id not in cart_ids:
                self._retire(old, time)
        # Of variants that share a SKU, the one that has the stored product's name must get it.
        for variant in sorted(event.variants, key=lambda one: not _is_named_alike(self.find(one), one)):
            if product := self.find(variant) or self._new(variant):
                self._describe(product, variant, time, event.is_restored)

    def describe_parent(self, event: ParentEvent) -> None:
        time = min(event.updated_at, clock.now())
        children = self._with("listing_id", event.listing_id)
        by_sku = self._by_id.get(event.sku or "")
        for old in [*children, *([by_sku] if by_sku and not by_sku.listing_id else [])]:
            new = filling_gaps(old, event.defaults)
            if not _is_sold_out_itself(old) and (not event.is_on_sale or old.available is False):
                new = unless_older(new, {"available": None if event.is_on_sale else False, "stocked_at": time})
            self._change(old, new)

    def remove(self, listing_id: str) -> None:
        """Its products stay in the histories, and are no longer offered."""
        by_number = self._by_id.get(listing_id)
        found = [*self._with("listing_id", listing_id), *self._with("cart_id", listing_id)]
        for old in dict.fromkeys(found or ([by_number] if by_number and not by_number.cart_id else [])):
            # Its parent's restore must not bring back a variation that is sold out itself.
            is_child = self._conventions.platform == "woocommerce" and old.cart_id != listing_id
            if not (is_child and _is_sold_out_itself(old)):
                time = clock.now()
                gone = old._replace(available=False, stocked_at=time, is_stock_in_doubt=None)
                self._change(old, gone if is_child else gone._replace(listed_at=time))

    def _describe(self, old: Product, variant: Variant, time: int, is_restored: bool) -> None:
        given = {name: value for name, value in variant.fields.items() if value is not None or name == "available"}
        given["is_stock_in_doubt"] = None
        if variant.fields.get("is_stock_in_doubt"):
            given |= _stock_in_doubt(old)
        identity = _identity(variant)
        stamps = dict.fromkeys(("described_at", "listed_at", "stocked_at"), time)
        # The move to the bin has no time but that of its arrival, which may be after the product came back.
        leaves_the_bin = is_restored and _is_sold_out_itself(old) and old.stocked_at != old.described_at
        stored = old._replace(stocked_at=None, listed_at=None) if leaves_the_bin else old
        new = unless_older(stored, identity | given | stamps)
        if new.stocked_at != time:
            new = new._replace(is_stock_in_doubt=old.is_stock_in_doubt)
        if new.listed_at == time:
            new = self._with_sku(new, variant, is_current=True)
        else:
            new = new._replace(cart_id=old.cart_id or new.cart_id, listing_id=old.listing_id or new.listing_id)
        self._change(old, new)
        # An export has stored the variant again, under a new SKU.
        for double in self._with("cart_id", variant.cart_id):
            if double.id != new.id:
                self._retire(double, time)

    def _retire(self, old: Product, time: int) -> None:
        if time >= (old.listed_at or 0):
            gone = {"available": False, "stocked_at": time, "listed_at": time, "is_stock_in_doubt": None}
            self._change(old, unless_older(old, gone)._replace(cart_id=None, listing_id=None))

    def _own_sku(self, variant: Variant) -> str | None:
        """None where several variants have it, as WooCommerce's variations have their parent's."""
        sku = variant.sku
        if not sku or sku in self._conventions.shared_skus or len(sku) > MAX_ID_LENGTH:
            return None
        holder = self._by_id.get(sku)
        if not holder or not variant.cart_id or holder.cart_id in (None, variant.cart_id):
            return sku
        is_successor = holder.available is False and holder.listing_id != variant.listing_id
        is_stored_apart = bool(self._with("cart_id", variant.cart_id))
        return sku if (is_successor or _is_named_alike(holder, variant)) and not is_stored_apart else None

    def _with_sku(self, product: Product, variant: Variant, is_current: bool) -> Product:
        """A product takes the SKU that it is given, and its earlier id goes on working."""
        sku = self._own_sku(variant)
        if not sku or sku in self._by_id or sku == product.id:
            return product
        is_matrixifys = self._conventions.platform == "shopify" and product.id in _numbers_of(variant)
        if is_current and not is_matrixifys:
            return product._replace(id=sku, former_id=product.id)
        return product._replace(former_id=product.former_id or sku)

    def _new(self, variant: Variant) -> Product | None:
        """With the id that the platform's usual export would give it."""
        number = variant.cart_id if self._conventions.platform == "woocommerce" and not variant.sku else None
        options = filter(None, (self._own_sku(variant), number, variant.name, variant.cart_id))
        return next((Product(one) for one in options if len(one) <= MAX_ID_LENGTH and one not in self._by_id), None)

    def _change(self, old: Product, new: Product) -> None:
        is_stored = old.id in self._by_id
        if new == old and is_stored:
            return
        fields = {name: value for name, value in new._asdict().items() if value != getattr(old, name)}
        # An undo keeps only the fields that are given here, and a time must not stay without its availability.
        fields |= {"available": new.available} if "stocked_at" in fields else {}
        self.changes.append(fields | {"id": new.id})
        for one in old.ids:
            self._by_id.pop(one, None)
        for name, index in self._indexes.items():
            index[getattr(old, name)].pop(old.id, None)
        self._hold(new)

    def _hold_all(self, products: Iterable[tuple[int, Product]]) -> None:
        for _, product in products:
            self._hold(product)

    def _hold(self, product: Product) -> None:
        self._by_id |= dict.fromkeys(product.ids, product)
        for name, index in self._indexes.items():
            index[getattr(product, name)][product.id] = product

    def _with(self, field: str, value: str | None) -> list[Product]:
        return list(self._indexes[field][value].values()) if value else []


def _numbers_of(variant: Variant) -> list[str]:
    """The ids that an export with the platform's numbers may have given it."""
    both = variant.listing_id and variant.cart_id and f"{variant.listing_id} - {variant.cart_id}"
    return list(dict.fromkeys(filter(None, (variant.cart_id, both, variant.listing_id))))


def _identity(variant: Variant) -> dict[str, Any]:
    name = variant.name and " ".join(variant.name.split())
    fields = {"name": name, "cart_id": variant.cart_id, "listing_id": variant.listing_id}
    return {field: value for field, value in fields.items() if value}


def _is_named_alike(product: Product | None, variant: Variant) -> bool:
    if not product:
        return False
    return not product.name or product.name.casefold().split() == (variant.name or "").casefold().split()


def _is_sold_out_itself(product: Product) -> bool:
    """A variation's own event gives both of these times, and its parent's only one."""
    return product.available is False and product.stocked_at == product.listed_at


def _stock_in_doubt(old: Product) -> dict[str, bool | None]:
    """A stock of 0 that may not be counted. Earlier stock shows that it is counted, and a later sale that it is not."""
    if old.is_stock_in_doubt is False:
        return {"available": None, "is_stock_in_doubt": False}
    return {"is_stock_in_doubt": True if old.available is None or old.is_stock_in_doubt else None}
