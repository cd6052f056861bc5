"""Scores a model beside simple rules, on orders that it has not seen."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.bundle.manifest import Split, Traits
from buyagain.catalogue import product_tables
from buyagain.engine.accuracy import Guess, Outcome, judge, served_guess
from buyagain.engine.choice import among
from buyagain.engine.columns import REORDER_NAMES
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Doubles, Mask
from buyagain.engine.model import Model
from buyagain.engine.rules import ALWAYS_NONE, RULES
from buyagain.substitutes import Substitutes
from buyagain_training.calibration import Calibration, CalibrationReport
from buyagain_training.cuts import Layer, held_out
from buyagain_training.ensemble import Ensemble, has_ensemble
from buyagain_training.extras import missing_extra
from buyagain_training.progress import step
from buyagain_training.sales import Sales
from buyagain_training.sheets import Part, Sheet, each_sheet, moment_of
from buyagain_training.suggestions.measures import Examiner, Measured
from buyagain_training.surveys import stage_of, survey
from buyagain_training.tables import Relations, identity_rows, product_facts
from buyagain_training.tally import THRESHOLDS, Scores, f1_by_threshold, mean_of, measures_of, paired

MODEL = "buyagain"  # what is served
ENSEMBLE = "ensemble"
FORESTS_ALONE = "model alone"
EVALUATION_FILE = "evaluation.json"  # in the bundle
_HISTORIES = (1, 2, 3, 5, 10, 20, 50)  # earlier orders, at which bands begin
_LEAST_IN_BAND = 10


class Contender(NamedTuple):
    model: Model
    traits: Traits
    rule: str | None = None
    always_none: bool = False

    @classmethod
    def of(cls, bundle: Bundle) -> "Contender":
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
    suggestions: dict[str, Measured] = field(default_factory=dict)  # by task

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"split": self.split.model_dump(mode="json")}


def evaluate_bundle(sales: Sales, bundle: Bundle, k: int = 10) -> Evaluation:
    """The bundle's own tables have seen the held-out orders, so its forests get tables that have not."""
    split = bundle.manifest.split
    layer = held_out(sales, split)
    (found,), _ = survey(sales, [layer.known], [])
    # The network knows products by their rows, which are their keys only in the database that it was trained on.
    same_rows = [product.id for product in sales.catalogue.products[: len(bundle.product_ids)]] == bundle.product_ids
    ensemble = Ensemble.load(bundle) if has_ensemble(bundle) and same_rows and not missing_extra("torch") else None
    evaluation = evaluate(sales, split, layer, found.relations, {MODEL: Contender.of(bundle)}, ensemble, k)
    stage = stage_of(sales, layer, found, bundle.manifest.features["reorder"], bundle.suggestion_forests)
    substitutes = Substitutes(sales.catalogue, sales.names, found.neighbours, stage.adviser)
    examiner = Examiner(sales, layer.known, stage, bundle.model, substitutes, k)
    evaluation.suggestions, evaluation.calibration["discovery model"] = examiner.scores()
    return evaluation


def evaluate(
    sales: Sales,
    split: Split,
    layer: Layer,
    relations: Relations,
    contenders: dict[str, Contender],
    ensemble: Ensemble | None = None,
    k: int = 10,
) -> Evaluation:
    """`contenders` holds one named `MODEL`, whose lead over the others is measured."""
    model, traits, rule, always_none = contenders[MODEL]
    if rule or always_none:
        contenders = contenders | {FORESTS_ALONE: Contender(model, traits)}
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    calibration: dict[str, Calibration] = defaultdict(Calibration)
    any_reorder, lengths, by_threshold = [], [], []
    with step("Held-out orders", len(layer.cuts)) as advance:
        facts, rows = product_facts(sales, layer.known, relations), identity_rows(sales)
        tables = {
            name: product_tables(one.traits, rows, sales.groups, facts, REORDER_NAMES)
            for name, one in contenders.items()
        }
        if ensemble:
            for some in each_sheet(sales, [Part(layer.cuts, tables[MODEL])], partial(_judge_all, ensemble, model, k)):
                outcomes[ENSEMBLE] += some
        for order in layer.cuts.tolist():
            (history, at, offset, _), bought = moment_of(sales, order, tables[MODEL]), sales.products_of(order)
            past = unpack(history, at)
            picks = {name: pick(past) for name, pick in RULES.items()}
            rankings = {name: one.model.rank(history, at, offset, tables[name]) for name, one in contenders.items()}
            guesses = {
                name: served_guess(rankings[name], picks.get(one.rule or ""), one.always_none)
                for name, one in contenders.items()
            }
            guesses |= {name: Guess(one.basket, one.basket, False, one.ranked) for name, one in picks.items()}
            guesses[ALWAYS_NONE] = Guess(bought[:0], bought[:0], True, bought[:0])

            keys, chances, none_chance, _ = rankings[MODEL]
            happened = among(keys, bought)
            any_reorder.append(bool(happened.any()))
            if happened.any():
                lengths.append(len(past.times))
                by_threshold.append(f1_by_threshold(chances, happened))
            for name, guess in guesses.items():
                outcomes[name].append(judge(guess, keys[happened], k))
            distinct, counts = np.unique(past.products, return_counts=True)
            calibration["reorder model"].add(chances, happened)
            calibration["personal frequency"].add(counts / len(past.times), among(distinct, bought))
            calibration["None model"].add(np.array([none_chance]), np.array([not happened.any()]))
            advance(1)
    measures = {name: measures_of(results, any_reorder) for name, results in outcomes.items()}
    scores = {
        name: paired(values, measures[MODEL], values)
        for name, values in sorted(measures.items(), key=lambda one: one[0] == ENSEMBLE)
    }
    reports = {name: one.report() for name, one in calibration.items()}
    curve = list(zip(THRESHOLDS.tolist(), np.mean(by_threshold, axis=0).tolist(), strict=True)) if lengths else []
    bands = _by_history(lengths, measures)
    return Evaluation(split, len(layer.cuts), len(lengths), k, rule, always_none, scores, reports, bands, curve)


def _by_history(lengths: list[int], measures: dict[str, dict[str, Doubles]]) -> dict[str, dict[str, Scores]]:
    bands, numbers = {}, np.searchsorted(_HISTORIES, lengths, "right") - 1
    for number, (low, end) in enumerate(zip_longest(_HISTORIES, _HISTORIES[1:])):
        label = f"{low}+" if end is None else f"{low}" if end == low + 1 else f"{low} to {end - 1}"
        if (chosen := numbers == number).sum() >= _LEAST_IN_BAND:
            bands[label] = {name: mean_of("f1", measures[name]["f1"][chosen]) for name in (MODEL, *RULES)}
    return bands


def _judge_all(ensemble: Ensemble, model: Model, k: int, sheet: Sheet, bought: Mask) -> list[Outcome]:
    pairs = zip(ensemble.rank(sheet, model.basket), sheet.reordered(bought), strict=True)
    return [judge(served_guess(ranking, None, False), truth, k) for ranking, truth in pairs]
