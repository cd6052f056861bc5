"""Trains on the orders before a cut-off, and scores the orders after it."""

from collections.abc import Mapping
from datetime import datetime, tzinfo

from buyagain.bundle.manifest import Split
from buyagain.clock import to_datetime, to_engine_time
from buyagain.engine.history import DAY, END_OF_TIME
from buyagain.errors import InputError, TooLittleDataError
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import select_test_window
from buyagain_training.evaluation.scoring import MODEL, EvaluatedModel, Evaluation, OtherMethod, evaluate
from buyagain_training.item_features.tables import find_relations, reads_relations
from buyagain_training.pipeline import fit_bundle
from buyagain_training.presets import Preset


def cutoff_split(dataset: Dataset, cutoff: datetime, zone: tzinfo | None, days: float | None = None) -> Split:
    """Checks that there are orders on both sides. A cut-off without an offset is on the shop's clock."""
    if dataset.calendar != "dates":
        raise InputError("these orders have no real dates, so there can be no cut-off")
    time, offset = to_engine_time(cutoff, zone)
    times = dataset.orders.times
    split = Split(by="time", time=to_datetime(time, offset))
    if time <= times.min() or not len(select_test_window(dataset, split, _end_of_test(split, days)).targets):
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
    """Nothing from the cut-off on reaches the model. Each later order is predicted from the customer's earlier ones.

    With `days`, only the orders of that many days after the cut-off are scored.
    """
    past = dataset.before(to_engine_time(split.time, None)[0]) if split.time else dataset
    bundle = fit_bundle(past, preset._replace(suggestion_orders=0)).bundle
    test = select_test_window(dataset, split, _end_of_test(split, days))
    relations = find_relations(dataset, test.known if reads_relations(preset.columns) else dataset.no_orders)
    return evaluate(dataset, split, test, relations, {MODEL: EvaluatedModel.of(bundle)}, k=k, others=others)


def _end_of_test(split: Split, days: float | None) -> int:
    if days is None or split.time is None:
        return END_OF_TIME
    return to_engine_time(split.time, None)[0] + round(days * DAY)
