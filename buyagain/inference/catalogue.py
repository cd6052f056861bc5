"""The shop's products in memory. This is where the shop's ids become the engine's integer keys."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from buyagain.bundle.manifest import DataTraits
from buyagain.engine.kernel import Floats, Ints, frozen
from buyagain.engine.reorder.columns import steps_for
from buyagain.engine.reorder.features import ProductTables
from buyagain.errors import NotFoundError
from buyagain.store.records import NO_PRODUCT, Product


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
    )


class Catalogue:
    """`products` and the arrays are indexed by product key. Keys are dense and start at 1.

    An update replaces the arrays and never edits them, so a prediction that is using the old ones is not disturbed.
    """

    def __init__(self, products: Iterable[tuple[int, Product]] = ()) -> None:
        self.products = [NO_PRODUCT]
        self.keys: dict[str, int] = {}
        # A category or department gets the next free code when its name is first looked up.
        self._codes: dict[str | None, int] = defaultdict(count(1).__next__, {None: 0})
        self.aisles: Ints = np.zeros(1, np.int32)
        self.departments: Ints = np.zeros(1, np.int32)
        self.offered: NDArray[np.bool_] = np.zeros(1, np.bool_)  # This means both available and recommendable.
        self.recommendable = self.offered
        self.update(products)

    def update(self, products: Iterable[tuple[int, Product]]) -> None:
        """Applies new, changed and removed products, which must be sorted by key. A removed one has an empty id."""
        changed = dict(products)
        for key, product in changed.items():
            old_ids = self.products[key].ids if key < len(self.products) else []
            for gone in set(old_ids) - set(product.ids):
                self.keys.pop(gone, None)
            self.products[key : key + 1] = [product]  # This replaces the product, or appends it if the key is new.

        keys = list(changed)
        aisles = self.codes(product.category for product in changed.values())
        departments = self.codes(product.department for product in changed.values())
        offered = [product.available and product.recommendable for product in changed.values()]
        recommendable = [product.recommendable for product in changed.values()]
        self.aisles = self._updated_copy(self.aisles, keys, aisles)
        self.departments = self._updated_copy(self.departments, keys, departments)
        self.offered = self._updated_copy(self.offered, keys, offered)
        self.recommendable = self._updated_copy(self.recommendable, keys, recommendable)
        self.keys.update((one, key) for key, product in changed.items() for one in product.ids)

    def codes(self, names: Iterable[str | None]) -> Ints:
        """Returns the integer codes of category or department names. The code of None is 0."""
        return np.array([self._codes[name] for name in names], np.int32)

    def groups(self, inferred: CategoryCodes) -> CategoryCodes:
        """Returns the shop's own aisles and departments, with the inferred ones filling in where a product has none."""
        aisles = np.where(self.aisles > 0, self.aisles, inferred.aisles)
        departments = np.where(self.departments > 0, self.departments, inferred.departments)
        return CategoryCodes(frozen(aisles), frozen(departments))

    def key_of(self, product_id: str) -> int:
        if product_id not in self.keys:
            raise NotFoundError(f"there is no product {product_id!r}")
        return self.keys[product_id]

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
