"""Scores a model beside simple rules, on orders that it has not seen."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.bundle.manifest import Split, Traits
from buyagain.engine.accuracy import Guess, Outcome, judge, served_guess
from buyagain.engine.choice import among
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Doubles, Floats
from buyagain.engine.model import Model
from buyagain.engine.rules import ALWAYS_NONE, RULES
from buyagain_training.calibration import Calibration, CalibrationReport
from buyagain_training.cuts import Layer, held_out
from buyagain_training.embeddings import item2vec
from buyagain_training.examples import moment_of, product_tables
from buyagain_training.progress import step
from buyagain_training.sales import Sales

MODEL = "buyagain"  # what is served
_FORESTS = "model alone"

Scores = dict[str, float | None]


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


def evaluate_bundle(sales: Sales, bundle: Bundle, k: int = 10) -> Evaluation:
    """The bundle's own tables have seen the held-out orders, so its forests get tables that have not."""
    split = bundle.manifest.split
    layer = held_out(sales, split)
    with step("item2vec"):
        vectors = item2vec(sales, layer.known)
    return evaluate(sales, split, layer, vectors, {MODEL: Contender.of(bundle)}, k)


def evaluate(
    sales: Sales, split: Split, layer: Layer, vectors: Floats, contenders: dict[str, Contender], k: int = 10
) -> Evaluation:
    """`contenders` holds one named `MODEL`, whose lead over the others is measured."""
    model, traits, rule, always_none = contenders[MODEL]
    if rule or always_none:
        contenders = contenders | {_FORESTS: Contender(model, traits)}
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    calibration: dict[str, Calibration] = defaultdict(Calibration)
    any_reorder = []
    with step("Held-out orders", len(layer.cuts)) as advance:
        shared = product_tables(sales, layer.known, vectors)
        tables = {
            name: sales.catalogue.tables(one.traits, shared.rows, shared.statistics, vectors)
            for name, one in contenders.items()
        }
        for order in layer.cuts.tolist():
            (history, at, offset, _), bought = moment_of(sales, order, shared), sales.products_of(order)
            past = unpack(history, at)
            picks = {name: pick(past) for name, pick in RULES.items()}
            rankings = {name: one.model.rank(history, at, offset, tables[name]) for name, one in contenders.items()}
            guesses = {
                name: served_guess(rankings[name], picks.get(one.rule or ""), one.always_none)
                for name, one in contenders.items()
            }
            guesses |= {name: Guess(one.basket, one.basket, False, one.ranked) for name, one in picks.items()}
            guesses[ALWAYS_NONE] = Guess(bought[:0], bought[:0], True, bought[:0])

            keys, chances, none_chance = rankings[MODEL]
            happened = among(keys, bought)
            any_reorder.append(bool(happened.any()))
            for name, guess in guesses.items():
                outcomes[name].append(judge(guess, keys[happened], k))
            distinct, counts = np.unique(past.products, return_counts=True)
            calibration["reorder model"].add(chances, happened)
            calibration["personal frequency"].add(counts / len(past.times), among(distinct, bought))
            calibration["None model"].add(np.array([none_chance]), np.array([not happened.any()]))
            advance(1)
    measures = {name: _measures(results, any_reorder) for name, results in outcomes.items()}
    scores = {name: _scores(values, measures[MODEL]) for name, values in measures.items()}
    reports = {name: one.report() for name, one in calibration.items()}
    return Evaluation(split, len(layer.cuts), sum(any_reorder), k, rule, always_none, scores, reports)


def with_unbeaten_rules(contender: Contender, scores: dict[str, Scores]) -> Contender:
    """Where the model does no better than a rule, the rule is served."""
    if not scores:
        return contender
    best = max([*RULES, MODEL], key=lambda name: scores[name]["f1"] or 0)
    rule = best if best != MODEL and scores[MODEL]["f1"] is not None else None
    return contender._replace(rule=rule, always_none=(scores[ALWAYS_NONE]["kaggle_f1_lead"] or 0) <= 0)


def _measures(outcomes: list[Outcome], any_reorder: list[bool]) -> dict[str, Doubles]:
    """Each measure's values, for the orders that it counts."""
    columns = zip(Outcome._fields, np.array(outcomes, np.float64).T, strict=True)
    return {name: values if name == "kaggle_f1" else values[any_reorder] for name, values in columns}


def _scores(measures: dict[str, Doubles], model: dict[str, Doubles]) -> Scores:
    scores: Scores = {}
    for name, values in measures.items():
        lead = model[name] - values
        scores[name] = float(values.mean()) if len(values) else None
        scores[f"{name}_lead"] = float(lead.mean()) if len(lead) else None
        scores[f"{name}_lead_error"] = float(lead.std(ddof=1) / np.sqrt(len(lead))) if len(lead) > 1 else None
    return scores
