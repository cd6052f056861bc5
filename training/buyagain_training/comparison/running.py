"""Fits the methods, then scores and times them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.engine.accuracy import Outcome, judge
from buyagain.engine.columns import REORDER_NAMES, steps_for
from buyagain.engine.kernel import Doubles, Mask
from buyagain.errors import InputError, TooLittleDataError
from buyagain_training.comparison.methods import METHODS, MOST_ROWS, REFERENCE
from buyagain_training.comparison.sizing import Fit, Guesser, guesser
from buyagain_training.course import Course, check_enough, prepare, with_enough_reorders
from buyagain_training.cuts import choose_split, held_out, known_to_all, not_held_out, training_layers
from buyagain_training.extras import missing_extra
from buyagain_training.learners.boosting import BoostedScorer
from buyagain_training.learners.none_model import NoneRows, none_rows
from buyagain_training.progress import step
from buyagain_training.sales import Sales
from buyagain_training.sheets import Part, Sheet, each_sheet, moment_of
from buyagain_training.surveys import survey
from buyagain_training.tables import tables_of
from buyagain_training.tally import Scores, log_losses, measures_of, paired

_TIMED_ORDERS, _TIMING_PATIENCE = 200, 1.0  # seconds for a method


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


def compare(sales: Sales, names: Sequence[str], k: int = 10) -> Comparison:
    skipped = {
        name: extra for name in names for one in _lineage(name) if (extra := missing_extra(METHODS[one].library))
    }
    names, split = [name for name in names if name not in skipped], choose_split(sales)
    layers, unseen = training_layers(sales, split, MOST_ROWS), held_out(sales, split)
    check_enough(sales, layers)
    if not len(unseen.cuts):
        raise TooLittleDataError("there are no held-out orders to compare the methods on")
    earliest, before_held_out = survey(sales, [], [known_to_all(layers), unseen.known])[1]
    course = with_enough_reorders(
        prepare(sales, layers, not_held_out(sales, split), earliest, REORDER_NAMES).with_rows()
    )
    fits = _fit(course, names)
    guessers = _guessers(course, {name: fits[name] for name in names})
    part = Part(unseen.cuts, tables_of(sales, unseen.known, before_held_out))
    measures = _measure(sales, part, fits, guessers, k)
    with step("Timing"):
        results = {
            name: Result(
                METHODS[name].family,
                paired(measures[name], measures[name], measures[REFERENCE]),
                sum(fits[one].seconds for one in _lineage(name)),
                _serving_cost(sales, part, fits[name], guessers[name]),
            )
            for name in names
        }
    return Comparison(split, len(unseen.cuts), len(measures[REFERENCE]["f1"]), REFERENCE, results, skipped)


def _lineage(name: str) -> list[str]:
    """The methods that this one builds on, then itself."""
    return [*dict.fromkeys(one for base in METHODS[name].bases for one in _lineage(base)), name]


def _fit(course: Course, names: Iterable[str]) -> dict[str, Fit]:
    fits: dict[str, Fit] = {}
    for name in dict.fromkeys(chain.from_iterable(map(_lineage, names))):
        method, started = METHODS[name], time.perf_counter()
        with step(name[0].upper() + name[1:]):
            scorer = method.learn(course, *(fits[base].scorer for base in method.bases))
        fits[name] = Fit(scorer, method.sizing, time.perf_counter() - started)
    return fits


def _guessers(course: Course, fits: dict[str, Fit]) -> dict[str, Guesser]:
    def all_rows(sheet: Sheet, bought: Mask) -> dict[str, NoneRows]:
        return {name: none_rows(fit.scorer, sheet, bought) for name, fit in fits.items()}

    with step("None models"):
        blocks = list(course.each_set_aside(all_rows))
        return {name: guesser(course, fit, [block[name] for block in blocks]) for name, fit in fits.items()}


def _measure(
    sales: Sales, part: Part, fits: dict[str, Fit], guessers: dict[str, Guesser], k: int
) -> dict[str, dict[str, Doubles]]:
    def one_sheet(sheet: Sheet, bought: Mask) -> tuple[list[bool], dict[str, tuple[list[Outcome], Doubles]]]:
        truths, results = sheet.reordered(bought), {}
        for name, guesses in guessers.items():
            scores = sheet.log_odds(fits[name].scorer)
            losses = np.add.reduceat(log_losses(scores, bought), sheet.bounds[:-1])
            results[name] = [judge(*pair, k) for pair in zip(guesses(sheet), truths, strict=True)], losses
        return [len(truth) > 0 for truth in truths], results

    any_reorder: list[bool] = []
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    losses: dict[str, list[float]] = defaultdict(list)
    with step("Held-out orders", len(part.cuts)) as advance:
        for reordered, results in each_sheet(sales, [part], one_sheet):
            any_reorder += reordered
            for name, (some_outcomes, some_losses) in results.items():
                outcomes[name] += some_outcomes
                losses[name] += some_losses.tolist()
            advance(len(reordered))
    # An order's loss over the mean number of candidates: the mean is then by candidate, and its error by order.
    candidates = sales.candidate_counts[part.cuts].mean()
    return {
        name: measures_of(outcomes[name], any_reorder) | {"log_loss": np.array(losses[name]) / candidates}
        for name in guessers
    }


def _serving_cost(sales: Sales, part: Part, fit: Fit, guesses: Guesser) -> float:
    """The median. It is through the comparison's own plumbing, which the service does without."""
    columns = fit.scorer.booster.feature_name() if isinstance(fit.scorer, BoostedScorer) else REORDER_NAMES
    tables, seconds = part.tables._replace(steps=steps_for(columns)), list[float]()
    for order in np.random.default_rng(0).permutation(part.cuts)[:_TIMED_ORDERS].tolist():
        started = time.perf_counter()
        next(guesses(Sheet.of([moment_of(sales, order, tables)], sales.customers[[order]])))
        seconds.append(time.perf_counter() - started)
        if sum(seconds) > _TIMING_PATIENCE:
            break
    return float(np.median(seconds)) * 1e6
