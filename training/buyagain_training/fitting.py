"""Fits the reorder forest, then the None forest on customers whom the first has not seen."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.columns import REORDER_NAMES
from buyagain.engine.features import ProductTables
from buyagain.engine.forest import probabilities
from buyagain.engine.kernel import Floats, Longs
from buyagain.engine.model import none_features
from buyagain.errors import BundleError, TooLittleDataError
from buyagain_training.cuts import Layer
from buyagain_training.examples import Example, examples, product_tables
from buyagain_training.learners.boosting import REORDER_TREES, Rows, fit_none, fit_reorder
from buyagain_training.progress import Advance, step
from buyagain_training.sales import Sales
from buyagain_training.thinning import thin

_FOLDS, _FEW_ROWS = 6, 250_000
_LEAST_CUSTOMERS, _LEAST_ORDERS, _LEAST_REORDERS = 10, 50, 20
_TOLERANCE = 1e-5
_BLOCK = 2_000  # orders


class _Part(NamedTuple):
    cuts: Longs
    tables: ProductTables


def check_enough(sales: Sales, layers: list[Layer]) -> None:
    cuts = np.concatenate([np.zeros(0, np.int64), *(layer.cuts for layer in layers)])
    customers = len(np.unique(sales.customers[cuts]))
    if customers < _LEAST_CUSTOMERS or len(cuts) < _LEAST_ORDERS:
        raise TooLittleDataError(
            f"too little data to train. Apart from the held-out orders it takes {_LEAST_ORDERS} repeat orders "
            f"from {_LEAST_CUSTOMERS} customers, and there are {len(cuts)} from {customers}. "
            "A repeat order is one with a later date or time than the customer's first."
        )


def fit_forests(sales: Sales, layers: list[Layer], vectors: Floats) -> dict[str, str]:
    """Each forest as LightGBM's text. `vectors` has seen no cut of any layer."""
    with step("Product statistics"):
        parts = [_Part(cuts, product_tables(sales, known, vectors)) for known, cuts in layers]
    with step("Features", sum(len(part.cuts) for part in parts)) as advance:
        folds = _folds(sales, parts)
        rows = [_rows(sales, fold, advance) for fold in folds]
    if (reorders := sum(one.bought.sum() for one in rows)) < _LEAST_REORDERS:
        raise TooLittleDataError(
            f"too little data to train. It takes {_LEAST_REORDERS} products that a customer bought again, "
            f"and the training orders hold {reorders}."
        )
    # A small shop cannot spare a fold, so each is left out in turn, and the last forest sees them all.
    small = sum(len(one.bought) for one in rows) < _FEW_ROWS
    turns = range(_FOLDS if small else 1)
    with step("Reorder model", REORDER_TREES * (len(turns) + small)) as advance:
        boosters = [fit_reorder(rows[:turn] + rows[turn + 1 :], advance, unseen=rows[turn]) for turn in turns]
        trees = round(np.mean([booster.best_iteration for booster in boosters]))
        final = fit_reorder(rows, advance, trees=trees) if small else boosters[0]
    with step("None model"):
        none_rows, nothing = [], []
        for booster, fold in zip(boosters, folds, strict=False):
            forest = parse_forest(booster.model_to_string(), REORDER_NAMES)
            for example in _examples(sales, fold):
                none_rows.append(none_features(example.x, probabilities(forest, example.x)))
                nothing.append(not example.bought.any())
        text, sample = final.model_to_string(), rows[0].blocks[0]
        if not np.allclose(
            probabilities(parse_forest(text, REORDER_NAMES), sample), final.predict(sample), 0, _TOLERANCE
        ):
            raise BundleError("the forest kernel does not agree with LightGBM on this machine")
        return {"reorder": text, "none": fit_none(np.vstack(none_rows), np.array(nothing)).model_to_string()}


def _folds(sales: Sales, parts: list[_Part]) -> list[list[_Part]]:
    """By customer."""
    customers = np.unique(sales.customers[np.concatenate([part.cuts for part in parts])])
    folds = np.zeros(len(sales.lots), np.int64)
    folds[customers[np.argsort(sales.lots[customers], kind="stable")]] = np.arange(len(customers)) % _FOLDS
    return [
        [_Part(cuts[folds[sales.customers[cuts]] == fold], tables) for cuts, tables in parts] for fold in range(_FOLDS)
    ]


def _examples(sales: Sales, parts: list[_Part]) -> Iterator[Example]:
    for part in parts:
        yield from examples(sales, *part)


def _rows(sales: Sales, parts: list[_Part], advance: Advance) -> Rows:
    """In blocks, since joining them would double most of training's memory."""
    random, blocks, labels, weights = np.random.default_rng(0), [], [], []
    thinned = (thin(*example, random) for example in _examples(sales, parts))
    while some := list(islice(thinned, _BLOCK)):
        x, bought, weight = (np.concatenate(column) for column in zip(*some, strict=True))
        blocks.append(x)
        labels.append(bought)
        weights.append(weight)
        advance(len(some))
    return Rows(blocks, np.concatenate(labels), np.concatenate(weights))
