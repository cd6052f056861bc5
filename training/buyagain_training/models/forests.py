"""Fits the forests that are served: the reorder forest, then the others with customers whom it has not seen."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from buyagain.bundle.contents import parse_model
from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.bundle.manifest import Split
from buyagain.engine.basket.choice import among, choose
from buyagain.engine.kernel import Mask
from buyagain.engine.reorder.model import NO_PROBABILITIES, Model
from buyagain.engine.trees.forest import log_odds, probabilities
from buyagain.errors import BundleError
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.basket_model import fit_basket
from buyagain_training.models.gbdt import GbdtParams, GbdtScorer, fit_boosted
from buyagain_training.models.none_model import fit_none, none_rows
from buyagain_training.presets import Preset
from buyagain_training.runtime.progress import step

_FEW_ROWS = 250_000
_TOLERANCE = 1e-5


class Forests(NamedTuple):
    texts: dict[str, str]  # LightGBM's, by name
    f1: float  # on the set-aside customers
    out_of_fold_models: dict[int, Model]  # for each of those: a model that was fitted without them


class TrainingBackend(Protocol):
    """Makes the rows of the reorder forest, and fits it."""

    def max_rows(self, preset: Preset) -> int: ...

    def with_rows(self, training_set: TrainingSet, split: Split) -> TrainingSet: ...

    def fit(self, training_set: TrainingSet, trees: GbdtParams, each_tree: Callable[[], None]) -> GbdtScorer: ...


class LocalBackend:
    """The `TrainingBackend` that needs no cluster."""

    def max_rows(self, preset: Preset) -> int:
        return preset.max_rows

    def with_rows(self, training_set: TrainingSet, split: Split) -> TrainingSet:
        return training_set.with_rows()

    def fit(self, training_set: TrainingSet, trees: GbdtParams, each_tree: Callable[[], None]) -> GbdtScorer:
        return fit_boosted(training_set, trees, each_tree)


LOCAL_BACKEND = LocalBackend()


def fit_forests(training_set: TrainingSet, preset: Preset, backend: TrainingBackend) -> Forests:
    size = training_set.size + training_set.rows_elsewhere
    # One fold of a small shop says too little, so each is set aside in turn. A teacher has seen all but the first.
    cv_splits = training_set.cv_splits() if size < _FEW_ROWS and not preset.ensemble else [training_set]
    refit = size < preset.refit_under
    with step("Reorder model", preset.trees.num_iterations * (len(cv_splits) + refit)) as advance:
        fit = partial(backend.fit, each_tree=partial(advance, 1))
        scorers = [fit(split, preset.trees) for split in cv_splits]
        final = fit(training_set.whole(), _as_many_as(scorers, preset.trees)) if refit else scorers[0]
    _check_kernel(final, training_set)
    with step("None model"):
        pairs = list(zip(cv_splits, scorers, strict=True))
        (none,) = fit_none(
            rows for split, one in pairs for rows in split.map_validation_batches(partial(none_rows, one))
        )
    with step("Basket model"):
        tried = [_with_basket(split, {"reorder": one.text, "none": none}) for split, one in pairs]
        models = list(map(parse_model, tried))
        by_split = (
            split.map_validation_batches(partial(_f1s, model)) for split, model in zip(cv_splits, models, strict=True)
        )
        values = [pair for batches in by_split for batch in batches for pair in batch]
        without, with_basket = np.array(values or [(0, 0)]).T
        texts, gains = {"reorder": final.text, "none": none}, with_basket - without
        if helps := gains.mean() > gains.std() / np.sqrt(len(gains)):
            texts = _with_basket(training_set.whole(), texts) if refit else tried[0]
    out_of_fold_models = {
        customer: model
        for split, model in zip(cv_splits, models, strict=True)
        for part in split.folds[0].parts
        for customer in training_set.dataset.customers[part.targets].tolist()
    }
    return Forests(texts, float((with_basket if helps else without).mean()), out_of_fold_models)


def _with_basket(training_set: TrainingSet, texts: dict[str, str]) -> dict[str, str]:
    basket = fit_basket(training_set, texts["reorder"])
    return texts | {"basket": basket} if basket else texts


def _as_many_as(scorers: Sequence[GbdtScorer], trees: GbdtParams) -> GbdtParams:
    return trees._replace(num_iterations=round(np.mean([scorer.booster.num_trees() for scorer in scorers])))


def _check_kernel(scorer: GbdtScorer, training_set: TrainingSet) -> None:
    forest, sample = parse_forest(scorer.text, list(training_set.columns)), training_set.rows[0].x
    if not np.allclose(probabilities(forest, sample), scorer.booster.predict(sample), 0, _TOLERANCE):
        raise BundleError("the forest kernel does not agree with LightGBM on this machine")


def _f1s(model: Model, batch: CandidateBatch, bought: Mask) -> list[tuple[float, ...]]:
    """For each order with a reorder: without the basket forest, and with it."""
    rankings, values = batch.rankings(log_odds(model.reorder, batch.x), model.none, model.basket), []
    for ranking, truth in zip(rankings, batch.reordered(bought), strict=True):
        if len(truth):
            baskets = choose(ranking._replace(basket_probabilities=NO_PROBABILITIES)).keys, choose(ranking).keys
            values.append(tuple(2 * int(among(one, truth).sum()) / (len(one) + len(truth)) for one in baskets))
    return values
