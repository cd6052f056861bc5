"""The shop's products in memory. This is where the shop's ids become the engine's integer keys."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from buyagain.bundle.manifest import DataTraits
from buyagain.engine.kernel import Floats, Ints, Mask, frozen
from buyagain.engine.reorder.columns import steps_for
from buyagain.engine.reorder.customer_features import ANY_GAP
from buyagain.engine.reorder.features import ProductTables
from buyagain.errors import NotFoundError
from buyagain.schemas import CartItem, Filters
from buyagain.store.records import NO_PRODUCT, Product
from buyagain.vocabulary.non_goods import non_good_kind


class CategoryCodes(NamedTuple):
    """The integer code of each product's aisle and department, by product key. A product that has none gets 0."""

    aisles: Ints
    departments: Ints


class ItemFeatures(NamedTuple):
    """The part of `ProductTables` that training learns. It is indexed by row, and row 0 holds the defaults."""

    statistics: Floats
    vectors: Floats
    substitutes: Ints
    as_of: int


def product_tables(
    traits: DataTraits, rows: Ints, groups: CategoryCodes, features: ItemFeatures, columns: Collection[str]
) -> ProductTables:
    """Builds the tables for a model that uses the features named in `columns`.

    If the model was trained without categories or departments, any that the shop has added since are hidden from it.
    """
    no_codes = frozen(np.zeros_like(rows))
    return ProductTables(
        rows=rows,
        aisles=groups.aisles if traits.categories else no_codes,
        departments=groups.departments if traits.departments else no_codes,
        statistics=features.statistics,
        vectors=features.vectors,
        substitutes=features.substitutes,
        as_of=features.as_of,
        clock=int(traits.clock),
        quantities=traits.quantities,
        steps=steps_for(columns),
        gaps=traits.gaps or ANY_GAP,
    )


def is_recommendable(product: Product) -> bool:
    """The shop's own flag or, without one, whether the name is that of goods."""
    return product.recommendable if product.recommendable is not None else not kind_of_non_good(product)


def kind_of_non_good(product: Product) -> str | None:
    return non_good_kind(product.name, product.category) or (None if product.name else non_good_kind(product.id))


class Catalogue:
    """`products` and the arrays are indexed by product key. Keys are dense and start at 1.

    An update replaces the arrays and never edits them, so a prediction that is using the old ones is not disturbed.
    """

    def __init__(self, products: Iterable[tuple[int, Product]] = ()) -> None:
        self.products = [NO_PRODUCT]
        self.keys: dict[str, int] = {}
        self._keys_by_cart_id: dict[str, int] = {}
        # A category or department gets the next free code when its name is first looked up.
        self._codes: dict[str | None, int] = defaultdict(count(1).__next__, {None: 0})
        self.aisles: Ints = np.zeros(1, np.int32)
        self.departments: Ints = np.zeros(1, np.int32)
        self.offered: NDArray[np.bool_] = np.zeros(1, np.bool_)  # This means both available and recommendable.
        self.recommendable = self.offered
        self.in_stock = self.offered  # The shop has said so itself, so no silence counts against it.
        self.refused = self.offered  # The shop itself has said that it is not recommendable.
        self.exists = self.offered  # This is false for key 0 and for a removed product.
        self.update(products)

    def update(self, products: Iterable[tuple[int, Product]]) -> None:
        """Applies new, changed and removed products, which must be sorted by key. A removed one has an empty id."""
        changed = dict(products)
        for key, product in changed.items():
            old_ids = self.products[key].ids if key < len(self.products) else []
            for gone in set(old_ids) - set(product.ids):
                if self.keys.get(gone) == key:  # After a failover the id may have another key by now.
                    del self.keys[gone]
            self.products[key : key + 1] = [product]  # This replaces the product, or appends it if the key is new.

        keys = list(changed)
        aisles = self.codes(product.category for product in changed.values())
        departments = self.codes(product.department for product in changed.values())
        recommendable = np.array(list(map(is_recommendable, changed.values())), np.bool_)
        offered = recommendable & np.array([product.available is not False for product in changed.values()], np.bool_)
        in_stock = [product.available is True for product in changed.values()]
        self.in_stock = self._updated_copy(self.in_stock, keys, in_stock)
        refused = [product.recommendable is False for product in changed.values()]
        self.refused = self._updated_copy(self.refused, keys, refused)
        self.exists = self._updated_copy(self.exists, keys, [bool(product.id) for product in changed.values()])
        self.aisles = self._updated_copy(self.aisles, keys, aisles)
        self.departments = self._updated_copy(self.departments, keys, departments)
        self.offered = self._updated_copy(self.offered, keys, offered)
        self.recommendable = self._updated_copy(self.recommendable, keys, recommendable)
        self.keys.update((one, key) for key, product in changed.items() for one in product.ids)
        self._keys_by_cart_id.update((product.cart_id, key) for key, product in changed.items() if product.cart_id)

    def codes(self, names: Iterable[str | None]) -> Ints:
        """Returns the integer codes of category or department names. The code of None is 0."""
        return np.array([self._codes[name] for name in names], np.int32)

    def groups(self, inferred: CategoryCodes) -> CategoryCodes:
        """Returns the shop's own aisles and departments, with the inferred ones filling in where a product has none."""
        aisles = np.where(self.aisles > 0, self.aisles, inferred.aisles)
        departments = np.where(self.departments > 0, self.departments, inferred.departments)
        return CategoryCodes(frozen(aisles), frozen(departments))

    def matching(self, filters: Filters) -> Mask | None:
        """Marks the products that pass the filters, or is None if there are no filters."""
        masks = [self._in_categories(filters.category)] if filters.category else []
        masks += [self.mask_of(self.keys_in(filters.only))] if filters.only else []
        return np.logical_and.reduce(masks) if masks else None

    def _in_categories(self, names: Collection[str]) -> Mask:
        """Marks the products whose category or department has one of these names, in any case.

        A text that is no such name is read as a list of names with commas between.
        """
        known = {name.casefold() for name in list(self._codes) if name}
        texts = [name.strip().casefold() for name in names]
        wanted = {part.strip() for text in texts for part in ([text] if text in known else text.split(","))}
        is_wanted = np.zeros(len(self._codes) + 1, np.bool_)
        is_wanted[[code for name, code in list(self._codes.items()) if name and name.casefold() in wanted]] = True
        return np.asarray(is_wanted[self.aisles] | is_wanted[self.departments])

    def mask_of(self, keys: Sequence[int]) -> Mask:
        mask = np.zeros(len(self.offered), np.bool_)
        mask[keys] = True
        return frozen(mask)

    def key_of(self, product_id: str) -> int:
        if product_id not in self.keys:
            raise NotFoundError(f"there is no product {product_id!r}")
        return self.keys[product_id]

    def id_in_cart(self, item: CartItem) -> str:
        """A platform's cart knows its lines by its own ids, and their SKUs may be missing, shared or changed."""
        if item.cart_id is None:
            return item.product_id
        product = self.products[self._keys_by_cart_id.get(item.cart_id, 0)]
        return product.id if product.cart_id == item.cart_id else item.product_id  # It may have another one by now.

    def keys_in(self, texts: Iterable[str]) -> list[int]:
        """Returns the keys of the products that the texts name, and ignores unknown ids.

        A text is read as one id if a product has that id, and otherwise as a list of ids separated by commas.
        """
        ids = []
        for text in texts:
            if text in self.keys:
                ids.append(text)
            else:
                ids.extend(part.strip() for part in text.split(","))
        return [self.keys[product_id] for product_id in ids if product_id in self.keys]

    def _updated_copy(self, column: NDArray[Any], keys: list[int], values: ArrayLike) -> NDArray[Any]:
        column = np.pad(column, (0, len(self.products) - len(column)))
        column[keys] = values
        return frozen(column)


def left_out_ids(catalogue: Catalogue) -> list[str]:
    """The products that a model which is trained now leaves out of the histories."""
    return [one for key in np.flatnonzero(~catalogue.recommendable) if (one := catalogue.products[key].id)]


def left_out_mask(catalogue: Catalogue, ids: Collection[str] | None = None) -> Mask | None:
    """Marks those of the products that are still not recommendable, or is None if none is. The default is all such."""
    keys = [catalogue.keys[one] for one in (left_out_ids(catalogue) if ids is None else ids) if one in catalogue.keys]
    keys = [key for key in keys if not catalogue.recommendable[key]]
    return catalogue.mask_of(keys) if keys else None
