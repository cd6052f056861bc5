"""The training rows, in folds by customer. The first fold is for validation, and models are fitted on the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from buyagain.engine.history import END_OF_TIME
from buyagain.engine.kernel import Longs, Mask
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.trees.forest import sigmoid
from buyagain.errors import TooLittleDataError
from buyagain_training.data.candidates import CandidateBatch, Result, Scorer, WindowTargets, map_batches
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.matrix import TrainingMatrix, training_rows
from buyagain_training.data.splits import Window
from buyagain_training.item_features.tables import ItemRelations, tables_of
from buyagain_training.runtime.progress import Advance, step

_FOLDS = 6
_MANY_CUSTOMERS = 30_000  # With this many there are twice the folds, since a smaller share is enough to validate on.
_MIN_CUSTOMERS, _MIN_ORDERS, _MIN_REORDERS = 10, 50, 20


class Fold(NamedTuple):
    """The target orders of some customers, and the rows that those give."""

    windows: list[WindowTargets]
    rows: list[TrainingMatrix]
    number: int = -1  # This identifies the fold's rows on a cluster, in whatever order the folds are put.

    @property
    def targets(self) -> Longs:
        return np.concatenate([window.targets for window in self.windows])


@dataclass(frozen=True)
class TrainingSet:
    dataset: Dataset
    trainable: Mask  # The orders that are not held out for the test.
    folds: list[Fold]
    columns: Sequence[str]  # The names of the rows' features.
    remote_rows: int = 0  # On a cluster the folds hold only a sample, and the workers hold this many rows more.

    @property
    def validation(self) -> Fold:
        return self.folds[0]

    @property
    def train_rows(self) -> list[TrainingMatrix]:
        return [block for fold in self.folds[1:] for block in fold.rows]

    @property
    def row_count(self) -> int:
        """The number of rows in all the folds."""
        return sum(len(block.x) for fold in self.folds for block in fold.rows)

    @property
    def target_count(self) -> int:
        return sum(len(window.targets) for fold in self.folds for window in fold.windows)

    @property
    def known(self) -> Mask:
        """The orders that a model may read directly: the trainable ones before a customer's first validation order."""
        dataset, targets, order_count = self.dataset, self.validation.targets, len(self.trainable)
        first_validation_orders = np.full(len(dataset.ids), order_count)
        np.minimum.at(first_validation_orders, dataset.customers[targets], targets)
        return self.trainable & (np.arange(order_count) < first_validation_orders[dataset.customers])

    @property
    def earliest_tables(self) -> ProductTables:
        """The tables of the earliest window. Their product vectors have seen no target order."""
        return self.validation.windows[-1].tables

    def map_validation_batches(self, work: Callable[[CandidateBatch, Mask], Result]) -> Iterator[Result]:
        """Calls `work` as `map_batches` does, with all the validation orders' candidates and no negative sampling."""
        return map_batches(self.dataset, self.validation.windows, work)

    def cv_splits(self) -> list["TrainingSet"]:
        """Returns a training set for each fold, in which that fold is the one for validation."""
        return [replace(self, folds=self.folds[first:] + self.folds[:first]) for first in range(len(self.folds))]

    def without_validation(self) -> "TrainingSet":
        """Returns a training set that trains on every fold, for a final fit."""
        return replace(self, folds=[Fold([], []), *self.folds])

    def map_rows(self, change: Callable[[TrainingMatrix], TrainingMatrix]) -> "TrainingSet":
        return replace(self, folds=[fold._replace(rows=list(map(change, fold.rows))) for fold in self.folds])

    def sample(self, max_rows: int) -> "TrainingSet":
        return self.map_rows(partial(TrainingMatrix.sample, share=max_rows / self.row_count))

    def drop_rows(self) -> None:
        """Frees the rows in place, to make room for another set of them."""
        for fold in self.folds:
            fold.rows.clear()

    def with_rows(self, teacher: Scorer | None = None) -> "TrainingSet":
        """Computes every fold's rows. A teacher labels all but the validation fold, which keeps the true labels."""
        with step("Teacher's probabilities" if teacher else "Features", self.target_count) as advance:
            folds = [
                fold._replace(rows=self._rows_of(fold, None if fold is self.validation else teacher, advance))
                for fold in self.folds
            ]
        return replace(self, folds=folds)

    def _rows_of(self, fold: Fold, teacher: Scorer | None, advance: Advance) -> list[TrainingMatrix]:
        dataset, targets = self.dataset, fold.targets
        latest_target_times = np.full(len(dataset.ids), -END_OF_TIME)
        np.maximum.at(latest_target_times, dataset.customers[targets], dataset.orders.times[targets])

        def make_block(batch: CandidateBatch, bought: Mask) -> TrainingMatrix:
            advance(len(batch.queries))
            # Keeping every positive would let the true labels shape the sample that the teacher labels.
            sampled, rows = training_rows(batch, bought, self.columns, keep_positives=not teacher)
            labels = sigmoid(sampled.log_odds(teacher)).astype(np.float32) if teacher else rows.labels
            is_latest = [query.at for query in batch.queries] == latest_target_times[batch.customers]
            return rows._replace(labels=labels, in_latest_order=np.repeat(is_latest, np.diff(sampled.bounds)))

        return list(map_batches(dataset, fold.windows, make_block))


def make_folds(
    dataset: Dataset, windows: list[Window], trainable: Mask, relations: ItemRelations, columns: Sequence[str]
) -> TrainingSet:
    """Computes each window's tables, and deals the customers into folds, which have no rows yet.

    All the windows share `relations`, so those must have seen no target order.
    """
    with step("Product statistics", len(windows)) as advance:
        with_tables = []
        for known, targets in windows:
            with_tables.append(WindowTargets(targets, tables_of(dataset, known, relations, columns)))
            advance(1)
    customers = np.unique(dataset.customers[np.concatenate([window.targets for window in windows])])
    fold_count = 2 * _FOLDS if len(customers) >= _MANY_CUSTOMERS else _FOLDS
    shuffled = customers[np.argsort(dataset.customer_hashes[customers], kind="stable")]
    fold_of_customer = np.zeros(len(dataset.ids), np.int64)
    fold_of_customer[shuffled] = np.arange(len(shuffled)) % fold_count
    folds = []
    for number in range(fold_count):
        fold_windows = [
            WindowTargets(targets[fold_of_customer[dataset.customers[targets]] == number], tables)
            for targets, tables in with_tables
        ]
        folds.append(Fold(fold_windows, [], number))
    return TrainingSet(dataset, trainable, folds, columns)


def check_enough_orders(dataset: Dataset, windows: list[Window]) -> None:
    targets = np.concatenate([np.zeros(0, np.int64), *(window.targets for window in windows)])
    customers = len(np.unique(dataset.customers[targets]))
    if customers < _MIN_CUSTOMERS or len(targets) < _MIN_ORDERS:
        raise TooLittleDataError(
            f"too little data to train. Apart from the held-out orders it takes {_MIN_ORDERS} repeat orders "
            f"from {_MIN_CUSTOMERS} customers, and there are {len(targets)} from {customers}. "
            "A repeat order is one with a later date or time than the customer's first."
        )


def check_enough_reorders(training_set: TrainingSet) -> None:
    reorders = sum(block.bought.sum() for fold in training_set.folds for block in fold.rows)
    if reorders < _MIN_REORDERS:
        raise TooLittleDataError(
            f"too little data to train. It takes {_MIN_REORDERS} products that a customer bought again, "
            f"and the training orders hold {reorders}."
        )
