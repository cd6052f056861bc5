"""What a learner is given: training rows in folds by customer. The first fold is set aside from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from buyagain.engine.features import ProductTables
from buyagain.engine.forest import sigmoid
from buyagain.engine.history import END_OF_TIME
from buyagain.engine.kernel import Mask
from buyagain.errors import TooLittleDataError
from buyagain_training.cuts import Layer
from buyagain_training.progress import Advance, step
from buyagain_training.rows import Rows, training_rows
from buyagain_training.sales import Sales
from buyagain_training.sheets import Part, Result, Scorer, Sheet, each_sheet
from buyagain_training.tables import Relations, tables_of

_FOLDS, _MANY_CUSTOMERS = 6, 30_000  # with so many, there are twice the folds
_LEAST_CUSTOMERS, _LEAST_ORDERS, _LEAST_REORDERS = 10, 50, 20


class Fold(NamedTuple):
    parts: list[Part]
    rows: list[Rows]
    number: int = -1


@dataclass(frozen=True)
class Course:
    sales: Sales
    allowed: Mask  # by order: not held out
    folds: list[Fold]
    columns: Sequence[str]  # of the rows
    rows_elsewhere: int = 0  # on a cluster, beyond the sample of them that the folds hold

    @property
    def rows(self) -> list[Rows]:
        return [block for fold in self.folds[1:] for block in fold.rows]

    @property
    def size(self) -> int:
        return sum(len(block.x) for fold in self.folds for block in fold.rows)

    @property
    def known(self) -> Mask:
        """The orders that a learner may read: none that is held out or set aside, nor any later one of its customer."""
        sales, cuts = self.sales, np.concatenate([part.cuts for part in self.folds[0].parts])
        firsts = np.full(len(sales.lots), len(self.allowed))
        np.minimum.at(firsts, sales.customers[cuts], cuts)
        return self.allowed & (np.arange(len(self.allowed)) < firsts[sales.customers])

    @property
    def earliest_tables(self) -> ProductTables:
        """Their vectors have seen no cut."""
        return self.folds[0].parts[-1].tables

    def each_set_aside(self, work: Callable[[Sheet, Mask], Result]) -> Iterator[Result]:
        return each_sheet(self.sales, self.folds[0].parts, work)

    def turns(self) -> list["Course"]:
        """Each fold set aside in turn."""
        return [replace(self, folds=self.folds[turn:] + self.folds[:turn]) for turn in range(len(self.folds))]

    def whole(self) -> "Course":
        """With nothing set aside, for a last fit on the rows."""
        return replace(self, folds=[Fold([], []), *self.folds])

    def inner(self, count: int) -> "Course":
        """Without the set-aside customers at all, and with the others in so many folds."""
        groups = [zip(*self.folds[1 + first :: count], strict=True) for first in range(count)]
        folds = [Fold(list(chain(*parts)), list(chain(*rows))) for parts, rows, _ in groups]
        return replace(self, allowed=self.known, folds=folds)

    def changed(self, change: Callable[[Rows], Rows]) -> "Course":
        return replace(self, folds=[fold._replace(rows=list(map(change, fold.rows))) for fold in self.folds])

    def sample(self, most_rows: int) -> "Course":
        return self.changed(partial(Rows.sample, share=most_rows / self.size))

    def with_columns(self, columns: Sequence[str]) -> "Course":
        numbers = [self.columns.index(name) for name in columns]
        return replace(self.changed(lambda rows: rows._replace(x=rows.x.take(numbers, 1))), columns=columns)

    def drop_rows(self) -> None:
        """To make room for others."""
        for fold in self.folds:
            fold.rows.clear()

    def with_rows(self, teacher: Scorer | None = None) -> "Course":
        """A teacher labels all but the set-aside fold, which goes on judging by what was bought."""
        cuts = sum(len(part.cuts) for fold in self.folds for part in fold.parts)
        with step("Teacher's probabilities" if teacher else "Features", cuts) as advance:
            teachers = [None, *[teacher] * (len(self.folds) - 1)]
            pairs = zip(self.folds, teachers, strict=True)
            return replace(
                self, folds=[fold._replace(rows=self._rows(fold.parts, one, advance)) for fold, one in pairs]
            )

    def _rows(self, parts: list[Part], teacher: Scorer | None, advance: Advance) -> list[Rows]:
        cuts = np.concatenate([one.cuts for one in parts])
        last_times = np.full(len(self.sales.lots), -END_OF_TIME)
        np.maximum.at(last_times, self.sales.customers[cuts], self.sales.orders.times[cuts])

        def block(sheet: Sheet, bought: Mask) -> Rows:
            advance(len(sheet.moments))
            kept, rows = training_rows(sheet, bought, self.columns, spare_bought=not teacher)
            targets = sigmoid(kept.log_odds(teacher)).astype(np.float32) if teacher else rows.targets
            latest = np.repeat(
                [moment.at for moment in sheet.moments] == last_times[sheet.customers], np.diff(kept.bounds)
            )
            return rows._replace(targets=targets, latest=latest)

        return list(each_sheet(self.sales, parts, block))


def check_enough(sales: Sales, layers: list[Layer]) -> None:
    cuts = np.concatenate([np.zeros(0, np.int64), *(layer.cuts for layer in layers)])
    customers = len(np.unique(sales.customers[cuts]))
    if customers < _LEAST_CUSTOMERS or len(cuts) < _LEAST_ORDERS:
        raise TooLittleDataError(
            f"too little data to train. Apart from the held-out orders it takes {_LEAST_ORDERS} repeat orders "
            f"from {_LEAST_CUSTOMERS} customers, and there are {len(cuts)} from {customers}. "
            "A repeat order is one with a later date or time than the customer's first."
        )


def prepare(sales: Sales, layers: list[Layer], allowed: Mask, relations: Relations, columns: Sequence[str]) -> Course:
    """`relations` has seen no cut of any layer. The folds have no rows yet."""
    with step("Product statistics", len(layers)) as advance:
        parts = []
        for known, cuts in layers:
            parts.append(Part(cuts, tables_of(sales, known, relations, columns)))
            advance(1)
    customers = np.unique(sales.customers[np.concatenate([part.cuts for part in parts])])
    count, numbers = _FOLDS * (1 + (len(customers) >= _MANY_CUSTOMERS)), np.zeros(len(sales.lots), np.int64)
    numbers[customers[np.argsort(sales.lots[customers], kind="stable")]] = np.arange(len(customers)) % count
    folds = [
        Fold([Part(cuts[numbers[sales.customers[cuts]] == fold], tables) for cuts, tables in parts], [], fold)
        for fold in range(count)
    ]
    return Course(sales, allowed, folds, columns)


def with_enough_reorders(course: Course) -> Course:
    if (reorders := sum(block.bought.sum() for block in course.whole().rows)) < _LEAST_REORDERS:
        raise TooLittleDataError(
            f"too little data to train. It takes {_LEAST_REORDERS} products that a customer bought again, "
            f"and the training orders hold {reorders}."
        )
    return course
