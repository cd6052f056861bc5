"""Fits the methods, then scores and times them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.engine.basket.metrics import OrderScores, score_order
from buyagain.engine.kernel import Doubles, Mask
from buyagain.engine.reorder.columns import REORDER_NAMES, steps_for
from buyagain.errors import InputError, TooLittleDataError
from buyagain.inference.policy import Policy
from buyagain_training.data.candidates import CandidateBatch, Scorer, WindowTargets, map_batches, query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import known_to_all, split_dataset
from buyagain_training.data.training_set import TrainingSet, check_enough_orders, check_enough_reorders, make_folds
from buyagain_training.evaluation.aggregate import Sample, Scores, means_and_deltas, metrics_of
from buyagain_training.evaluation.comparison.methods import MAX_ROWS, METHODS, REFERENCE
from buyagain_training.evaluation.comparison.sizing import BasketPredictor, fit_basket_predictor
from buyagain_training.item_features.snapshots import item_snapshots
from buyagain_training.item_features.tables import tables_of
from buyagain_training.models.gbdt import GbdtScorer
from buyagain_training.models.losses import log_losses
from buyagain_training.models.none_model import NoneRows, none_rows
from buyagain_training.runtime.extras import missing_extra
from buyagain_training.runtime.progress import step

# A method is timed on this many orders, or for this long, whichever ends first.
_MAX_TIMED_ORDERS, _MAX_TIMING_SECONDS = 200, 1.0


@dataclass
class Result:
    family: str
    scores: Scores  # A `_lead` here is this method's score minus the reference's.
    training_seconds: float  # This includes the methods that it builds on, but not the features that all share.
    serving_microseconds: float  # From a history to its basket, for one customer at a time.


@dataclass
class Comparison:
    split: Split
    orders: int
    orders_with_a_reorder: int
    reference: str
    methods: dict[str, Result]
    skipped: dict[str, str]  # The extra that each skipped method needs.


class _Fit(NamedTuple):
    scorer: Scorer
    seconds: float


class _BatchScores(NamedTuple):
    """Each list or array has an entry for each order of the batch. The dictionaries are by method."""

    any_reorder: list[bool]
    scores: dict[str, list[OrderScores]]
    log_loss_sums: dict[str, Doubles]


def chosen_methods(words: Sequence[str]) -> list[str]:
    """Returns the reference, and the methods with one of the words in their name or family. No words means all."""
    if not words:
        return list(METHODS)
    chosen = {REFERENCE}
    for word in words:
        matches = [name for name, method in METHODS.items() if word.lower() in f"{name}\n{method.family}".lower()]
        if not matches:
            raise InputError(f"no method has {word!r} in its name. The methods are: {'; '.join(METHODS)}")
        chosen.update(matches)
    return [name for name in METHODS if name in chosen]


def compare(dataset: Dataset, names: Sequence[str], k: int = 10) -> Comparison:
    """`names` must include the reference."""
    skipped = _missing_extras(names)
    names = [name for name in names if name not in skipped]

    split, windows, trainable, test = split_dataset(dataset, MAX_ROWS)
    check_enough_orders(dataset, windows)
    if not len(test.targets):
        raise TooLittleDataError("there are no held-out orders to compare the methods on")
    _, (training_relations, test_relations) = item_snapshots(dataset, [], [known_to_all(windows), test.known])
    training_set = make_folds(dataset, windows, trainable, training_relations, REORDER_NAMES).with_rows()
    check_enough_reorders(training_set)

    fits = _fit_methods(training_set, names)
    scorers = {name: fits[name].scorer for name in names}
    predictors = _fit_basket_predictors(training_set, scorers)

    test_window = WindowTargets(test.targets, tables_of(dataset, test.known, test_relations))
    metrics = _score_methods(dataset, test_window, scorers, predictors, k)
    with step("Timing"):
        results = {
            name: Result(
                family=METHODS[name].family,
                scores=means_and_deltas(metrics[name], first=metrics[name], second=metrics[REFERENCE]),
                training_seconds=sum(fits[needed].seconds for needed in _with_bases(name)),
                serving_microseconds=_serving_microseconds(dataset, test_window, scorers[name], predictors[name]),
            )
            for name in names
        }
    orders_with_a_reorder = len(metrics[REFERENCE]["f1"].values)
    return Comparison(split, len(test.targets), orders_with_a_reorder, REFERENCE, results, skipped)


def _with_bases(name: str) -> list[str]:
    """Returns the methods that this one builds on, directly or not, and then itself."""
    bases = dict.fromkeys(needed for base in METHODS[name].bases for needed in _with_bases(base))
    return [*bases, name]


def _missing_extras(names: Sequence[str]) -> dict[str, str]:
    """Returns the extra to install for each method that cannot be fitted without one."""
    extras = {}
    for name in names:
        for needed in _with_bases(name):
            if extra := missing_extra(METHODS[needed].library):
                extras[name] = extra
    return extras


def _fit_methods(training_set: TrainingSet, names: Iterable[str]) -> dict[str, _Fit]:
    """Fits the methods and their bases, each once."""
    fits: dict[str, _Fit] = {}
    for name in dict.fromkeys(chain.from_iterable(map(_with_bases, names))):
        method, started = METHODS[name], time.perf_counter()
        with step(name[0].upper() + name[1:]):
            scorer = method.fit(training_set, *(fits[base].scorer for base in method.bases))
        fits[name] = _Fit(scorer, time.perf_counter() - started)
    return fits


def _fit_basket_predictors(training_set: TrainingSet, scorers: dict[str, Scorer]) -> dict[str, BasketPredictor]:
    def none_rows_by_method(batch: CandidateBatch, bought: Mask) -> dict[str, NoneRows]:
        return {name: none_rows(scorer, batch, bought) for name, scorer in scorers.items()}

    with step("None models"):
        # One pass serves all the methods, so the validation fold's features are computed only once.
        blocks = list(training_set.map_validation_batches(none_rows_by_method))
        return {
            name: fit_basket_predictor(training_set, scorer, METHODS[name].sizing, [block[name] for block in blocks])
            for name, scorer in scorers.items()
        }


def _score_methods(
    dataset: Dataset, test: WindowTargets, scorers: dict[str, Scorer], predictors: dict[str, BasketPredictor], k: int
) -> dict[str, dict[str, Sample]]:
    """Returns a sample for each method and metric."""
    policy = Policy.for_past_orders(dataset.catalogue.recommendable)

    def score_batch(batch: CandidateBatch, bought: Mask) -> _BatchScores:
        reorders = [policy.eligible(keys) for keys in batch.reordered(bought)]
        scores, log_loss_sums = {}, {}
        for name, predict in predictors.items():
            pairs = zip(predict(batch), reorders, strict=True)
            scores[name] = [score_order(prediction, reordered, k) for prediction, reordered in pairs]
            log_loss_sums[name] = np.add.reduceat(log_losses(batch.log_odds(scorers[name]), bought), batch.bounds[:-1])
        return _BatchScores([len(reordered) > 0 for reordered in reorders], scores, log_loss_sums)

    any_reorder: list[bool] = []
    scores: dict[str, list[OrderScores]] = defaultdict(list)
    log_loss_sums: dict[str, list[float]] = defaultdict(list)
    with step("Held-out orders", len(test.targets)) as advance:
        for batch_scores in map_batches(dataset, [test], score_batch):
            any_reorder += batch_scores.any_reorder
            for name in predictors:
                scores[name] += batch_scores.scores[name]
                log_loss_sums[name] += batch_scores.log_loss_sums[name].tolist()
            advance(len(batch_scores.any_reorder))

    customers = dataset.customers[test.targets]
    mean_candidates = dataset.candidate_counts[test.targets].mean()
    metrics = {}
    for name in predictors:
        # With this scaling the sample has a value for each order, and yet its mean is the log loss per candidate.
        log_loss = Sample(np.array(log_loss_sums[name]) / mean_candidates, customers)
        metrics[name] = metrics_of(scores[name], any_reorder, customers) | {"log_loss": log_loss}
    return metrics


def _serving_microseconds(dataset: Dataset, test: WindowTargets, scorer: Scorer, predict: BasketPredictor) -> float:
    """Returns the median time for one basket. That includes building a batch, which the service does without."""
    columns = scorer.booster.feature_name() if isinstance(scorer, GbdtScorer) else REORDER_NAMES
    tables = test.tables._replace(steps=steps_for(columns))
    seconds: list[float] = []
    for order in np.random.default_rng(0).permutation(test.targets)[:_MAX_TIMED_ORDERS].tolist():
        started = time.perf_counter()
        batch = CandidateBatch.of([query_for(dataset, order, tables)], dataset.customers[[order]])
        next(predict(batch))
        seconds.append(time.perf_counter() - started)
        if sum(seconds) > _MAX_TIMING_SECONDS:
            break
    return float(np.median(seconds)) * 1e6
