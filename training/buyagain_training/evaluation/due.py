"""Scores who will order, when, and the reminders, at a few moments of the test period, beside the usual methods."""

from collections import defaultdict
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.stats import rankdata

from buyagain.bundle.contents import Bundle
from buyagain.bundle.due import HELD_OUT_DUE_FILE
from buyagain.engine.due.model import SHORTLIST, DueModel, Timing, days_of_next_order
from buyagain.engine.history import DAY, END_OF_TIME
from buyagain.engine.kernel import Doubles, Longs, Mask
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.trees.forest import NO_TREES
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import end_of_training
from buyagain_training.evaluation.calibration import Calibration, CalibrationReport
from buyagain_training.evaluation.due_baselines import Purchases, keys_of, pair_numbers
from buyagain_training.models.due.fitting import end_of_data, table_cache
from buyagain_training.models.due.rows import Snapshot, snapshot_at
from buyagain_training.presets import DEFAULT, PRESETS

MODEL, SIMPLE, POISSON_GAMMA, USUAL_GAP = "buyagain", "simple model", "Poisson-Gamma", "usual gap"
WINDOWS = (7, 30)
REMINDER_WINDOW = 7

_MAX_CUSTOMERS, _MAX_LINES = 5_000, 1_500_000


class OrderScores(TypedDict):
    log_loss: float | None  # A rule gives no probability, so it has only an AUC.
    auc: float | None
    calibration_error: float | None


class WindowScores(TypedDict):
    days: int
    cases: int
    ordered: float  # The share of the cases with an order in the window.
    methods: dict[str, OrderScores]
    calibration: CalibrationReport


class RangeScores(TypedDict):
    cases: int
    coverage: float  # The share of the ranges that held the next order.
    expected: float  # What the model expects of that. It is under 80% where some customers never come back.
    median_days: float  # The ranges' length.


class ReminderScores(TypedDict):
    days: int
    reminders: int  # As many as there are customers. Each method takes its likeliest pairs of customer and product.
    precision: dict[str, float]
    rule_reminders: int  # As many as the usual-gap rule sends.
    precision_at_rule: dict[str, float]


class DueScores(TypedDict):
    """A part is missing if the test period is too short for it."""

    orders: list[WindowScores]
    next_order: RangeScores | None
    reminders: ReminderScores | None


class Prediction(NamedTuple):
    snapshot: Snapshot
    timing: Timing


def score_due(
    dataset: Dataset,
    model: DueModel,
    tables: ProductTables,
    start: int,
    end: int,
    moment_count: int,
) -> DueScores:
    """Neither the model nor the tables may have seen an order from `start` on. The orders are complete up to `end`."""
    chosen = scored_customers(dataset)
    first_times = dataset.orders.times[dataset.first_orders[:-1]]
    if end - start < WINDOWS[0] * DAY or not (chosen & (first_times < start)).any():
        return DueScores(orders=[], next_order=None, reminders=None)
    scorer = _Scorer(dataset, model, chosen, start, end)
    for at in scoring_moments(start, end, moment_count):
        customers = np.flatnonzero(chosen & (first_times < at)).tolist()
        snapshots = [snapshot_at(dataset, customer, at) for customer in customers]
        predictions = [Prediction(one, model.timing(one.past, at, one.offset)) for one in snapshots]
        scorer.add_orders(at, predictions)
        scorer.add_ranges(at, predictions)
        scorer.add_reminders(at, predictions, tables, dataset.silence.selling(dataset.catalogue.recommendable, at))
    return scorer.scores()


def score_bundle(dataset: Dataset, bundle: Bundle) -> DueScores | None:
    """Scores the bundle's fit from before its split, as training did."""
    if not (model := bundle.due_model(HELD_OUT_DUE_FILE)):
        return None
    return score_from(dataset, model, end_of_training(bundle.manifest.split), END_OF_TIME, bundle.manifest.preset)


def score_from(dataset: Dataset, model: DueModel, start: int, end: int, preset: str) -> DueScores:
    """Scores a model that has seen no order from `start` on, up to `end` or the end of the orders."""
    moment_count = PRESETS.get(preset, DEFAULT).due.scoring_moments
    whole, tables = dataset.whole(), table_cache(dataset)(start)
    return score_due(whole, model, tables, start, min(end, end_of_data(whole)), moment_count)


def forest_loses(scores: DueScores) -> bool:
    """Says whether the simple model alone predicted the orders better."""
    model, simple = (sum(one["methods"][name]["log_loss"] or 0 for one in scores["orders"]) for name in (MODEL, SIMPLE))
    return simple < model


def scoring_moments(start: int, end: int, count: int) -> list[int]:
    """Returns moments whole days apart, each with at least the shortest window after it."""
    days = np.linspace(0, (end - start) // DAY - WINDOWS[0], count).astype(np.int64)
    return [start + day * DAY for day in np.unique(days).tolist()]


def scored_customers(dataset: Dataset) -> Mask:
    share = min(_MAX_CUSTOMERS / len(dataset.ids), _MAX_LINES / len(dataset.orders.products))
    return np.asarray(dataset.customer_hashes < share)


class _Scorer:
    def __init__(self, dataset: Dataset, model: DueModel, chosen: Mask, start: int, end: int) -> None:
        self._model, self._end = model, end
        self._simple = model._replace(
            orders=model.orders._replace(forest=NO_TREES), products=model.products._replace(forest=NO_TREES)
        )
        self._orders, self._pairs = Purchases.of_customers(dataset, chosen), Purchases.of_pairs(dataset, chosen)
        self._order_prior = self._orders.rhythms(start).fit_prior()
        self._pair_prior = self._pairs.rhythms(start).fit_prior()
        self._ordered: dict[int, list[Mask]] = defaultdict(list)  # This and the next are by window.
        self._predicted: dict[int, dict[str, list[Doubles]]] = defaultdict(lambda: defaultdict(list))
        self._ranges: list[tuple[bool, float, int]] = []
        self._hits: dict[str, list[bool]] = defaultdict(list)  # This and the next are by method.
        self._hits_at_rule: dict[str, list[bool]] = defaultdict(list)

    def add_orders(self, at: int, predictions: list[Prediction]) -> None:
        rhythms = self._orders.rhythms(at)
        simple = [self._simple.timing(snapshot.past, at, snapshot.offset) for snapshot, _ in predictions]
        for days in WINDOWS:
            if at + days * DAY <= self._end:
                self._ordered[days].append(self._orders.happened(rhythms.subjects, at, days))
                predicted = self._predicted[days]
                predicted[MODEL].append(np.array([timing.probability(days) for _, timing in predictions]))
                predicted[SIMPLE].append(np.array([timing.probability(days) for timing in simple]))
                predicted[POISSON_GAMMA].append(rhythms.poisson_gamma(self._order_prior, days))
                predicted[USUAL_GAP].append(rhythms.gaps_passed_within(days))

    def add_ranges(self, at: int, predictions: list[Prediction]) -> None:
        """A range counts only if it ends before the data does. That does not depend on what happened."""
        next_days = self._orders.next_days(np.array([snapshot.customer for snapshot, _ in predictions]), at)
        for (snapshot, timing), next_day in zip(predictions, next_days.tolist(), strict=True):
            days = days_of_next_order(timing, at, snapshot.offset)
            if days and (days.latest + 1) * DAY <= self._end:
                covered = days.earliest <= next_day <= days.latest
                self._ranges.append((covered, days.probability, days.latest - days.earliest + 1))

    def add_reminders(self, at: int, predictions: list[Prediction], tables: ProductTables, offered: Mask) -> None:
        rhythms = self._pairs.rhythms(at)
        on_offer = offered[keys_of(rhythms.subjects)]
        poisson_gamma = rhythms.poisson_gamma(self._pair_prior, REMINDER_WINDOW)
        ranked = {
            MODEL: _ranked_pairs(self._model, predictions, tables, offered),
            POISSON_GAMMA: _best_first(rhythms.subjects[on_offer], poisson_gamma[on_offer]),
        }
        by_rule = rhythms.subjects[on_offer & rhythms.gap_ends_within(REMINDER_WINDOW)]
        self._hits_at_rule[USUAL_GAP] += self._pairs.happened(by_rule, at, REMINDER_WINDOW).tolist()
        for method, pairs in ranked.items():
            hits = self._pairs.happened(pairs[: max(len(predictions), len(by_rule))], at, REMINDER_WINDOW).tolist()
            self._hits[method] += hits[: len(predictions)]
            self._hits_at_rule[method] += hits[: len(by_rule)]

    def scores(self) -> DueScores:
        windows = [_window_scores(days, ordered, self._predicted[days]) for days, ordered in self._ordered.items()]
        ranges = None
        if self._ranges:
            covered, expected, lengths = np.array(self._ranges).T
            ranges = RangeScores(
                cases=len(covered),
                coverage=float(covered.mean()),
                expected=float(expected.mean()),
                median_days=float(np.median(lengths)),
            )
        reminders = ReminderScores(
            days=REMINDER_WINDOW,
            reminders=len(self._hits[MODEL]),
            precision={method: float(np.mean(hits)) for method, hits in self._hits.items() if hits},
            rule_reminders=len(self._hits_at_rule[USUAL_GAP]),
            precision_at_rule={method: float(np.mean(hits)) for method, hits in self._hits_at_rule.items() if hits},
        )
        return DueScores(orders=windows, next_order=ranges, reminders=reminders)


def _ranked_pairs(model: DueModel, predictions: list[Prediction], tables: ProductTables, offered: Mask) -> Longs:
    pairs, probabilities = [], []
    for (customer, at, past, _, _), timing in predictions:
        keys, likeliest = model.likeliest(past, at, timing, REMINDER_WINDOW, tables, offered, SHORTLIST)
        pairs.append(pair_numbers(customer, keys))
        probabilities.append(likeliest)
    return _best_first(np.concatenate(pairs), np.concatenate(probabilities))


def _best_first(pairs: Longs, scores: Doubles) -> Longs:
    return pairs[np.argsort(-scores, kind="stable")]


def _window_scores(days: int, ordered_parts: list[Mask], predicted: dict[str, list[Doubles]]) -> WindowScores:
    ordered = np.concatenate(ordered_parts)
    methods, calibrations = {}, {}
    for method, parts in predicted.items():
        probabilities = np.concatenate(parts)
        methods[method] = OrderScores(log_loss=None, auc=auc(probabilities, ordered), calibration_error=None)
        if method != USUAL_GAP:
            calibration = Calibration()
            calibration.add(probabilities, ordered)
            calibrations[method] = calibration.report()
            methods[method]["log_loss"] = log_loss(probabilities, ordered)
            methods[method]["calibration_error"] = calibrations[method]["error"]
    share = float(ordered.mean())
    return WindowScores(days=days, cases=len(ordered), ordered=share, methods=methods, calibration=calibrations[MODEL])


def log_loss(probabilities: Doubles, happened: Mask) -> float:
    return float(-np.log(np.where(happened, probabilities, 1 - probabilities).clip(1e-6)).mean())


def auc(scores: Doubles, happened: Mask) -> float | None:
    """Returns the probability that a case where it happened outranks one where it did not, if there are both."""
    positives, negatives = int(happened.sum()), int((~happened).sum())
    if not positives or not negatives:
        return None
    return float((rankdata(scores)[happened].mean() - (positives + 1) / 2) / negatives)
