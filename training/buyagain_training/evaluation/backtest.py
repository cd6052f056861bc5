"""Trains on the orders before a cut-off, and scores the orders after it."""

from collections.abc import Mapping
from datetime import datetime, tzinfo

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.clock import to_datetime, to_engine_time
from buyagain.engine.history import DAY, END_OF_TIME
from buyagain.errors import InputError, TooLittleDataError
from buyagain.inference.catalogue import Catalogue
from buyagain.store.records import Product
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import Window, end_of_training, select_test_window
from buyagain_training.evaluation.due import score_from
from buyagain_training.evaluation.scoring import MODEL, EvaluatedModel, Evaluation, OtherMethod, evaluate
from buyagain_training.item_features.names import fit_name_features
from buyagain_training.item_features.tables import find_relations, reads_relations
from buyagain_training.pipeline import fit_bundle
from buyagain_training.presets import Preset

_MAX_DAYS = 365_000  # Any two orders are closer than this, and the time that it gives still fits in 64 bits.


def cutoff_split(dataset: Dataset, cutoff: datetime, zone: tzinfo | None, days: float | None = None) -> Split:
    """Checks that there are orders on both sides. A cut-off without an offset is on the shop's clock."""
    if dataset.calendar != "dates":
        raise InputError("these orders have no real dates, so there can be no cut-off")
    time, offset = to_engine_time(cutoff, zone)
    times = dataset.orders.times
    split = Split(by="time", time=to_datetime(time, offset))
    if time <= times.min() or not len(scored_window(dataset, split, days).targets):
        first, last = to_datetime(int(times.min())), to_datetime(int(times.max()))
        raise TooLittleDataError(
            f"the cut-off {cutoff:%Y-%m-%d} needs orders before it and repeat orders after it. "
            f"The orders run from {first:%Y-%m-%d} to {last:%Y-%m-%d}."
        )
    return split


def backtest_at(
    dataset: Dataset,
    split: Split,
    preset: Preset,
    k: int = 10,
    days: float | None = None,
    others: Mapping[str, OtherMethod] | None = None,
) -> Evaluation:
    """The model learns from the orders before the cut-off. A later one is predicted from its customer's earlier ones.

    With `days`, only the orders of that many days after the cut-off are scored.
    """
    past = dataset
    if split.time:
        past = known_before(dataset, end_of_training(split))
        # As in serving, a newer product has the category that the shop gives it, and nothing is learned from its name.
        dataset = dataset.described_by(dataset.catalogue, past.texts)
    bundle = fit_bundle(past, preset._replace(suggestion_orders=0)).bundle
    test = scored_window(dataset, split, days)
    relations = find_relations(dataset, test.known if reads_relations(preset.columns) else dataset.no_orders)
    evaluation = evaluate(dataset, split, test, relations, {MODEL: EvaluatedModel.of(bundle)}, k=k, others=others)
    if bundle.due:
        evaluation.due = score_from(dataset, bundle.due, end_of_training(split), _end_of_test(split, days), preset.name)
    return evaluation


def scored_window(dataset: Dataset, split: Split, days: float | None = None) -> Window:
    """Returns the orders that a backtest scores."""
    return select_test_window(dataset, split, _end_of_test(split, days))


def _end_of_test(split: Split, days: float | None) -> int:
    if days is None or split.time is None:
        return END_OF_TIME
    return end_of_training(split) + round(min(days, _MAX_DAYS) * DAY)


def known_before(dataset: Dataset, time: int) -> Dataset:
    """Returns the orders before that time, and blanks the products that they lack.

    The names and categories of those products would otherwise shape the word weights and the inferred categories.
    """
    past = dataset.before(time)
    products = past.catalogue.products
    was_sold = np.bincount(past.orders.products, minlength=len(products)) > 0
    catalogue = Catalogue(
        (key, products[key] if was_sold[key] else Product(products[key].id, recommendable=False))
        for key in range(1, len(products))
    )
    return past.described_by(catalogue, fit_name_features(catalogue))
