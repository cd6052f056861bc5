"""The products in memory: the edge where outside ids become the engine's integer keys."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from buyagain.bundle.manifest import Traits
from buyagain.engine.kernel import Floats, Ints, frozen
from buyagain.engine.reorder.columns import steps_for
from buyagain.engine.reorder.features import ProductTables
from buyagain.errors import NotFoundError
from buyagain.store.records import NO_PRODUCT, Product


class Groups(NamedTuple):
    """Codes by product key; 0 for none."""

    aisles: Ints
    departments: Ints


class ItemFeatures(NamedTuple):
    """What training learned of each product, by row. Row 0 holds the defaults."""

    statistics: Floats
    vectors: Floats
    substitutes: Ints
    as_of: int


def product_tables(
    traits: Traits, rows: Ints, groups: Groups, facts: ItemFeatures, columns: Collection[str]
) -> ProductTables:
    """Where the model was trained without categories or departments, all products share one."""
    one = frozen(np.zeros_like(rows))
    aisles, departments = groups.aisles if traits.categories else one, groups.departments if traits.departments else one
    return ProductTables(rows, aisles, departments, *facts, int(traits.clock), traits.quantities, steps_for(columns))


class Catalogue:
    """Lists by product key. Keys are dense and start at 1. An update replaces the arrays, never edits them."""

    def __init__(self, products: Iterable[tuple[int, Product]] = ()) -> None:
        self.products = [NO_PRODUCT]
        self.keys: dict[str, int] = {}
        self._codes: dict[str | None, int] = defaultdict(count(1).__next__, {None: 0})
        self.aisles: Ints = np.zeros(1, np.int32)
        self.departments: Ints = np.zeros(1, np.int32)
        self.offered: NDArray[np.bool_] = np.zeros(1, np.bool_)
        self.recommendable = self.offered
        self.update(products)

    def update(self, products: Iterable[tuple[int, Product]]) -> None:
        """Takes new, changed and removed products, in order of key."""
        changed = dict(products)
        for key, product in changed.items():
            for gone in set(self.products[key].ids) - set(product.ids) if key < len(self.products) else ():
                self.keys.pop(gone, None)
            self.products[key : key + 1] = [product]
        keys, new = list(changed), changed.values()
        self.aisles = self._with(self.aisles, keys, self.codes(one.category for one in new))
        self.departments = self._with(self.departments, keys, self.codes(one.department for one in new))
        self.offered = self._with(self.offered, keys, [one.available and one.recommendable for one in new])
        self.recommendable = self._with(self.recommendable, keys, [one.recommendable for one in new])
        self.keys.update((one, key) for key, product in changed.items() for one in product.ids)

    def codes(self, names: Iterable[str | None]) -> Ints:
        """Of categories or departments. None is 0."""
        return np.array([self._codes[name] for name in names], np.int32)

    def groups(self, guessed: Groups) -> Groups:
        """The shop's own, and where a product has none, the guess."""
        own = self.aisles, self.departments
        return Groups(*(frozen(np.where(one > 0, one, guess)) for one, guess in zip(own, guessed, strict=True)))

    def key_of(self, product_id: str) -> int:
        if product_id not in self.keys:
            raise NotFoundError(f"there is no product {product_id!r}")
        return self.keys[product_id]

    def keys_in(self, texts: Iterable[str]) -> list[int]:
        """Each text is an id or, where no product has that id, ids with commas between. Unknown ids drop out."""
        ids = (one for text in texts for one in ([text] if text in self.keys else map(str.strip, text.split(","))))
        return [self.keys[one] for one in ids if one in self.keys]

    def _with(self, column: NDArray[Any], keys: list[int], values: ArrayLike) -> NDArray[Any]:
        column = np.pad(column, (0, len(self.products) - len(column)))
        column[keys] = values
        return frozen(column)
