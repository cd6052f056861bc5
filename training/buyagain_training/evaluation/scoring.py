"""Scores a model beside simple rules, on orders that it has not seen."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.bundle.manifest import Split, Traits
from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES
from buyagain.engine.basket.choice import among
from buyagain.engine.basket.metrics import OrderScores, Prediction, score_order, served_prediction
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Doubles, Mask
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain.engine.reorder.model import Model
from buyagain.inference.catalogue import product_tables
from buyagain.inference.substitutes import Substitutes
from buyagain_training.data.candidates import CandidateBatch, WindowTargets, map_batches, query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import Window, select_test_window
from buyagain_training.evaluation.aggregate import THRESHOLDS, Scores, f1_by_threshold, mean_of, metrics_of, paired
from buyagain_training.evaluation.calibration import Calibration, CalibrationReport
from buyagain_training.evaluation.suggestions import SuggestionEvaluator, TaskScores
from buyagain_training.item_features.snapshots import item_snapshots, suggestion_window
from buyagain_training.item_features.tables import ItemRelations, identity_rows, item_features
from buyagain_training.models.ensemble.teacher import Ensemble, has_ensemble
from buyagain_training.runtime.extras import missing_extra
from buyagain_training.runtime.progress import step

MODEL = "buyagain"  # what is served
ENSEMBLE = "ensemble"
FORESTS_ALONE = "model alone"
EVALUATION_FILE = "evaluation.json"  # in the bundle
_HISTORIES = (1, 2, 3, 5, 10, 20, 50)  # earlier orders, at which bands begin
_MIN_IN_BAND = 10


class EvaluatedModel(NamedTuple):
    model: Model
    traits: Traits
    rule: str | None = None
    always_none: bool = False

    @classmethod
    def of(cls, bundle: Bundle) -> "EvaluatedModel":
        return cls(bundle.model, bundle.manifest.traits, bundle.manifest.rule, bundle.manifest.always_none)


@dataclass
class Evaluation:
    split: Split
    orders: int
    orders_with_a_reorder: int
    k: int
    rule: str | None  # that is served in place of the model's basket
    always_none: bool  # the same, with None as an item
    scores: dict[str, Scores]  # by method, then measure; None where there are too few orders to say
    calibration: dict[str, CalibrationReport]
    by_history: dict[str, dict[str, Scores]]  # f1, by the number of earlier orders and then by method
    by_threshold: list[tuple[float, float]]  # f1, where a fixed threshold sizes the model's basket
    suggestions: dict[str, TaskScores] = field(default_factory=dict)  # by task

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"split": self.split.model_dump(mode="json")}


def evaluate_bundle(dataset: Dataset, bundle: Bundle, k: int = 10) -> Evaluation:
    """The bundle's own tables have seen the held-out orders, so its forests get tables that have not."""
    split = bundle.manifest.split
    window = select_test_window(dataset, split)
    (found,), _ = item_snapshots(dataset, [window.known], [])
    # The network knows products by their rows, which are their keys only in the database that it was trained on.
    same_rows = [product.id for product in dataset.catalogue.products[: len(bundle.product_ids)]] == bundle.product_ids
    ensemble = Ensemble.load(bundle) if has_ensemble(bundle) and same_rows and not missing_extra("torch") else None
    evaluation = evaluate(dataset, split, window, found.relations, {MODEL: EvaluatedModel.of(bundle)}, ensemble, k)
    suggesting = suggestion_window(
        dataset, window, found, bundle.manifest.features["reorder"], bundle.suggestion_forests
    )
    substitutes = Substitutes(dataset.catalogue, dataset.names, found.neighbours, suggesting.ranker)
    evaluator = SuggestionEvaluator(dataset, window.known, suggesting, bundle.model, substitutes, k)
    evaluation.suggestions, evaluation.calibration["discovery model"] = evaluator.scores()
    return evaluation


def evaluate(
    dataset: Dataset,
    split: Split,
    window: Window,
    relations: ItemRelations,
    models: dict[str, EvaluatedModel],
    ensemble: Ensemble | None = None,
    k: int = 10,
) -> Evaluation:
    """`models` holds one named `MODEL`, whose lead over the others is measured."""
    model, traits, rule, always_none = models[MODEL]
    if rule or always_none:
        models = models | {FORESTS_ALONE: EvaluatedModel(model, traits)}
    outcomes: dict[str, list[OrderScores]] = defaultdict(list)
    calibration: dict[str, Calibration] = defaultdict(Calibration)
    any_reorder, lengths, by_threshold = [], [], []
    with step("Held-out orders", len(window.targets)) as advance:
        facts, rows = item_features(dataset, window.known, relations), identity_rows(dataset)
        tables = {
            name: product_tables(one.traits, rows, dataset.groups, facts, REORDER_NAMES) for name, one in models.items()
        }
        if ensemble:
            for some in map_batches(
                dataset, [WindowTargets(window.targets, tables[MODEL])], partial(_score_ensemble, ensemble, model, k)
            ):
                outcomes[ENSEMBLE] += some
        for order in window.targets.tolist():
            (history, at, offset, _), bought = query_for(dataset, order, tables[MODEL]), dataset.products_of(order)
            past = unpack(history, at)
            baseline = {name: pick(past) for name, pick in BASELINES.items()}
            rankings = {name: one.model.rank(history, at, offset, tables[name]) for name, one in models.items()}
            predictions = {
                name: served_prediction(rankings[name], baseline.get(one.rule or ""), one.always_none)
                for name, one in models.items()
            }
            predictions |= {
                name: Prediction(one.basket, one.basket, False, one.ranked) for name, one in baseline.items()
            }
            predictions[ALWAYS_NONE] = Prediction(bought[:0], bought[:0], True, bought[:0])

            keys, probabilities, none_probability, _ = rankings[MODEL]
            happened = among(keys, bought)
            any_reorder.append(bool(happened.any()))
            if happened.any():
                lengths.append(len(past.times))
                by_threshold.append(f1_by_threshold(probabilities, happened))
            for name, prediction in predictions.items():
                outcomes[name].append(score_order(prediction, keys[happened], k))
            distinct, counts = np.unique(past.products, return_counts=True)
            calibration["reorder model"].add(probabilities, happened)
            calibration["personal frequency"].add(counts / len(past.times), among(distinct, bought))
            calibration["None model"].add(np.array([none_probability]), np.array([not happened.any()]))
            advance(1)
    metrics = {name: metrics_of(results, any_reorder) for name, results in outcomes.items()}
    scores = {
        name: paired(values, metrics[MODEL], values)
        for name, values in sorted(metrics.items(), key=lambda one: one[0] == ENSEMBLE)
    }
    reports = {name: one.report() for name, one in calibration.items()}
    curve = list(zip(THRESHOLDS.tolist(), np.mean(by_threshold, axis=0).tolist(), strict=True)) if lengths else []
    bands = _by_history(lengths, metrics)
    return Evaluation(split, len(window.targets), len(lengths), k, rule, always_none, scores, reports, bands, curve)


def _by_history(lengths: list[int], metrics: dict[str, dict[str, Doubles]]) -> dict[str, dict[str, Scores]]:
    bands, numbers = {}, np.searchsorted(_HISTORIES, lengths, "right") - 1
    for number, (low, end) in enumerate(zip_longest(_HISTORIES, _HISTORIES[1:])):
        label = f"{low}+" if end is None else f"{low}" if end == low + 1 else f"{low} to {end - 1}"
        if (chosen := numbers == number).sum() >= _MIN_IN_BAND:
            bands[label] = {name: mean_of("f1", metrics[name]["f1"][chosen]) for name in (MODEL, *BASELINES)}
    return bands


def _score_ensemble(ensemble: Ensemble, model: Model, k: int, batch: CandidateBatch, bought: Mask) -> list[OrderScores]:
    pairs = zip(ensemble.rank(batch, model.basket), batch.reordered(bought), strict=True)
    return [score_order(served_prediction(ranking, None, False), truth, k) for ranking, truth in pairs]
