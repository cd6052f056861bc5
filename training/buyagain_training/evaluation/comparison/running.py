"""Fits the methods, then scores and times them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.engine.basket.metrics import OrderScores, score_order
from buyagain.engine.kernel import Doubles, Mask
from buyagain.engine.reorder.columns import REORDER_NAMES, steps_for
from buyagain.errors import InputError, TooLittleDataError
from buyagain.inference.policy import Policy
from buyagain_training.data.candidates import CandidateBatch, WindowTargets, map_batches, query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import (
    choose_split,
    known_to_all,
    select_test_window,
    trainable_orders,
    training_windows,
)
from buyagain_training.data.training_set import TrainingSet, check_enough, prepare, with_enough_reorders
from buyagain_training.evaluation.aggregate import Sample, Scores, log_losses, metrics_of, paired
from buyagain_training.evaluation.comparison.methods import MAX_ROWS, METHODS, REFERENCE
from buyagain_training.evaluation.comparison.sizing import BasketPredictor, Fit, basket_predictor
from buyagain_training.item_features.snapshots import item_snapshots
from buyagain_training.item_features.tables import tables_of
from buyagain_training.models.gbdt import GbdtScorer
from buyagain_training.models.none_model import NoneRows, none_rows
from buyagain_training.runtime.extras import missing_extra
from buyagain_training.runtime.progress import step

_TIMED_ORDERS, _TIMING_SECONDS = 200, 1.0  # seconds for a method


@dataclass
class Result:
    family: str
    scores: Scores  # a lead is this method's over the reference
    training_seconds: float  # with that of the methods that it builds on, and without the shared features
    serving_microseconds: float  # from a history to its basket, one customer at a time


@dataclass
class Comparison:
    split: Split
    orders: int
    orders_with_a_reorder: int
    reference: str
    methods: dict[str, Result]
    skipped: dict[str, str]  # by method: the extra that it needs


def chosen_methods(words: Sequence[str]) -> list[str]:
    """Those with one of the words in their name or family, and the reference. With no words, all."""
    matches = [
        [name for name, one in METHODS.items() if word.lower() in f"{name}\n{one.family}".lower()] for word in words
    ]
    for word, names in zip(words, matches, strict=True):
        if not names:
            raise InputError(f"no method has {word!r} in its name. The methods are: {'; '.join(METHODS)}")
    return [name for name in METHODS if not words or name == REFERENCE or any(name in names for names in matches)]


def compare(dataset: Dataset, names: Sequence[str], k: int = 10) -> Comparison:
    skipped = {
        name: extra for name in names for one in _lineage(name) if (extra := missing_extra(METHODS[one].library))
    }
    names, split = [name for name in names if name not in skipped], choose_split(dataset)
    windows, test = training_windows(dataset, split, MAX_ROWS), select_test_window(dataset, split)
    check_enough(dataset, windows)
    if not len(test.targets):
        raise TooLittleDataError("there are no held-out orders to compare the methods on")
    earliest, before_test = item_snapshots(dataset, [], [known_to_all(windows), test.known])[1]
    training_set = with_enough_reorders(
        prepare(dataset, windows, trainable_orders(dataset, split), earliest, REORDER_NAMES).with_rows()
    )
    fits = _fit(training_set, names)
    predictors = _basket_predictors(training_set, {name: fits[name] for name in names})
    part = WindowTargets(test.targets, tables_of(dataset, test.known, before_test))
    metrics = _score_methods(dataset, part, fits, predictors, k)
    with step("Timing"):
        results = {
            name: Result(
                METHODS[name].family,
                paired(metrics[name], metrics[name], metrics[REFERENCE]),
                sum(fits[one].seconds for one in _lineage(name)),
                _serving_cost(dataset, part, fits[name], predictors[name]),
            )
            for name in names
        }
    return Comparison(split, len(test.targets), len(metrics[REFERENCE]["f1"].values), REFERENCE, results, skipped)


def _lineage(name: str) -> list[str]:
    """The methods that this one builds on, then itself."""
    return [*dict.fromkeys(one for base in METHODS[name].bases for one in _lineage(base)), name]


def _fit(training_set: TrainingSet, names: Iterable[str]) -> dict[str, Fit]:
    fits: dict[str, Fit] = {}
    for name in dict.fromkeys(chain.from_iterable(map(_lineage, names))):
        method, started = METHODS[name], time.perf_counter()
        with step(name[0].upper() + name[1:]):
            scorer = method.learn(training_set, *(fits[base].scorer for base in method.bases))
        fits[name] = Fit(scorer, method.sizing, time.perf_counter() - started)
    return fits


def _basket_predictors(training_set: TrainingSet, fits: dict[str, Fit]) -> dict[str, BasketPredictor]:
    def all_rows(batch: CandidateBatch, bought: Mask) -> dict[str, NoneRows]:
        return {name: none_rows(fit.scorer, batch, bought) for name, fit in fits.items()}

    with step("None models"):
        blocks = list(training_set.map_validation_batches(all_rows))
        return {
            name: basket_predictor(training_set, fit, [block[name] for block in blocks]) for name, fit in fits.items()
        }


def _score_methods(
    dataset: Dataset, part: WindowTargets, fits: dict[str, Fit], predictors: dict[str, BasketPredictor], k: int
) -> dict[str, dict[str, Sample]]:
    policy = Policy.for_past_orders(dataset.catalogue.recommendable)

    def one_batch(
        batch: CandidateBatch, bought: Mask
    ) -> tuple[list[bool], dict[str, tuple[list[OrderScores], Doubles]]]:
        truths, results = list(map(policy.eligible, batch.reordered(bought))), {}
        for name, predictions in predictors.items():
            scores = batch.log_odds(fits[name].scorer)
            losses = np.add.reduceat(log_losses(scores, bought), batch.bounds[:-1])
            results[name] = [score_order(*pair, k) for pair in zip(predictions(batch), truths, strict=True)], losses
        return [len(truth) > 0 for truth in truths], results

    any_reorder: list[bool] = []
    outcomes: dict[str, list[OrderScores]] = defaultdict(list)
    losses: dict[str, list[float]] = defaultdict(list)
    with step("Held-out orders", len(part.targets)) as advance:
        for reordered, results in map_batches(dataset, [part], one_batch):
            any_reorder += reordered
            for name, (some_outcomes, some_losses) in results.items():
                outcomes[name] += some_outcomes
                losses[name] += some_losses.tolist()
            advance(len(reordered))
    # An order's loss over the mean number of candidates: the mean is then by candidate, and its error by order.
    customers = dataset.customers[part.targets]
    candidates = dataset.candidate_counts[part.targets].mean()
    return {
        name: metrics_of(outcomes[name], any_reorder, customers)
        | {"log_loss": Sample(np.array(losses[name]) / candidates, customers)}
        for name in predictors
    }


def _serving_cost(dataset: Dataset, part: WindowTargets, fit: Fit, predictions: BasketPredictor) -> float:
    """The median. It is through the comparison's own plumbing, which the service does without."""
    columns = fit.scorer.booster.feature_name() if isinstance(fit.scorer, GbdtScorer) else REORDER_NAMES
    tables, seconds = part.tables._replace(steps=steps_for(columns)), list[float]()
    for order in np.random.default_rng(0).permutation(part.targets)[:_TIMED_ORDERS].tolist():
        started = time.perf_counter()
        next(predictions(CandidateBatch.of([query_for(dataset, order, tables)], dataset.customers[[order]])))
        seconds.append(time.perf_counter() - started)
        if sum(seconds) > _TIMING_SECONDS:
            break
    return float(np.median(seconds)) * 1e6
