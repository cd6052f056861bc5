"""What the workers do in training: read customers from the database, and turn their cuts into rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.engine.history import END_OF_TIME, unpack
from buyagain.engine.reorder.features import ProductTables
from buyagain.store.opening import Address, database_at
from buyagain_training.data.candidates import TargetOrder, batch_of
from buyagain_training.data.dataset import customer_hash, in_sample
from buyagain_training.data.matrix import TrainingMatrix, training_rows
from buyagain_training.data.splits import TEST_CUSTOMER_SHARE, end_of_training


@dataclass(frozen=True)
class SharedInputs:
    """What all the tasks share. It goes to each worker once."""

    address: Address
    tables: Sequence[ProductTables]  # by layer, latest first
    columns: Sequence[str]
    split: Split
    share: float  # of the customers, that the trainer itself has read


@dataclass(frozen=True)
class Planned:
    """Cuts that the trainer has chosen. Dask would search a plain list, item by item, for futures."""

    customer_ids: list[str]
    targets: list[TargetOrder]


def planned_rows(shared: SharedInputs, planned: Planned) -> TrainingMatrix:
    distinct = list(dict.fromkeys(planned.customer_ids))
    histories = dict(zip(distinct, database_at(shared.address).histories(distinct), strict=True))
    return _rows(shared, planned.targets, [histories[one] for one in planned.customer_ids])


def further_rows(shared: SharedInputs, after: str, count: int) -> TrainingMatrix:
    """One cut for each of the next so many customers, apart from those whom the trainer has read."""
    database, targets, histories = database_at(shared.address), [], []
    ids = [one for one in database.customers(after, count) if not in_sample(one, shared.share)]
    ids = [one for one in ids if shared.split.time or customer_hash(one) >= TEST_CUSTOMER_SHARE]
    for customer_id, history in zip(ids, database.histories(ids), strict=True):
        if target := _one_target(shared, int(customer_hash(customer_id) * 2**32), history):
            targets.append(target)
            histories.append(history)
    return _rows(shared, targets, histories)


def _one_target(shared: SharedInputs, number: int, history: bytes) -> TargetOrder | None:
    """Their last order or, with real dates, any that is before the split and after some layer's tables."""
    past, ends = unpack(history, end_of_training(shared.split)), [one.as_of for one in shared.tables]
    dated = shared.split.time is not None
    later = np.flatnonzero(past.times > max(past.times.min(initial=END_OF_TIME), min(ends) if dated else -END_OF_TIME))
    if not len(later):
        return None
    order = later[number % len(later) if dated else -1]
    at, products = int(past.times[order]), past.products[past.starts[order] : past.starts[order + 1]]
    window = next(window for window, end in enumerate(ends) if end < at) if dated else 0
    return TargetOrder(number, at, int(past.offsets[order]), products, window)


def _rows(shared: SharedInputs, targets: list[TargetOrder], histories: list[bytes]) -> TrainingMatrix:
    """A history that has since been erased, or been given products that the tables lack, is passed over."""
    pairs = [
        (target, history)
        for target, history in zip(targets, histories, strict=True)
        if 0 < unpack(history, target.at).products.max(initial=0) < len(shared.tables[0].rows)
    ]
    if not pairs:
        return TrainingMatrix.none(len(shared.columns))
    return training_rows(*batch_of(pairs, shared.tables), shared.columns)[1]


def size_of(rows: TrainingMatrix) -> int:
    return len(rows.x)
