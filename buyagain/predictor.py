"""A bundle joined to a shop's catalogue: histories in, answers in the API's shape out."""

from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.catalogue import Catalogue
from buyagain.clock import to_engine_time
from buyagain.engine.basket import best_basket
from buyagain.engine.features import ProductTables
from buyagain.engine.kernel import frozen
from buyagain.errors import NotFoundError
from buyagain.limits import MAX_BASKET
from buyagain.schemas import BasketOptions

Json = dict[str, Any]


class Predictor:
    """Answers are plain dicts: building pydantic models would cost more than the prediction."""

    def __init__(self, bundle: Bundle, catalogue: Catalogue, zone: tzinfo) -> None:
        self.bundle, self.catalogue, self.zone = bundle, catalogue, zone
        self.version = bundle.manifest.version
        self._rows = np.zeros(0, np.int32)
        self.catch_up()

    def catch_up(self) -> None:
        """Call after the catalogue has changed."""
        bundle, catalogue = self.bundle, self.catalogue
        added = [bundle.rows.get(product.id, 0) for product in catalogue.products[len(self._rows) :]]
        self._rows = frozen(np.append(self._rows, np.array(added, np.int32)))
        self._tables = ProductTables(
            self._rows, catalogue.aisles, catalogue.departments, bundle.statistics, bundle.vectors
        )

    def warm(self) -> None:
        """Loads or compiles every kernel that an answer needs."""
        self.next_basket("", b"", None, BasketOptions())

    def next_basket(
        self,
        user_id: str,
        history: bytes,
        at: datetime | None,
        options: BasketOptions,
        order_id: str | None = None,
    ) -> Json:
        """A `Basket`. Raises `UnknownProductError` where the history is newer than the catalogue."""
        time, offset = to_engine_time(at, self.zone)
        keys, chances, none_chance = self.bundle.model.rank(history, time, offset, self._tables)
        largest = min(options.top or MAX_BASKET, options.limit or MAX_BASKET)
        smallest = largest if options.top else 0
        size, include_none, expected_f1 = best_basket(chances, none_chance, options.none, smallest, largest)
        products = self.catalogue.products
        basket = {
            "user_id": user_id,
            "items": [
                {"product_id": products[key].id, "name": products[key].name, "probability": chance}
                for key, chance in zip(keys[:size].tolist(), chances[:size].tolist(), strict=True)
            ],
            "none_probability": none_chance,
            "include_none": include_none,
            "expected_f1": expected_f1,
            "model_version": self.version,
        }
        if order_id is not None:
            basket["order_id"] = order_id
        return basket

    def similar(self, product_id: str, limit: int) -> Json:
        """A `SimilarProducts`. It has no items for a product that has sold too little to have a vector."""
        keys, products = self.catalogue.keys, self.catalogue.products
        if product_id not in keys:
            raise NotFoundError(f"there is no product {product_id!r}")
        neighbours = self.bundle.neighbours.nearest(self.bundle.rows.get(product_id, 0), limit)
        items = [
            {"product_id": other, "name": products[keys[other]].name, "similarity": similarity}
            for row, similarity in neighbours
            if (other := self.bundle.product_ids[row]) in keys
        ]
        return {"product_id": product_id, "items": items, "model_version": self.version}
