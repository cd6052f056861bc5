"""The products in memory: the edge where outside ids become the engine's integer keys."""

from collections.abc import Iterable

import numpy as np

from buyagain.engine.kernel import Ints, frozen
from buyagain.store.records import Product


class Catalogue:
    """Lists by product key. Keys are dense and start at 1."""

    def __init__(self, products: Iterable[tuple[int, Product]] = ()) -> None:
        self.products = [Product("")]
        self.keys: dict[str, int] = {}
        self._codes: dict[str | None, int] = {None: 0}
        self.aisles = self.departments = np.zeros(1, np.int32)
        self.update(products)

    def update(self, products: Iterable[tuple[int, Product]]) -> None:
        """Takes new and changed products, in order of key."""
        changed = dict(products)
        for key, product in changed.items():
            self.products[key : key + 1] = [product]
            self.keys[product.id] = key
        self.aisles = self._recoded(self.aisles, {key: p.aisle for key, p in changed.items()})
        self.departments = self._recoded(self.departments, {key: p.department for key, p in changed.items()})

    def _recoded(self, codes: Ints, changed: dict[int, str | None]) -> Ints:
        codes = np.pad(codes, (0, len(self.products) - len(codes)))
        codes[list(changed)] = [self._codes.setdefault(name, len(self._codes)) for name in changed.values()]
        return frozen(codes)
