"""A bundle joined to a shop's catalogue: histories in, baskets in the API's shape out."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.bundle.contents import Bundle
from buyagain.clock import to_engine_time
from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES, BaselineRanking
from buyagain.engine.basket.choice import Choice, among, choose, choose_as_served
from buyagain.engine.basket.quantities import usual_quantities
from buyagain.engine.history import SECOND, just_after, local_day, unpack
from buyagain.engine.kernel import Ints, frozen
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.columns import Clock
from buyagain.engine.reorder.model import NO_PROBABILITIES, Ranking
from buyagain.engine.suggestions.item_graph import Availability
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionRanker, old_and_new, whole_basket
from buyagain.inference.catalogue import Catalogue, Groups, product_tables
from buyagain.inference.explanations import explain
from buyagain.inference.substitutes import Substitutes
from buyagain.schemas import BasketOptions, BasketRequest
from buyagain.store.records import Product

Json = dict[str, Any]

_CLOCK_LEEWAY = 60 * SECOND  # a storefront's clock may be ahead of ours, and its latest order must still count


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
        rows = self._rows = frozen(np.append(self._rows, np.array(added, np.int32)))
        groups, manifest = catalogue.groups(Groups(*(codes[rows] for codes in self._guessed))), bundle.manifest
        self.tables = product_tables(manifest.traits, rows, groups, bundle.facts, manifest.features["reorder"])
        keys = np.zeros(len(bundle.product_ids), np.int32)
        keys[rows[rows > 0]] = np.flatnonzero(rows)
        self.ranker = SuggestionRanker(
            *bundle.suggestion_forests, self.tables, bundle.graph, Availability(frozen(keys), catalogue.offered)
        )
        self.substitutes = Substitutes(catalogue, bundle.names, bundle.neighbours, self.ranker)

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
        local_day(0, 0)  # for explanations
        renumber(NO_KEYS)  # for the rules
        choose(Ranking(NO_KEYS, NO_PROBABILITIES, 1.0))

    def time_of(self, request: PredictionRequest, history: bytes) -> tuple[int, int]:
        time, offset = to_engine_time(request.at, self.zone)
        return just_after(history, time, _CLOCK_LEEWAY) if request.at is None else time, offset

    def excluded(self, request: PredictionRequest) -> Ints:
        return np.array(self.catalogue.keys_in(request.exclude), np.int32) if request.exclude else NO_KEYS

    def rank(self, history: bytes, time: int, offset: int, basket_probabilities: bool = True) -> Ranking:
        """Raises `UnknownProductError` where the history is newer than the catalogue."""
        return self.bundle.model.rank(history, time, offset, self.tables, basket_probabilities)

    def on_offer(self, ranking: Ranking) -> Ranking:
        return ranking.only(self.catalogue.offered[ranking.keys])

    def baseline(self, history: bytes, time: int) -> BaselineRanking | None:
        """Of the rule that chooses the default basket, if one does and there is a history."""
        rule = self.bundle.manifest.rule
        return BASELINES[rule](past) if rule and len((past := unpack(history, time)).times) else None

    def items(self, keys: Ints, **columns: NDArray[Any]) -> list[Json]:
        products = self.catalogue.products
        items: list[Json] = [{"product_id": products[key].id, "name": products[key].name} for key in keys.tolist()]
        for name, values in columns.items():
            for item, value in zip(items, values.tolist(), strict=True):
                item[name] = value
        return items

    def next_basket(
        self, request: PredictionRequest, history: bytes, options: BasketOptions, ranking: Ranking | None = None
    ) -> Json:
        """A `Basket`, by the served model; or from another model's ranking, which no rule overrules."""
        (time, offset), excluded = self.time_of(request, history), self.excluded(request)
        served = ranking is None
        ranking = ranking or self.rank(history, time, offset, not options.none)
        wanted, replacements = ranking.only(~among(ranking.keys, excluded)) if len(excluded) else ranking, {}
        if np.count_nonzero(offered := self.catalogue.offered.take(wanted.keys)) < len(offered):
            if options.substitutes and not options.none:
                replacements = self._replacements(wanted, excluded, history, time)
            swapped = [np.array(list(keys), np.int32) for keys in (replacements, replacements.values())]
            wanted = wanted.only((offered | among(wanted.keys, swapped[0])) & ~among(wanted.keys, swapped[1]))
        if options.include_new:
            unwanted = np.array([*excluded, *replacements.values()], np.int32)
            new = self.ranker.discover(history, time, offset, unwanted, options.top or 0)
            rule, choice = None, whole_basket(old_and_new(wanted, new), options.top, options.limit)
        elif served:
            rule, choice = self._choose(wanted, history, time, options)
        else:
            rule, choice = None, choose(wanted, options.none, options.top, options.limit)
        basket = {
            "user_id": request.user_id,
            "items": self._basket_items(choice, replacements, ranking, (history, time, offset), options),
            "none_probability": ranking.none_probability,
            "include_none": choice.include_none,
            "expected_f1": choice.expected_f1,
            "model_version": self.version,
        }
        if options.curve:
            basket["curve"] = choice.curve().tolist()
        if rule:
            basket["rule"] = rule
        if request.order_id is not None:
            basket["order_id"] = request.order_id
        return basket

    def _choose(self, ranking: Ranking, history: bytes, time: int, options: BasketOptions) -> tuple[str | None, Choice]:
        """Also gives the name of the rule that chose, if one did."""
        if options.top:
            return None, choose(ranking, options.none, options.top, options.limit)
        manifest, baseline = self.bundle.manifest, None if options.none else self.baseline(history, time)
        rule = manifest.rule if baseline else ALWAYS_NONE if options.none and manifest.always_none else None
        return rule, choose_as_served(
            ranking, options.none, baseline.basket if baseline else None, manifest.always_none, options.limit
        )

    def _replacements(self, ranking: Ranking, excluded: Ints, history: bytes, time: int) -> dict[int, int]:
        """For the usual products that are unavailable: those that would have been in the default basket."""
        recommendable = ranking.only(self.catalogue.recommendable[ranking.keys])
        if self.catalogue.offered[recommendable.keys].all():
            return {}
        usual = self._choose(recommendable, history, time, BasketOptions())[1].keys
        missing = usual[~self.catalogue.offered[usual]]
        # A product that is likelier than a missing one keeps its own place.
        likelier = ranking.keys[
            ranking.probabilities > ranking.probabilities[among(ranking.keys, missing)].min(initial=1)
        ]
        return self.substitutes.replacements(
            missing.tolist(), np.concatenate([usual, likelier, excluded]).tolist(), ranking.keys
        )

    def _basket_items(
        self,
        choice: Choice,
        replacements: dict[int, int],
        ranking: Ranking,
        moment: tuple[bytes, int, int],
        options: BasketOptions,
    ) -> list[Json]:
        """A substitute takes over the chance, quantity and explanation of the product that it stands in for."""
        keys = choice.keys
        shown = np.array([replacements.get(key, key) for key in keys.tolist()], np.int32) if replacements else keys
        items = self.items(shown, probability=choice.probabilities, quantity=usual_quantities(*moment[:2], keys))
        if replacements:
            for place in np.flatnonzero(shown != keys):
                items[place]["substitute_for"] = self.catalogue.products[keys[place]].id
        if options.include_new:
            old = set(ranking.keys.tolist())
            for item, key in zip(items, shown.tolist(), strict=True):
                item["new"] = key not in old
        if options.explain:
            facts = explain(*moment, keys.tolist(), self.tables.clock != Clock.sequence)
            for item, own in zip(items, facts, strict=True):
                item["explanation"] = own
        return items
