"""Fits the reorder forest, and then the None and basket forests that correct it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from buyagain.bundle.contents import parse_model
from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.bundle.manifest import Split
from buyagain.engine.basket.choice import among, choose
from buyagain.engine.kernel import Doubles, Ints, Mask
from buyagain.engine.reorder.model import NO_PROBABILITIES, Model
from buyagain.engine.trees.forest import log_odds, probabilities
from buyagain.errors import BundleError
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.basket_model import fit_basket
from buyagain_training.models.gbdt import GbdtParams, GbdtScorer, fit_gbdt
from buyagain_training.models.none_model import NoneRows, fit_none, none_rows
from buyagain_training.presets import SMALL_SHOP_ROWS, Preset
from buyagain_training.runtime.progress import step

_KERNEL_TOLERANCE = 1e-5


class Forests(NamedTuple):
    texts: dict[str, str]  # LightGBM's text of each forest, by name.
    params: GbdtParams  # The reorder forest's settings, with as many trees as early stopping left.
    validation_f1: float
    out_of_fold_models: dict[int, Model]  # For each validation customer, a model that was not trained on their rows.


class TrainingBackend(Protocol):
    """Makes the rows of the reorder forest and fits it, on this machine or on a cluster."""

    def max_rows(self, preset: Preset) -> int: ...

    def with_rows(self, training_set: TrainingSet, split: Split) -> TrainingSet: ...

    def fit(self, training_set: TrainingSet, params: GbdtParams, on_tree: Callable[[], None]) -> GbdtScorer: ...


class LocalBackend:
    """The `TrainingBackend` that needs no cluster."""

    def max_rows(self, preset: Preset) -> int:
        return preset.max_rows

    def with_rows(self, training_set: TrainingSet, split: Split) -> TrainingSet:
        return training_set.with_rows()

    def fit(self, training_set: TrainingSet, params: GbdtParams, on_tree: Callable[[], None]) -> GbdtScorer:
        return fit_gbdt(training_set, params, on_tree)


LOCAL_BACKEND = LocalBackend()


def fit_forests(training_set: TrainingSet, preset: Preset, backend: TrainingBackend) -> Forests:
    row_count = training_set.row_count + training_set.remote_rows
    # A teacher has been trained on all but the first fold, so its student cannot be validated on any other.
    cross_validate = row_count < SMALL_SHOP_ROWS and not preset.ensemble
    cv_splits = training_set.cv_splits() if cross_validate else [training_set]
    refit = row_count < preset.refit_under

    params = preset.reorder_params
    with step("Reorder model", params.num_iterations * (len(cv_splits) + refit)) as advance:
        fit = partial(backend.fit, on_tree=partial(advance, 1))
        cv_scorers = [fit(split, params) for split in cv_splits]
        # A refit has no validation fold to stop it early, so it gets as many trees as these needed.
        params = params._replace(num_iterations=round(np.mean([scorer.booster.num_trees() for scorer in cv_scorers])))
        final = fit(training_set.without_validation(), params) if refit else cv_scorers[0]
    _check_kernel(final, training_set)

    with step("None model"):
        none = _fit_none_out_of_fold(cv_splits, cv_scorers)

    with step("Basket model"):
        cv_texts = [
            _with_basket_forest(split, {"reorder": scorer.text, "none": none})
            for split, scorer in zip(cv_splits, cv_scorers, strict=True)
        ]
        cv_models = list(map(parse_model, cv_texts))
        f1s_without, f1s_with = _validation_f1s(cv_splits, cv_models)
        gains = f1s_with - f1s_without
        # The basket forest is kept only if it gains more than a standard error.
        if gains.mean() > gains.std() / np.sqrt(len(gains)):
            texts, f1s = cv_texts[0], f1s_with
            if refit:
                texts = _with_basket_forest(training_set.without_validation(), {"reorder": final.text, "none": none})
        else:
            texts, f1s = {"reorder": final.text, "none": none}, f1s_without

    out_of_fold_models = {
        customer: model
        for split, model in zip(cv_splits, cv_models, strict=True)
        for customer in training_set.dataset.customers[split.validation.targets].tolist()
    }
    return Forests(texts, params, float(f1s.mean()), out_of_fold_models)


def refit_forests(forests: Forests, training_set: TrainingSet, backend: TrainingBackend) -> dict[str, str]:
    """Fits the reorder and basket forests again on all these rows, with the choices that validation made.

    The None forest stays, since it can only learn from orders that the reorder forest has not seen.
    """
    all_rows = training_set.without_validation()
    with step("Refit on all orders", forests.params.num_iterations) as advance:
        reorder = backend.fit(all_rows, forests.params, partial(advance, 1))
        texts = {"reorder": reorder.text, "none": forests.texts["none"]}
        return _with_basket_forest(all_rows, texts) if "basket" in forests.texts else texts


def _check_kernel(scorer: GbdtScorer, training_set: TrainingSet) -> None:
    """Checks on one block of rows that the serving kernel gives LightGBM's own probabilities."""
    forest = parse_forest(scorer.text, list(training_set.columns))
    x = training_set.train_rows[0].x
    if not np.allclose(probabilities(forest, x), scorer.booster.predict(x), rtol=0, atol=_KERNEL_TOLERANCE):
        raise BundleError("the forest kernel does not agree with LightGBM on this machine")


def _fit_none_out_of_fold(cv_splits: Sequence[TrainingSet], cv_scorers: Sequence[GbdtScorer]) -> str:
    blocks: list[NoneRows] = []
    for split, scorer in zip(cv_splits, cv_scorers, strict=True):
        blocks += split.map_validation_batches(partial(none_rows, scorer))
    return fit_none(blocks)[0]


def _with_basket_forest(training_set: TrainingSet, texts: dict[str, str]) -> dict[str, str]:
    basket = fit_basket(training_set, texts["reorder"])
    return texts | {"basket": basket} if basket else texts


def _validation_f1s(cv_splits: Sequence[TrainingSet], cv_models: Sequence[Model]) -> tuple[Doubles, Doubles]:
    """Returns the F1 of each validation order that holds a reorder: without the basket forest, and with it."""
    pairs = []
    for split, model in zip(cv_splits, cv_models, strict=True):
        for batch_pairs in split.map_validation_batches(partial(_batch_f1s, model)):
            pairs += batch_pairs
    f1s_without, f1s_with = np.array(pairs or [(0, 0)]).T
    return f1s_without, f1s_with


def _batch_f1s(model: Model, batch: CandidateBatch, bought: Mask) -> list[tuple[float, float]]:
    rankings = batch.rankings(log_odds(model.reorder, batch.x), model.none, model.basket)
    pairs = []
    for ranking, reordered in zip(rankings, batch.reordered(bought), strict=True):
        if len(reordered):
            uncorrected = ranking._replace(basket_probabilities=NO_PROBABILITIES)
            pairs.append((_f1(choose(uncorrected).keys, reordered), _f1(choose(ranking).keys, reordered)))
    return pairs


def _f1(basket: Ints, reordered: Ints) -> float:
    return 2 * int(among(basket, reordered).sum()) / (len(basket) + len(reordered))
