"""Scores a model beside the baselines on the test orders. Every basket goes through the serving policy."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.bundle.manifest import DataTraits, Split
from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES
from buyagain.engine.basket.choice import among
from buyagain.engine.basket.metrics import OrderScores, Prediction, score_order
from buyagain.engine.history import Orders, unpack
from buyagain.engine.kernel import Doubles, Ints, Mask
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain.engine.reorder.model import Model, Ranking
from buyagain.engine.suggestions.ranker import NO_KEYS
from buyagain.inference.catalogue import product_tables
from buyagain.inference.policy import Policy
from buyagain.inference.substitutes import Substitutes
from buyagain_training.data.candidates import CandidateBatch, WindowTargets, map_batches, query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import Window, select_test_window
from buyagain_training.evaluation.aggregate import (
    THRESHOLDS,
    Sample,
    Scores,
    f1_by_threshold,
    means_and_deltas,
    metrics_of,
)
from buyagain_training.evaluation.calibration import Calibration, CalibrationReport
from buyagain_training.evaluation.due import DueScores, score_bundle
from buyagain_training.evaluation.suggestions import SuggestionEvaluator, TaskScores
from buyagain_training.item_features.snapshots import item_snapshots
from buyagain_training.item_features.tables import ItemRelations, identity_rows, item_features
from buyagain_training.models.ensemble.teacher import Ensemble, has_ensemble
from buyagain_training.models.suggestions import suggestion_window
from buyagain_training.runtime.extras import missing_extra
from buyagain_training.runtime.progress import step

MODEL = "buyagain"  # This method is what is served.
ENSEMBLE = "ensemble"
MODEL_ALONE = "model alone"  # This is scored too where a baseline is served in the model's place.
EVALUATION_FILE = "evaluation.json"

_BAND_STARTS = (1, 2, 3, 5, 10, 20, 50)  # F1 is also given by the number of earlier orders, in these bands.
_MIN_ORDERS_IN_BAND = 10

# Any other way to predict. It takes an order's position in the dataset, and must read only what came before it.
OtherMethod = Callable[[int], Prediction]


class EvaluatedModel(NamedTuple):
    """A model, with the parts of its manifest that decide what is served."""

    model: Model
    traits: DataTraits
    rule: str | None = None
    always_none: bool = False

    @classmethod
    def of(cls, bundle: Bundle) -> "EvaluatedModel":
        return cls(bundle.model, bundle.manifest.traits, bundle.manifest.rule, bundle.manifest.always_none)

    @classmethod
    def held_out(cls, bundle: Bundle) -> "EvaluatedModel":
        """Returns the bundle's model as it was before any refit, so that its own test orders can score it."""
        return cls.of(bundle)._replace(model=bundle.held_out_model())


@dataclass
class Evaluation:
    split: Split
    orders: int
    orders_with_a_reorder: int
    k: int
    rule: str | None  # The baseline that chooses the default basket in the model's place, if any.
    always_none: bool  # Whether None alone is served where None is an item.
    scores: dict[str, Scores]  # By method.
    calibration: dict[str, CalibrationReport]
    by_history: dict[str, dict[str, Scores]]  # F1 by the number of earlier orders, and then by method.
    by_threshold: list[tuple[float, float]]  # F1 where a fixed threshold sizes the model's basket.
    suggestions: dict[str, TaskScores] = field(default_factory=dict)  # By task.
    due: DueScores | None = None  # Of who will order, where the orders have real dates.

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"split": self.split.model_dump(mode="json")}


def evaluate_bundle(dataset: Dataset, bundle: Bundle, k: int = 10) -> Evaluation:
    """The bundle's tables and served forests have seen the test orders, so those from before the split are scored."""
    split = bundle.manifest.split
    test = select_test_window(dataset, split)
    (snapshot,), _ = item_snapshots(dataset, [test.known], relations_only=[])
    models = {MODEL: EvaluatedModel.held_out(bundle)}
    evaluation = evaluate(dataset, split, test, snapshot.relations, models, _usable_ensemble(dataset, bundle), k)

    window = suggestion_window(dataset, test, snapshot, bundle.manifest.features["reorder"], bundle.suggestion_forests)
    substitutes = Substitutes(dataset.catalogue, dataset.texts.names, snapshot.neighbours, window.ranker)
    evaluator = SuggestionEvaluator(dataset, test.known, window, models[MODEL].model, substitutes, k)
    evaluation.suggestions, evaluation.calibration["discovery model"] = evaluator.scores()
    evaluation.due = score_bundle(dataset, bundle)
    return evaluation


def _usable_ensemble(dataset: Dataset, bundle: Bundle) -> Ensemble | None:
    """The network knows products by their rows, which are their keys only in the database that it was trained on."""
    product_ids = bundle.items.product_ids
    same_rows = [product.id for product in dataset.catalogue.products[: len(product_ids)]] == product_ids
    if has_ensemble(bundle) and same_rows and not missing_extra("torch"):
        return Ensemble.load(bundle)
    return None


def evaluate(
    dataset: Dataset,
    split: Split,
    test: Window,
    relations: ItemRelations,
    models: dict[str, EvaluatedModel],
    ensemble: Ensemble | None = None,
    k: int = 10,
    others: Mapping[str, OtherMethod] | None = None,
) -> Evaluation:
    """`models` must hold one named `MODEL`. A method's `_lead` is that model's score minus its own."""
    served = models[MODEL]
    if served.rule or served.always_none:
        models = models | {MODEL_ALONE: EvaluatedModel(served.model, served.traits)}
    with step("Held-out orders", len(test.targets)) as advance:
        scorer = _OrderScorer(dataset, test, relations, models, others or {}, k)
        for order in test.targets.tolist():
            scorer.add(order)
            advance(1)
        if ensemble and len(test.targets):
            scorer.add_ensemble(ensemble)
    customers = dataset.customers[test.targets]
    metrics = {name: metrics_of(scores, scorer.any_reorder, customers) for name, scores in scorer.scores.items()}
    mean_f1s = np.mean(scorer.f1_by_threshold, axis=0).tolist() if scorer.f1_by_threshold else []
    return Evaluation(
        split=split,
        orders=len(test.targets),
        orders_with_a_reorder=sum(scorer.any_reorder),
        k=k,
        rule=served.rule,
        always_none=served.always_none,
        scores={
            name: means_and_deltas(samples, first=metrics[MODEL], second=samples) for name, samples in metrics.items()
        },
        calibration={name: calibration.report() for name, calibration in scorer.calibration.items()},
        by_history=_by_history(scorer.earlier_orders, metrics),
        by_threshold=list(zip(THRESHOLDS.tolist(), mean_f1s, strict=False)),
    )


class _OrderScorer:
    """Gathers every method's scores, an order at a time."""

    def __init__(
        self,
        dataset: Dataset,
        test: Window,
        relations: ItemRelations,
        models: dict[str, EvaluatedModel],
        others: Mapping[str, OtherMethod],
        k: int,
    ) -> None:
        self._dataset, self._test, self._models, self._others, self._k = dataset, test, models, others, k
        features, rows = item_features(dataset, test.known, relations), identity_rows(dataset)
        self._tables = {
            name: product_tables(evaluated.traits, rows, dataset.groups, features, REORDER_NAMES)
            for name, evaluated in models.items()
        }
        self._policy = Policy.for_past_orders(dataset.catalogue.recommendable)
        self.scores: dict[str, list[OrderScores]] = defaultdict(list)
        self.calibration: dict[str, Calibration] = defaultdict(Calibration)
        self.any_reorder: list[bool] = []
        # These two are only for the orders that hold a reorder.
        self.earlier_orders: list[int] = []
        self.f1_by_threshold: list[Doubles] = []

    def add(self, order: int) -> None:
        history, at, offset, _ = query_for(self._dataset, order, self._tables[MODEL])
        past, bought = unpack(history, at), self._dataset.products_of(order)
        rankings, predictions, policy_then = {}, {}, self._policy_at(at)
        for name, evaluated in self._models.items():
            rankings[name] = evaluated.model.rank(history, at, offset, self._tables[name])
            policy = policy_then._replace(rule=evaluated.rule, always_none=evaluated.always_none)
            predictions[name] = policy.prediction(rankings[name], history, at)
        for name in BASELINES:
            baseline = self._policy.baseline(name, past)
            predictions[name] = Prediction(baseline.basket, baseline.basket, False, baseline.ranked)
        predictions[ALWAYS_NONE] = Prediction(NO_KEYS, NO_KEYS, True, NO_KEYS)
        predictions |= {name: method(order) for name, method in self._others.items()}

        ranking = rankings[MODEL].only(self._policy.offered[rankings[MODEL].keys])
        was_bought = among(ranking.keys, bought)
        for name, prediction in predictions.items():
            self.scores[name].append(score_order(prediction, ranking.keys[was_bought], self._k))
        self.any_reorder.append(bool(was_bought.any()))
        if was_bought.any():
            self.earlier_orders.append(len(past.times))
            self.f1_by_threshold.append(f1_by_threshold(ranking.probabilities, was_bought))
        self._add_to_calibration(rankings[MODEL], past, bought)

    def add_ensemble(self, ensemble: Ensemble) -> None:
        """The ensemble is quick only on many orders at once, so it takes a pass of its own."""

        def score_batch(batch: CandidateBatch, bought: Mask) -> list[OrderScores]:
            rankings = ensemble.rank(batch, self._models[MODEL].model.basket)
            scores = []
            for query, ranking, reordered in zip(batch.queries, rankings, batch.reordered(bought), strict=True):
                prediction = self._policy_at(query.at).prediction(ranking, query.history, query.at)
                scores.append(score_order(prediction, self._policy.eligible(reordered), self._k))
            return scores

        windows = [WindowTargets(self._test.targets, self._tables[MODEL])]
        self.scores[ENSEMBLE] = list(chain.from_iterable(map_batches(self._dataset, windows, score_batch)))

    def _policy_at(self, at: int) -> Policy:
        """Holds back the products that had gone silent by that time, as the service would have."""
        recommendable = self._policy.recommendable
        return self._policy._replace(offered=self._dataset.silence.selling(recommendable, at))

    def _add_to_calibration(self, ranking: Ranking, past: Orders, bought: Ints) -> None:
        """Calibration is of the raw probabilities, so it counts products that are not recommendable too."""
        was_bought = among(ranking.keys, bought)
        products, purchases = np.unique(past.products, return_counts=True)
        self.calibration["reorder model"].add(ranking.probabilities, was_bought)
        self.calibration["personal frequency"].add(purchases / len(past.times), among(products, bought))
        self.calibration["None model"].add(np.array([ranking.none_probability]), np.array([not was_bought.any()]))


def _by_history(earlier_orders: list[int], metrics: dict[str, dict[str, Sample]]) -> dict[str, dict[str, Scores]]:
    """Returns the F1 of the model and the baselines in each band of history length that has enough orders."""
    band_numbers = np.searchsorted(_BAND_STARTS, earlier_orders, "right") - 1
    bands = {}
    for number, (start, end) in enumerate(zip_longest(_BAND_STARTS, _BAND_STARTS[1:])):
        in_band = band_numbers == number
        if in_band.sum() >= _MIN_ORDERS_IN_BAND:
            scores = {name: metrics[name]["f1"].only(in_band).scores("f1") for name in (MODEL, *BASELINES)}
            bands[_band_label(start, end)] = scores
    return bands


def _band_label(start: int, end: int | None) -> str:
    if end is None:
        return f"{start}+"
    return str(start) if end == start + 1 else f"{start} to {end - 1}"
