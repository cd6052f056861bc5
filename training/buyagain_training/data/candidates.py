"""Candidates of many orders in one table: the serving feature function, called at past orders."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.basket.choice import among
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask
from buyagain.engine.reorder.features import ProductTables, candidate_features
from buyagain.engine.reorder.model import Ranking, rank_scored
from buyagain.engine.trees.forest import Forest
from buyagain_training.data.dataset import Dataset
from buyagain_training.runtime.parallel import in_batches, on_all_cores

Result = TypeVar("Result")

_ROWS = 50_000  # in a sheet, roughly


class Query(NamedTuple):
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

    def __call__(self, batch: "CandidateBatch") -> NDArray[np.floating]:
        """[row, output]"""


@dataclass
class CandidateBatch:
    """Moment `i` owns rows `bounds[i]:bounds[i + 1]`."""

    queries: Sequence[Query]
    customers: Longs  # by moment; a customer's moments stand together
    bounds: Longs
    keys: Ints
    places: Longs  # among all the moment's candidates
    x: Floats
    _scores: dict[int, tuple[Scorer, NDArray[np.floating]]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, queries: Sequence[Query], customers: Longs) -> "CandidateBatch":
        keys, x = zip(*(candidate_features(*query) for query in queries), strict=True)
        bounds = np.cumsum([0, *map(len, keys)])
        places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))
        return cls(queries, customers, bounds, np.concatenate(keys), places, np.concatenate(x))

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

    def only(self, rows: Longs) -> "CandidateBatch":
        """`rows` ascends."""
        bounds = rows.searchsorted(self.bounds)
        return replace(self, bounds=bounds, keys=self.keys[rows], places=self.places[rows], x=self.x[rows])


class WindowTargets(NamedTuple):
    """Cuts, with tables that have seen none of them."""

    targets: Longs
    tables: ProductTables


class TargetOrder(NamedTuple):
    """An order to predict, with all that a sheet needs but the history and the tables."""

    customer: int
    at: int
    offset: int
    products: Ints
    window: int


def query_for(dataset: Dataset, order: int, tables: ProductTables) -> Query:
    """Just as the order was placed."""
    history = dataset.histories[dataset.customers[order]]
    return Query(history, int(dataset.orders.times[order]), int(dataset.orders.offsets[order]), tables)


def plan_batches(dataset: Dataset, parts: Sequence[WindowTargets]) -> Iterator[list[TargetOrder]]:
    """By customer, then by time."""
    orders = np.concatenate([part.targets for part in parts])
    windows = np.repeat(np.arange(len(parts)), [len(part.targets) for part in parts])
    for some in in_batches(np.argsort(orders, kind="stable"), dataset.candidate_counts[orders], _ROWS):
        customers, times, offsets = (
            column[orders[some]].tolist() for column in (dataset.customers, *dataset.orders[:2])
        )
        yield list(
            map(TargetOrder, customers, times, offsets, map(dataset.products_of, orders[some]), windows[some].tolist())
        )


def batch_of(
    targets: Sequence[tuple[TargetOrder, bytes]], tables: Sequence[ProductTables]
) -> tuple[CandidateBatch, Mask]:
    """From each cut with its customer's history. Also gives which candidates were bought."""
    queries = [Query(history, target.at, target.offset, tables[target.window]) for target, history in targets]
    batch = CandidateBatch.of(queries, np.array([target.customer for target, _ in targets]))
    answers = zip(batch.spans(), targets, strict=True)
    return batch, np.concatenate([among(batch.keys[span], target.products) for span, (target, _) in answers])


def map_batches(
    dataset: Dataset, parts: Sequence[WindowTargets], work: Callable[[CandidateBatch, Mask], Result]
) -> Iterator[Result]:
    """Calls `work` on all cores with each sheet and which of its candidates were bought."""

    def one_batch(targets: list[TargetOrder]) -> Result:
        return work(
            *batch_of(
                [(target, dataset.histories[target.customer]) for target in targets], [one.tables for one in parts]
            )
        )

    return on_all_cores(one_batch, plan_batches(dataset, parts))
