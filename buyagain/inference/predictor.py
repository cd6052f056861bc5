"""Joins a bundle to a shop's catalogue, and predicts the next basket from a history."""

from collections.abc import Hashable, Sequence
from datetime import datetime, tzinfo
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.bundle.contents import Bundle
from buyagain.clock import to_engine_time
from buyagain.engine.basket.choice import choose
from buyagain.engine.basket.quantities import usual_quantities
from buyagain.engine.history import SECOND, local_day, time_after_latest_order, without_products
from buyagain.engine.kernel import Ints, frozen
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import Clock, Statistic
from buyagain.engine.reorder.model import NO_PROBABILITIES, Ranking
from buyagain.engine.suggestions.item_graph import Availability
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionRanker
from buyagain.inference.catalogue import Catalogue, CategoryCodes, left_out_mask, product_tables
from buyagain.inference.control import control_basket, control_ranking
from buyagain.inference.explanations import explain
from buyagain.inference.policy import Policy
from buyagain.inference.silence import Silence
from buyagain.inference.substitutes import Substitutes
from buyagain.schemas import BasketOptions, BasketRequest, Control, Filters
from buyagain.store.records import Product

Json = dict[str, Any]

_CLOCK_LEEWAY = 60 * SECOND  # A storefront's clock may be ahead of ours, and its latest order must still count.
_MAX_OFFERS = 64
_SELLING_AS_USUAL = {Statistic.product_silence: 0, Statistic.product_trend: 1, Statistic.product_spike: 1}
NO_FILTERS = Filters()


class PredictionRequest(NamedTuple):
    """The fields of a `BasketRequest`, without the cost of building a pydantic model."""

    user_id: str
    at: datetime | None = None
    exclude: Sequence[str] = ()
    order_id: str | None = None
    control: Control | None = None  # What they are shown in the model's place, if an experiment holds them back.

    @classmethod
    def of(cls, request: BasketRequest) -> "PredictionRequest":
        return cls(request.user_id, request.at, request.exclude, request.order_id)


class Offer(NamedTuple):
    """The parts of a predictor that depend on which products may be shown."""

    policy: Policy
    ranker: SuggestionRanker
    substitutes: Substitutes


def as_item(product: Product) -> Json:
    """The fields that a product has wherever it is listed."""
    return {
        "product_id": product.id,
        "name": product.name,
        "price": product.price,
        "url": product.url,
        "image_url": product.image_url,
        "cart_id": product.cart_id,
    }


class Predictor:
    """Responses are plain dicts, since building pydantic models would cost more than the prediction."""

    def __init__(
        self, bundle: Bundle, catalogue: Catalogue, zone: tzinfo | None, silence: Silence | None = None
    ) -> None:
        self.silence = silence or Silence()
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
        self._keys_by_row = frozen(keys_by_row)
        self._left_out = left_out_mask(catalogue, manifest.left_out)
        self._restocked_rows: list[int] = []
        self._apply_silence()

    def set_silence(self, silence: Silence) -> None:
        if silence is not self.silence:
            self.silence = silence
            self._apply_silence()

    def _apply_silence(self) -> None:
        """The model's tables say that a product which has since come back is dead, so they are told otherwise."""
        features = self.bundle.items.features
        rows = self._rows[self.silence.back_since(features.as_of, self.catalogue.in_stock[: len(self._rows)])]
        if (restocked_rows := rows[rows > 0].tolist()) != self._restocked_rows:
            statistics = features.statistics.copy()
            for statistic, value in _SELLING_AS_USUAL.items():
                statistics[restocked_rows, statistic] = value
            self.tables, self._restocked_rows = self.tables._replace(statistics=frozen(statistics)), restocked_rows
        self._offers: dict[Hashable, Offer] = {}

    def offer(self, time: int, filters: Filters = NO_FILTERS, replay: bool = False) -> Offer:
        """What may be shown at that time. Most requests share a few of these, so they are kept."""
        offers = self._offers
        key = self.silence.period_of(time), tuple(filters.category), tuple(filters.only), replay
        if (offer := offers.get(key)) is None:
            if len(offers) >= _MAX_OFFERS:
                offers.clear()
            offer = offers[key] = self._make_offer(time, filters, replay)
        return offer

    def _make_offer(self, time: int, filters: Filters, replay: bool) -> Offer:
        catalogue, manifest, items = self.catalogue, self.bundle.manifest, self.bundle.items
        recommendable = catalogue.recommendable
        offered = recommendable if replay else catalogue.offered  # What is out of stock today may not have been then.
        if (wanted := catalogue.matching(filters)) is not None:
            recommendable, offered = frozen(recommendable & wanted), frozen(offered & wanted)
        replaceable = recommendable & ~offered
        # Where the shop itself says that a product is in stock, its silence does not count.
        offered = frozen(self.silence.selling(offered, time) | (offered & catalogue.in_stock))
        availability = Availability(self._keys_by_row, offered)
        ranker = SuggestionRanker(*self.bundle.suggestion_forests, self.tables, items.graph, availability)
        substitutes = Substitutes(catalogue, items.names, items.neighbours, ranker)
        policy = Policy(recommendable, offered, replaceable, substitutes, manifest.rule, manifest.always_none)
        return Offer(policy, ranker, substitutes)

    def goods_in(self, history: bytes) -> bytes:
        """Returns the history as the model reads it: without what training left out, such as postage."""
        return history if self._left_out is None else without_products(history, self._left_out)

    def is_left_out(self, key: int) -> bool:
        return self._left_out is not None and bool(self._left_out[key])

    def apply_changes(self, zone: tzinfo | None, changed: Sequence[tuple[int, Product]]) -> None:
        """Applies the shop's current time zone, and its new and changed products."""
        self.zone = zone
        if changed:
            self.catalogue.update(changed)
            self.sync_catalogue()

    def warm(self) -> None:
        """Loads or compiles every kernel that a response needs, so that the first request is not slow."""
        self.next_basket(PredictionRequest(""), b"", BasketOptions(explain=True, curve=True, include_new=True))
        self.next_basket(PredictionRequest("", control="most-bought"), b"", BasketOptions())
        self.offer(0).substitutes.most_similar(0, 1)
        without_products(b"", self.catalogue.offered)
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
        """Takes what `goods_in` returns. Raises `UnknownProductError` for a product that the catalogue lacks so far."""
        return self.bundle.model.rank(history, time, offset, self.tables, basket_probabilities)

    def items(self, keys: Ints, **columns: NDArray[Any]) -> list[Json]:
        """Returns a response's items, each with a product's own fields and its value in each of the columns."""
        products = self.catalogue.products
        items = [as_item(products[key]) for key in keys.tolist()]
        for name, values in columns.items():
            for item, value in zip(items, values.tolist(), strict=True):
                item[name] = value
        return items

    def next_basket(
        self, request: PredictionRequest, history: bytes, options: BasketOptions, ranking: Ranking | None = None
    ) -> Json:
        """Returns a `Basket` as a dict. If another model's `ranking` is given, no baseline overrules it."""
        time, offset = self.time_of(request, history)
        goods, offer = self.goods_in(history), self.offer(time, options, options.replay)
        if request.control and not options.replay:
            ranking, usual_size = control_ranking(request.control, offer.policy, goods, time, self.excluded(request))
            served = control_basket(ranking, usual_size, options)
        else:
            policy = offer.policy.without_baselines() if ranking else offer.policy
            ranking = ranking or self.rank(goods, time, offset, basket_probabilities=not options.none)
            discover = None
            if options.include_new:
                discover = partial(offer.ranker.discover, goods, time, offset, count=options.top or 0)
            served = policy.basket(ranking, goods, time, options, self.excluded(request), discover)
        choice, shown = served.choice, served.keys

        quantities = usual_quantities(history, time, shown, self.tables)
        items = self.items(shown, probability=choice.probabilities, quantity=quantities)
        if options.include_new:
            bought_before = set(ranking.keys.tolist())
            for item, key in zip(items, shown.tolist(), strict=True):
                item["new"] = key not in bought_before
        if options.explain:
            dated = self.tables.clock != Clock.sequence
            for item, explanation in zip(items, explain(history, time, offset, shown.tolist(), dated), strict=True):
                item["explanation"] = explanation
        # A substitute takes over the place and the probability of the product that it replaces, and nothing else.
        for position in np.flatnonzero(shown != choice.keys) if served.replacements else ():
            missing = self.catalogue.products[choice.keys[position]]
            items[position]["substitute_for"] = missing.id
            if options.explain:
                explanation = items[position]["explanation"]
                explanation["text"] = (
                    f"in place of {missing.name or missing.id}, which is unavailable; {explanation['text']}"
                )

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
