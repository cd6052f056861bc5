"""Joins a bundle to a shop's catalogue, and predicts the next basket from a history."""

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
from buyagain.engine.history import SECOND, local_day, time_after_latest_order
from buyagain.engine.kernel import Ints, frozen
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import Clock
from buyagain.engine.reorder.model import NO_PROBABILITIES, Ranking
from buyagain.engine.suggestions.item_graph import Availability
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionRanker
from buyagain.inference.catalogue import Catalogue, CategoryCodes, product_tables
from buyagain.inference.explanations import explain
from buyagain.inference.policy import Policy
from buyagain.inference.substitutes import Substitutes
from buyagain.schemas import BasketOptions, BasketRequest
from buyagain.store.records import Product

Json = dict[str, Any]

_CLOCK_LEEWAY = 60 * SECOND  # A storefront's clock may be ahead of ours, and its latest order must still count.


class PredictionRequest(NamedTuple):
    """The fields of a `BasketRequest`, without the cost of building a pydantic model."""

    user_id: str
    at: datetime | None = None
    exclude: Sequence[str] = ()
    order_id: str | None = None

    @classmethod
    def of(cls, request: BasketRequest) -> "PredictionRequest":
        return cls(request.user_id, request.at, request.exclude, request.order_id)


class Predictor:
    """Responses are plain dicts, since building pydantic models would cost more than the prediction."""

    def __init__(self, bundle: Bundle, catalogue: Catalogue, zone: tzinfo | None) -> None:
        self.bundle, self.catalogue, self.zone = bundle, catalogue, zone
        self.version = bundle.manifest.version
        self._rows = np.zeros(0, np.int32)  # By product key, its row in the bundle's tables.
        # By row, the codes of the aisles and departments that training inferred from the products' names.
        self._inferred_aisles, self._inferred_departments = map(catalogue.codes, bundle.items.inferred)
        self.sync_catalogue()

    def sync_catalogue(self) -> None:
        """Rebuilds everything that depends on the catalogue. Call it after the catalogue has changed."""
        catalogue, manifest, items = self.catalogue, self.bundle.manifest, self.bundle.items
        added_products = catalogue.products[len(self._rows) :]
        # A product that was renamed after training is in the bundle under its former id.
        known = self.bundle.rows
        added_rows = [known.get(product.id) or known.get(product.former_id or "", 0) for product in added_products]
        rows = self._rows = frozen(np.append(self._rows, np.array(added_rows, np.int32)))
        groups = catalogue.groups(CategoryCodes(self._inferred_aisles[rows], self._inferred_departments[rows]))
        self.tables = product_tables(manifest.traits, rows, groups, items.features, manifest.features["reorder"])

        keys_by_row = np.zeros(len(items.product_ids), np.int32)
        keys_by_row[rows[rows > 0]] = np.flatnonzero(rows)
        availability = Availability(frozen(keys_by_row), catalogue.offered)
        self.ranker = SuggestionRanker(*self.bundle.suggestion_forests, self.tables, items.graph, availability)
        self.substitutes = Substitutes(catalogue, items.names, items.neighbours, self.ranker)
        self.policy = Policy(
            catalogue.recommendable, catalogue.offered, self.substitutes, manifest.rule, manifest.always_none
        )

    def apply_changes(self, zone: tzinfo | None, changed: Sequence[tuple[int, Product]]) -> None:
        """Applies the shop's current time zone, and its new and changed products."""
        self.zone = zone
        if changed:
            self.catalogue.update(changed)
            self.sync_catalogue()

    def warm(self) -> None:
        """Loads or compiles every kernel that a response needs, so that the first request is not slow."""
        self.next_basket(PredictionRequest(""), b"", BasketOptions(explain=True, curve=True, include_new=True))
        self.substitutes.most_similar(0, 1)
        # A request with an empty history does not call these three kernels.
        local_day(0, 0)
        renumber(NO_KEYS)
        choose(Ranking(NO_KEYS, NO_PROBABILITIES, 1.0))

    def time_of(self, request: PredictionRequest, history: bytes) -> tuple[int, int]:
        """Returns the time to predict for, and the shop's UTC offset at that time."""
        time, offset = to_engine_time(request.at, self.zone)
        if request.at is None:
            time = time_after_latest_order(history, time, _CLOCK_LEEWAY)
        return time, offset

    def excluded(self, request: PredictionRequest) -> Ints:
        """Returns the keys of the products that the request excludes."""
        return np.array(self.catalogue.keys_in(request.exclude), np.int32) if request.exclude else NO_KEYS

    def rank(self, history: bytes, time: int, offset: int, basket_probabilities: bool = True) -> Ranking:
        """Raises `UnknownProductError` if the history holds a product that the catalogue does not have yet."""
        return self.bundle.model.rank(history, time, offset, self.tables, basket_probabilities)

    def items(self, keys: Ints, **columns: NDArray[Any]) -> list[Json]:
        """Returns a response's items, each with a product's id, its name and its value in each of the columns."""
        products = self.catalogue.products
        items: list[Json] = [{"product_id": products[key].id, "name": products[key].name} for key in keys.tolist()]
        for name, values in columns.items():
            for item, value in zip(items, values.tolist(), strict=True):
                item[name] = value
        return items

    def next_basket(
        self, request: PredictionRequest, history: bytes, options: BasketOptions, ranking: Ranking | None = None
    ) -> Json:
        """Returns a `Basket` as a dict. If another model's `ranking` is given, no baseline overrules it."""
        time, offset = self.time_of(request, history)
        policy = self.policy.without_baselines() if ranking else self.policy
        ranking = ranking or self.rank(history, time, offset, basket_probabilities=not options.none)
        discover = None
        if options.include_new:
            discover = partial(self.ranker.discover, history, time, offset, count=options.top or 0)
        served = policy.basket(ranking, history, time, options, self.excluded(request), discover)
        choice, shown = served.choice, served.keys

        # A substitute takes over the probability, quantity and explanation of the product that it replaces.
        quantities = usual_quantities(history, time, choice.keys)
        items = self.items(shown, probability=choice.probabilities, quantity=quantities)
        if served.replacements:
            for position in np.flatnonzero(shown != choice.keys):
                items[position]["substitute_for"] = self.catalogue.products[choice.keys[position]].id
        if options.include_new:
            bought_before = set(ranking.keys.tolist())
            for item, key in zip(items, shown.tolist(), strict=True):
                item["new"] = key not in bought_before
        if options.explain:
            dated = self.tables.clock != Clock.sequence
            explanations = explain(history, time, offset, choice.keys.tolist(), dated)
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
