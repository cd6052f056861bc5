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

_SET_ASIDE = 0.15  # of the customers: for stopping the reorder forest, and fitting the None forest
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
            f"from {_LEAST_CUSTOMERS} customers, and there are {len(cuts)} from {customers}."
        )


def fit_forests(sales: Sales, layers: list[Layer], vectors: Floats) -> dict[str, str]:
    """Each forest as LightGBM's text. `vectors` has seen no cut of any layer."""
    with step("Product statistics", len(layers)) as advance:
        fitted, aside = _divide(sales, layers, vectors, advance)
    with step("Features", sum(len(part.cuts) for part in fitted + aside)) as advance:
        rows, unseen = _rows(sales, fitted, advance), _rows(sales, aside, advance)
    if (reorders := rows.bought.sum()) < _LEAST_REORDERS:
        raise TooLittleDataError(
            f"too little data to train. It takes {_LEAST_REORDERS} products that a customer bought again, "
            f"and the training orders hold {reorders}."
        )
    with step("Reorder model", REORDER_TREES) as advance:
        booster = fit_reorder(rows, unseen, advance)
    with step("None model"):
        text, sample = booster.model_to_string(), unseen.blocks[0]
        forest = parse_forest(text, REORDER_NAMES)
        if not np.allclose(probabilities(forest, sample), booster.predict(sample), 0, _TOLERANCE):
            raise BundleError("the forest kernel does not agree with LightGBM on this machine")
        none_rows, nothing = [], []
        for example in _examples(sales, aside):
            none_rows.append(none_features(example.x, probabilities(forest, example.x)))
            nothing.append(not example.bought.any())
        return {"reorder": text, "none": fit_none(np.vstack(none_rows), np.array(nothing)).model_to_string()}


def _divide(sales: Sales, layers: list[Layer], vectors: Floats, advance: Advance) -> tuple[list[_Part], list[_Part]]:
    lots = np.unique(sales.lots[sales.customers[np.concatenate([layer.cuts for layer in layers])]])
    aside = sales.lots >= lots[-max(int(len(lots) * _SET_ASIDE), 4)]
    fitted, unseen = [], []
    for known, cuts in layers:
        tables, theirs = product_tables(sales, known, vectors), aside[sales.customers[cuts]]
        fitted.append(_Part(cuts[~theirs], tables))
        unseen.append(_Part(cuts[theirs], tables))
        advance(1)
    return fitted, unseen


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
