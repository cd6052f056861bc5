"""What a learner is given: training rows in folds by customer. The first fold is set aside from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from buyagain.engine.history import END_OF_TIME
from buyagain.engine.kernel import Mask
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.trees.forest import sigmoid
from buyagain.errors import TooLittleDataError
from buyagain_training.data.candidates import CandidateBatch, Result, Scorer, WindowTargets, map_batches
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.matrix import TrainingMatrix, training_rows
from buyagain_training.data.splits import Window
from buyagain_training.item_features.tables import ItemRelations, tables_of
from buyagain_training.runtime.progress import Advance, step

_FOLDS, _MANY_CUSTOMERS = 6, 30_000  # with so many, there are twice the folds
_MIN_CUSTOMERS, _MIN_ORDERS, _MIN_REORDERS = 10, 50, 20


class Fold(NamedTuple):
    parts: list[WindowTargets]
    rows: list[TrainingMatrix]
    number: int = -1


@dataclass(frozen=True)
class TrainingSet:
    dataset: Dataset
    allowed: Mask  # by order: not held out
    folds: list[Fold]
    columns: Sequence[str]  # of the rows
    rows_elsewhere: int = 0  # on a cluster, beyond the sample of them that the folds hold

    @property
    def rows(self) -> list[TrainingMatrix]:
        return [block for fold in self.folds[1:] for block in fold.rows]

    @property
    def size(self) -> int:
        return sum(len(block.x) for fold in self.folds for block in fold.rows)

    @property
    def known(self) -> Mask:
        """The orders that a learner may read: none that is held out or set aside, nor any later one of its customer."""
        dataset, targets = self.dataset, np.concatenate([part.targets for part in self.folds[0].parts])
        firsts = np.full(len(dataset.customer_hashes), len(self.allowed))
        np.minimum.at(firsts, dataset.customers[targets], targets)
        return self.allowed & (np.arange(len(self.allowed)) < firsts[dataset.customers])

    @property
    def earliest_tables(self) -> ProductTables:
        """Their vectors have seen no cut."""
        return self.folds[0].parts[-1].tables

    def map_validation_batches(self, work: Callable[[CandidateBatch, Mask], Result]) -> Iterator[Result]:
        return map_batches(self.dataset, self.folds[0].parts, work)

    def cv_splits(self) -> list["TrainingSet"]:
        """Each fold set aside in turn."""
        return [replace(self, folds=self.folds[split:] + self.folds[:split]) for split in range(len(self.folds))]

    def whole(self) -> "TrainingSet":
        """With nothing set aside, for a last fit on the rows."""
        return replace(self, folds=[Fold([], []), *self.folds])

    def inner(self, count: int) -> "TrainingSet":
        """Without the set-aside customers at all, and with the others in so many folds."""
        groups = [zip(*self.folds[1 + first :: count], strict=True) for first in range(count)]
        folds = [Fold(list(chain(*parts)), list(chain(*rows))) for parts, rows, _ in groups]
        return replace(self, allowed=self.known, folds=folds)

    def changed(self, change: Callable[[TrainingMatrix], TrainingMatrix]) -> "TrainingSet":
        return replace(self, folds=[fold._replace(rows=list(map(change, fold.rows))) for fold in self.folds])

    def sample(self, max_rows: int) -> "TrainingSet":
        return self.changed(partial(TrainingMatrix.sample, share=max_rows / self.size))

    def with_columns(self, columns: Sequence[str]) -> "TrainingSet":
        numbers = [self.columns.index(name) for name in columns]
        return replace(self.changed(lambda rows: rows._replace(x=rows.x.take(numbers, 1))), columns=columns)

    def drop_rows(self) -> None:
        """To make room for others."""
        for fold in self.folds:
            fold.rows.clear()

    def with_rows(self, teacher: Scorer | None = None) -> "TrainingSet":
        """A teacher labels all but the set-aside fold, which goes on judging by what was bought."""
        targets = sum(len(part.targets) for fold in self.folds for part in fold.parts)
        with step("Teacher's probabilities" if teacher else "Features", targets) as advance:
            ensemble = [None, *[teacher] * (len(self.folds) - 1)]
            pairs = zip(self.folds, ensemble, strict=True)
            return replace(
                self, folds=[fold._replace(rows=self._rows(fold.parts, one, advance)) for fold, one in pairs]
            )

    def _rows(self, parts: list[WindowTargets], teacher: Scorer | None, advance: Advance) -> list[TrainingMatrix]:
        targets = np.concatenate([one.targets for one in parts])
        last_times = np.full(len(self.dataset.customer_hashes), -END_OF_TIME)
        np.maximum.at(last_times, self.dataset.customers[targets], self.dataset.orders.times[targets])

        def block(batch: CandidateBatch, bought: Mask) -> TrainingMatrix:
            advance(len(batch.queries))
            kept, rows = training_rows(batch, bought, self.columns, keep_positives=not teacher)
            labels = sigmoid(kept.log_odds(teacher)).astype(np.float32) if teacher else rows.labels
            latest = np.repeat(
                [query.at for query in batch.queries] == last_times[batch.customers], np.diff(kept.bounds)
            )
            return rows._replace(labels=labels, latest=latest)

        return list(map_batches(self.dataset, parts, block))


def check_enough(dataset: Dataset, windows: list[Window]) -> None:
    targets = np.concatenate([np.zeros(0, np.int64), *(window.targets for window in windows)])
    customers = len(np.unique(dataset.customers[targets]))
    if customers < _MIN_CUSTOMERS or len(targets) < _MIN_ORDERS:
        raise TooLittleDataError(
            f"too little data to train. Apart from the held-out orders it takes {_MIN_ORDERS} repeat orders "
            f"from {_MIN_CUSTOMERS} customers, and there are {len(targets)} from {customers}. "
            "A repeat order is one with a later date or time than the customer's first."
        )


def prepare(
    dataset: Dataset, windows: list[Window], allowed: Mask, relations: ItemRelations, columns: Sequence[str]
) -> TrainingSet:
    """`relations` has seen no cut of any layer. The folds have no rows yet."""
    with step("Product statistics", len(windows)) as advance:
        parts = []
        for known, targets in windows:
            parts.append(WindowTargets(targets, tables_of(dataset, known, relations, columns)))
            advance(1)
    customers = np.unique(dataset.customers[np.concatenate([part.targets for part in parts])])
    count, numbers = (
        _FOLDS * (1 + (len(customers) >= _MANY_CUSTOMERS)),
        np.zeros(len(dataset.customer_hashes), np.int64),
    )
    numbers[customers[np.argsort(dataset.customer_hashes[customers], kind="stable")]] = (
        np.arange(len(customers)) % count
    )
    folds = [
        Fold(
            [WindowTargets(targets[numbers[dataset.customers[targets]] == fold], tables) for targets, tables in parts],
            [],
            fold,
        )
        for fold in range(count)
    ]
    return TrainingSet(dataset, allowed, folds, columns)


def with_enough_reorders(training_set: TrainingSet) -> TrainingSet:
    if (reorders := sum(block.bought.sum() for block in training_set.whole().rows)) < _MIN_REORDERS:
        raise TooLittleDataError(
            f"too little data to train. It takes {_MIN_REORDERS} products that a customer bought again, "
            f"and the training orders hold {reorders}."
        )
    return training_set
