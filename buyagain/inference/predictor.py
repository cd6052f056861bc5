"""A bundle joined to a shop's catalogue: histories in, baskets in the API's shape out."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.bundle.contents import Bundle
from buyagain.clock import to_engine_time
from buyagain.engine.basket.choice import choose
from buyagain.engine.basket.quantities import usual_quantities
from buyagain.engine.history import SECOND, just_after, local_day
from buyagain.engine.kernel import Ints, frozen
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import Clock
from buyagain.engine.reorder.model import NO_PROBABILITIES, Ranking
from buyagain.engine.suggestions.item_graph import Availability
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionRanker
from buyagain.inference.catalogue import Catalogue, Groups, product_tables
from buyagain.inference.explanations import explain
from buyagain.inference.policy import Policy
from buyagain.inference.substitutes import Substitutes
from buyagain.schemas import BasketOptions, BasketRequest
from buyagain.store.records import Product

Json = dict[str, Any]

_CLOCK_LEEWAY = 60 * SECOND  # A storefront's clock may be ahead of ours, and its latest order must still count.


class PredictionRequest(NamedTuple):
    """A `BasketRequest` that is quick to make."""

    user_id: str
    at: datetime | None = None
    exclude: Sequence[str] = ()
    order_id: str | None = None

    @classmethod
    def of(cls, request: BasketRequest) -> "PredictionRequest":
        return cls(request.user_id, request.at, request.exclude, request.order_id)


class Predictor:
    """Answers are plain dicts, since building pydantic models would cost more than the prediction."""

    def __init__(self, bundle: Bundle, catalogue: Catalogue, zone: tzinfo | None) -> None:
        self.bundle, self.catalogue, self.zone = bundle, catalogue, zone
        self.version = bundle.manifest.version
        self._rows = np.zeros(0, np.int32)  # By product key, its row in the bundle's tables.
        self._inferred = [catalogue.codes(names) for names in bundle.items.inferred]
        self.catch_up()

    def catch_up(self) -> None:
        """Call after the catalogue has changed."""
        catalogue, manifest, items = self.catalogue, self.bundle.manifest, self.bundle.items
        added = [self.bundle.rows.get(product.id, 0) for product in catalogue.products[len(self._rows) :]]
        rows = self._rows = frozen(np.append(self._rows, np.array(added, np.int32)))
        groups = catalogue.groups(Groups(*(codes[rows] for codes in self._inferred)))
        self.tables = product_tables(manifest.traits, rows, groups, items.features, manifest.features["reorder"])
        keys_by_row = np.zeros(len(items.product_ids), np.int32)
        keys_by_row[rows[rows > 0]] = np.flatnonzero(rows)
        availability = Availability(frozen(keys_by_row), catalogue.offered)
        self.ranker = SuggestionRanker(*self.bundle.suggestion_forests, self.tables, items.graph, availability)
        self.substitutes = Substitutes(catalogue, items.names, items.neighbours, self.ranker)
        rules = manifest.rule, manifest.always_none
        self.policy = Policy(catalogue.recommendable, catalogue.offered, self.substitutes, *rules)

    def follow(self, zone: tzinfo | None, changed: Sequence[tuple[int, Product]]) -> None:
        """Takes the shop's zone, and its new and changed products."""
        self.zone = zone
        if changed:
            self.catalogue.update(changed)
            self.catch_up()

    def warm(self) -> None:
        """Loads or compiles every kernel that an answer needs."""
        self.next_basket(PredictionRequest(""), b"", BasketOptions(explain=True, curve=True, include_new=True))
        self.substitutes.most_similar(0, 1)
        # An empty history does not reach these three.
        local_day(0, 0)
        renumber(NO_KEYS)
        choose(Ranking(NO_KEYS, NO_PROBABILITIES, 1.0))

    def time_of(self, request: PredictionRequest, history: bytes) -> tuple[int, int]:
        """The time to predict for, and the shop's UTC offset then."""
        time, offset = to_engine_time(request.at, self.zone)
        if request.at is None:
            time = just_after(history, time, _CLOCK_LEEWAY)
        return time, offset

    def excluded(self, request: PredictionRequest) -> Ints:
        return np.array(self.catalogue.keys_in(request.exclude), np.int32) if request.exclude else NO_KEYS

    def rank(self, history: bytes, time: int, offset: int, basket_probabilities: bool = True) -> Ranking:
        """Raises `UnknownProductError` where the history is newer than the catalogue."""
        return self.bundle.model.rank(history, time, offset, self.tables, basket_probabilities)

    def items(self, keys: Ints, **columns: NDArray[Any]) -> list[Json]:
        """An answer's items: each product's id and name, and its value in each of the columns."""
        products = self.catalogue.products
        items: list[Json] = [{"product_id": products[key].id, "name": products[key].name} for key in keys.tolist()]
        for name, values in columns.items():
            for item, value in zip(items, values.tolist(), strict=True):
                item[name] = value
        return items

    def next_basket(
        self, request: PredictionRequest, history: bytes, options: BasketOptions, ranking: Ranking | None = None
    ) -> Json:
        """A `Basket` from the served model, or from another model's `ranking`, which no simple rule overrules."""
        time, offset = self.time_of(request, history)
        policy = self.policy.without_rules() if ranking else self.policy
        ranking = ranking or self.rank(history, time, offset, not options.none)
        discover = (
            partial(self.ranker.discover, history, time, offset, count=options.top or 0)
            if options.include_new
            else None
        )
        served = policy.basket(ranking, history, time, options, self.excluded(request), discover)
        choice, shown = served.choice, served.keys

        # A substitute takes over the probability, quantity and explanation of the product that it replaces.
        items = self.items(
            shown, probability=choice.probabilities, quantity=usual_quantities(history, time, choice.keys)
        )
        if served.replacements:
            for place in np.flatnonzero(shown != choice.keys):
                items[place]["substitute_for"] = self.catalogue.products[choice.keys[place]].id
        if options.include_new:
            bought_before = set(ranking.keys.tolist())
            for item, key in zip(items, shown.tolist(), strict=True):
                item["new"] = key not in bought_before
        if options.explain:
            explanations = explain(history, time, offset, choice.keys.tolist(), self.tables.clock != Clock.sequence)
            for item, explanation in zip(items, explanations, strict=True):
                item["explanation"] = explanation

        basket = {
            "user_id": request.user_id,
            "items": items,
            "none_probability": ranking.none_probability,
            "include_none": choice.include_none,
            "expected_f1": choice.expected_f1,
            "model_version": self.version,
        }
        if options.curve:
            basket["curve"] = choice.curve().tolist()
        if served.rule:
            basket["rule"] = served.rule
        if request.order_id is not None:
            basket["order_id"] = request.order_id
        return basket
