"""A bundle joined to a shop's catalogue: histories in, answers in the API's shape out."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.catalogue import Catalogue
from buyagain.clock import to_engine_time
from buyagain.engine.accuracy import among
from buyagain.engine.basket import best_basket
from buyagain.engine.features import ProductTables
from buyagain.engine.kernel import frozen
from buyagain.engine.model import Ranking
from buyagain.explanations import explain
from buyagain.limits import MAX_BASKET
from buyagain.schemas import BasketOptions, BasketRequest

Json = dict[str, Any]


class Question(NamedTuple):
    """A `BasketRequest` that is quick to make."""

    user_id: str
    at: datetime | None = None
    exclude: Sequence[str] = ()
    order_id: str | None = None

    @classmethod
    def of(cls, request: BasketRequest) -> "Question":
        return cls(request.user_id, request.at, request.exclude, request.order_id)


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
        self.next_basket(Question(""), b"", BasketOptions(explain=True))

    def rank(self, history: bytes, time: int, offset: int) -> Ranking:
        """Raises `UnknownProductError` where the history is newer than the catalogue."""
        return self.bundle.model.rank(history, time, offset, self._tables)

    def on_offer(self, ranking: Ranking, exclude: Sequence[str] = ()) -> Ranking:
        kept = self.catalogue.offered[ranking.keys]
        if exclude:
            kept &= ~among(ranking.keys, np.array(self.catalogue.keys_in(exclude), np.int32))
        return Ranking(ranking.keys[kept], ranking.chances[kept], ranking.none_chance)

    def next_basket(self, question: Question, history: bytes, options: BasketOptions) -> Json:
        """A `Basket`."""
        time, offset = to_engine_time(question.at, self.zone)
        keys, chances, none_chance = self.on_offer(self.rank(history, time, offset), question.exclude)
        largest = min(options.top or MAX_BASKET, options.limit or MAX_BASKET)
        smallest = largest if options.top else 0
        size, include_none, expected_f1 = best_basket(chances, none_chance, options.none, smallest, largest)
        products, chosen = self.catalogue.products, keys[:size].tolist()
        items: list[Json] = [
            {"product_id": products[key].id, "name": products[key].name, "probability": chance}
            for key, chance in zip(chosen, chances[:size].tolist(), strict=True)
        ]
        if options.explain:
            for item, facts in zip(items, explain(history, time, offset, chosen), strict=True):
                item["explanation"] = facts
        basket = {
            "user_id": question.user_id,
            "items": items,
            "none_probability": none_chance,
            "include_none": include_none,
            "expected_f1": expected_f1,
            "model_version": self.version,
        }
        if question.order_id is not None:
            basket["order_id"] = question.order_id
        return basket

    def similar(self, product_id: str, limit: int) -> Json:
        """A `SimilarProducts`. It has no items for a product that has sold too little to have a vector."""
        bundle, catalogue = self.bundle, self.catalogue
        row = int(self._rows[catalogue.key_of(product_id)])
        for count in (limit, 5 * limit + 50):  # further only when some of the nearest are not on offer
            items = [
                {
                    "product_id": catalogue.products[key].id,
                    "name": catalogue.products[key].name,
                    "similarity": cosine,
                }
                for other, cosine in bundle.neighbours.nearest(row, count)
                if catalogue.offered[key := catalogue.keys.get(bundle.product_ids[other], 0)]
            ]
            if len(items) >= limit:
                break
        return {"product_id": product_id, "items": items[:limit], "model_version": self.version}
