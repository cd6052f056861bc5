"""Scores a model beside simple rules, on orders that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.bundle.manifest import Split
from buyagain.engine.accuracy import Guess, Outcome, among, best_guess, judge
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Doubles, Floats
from buyagain.engine.model import Model
from buyagain_training.cuts import Layer, held_out
from buyagain_training.embeddings import item2vec
from buyagain_training.examples import Moment, moment_of, product_tables
from buyagain_training.progress import step
from buyagain_training.sales import Sales

MODEL = "buyagain"

Scores = dict[str, float | None]


@dataclass
class Evaluation:
    split: Split
    orders: int
    orders_with_a_reorder: int
    scores: dict[str, Scores]  # by method, then measure; None where there are too few orders to say


def evaluate_bundle(sales: Sales, bundle: Bundle) -> Evaluation:
    """The bundle's own tables have seen the held-out orders, so its forests get tables that have not."""
    split = bundle.manifest.split
    layer = held_out(sales, split)
    with step("item2vec"):
        vectors = item2vec(sales, layer.known)
    return evaluate(sales, split, layer, vectors, {MODEL: bundle.model})


def evaluate(sales: Sales, split: Split, layer: Layer, vectors: Floats, models: dict[str, Model]) -> Evaluation:
    """`models` holds one named `MODEL`, whose lead over the others is measured."""
    outcomes: dict[str, list[Outcome]] = {}
    any_reorder = []
    with step("Held-out orders", len(layer.cuts)) as advance:
        tables = product_tables(sales, layer.known, vectors)
        for order in layer.cuts.tolist():
            moment, bought = moment_of(sales, order, tables), sales.products_of(order)
            rankings = {name: model.rank(*moment) for name, model in models.items()}
            reordered = bought[among(bought, rankings[MODEL].keys)]
            any_reorder.append(len(reordered) > 0)
            guesses = {name: best_guess(ranking) for name, ranking in rankings.items()} | dict(_rules(moment))
            for name, guess in guesses.items():
                outcomes.setdefault(name, []).append(judge(guess, reordered))
            advance(1)
    measures = {name: _measures(results, any_reorder) for name, results in outcomes.items()}
    scores = {name: _scores(values, measures[MODEL]) for name, values in measures.items()}
    return Evaluation(split, len(layer.cuts), sum(any_reorder), scores)


def _rules(moment: Moment) -> Iterator[tuple[str, Guess]]:
    past = unpack(moment.history, moment.at)
    last = past.products[past.starts[-2] :]
    yield "last order", Guess(last, last, False)
    # N is the mean basket size. Of products bought equally often, the more recent goes first.
    keys, age, counts = np.unique(past.products[::-1], return_index=True, return_counts=True)
    top = keys[np.lexsort((age, -counts))[: round(len(past.products) / len(past.times))]]
    yield "personal top-N", Guess(top, top, False)
    yield "always None", Guess(last[:0], last[:0], True)


def _measures(outcomes: list[Outcome], any_reorder: list[bool]) -> dict[str, Doubles]:
    """Each measure's values, for the orders that it counts."""
    columns = zip(Outcome._fields, np.array(outcomes, np.float64).T, strict=True)
    return {name: values if name == "kaggle_f1" else values[any_reorder] for name, values in columns}


def _scores(measures: dict[str, Doubles], model: dict[str, Doubles]) -> Scores:
    scores: Scores = {name: float(values.mean()) if len(values) else None for name, values in measures.items()}
    for name in ("f1", "kaggle_f1"):
        lead = model[name] - measures[name]
        scores[f"{name}_lead"] = float(lead.mean()) if len(lead) else None
        scores[f"{name}_lead_error"] = float(lead.std(ddof=1) / np.sqrt(len(lead))) if len(lead) > 1 else None
    return scores
