"""A bundle joined to a shop's catalogue: histories in, answers in the API's shape out."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.catalogue import Catalogue, Groups, product_tables
from buyagain.clock import to_engine_time
from buyagain.engine.choice import Choice, among, choose, choose_by_rule, choose_none
from buyagain.engine.columns import Clock
from buyagain.engine.history import SECOND, just_after, unpack
from buyagain.engine.kernel import frozen
from buyagain.engine.model import Ranking
from buyagain.engine.numbering import renumber
from buyagain.engine.quantities import usual_quantities
from buyagain.engine.rules import ALWAYS_NONE, RULES, Picks
from buyagain.explanations import explain
from buyagain.schemas import BasketOptions, BasketRequest

Json = dict[str, Any]

_CLOCK_LEEWAY = 60 * SECOND  # a storefront's clock may be ahead of ours, and its latest order must still count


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

    def __init__(self, bundle: Bundle, catalogue: Catalogue, zone: tzinfo | None) -> None:
        self.bundle, self.catalogue, self.zone = bundle, catalogue, zone
        self.version = bundle.manifest.version
        self._rows, self._guessed = np.zeros(0, np.int32), [catalogue.codes(names) for names in bundle.guessed]
        self.catch_up()

    def catch_up(self) -> None:
        """Call after the catalogue has changed."""
        bundle, catalogue = self.bundle, self.catalogue
        added = [bundle.rows.get(product.id, 0) for product in catalogue.products[len(self._rows) :]]
        self._rows = frozen(np.append(self._rows, np.array(added, np.int32)))
        groups, manifest = catalogue.groups(Groups(*(codes[self._rows] for codes in self._guessed))), bundle.manifest
        self.tables = product_tables(manifest.traits, self._rows, groups, bundle.facts, manifest.features["reorder"])

    def warm(self) -> None:
        """Loads or compiles every kernel that an answer needs."""
        self.next_basket(Question(""), b"", BasketOptions(explain=True))
        renumber(np.zeros(0, np.int32))  # for the rules

    def rank(self, history: bytes, time: int, offset: int) -> Ranking:
        """Raises `UnknownProductError` where the history is newer than the catalogue."""
        return self.bundle.model.rank(history, time, offset, self.tables)

    def on_offer(self, ranking: Ranking, exclude: Sequence[str] = ()) -> Ranking:
        kept = self.catalogue.offered[ranking.keys]
        if exclude:
            kept &= ~among(ranking.keys, np.array(self.catalogue.keys_in(exclude), np.int32))
        return ranking.only(kept)

    def picks(self, history: bytes, time: int) -> Picks | None:
        """Of the rule that chooses the default basket, if one does and there is a history."""
        rule = self.bundle.manifest.rule
        return RULES[rule](past) if rule and len((past := unpack(history, time)).times) else None

    def _choose(self, ranking: Ranking, history: bytes, time: int, options: BasketOptions) -> tuple[str | None, Choice]:
        """Also gives the name of the rule that chose, if one did."""
        manifest = self.bundle.manifest
        if not options.top and options.none and manifest.always_none:
            return ALWAYS_NONE, choose_none(ranking)
        if not options.top and not options.none and (picks := self.picks(history, time)):
            return manifest.rule, choose_by_rule(ranking, picks.basket, options.limit)
        return None, choose(ranking, options.none, options.top, options.limit)

    def time_of(self, question: Question, history: bytes) -> tuple[int, int]:
        time, offset = to_engine_time(question.at, self.zone)
        return just_after(history, time, _CLOCK_LEEWAY) if question.at is None else time, offset

    def next_basket(
        self, question: Question, history: bytes, options: BasketOptions, ranking: Ranking | None = None
    ) -> Json:
        """A `Basket`, from the served model's ranking unless another is given."""
        time, offset = self.time_of(question, history)
        ranking = self.on_offer(ranking or self.rank(history, time, offset), question.exclude)
        rule, (keys, chances, include_none, expected_f1) = self._choose(ranking, history, time, options)
        products, chosen, quantities = self.catalogue.products, keys.tolist(), usual_quantities(history, time, keys)
        items: list[Json] = [
            {"product_id": products[key].id, "name": products[key].name, "probability": chance, "quantity": quantity}
            for key, chance, quantity in zip(chosen, chances.tolist(), quantities.tolist(), strict=True)
        ]
        if options.explain:
            dated = self.tables.clock != Clock.sequence
            for item, facts in zip(items, explain(history, time, offset, chosen, dated), strict=True):
                item["explanation"] = facts
        basket = {
            "user_id": question.user_id,
            "items": items,
            "none_probability": ranking.none_chance,
            "include_none": include_none,
            "expected_f1": expected_f1,
            "model_version": self.version,
        }
        if rule:
            basket["rule"] = rule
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
