"""What the workers do in training: read customers from the database, and turn their target orders into rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.engine.history import END_OF_TIME, unpack, without_products
from buyagain.engine.kernel import Mask
from buyagain.engine.reorder.features import ProductTables
from buyagain.store.opening import Address, database_at
from buyagain_training.data.candidates import TargetOrder, labelled_batch
from buyagain_training.data.dataset import customer_hash, in_sample
from buyagain_training.data.matrix import TrainingMatrix, training_rows
from buyagain_training.data.splits import TEST_CUSTOMER_SHARE, end_of_training


@dataclass(frozen=True)
class SharedInputs:
    """What all the tasks share. It goes to each worker once."""

    address: Address
    tables: Sequence[ProductTables]  # Those of each window, latest first.
    columns: Sequence[str]
    split: Split
    sampled_share: float  # The share of the customers that the trainer itself has read.
    left_out: Mask | None  # By product key, what the trainer dropped from the histories.

    def histories(self, customer_ids: list[str]) -> list[bytes]:
        """Reads histories as the trainer has them."""
        histories = database_at(self.address).histories(customer_ids)
        return histories if self.left_out is None else [without_products(one, self.left_out) for one in histories]


@dataclass(frozen=True)
class PlannedBatch:
    """Target orders that the trainer has chosen. They are wrapped, since Dask would search a plain list for futures."""

    customer_ids: list[str]  # The customer of each target.
    targets: list[TargetOrder]


def planned_rows(shared: SharedInputs, planned: PlannedBatch) -> TrainingMatrix:
    distinct_ids = list(dict.fromkeys(planned.customer_ids))
    histories = dict(zip(distinct_ids, shared.histories(distinct_ids), strict=True))
    return _rows(shared, planned.targets, [histories[customer_id] for customer_id in planned.customer_ids])


def extra_rows(shared: SharedInputs, after: str, count: int) -> TrainingMatrix:
    """Takes one target order from each of the `count` customers after this id, if they are extra."""
    database = database_at(shared.address)
    ids = [customer_id for customer_id in database.customers(after, count) if _is_extra(shared, customer_id)]
    targets, histories = [], []
    for customer_id, history in zip(ids, shared.histories(ids), strict=True):
        # The dataset has no number for this customer, so their hash stands in for one.
        if target := _choose_target(shared, int(customer_hash(customer_id) * 2**32), history):
            targets.append(target)
            histories.append(history)
    return _rows(shared, targets, histories)


def row_count(rows: TrainingMatrix) -> int:
    return len(rows.x)


def _is_extra(shared: SharedInputs, customer_id: str) -> bool:
    """Says whether the customer is outside the trainer's sample, and not held out for the test."""
    if in_sample(customer_id, shared.sampled_share):
        return False
    return shared.split.time is not None or customer_hash(customer_id) >= TEST_CUSTOMER_SHARE


def _choose_target(shared: SharedInputs, customer: int, history: bytes) -> TargetOrder | None:
    """Takes the last order or, with a split by time, any before the split that some window's tables have not seen."""
    past = unpack(history, end_of_training(shared.split))
    by_time = shared.split.time is not None
    table_times = [tables.as_of for tables in shared.tables]
    first_order_time = past.times.min(initial=END_OF_TIME)
    only_after = max(first_order_time, min(table_times)) if by_time else first_order_time
    eligible = np.flatnonzero(past.times > only_after)
    if not len(eligible):
        return None
    order = eligible[customer % len(eligible)] if by_time else eligible[-1]
    at = int(past.times[order])
    products = past.products[past.starts[order] : past.starts[order + 1]]
    window = next(number for number, as_of in enumerate(table_times) if as_of < at) if by_time else 0
    return TargetOrder(customer, at, int(past.offsets[order]), products, window)


def _rows(shared: SharedInputs, targets: list[TargetOrder], histories: list[bytes]) -> TrainingMatrix:
    """The database may have changed since the trainer read it.

    So this skips a target whose history has been erased, or now holds a product that the tables lack.
    """
    product_count = len(shared.tables[0].rows)
    usable_targets, usable_histories = [], []
    for target, history in zip(targets, histories, strict=True):
        highest_key = unpack(history, target.at).products.max(initial=0)
        if 0 < highest_key < product_count:
            usable_targets.append(target)
            usable_histories.append(history)
    if not usable_targets:
        return TrainingMatrix.empty(len(shared.columns))
    batch, bought = labelled_batch(usable_targets, usable_histories, shared.tables)
    return training_rows(batch, bought, shared.columns)[1]
