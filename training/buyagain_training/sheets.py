"""Candidates of many orders in one table: the serving feature function, called at past orders."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.choice import among
from buyagain.engine.features import ProductTables, candidate_features
from buyagain.engine.forest import Forest
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask
from buyagain.engine.model import Ranking, rank_scored
from buyagain_training.batches import in_batches, on_all_cores
from buyagain_training.sales import Sales

Result = TypeVar("Result")

_ROWS = 50_000  # in a sheet, roughly


class Moment(NamedTuple):
    """The arguments with which serving is asked about an order."""

    history: bytes
    at: int
    offset: int
    tables: ProductTables


class Scorer(Protocol):
    """What every learner gives."""

    @property
    def outputs(self) -> Sequence[str]:
        """The first is the log-odds that the candidate is bought. A stack also reads any others."""

    def __call__(self, sheet: "Sheet") -> NDArray[np.floating]:
        """[row, output]"""


@dataclass
class Sheet:
    """Moment `i` owns rows `bounds[i]:bounds[i + 1]`."""

    moments: Sequence[Moment]
    customers: Longs  # by moment; a customer's moments stand together
    bounds: Longs
    keys: Ints
    places: Longs  # among all the moment's candidates
    x: Floats
    _scores: dict[int, tuple[Scorer, NDArray[np.floating]]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, moments: Sequence[Moment], customers: Longs) -> "Sheet":
        keys, x = zip(*(candidate_features(*moment) for moment in moments), strict=True)
        bounds = np.cumsum([0, *map(len, keys)])
        places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))
        return cls(moments, customers, bounds, np.concatenate(keys), places, np.concatenate(x))

    def scored_by(self, scorer: Scorer) -> NDArray[np.floating]:
        """Kept, since several stacks may ask the same scorer."""
        if id(scorer) not in self._scores:
            self._scores[id(scorer)] = scorer, scorer(self)
        return self._scores[id(scorer)][1]

    def log_odds(self, scorer: Scorer) -> Doubles:
        return self.scored_by(scorer)[:, 0].astype(np.float64)

    def spans(self) -> list[slice]:
        return [slice(*pair) for pair in pairwise(self.bounds.tolist())]

    def rankings(self, scores: Doubles, none: Forest, basket: Forest) -> Iterator[Ranking]:
        return (rank_scored(self.keys[span], self.x[span], scores[span], none, basket) for span in self.spans())

    def reordered(self, bought: Mask) -> list[Ints]:
        return [self.keys[span][bought[span]] for span in self.spans()]

    def only(self, rows: Longs) -> "Sheet":
        """`rows` ascends."""
        bounds = rows.searchsorted(self.bounds)
        return replace(self, bounds=bounds, keys=self.keys[rows], places=self.places[rows], x=self.x[rows])


class Part(NamedTuple):
    """Cuts, with tables that have seen none of them."""

    cuts: Longs
    tables: ProductTables


class Cut(NamedTuple):
    """An order to predict, with all that a sheet needs but the history and the tables."""

    customer: int
    at: int
    offset: int
    products: Ints
    layer: int


def moment_of(sales: Sales, order: int, tables: ProductTables) -> Moment:
    """Just as the order was placed."""
    history = sales.histories[sales.customers[order]]
    return Moment(history, int(sales.orders.times[order]), int(sales.orders.offsets[order]), tables)


def planned_sheets(sales: Sales, parts: Sequence[Part]) -> Iterator[list[Cut]]:
    """By customer, then by time."""
    orders = np.concatenate([part.cuts for part in parts])
    layers = np.repeat(np.arange(len(parts)), [len(part.cuts) for part in parts])
    for some in in_batches(np.argsort(orders, kind="stable"), sales.candidate_counts[orders], _ROWS):
        customers, times, offsets = (column[orders[some]].tolist() for column in (sales.customers, *sales.orders[:2]))
        yield list(map(Cut, customers, times, offsets, map(sales.products_of, orders[some]), layers[some].tolist()))


def sheet_of(cuts: Sequence[tuple[Cut, bytes]], tables: Sequence[ProductTables]) -> tuple[Sheet, Mask]:
    """From each cut with its customer's history. Also gives which candidates were bought."""
    moments = [Moment(history, cut.at, cut.offset, tables[cut.layer]) for cut, history in cuts]
    sheet = Sheet.of(moments, np.array([cut.customer for cut, _ in cuts]))
    answers = zip(sheet.spans(), cuts, strict=True)
    return sheet, np.concatenate([among(sheet.keys[span], cut.products) for span, (cut, _) in answers])


def each_sheet(sales: Sales, parts: Sequence[Part], work: Callable[[Sheet, Mask], Result]) -> Iterator[Result]:
    """Calls `work` on all cores with each sheet and which of its candidates were bought."""

    def one_sheet(cuts: list[Cut]) -> Result:
        return work(*sheet_of([(cut, sales.histories[cut.customer]) for cut in cuts], [one.tables for one in parts]))

    return on_all_cores(one_sheet, planned_sheets(sales, parts))
