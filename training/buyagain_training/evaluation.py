"""Scores a model beside simple rules, on orders that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.bundle.manifest import Split
from buyagain.engine.basket import best_basket
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Doubles, Floats, Ints
from buyagain.engine.model import Model, Ranking
from buyagain.limits import MAX_BASKET
from buyagain_training.cuts import Layer, held_out
from buyagain_training.embeddings import item2vec
from buyagain_training.examples import Moment, holds, moment_of, product_tables
from buyagain_training.progress import step
from buyagain_training.sales import Sales

MODEL = "buyagain"

Scores = dict[str, float | None]


class _Guess(NamedTuple):
    default: Ints
    kaggle: Ints
    include_none: bool


class _Outcome(NamedTuple):
    """Of one method on one order."""

    reorders: int
    size: int
    hits: int
    kaggle_f1: float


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


def evaluate(
    sales: Sales, split: Split, layer: Layer, vectors: Floats, models: dict[str, Model]
) -> Evaluation:
    outcomes: dict[str, list[_Outcome]] = {}
    with step("Held-out orders", len(layer.cuts)) as advance:
        tables = product_tables(sales, layer.known, vectors)
        for order in layer.cuts.tolist():
            moment = moment_of(sales, order, tables)
            rankings = {name: model.rank(*moment) for name, model in models.items()}
            reorders = int(holds(sales, order, rankings[MODEL].keys).sum())
            guesses = {name: _best_baskets(ranking) for name, ranking in rankings.items()} | dict(
                _rules(moment)
            )
            for name, guess in guesses.items():
                outcomes.setdefault(name, []).append(_outcome(sales, order, reorders, guess))
            advance(1)
    measures = {name: _measures(results) for name, results in outcomes.items()}
    return Evaluation(
        split=split,
        orders=len(layer.cuts),
        orders_with_a_reorder=sum(outcome.reorders > 0 for outcome in outcomes.get(MODEL, [])),
        scores={name: _scores(values, measures[MODEL]) for name, values in measures.items()},
    )


def _best_baskets(ranking: Ranking) -> _Guess:
    keys, chances, none_chance = ranking
    size, _, _ = best_basket(chances, none_chance, False, 0, MAX_BASKET)
    kaggle_size, include_none, _ = best_basket(chances, none_chance, True, 0, MAX_BASKET)
    return _Guess(keys[:size], keys[:kaggle_size], include_none)


def _rules(moment: Moment) -> Iterator[tuple[str, _Guess]]:
    past = unpack(moment.history, moment.at)
    last = past.products[past.starts[-2] :]
    yield "last order", _Guess(last, last, False)
    # N is the mean basket size. Of products bought equally often, the more recent goes first.
    keys, age, counts = np.unique(past.products[::-1], return_index=True, return_counts=True)
    top = keys[np.lexsort((age, -counts))[: round(len(past.products) / len(past.times))]]
    yield "personal top-N", _Guess(top, top, False)
    yield "always None", _Guess(last[:0], last[:0], True)


def _outcome(sales: Sales, order: int, reorders: int, guess: _Guess) -> _Outcome:
    kaggle_hits = int(holds(sales, order, guess.kaggle).sum()) if reorders else guess.include_none
    kaggle_f1 = 2 * kaggle_hits / (len(guess.kaggle) + guess.include_none + max(reorders, 1))
    return _Outcome(reorders, len(guess.default), int(holds(sales, order, guess.default).sum()), kaggle_f1)


def _measures(outcomes: list[_Outcome]) -> dict[str, Doubles]:
    """By order. All but `kaggle_f1` are of the default basket, on the orders with a reorder."""
    reorders, size, hits, _ = np.array([one for one in outcomes if one.reorders], np.float64).reshape(-1, 4).T
    return {
        "f1": 2 * hits / (size + reorders),
        "kaggle_f1": np.array([outcome.kaggle_f1 for outcome in outcomes]),
        "precision": hits / np.maximum(size, 1),
        "recall": hits / reorders,
        "basket_size": size,
    }


def _scores(measures: dict[str, Doubles], model: dict[str, Doubles]) -> Scores:
    scores: Scores = {
        name: float(values.mean()) if len(values) else None for name, values in measures.items()
    }
    for name in ("f1", "kaggle_f1"):
        lead = model[name] - measures[name]
        scores[f"{name}_lead"] = float(lead.mean()) if len(lead) else None
        scores[f"{name}_lead_error"] = float(lead.std(ddof=1) / np.sqrt(len(lead))) if len(lead) > 1 else None
    return scores
