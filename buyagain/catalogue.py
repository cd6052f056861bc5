"""The products in memory: the edge where outside ids become the engine's integer keys."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from buyagain.bundle.manifest import Traits
from buyagain.engine.features import ProductTables
from buyagain.engine.kernel import Floats, Ints, frozen
from buyagain.errors import NotFoundError
from buyagain.store.records import Product


class Catalogue:
    """Lists by product key. Keys are dense and start at 1. An update replaces the arrays, never edits them."""

    def __init__(self, products: Iterable[tuple[int, Product]] = ()) -> None:
        self.products = [Product("")]
        self.keys: dict[str, int] = {}
        self._codes: dict[str | None, int] = {None: 0}
        self.aisles: Ints = np.zeros(1, np.int32)
        self.departments: Ints = np.zeros(1, np.int32)
        self.offered: NDArray[np.bool_] = np.zeros(1, np.bool_)
        self.update(products)

    def update(self, products: Iterable[tuple[int, Product]]) -> None:
        """Takes new and changed products, in order of key."""
        changed = dict(products)
        for key, product in changed.items():
            self.products[key : key + 1] = [product]
        keys, new = list(changed), changed.values()
        self.aisles = self._with(self.aisles, keys, [self._code(one.category) for one in new])
        self.departments = self._with(self.departments, keys, [self._code(one.department) for one in new])
        self.offered = self._with(self.offered, keys, [one.available and one.recommendable for one in new])
        self.keys.update((product.id, key) for key, product in changed.items())

    def groups(self, traits: Traits) -> tuple[Ints, Ints]:
        """Aisles and departments by key. Where the model was trained without, all products share one."""
        one = frozen(np.zeros_like(self.aisles))
        return self.aisles if traits.categories else one, self.departments if traits.departments else one

    def tables(self, traits: Traits, rows: Ints, statistics: Floats, vectors: Floats) -> ProductTables:
        return ProductTables(rows, *self.groups(traits), statistics, vectors, int(traits.clock), traits.quantities)

    def key_of(self, product_id: str) -> int:
        if product_id not in self.keys:
            raise NotFoundError(f"there is no product {product_id!r}")
        return self.keys[product_id]

    def keys_in(self, texts: Iterable[str]) -> list[int]:
        """Each text is an id or, where no product has that id, ids with commas between. Unknown ids drop out."""
        ids = (one for text in texts for one in ([text] if text in self.keys else map(str.strip, text.split(","))))
        return [self.keys[one] for one in ids if one in self.keys]

    def _code(self, name: str | None) -> int:
        return self._codes.setdefault(name, len(self._codes))

    def _with(self, column: NDArray[Any], keys: list[int], values: list[Any]) -> NDArray[Any]:
        column = np.pad(column, (0, len(self.products) - len(column)))
        column[keys] = values
        return frozen(column)
