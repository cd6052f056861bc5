"""Builds the candidates of many orders as one table, by calling the serving feature function at past orders."""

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

_BATCH_ROWS = 50_000


class Query(NamedTuple):
    """The arguments of the feature function for one prediction. It reads only the orders before `at`."""

    history: bytes
    at: int
    offset: int
    tables: ProductTables


class Scorer(Protocol):
    """A fitted model that scores candidates."""

    @property
    def outputs(self) -> Sequence[str]:
        """The outputs' names. The first is the log-odds that the candidate is bought. Only stacks read the others."""

    def __call__(self, batch: "CandidateBatch") -> NDArray[np.floating]:
        """Returns an array with a row for each candidate and a column for each output."""


@dataclass
class CandidateBatch:
    """The candidates of several queries, a row each. Query `i` owns rows `bounds[i]:bounds[i + 1]`."""

    queries: Sequence[Query]
    customers: Longs  # The customer of each query. One customer's queries are adjacent.
    bounds: Longs
    keys: Ints  # The product key of each row.
    positions: Longs  # Each row's index among all its query's candidates, including any that `only` has dropped.
    x: Floats
    _scores: dict[int, tuple[Scorer, NDArray[np.floating]]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, queries: Sequence[Query], customers: Longs) -> "CandidateBatch":
        keys, x = zip(*(candidate_features(*query) for query in queries), strict=True)
        bounds = np.cumsum([0, *map(len, keys)])
        positions = np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))
        return cls(queries, customers, bounds, np.concatenate(keys), positions, np.concatenate(x))

    def scored_by(self, scorer: Scorer) -> NDArray[np.floating]:
        """Returns the scorer's outputs. They are cached, since several stacks may share one base model."""
        if id(scorer) not in self._scores:
            # The entry holds the scorer too, so that no other object can take its id.
            self._scores[id(scorer)] = scorer, scorer(self)
        return self._scores[id(scorer)][1]

    def log_odds(self, scorer: Scorer) -> Doubles:
        return self.scored_by(scorer)[:, 0].astype(np.float64)

    def spans(self) -> list[slice]:
        """Returns the rows of each query."""
        return [slice(*pair) for pair in pairwise(self.bounds.tolist())]

    def rankings(self, scores: Doubles, none: Forest, basket: Forest) -> Iterator[Ranking]:
        """Ranks each query's candidates by their log-odds, as serving does."""
        return (rank_scored(self.keys[span], self.x[span], scores[span], none, basket) for span in self.spans())

    def reordered(self, bought: Mask) -> list[Ints]:
        """Returns, for each query, the keys of the candidates that were bought."""
        return [self.keys[span][bought[span]] for span in self.spans()]

    def only(self, rows: Longs) -> "CandidateBatch":
        """Keeps every query but only these rows, which must be in ascending order."""
        bounds = rows.searchsorted(self.bounds)
        return replace(self, bounds=bounds, keys=self.keys[rows], positions=self.positions[rows], x=self.x[rows])


class WindowTargets(NamedTuple):
    """The target orders of one window, with product tables that have seen none of them."""

    targets: Longs
    tables: ProductTables


class TargetOrder(NamedTuple):
    """An order to predict. It holds no history or tables, so it is cheap to send to a worker."""

    customer: int
    at: int
    offset: int
    products: Ints
    window: int  # The index of the window whose tables it uses.


def query_for(dataset: Dataset, order: int, tables: ProductTables) -> Query:
    """Returns the query that serving would have been asked at the time of this order."""
    history = dataset.histories[dataset.customers[order]]
    return Query(history, int(dataset.orders.times[order]), int(dataset.orders.offsets[order]), tables)


def plan_batches(dataset: Dataset, windows: Sequence[WindowTargets]) -> Iterator[list[TargetOrder]]:
    """Sorts the windows' target orders by customer and then by time, and splits them into batches."""
    orders = np.concatenate([window.targets for window in windows])
    window_numbers = np.repeat(np.arange(len(windows)), [len(window.targets) for window in windows])
    for indices in in_batches(np.argsort(orders, kind="stable"), dataset.candidate_counts[orders], _BATCH_ROWS):
        batch = orders[indices]
        customers = dataset.customers[batch].tolist()
        times = dataset.orders.times[batch].tolist()
        offsets = dataset.orders.offsets[batch].tolist()
        products = map(dataset.products_of, batch)
        yield list(map(TargetOrder, customers, times, offsets, products, window_numbers[indices].tolist()))


def labelled_batch(
    targets: Sequence[TargetOrder], histories: Sequence[bytes], tables: Sequence[ProductTables]
) -> tuple[CandidateBatch, Mask]:
    """Returns the targets' candidates, and which were bought. Each target has a history, and each window tables."""
    queries = [
        Query(history, target.at, target.offset, tables[target.window])
        for target, history in zip(targets, histories, strict=True)
    ]
    batch = CandidateBatch.of(queries, np.array([target.customer for target in targets]))
    bought = [among(batch.keys[span], target.products) for span, target in zip(batch.spans(), targets, strict=True)]
    return batch, np.concatenate(bought)


def map_batches(
    dataset: Dataset, windows: Sequence[WindowTargets], work: Callable[[CandidateBatch, Mask], Result]
) -> Iterator[Result]:
    """Calls `work`, on all cores, with each batch of the windows' candidates and the mask of those that were bought."""
    tables = [window.tables for window in windows]

    def run_batch(targets: list[TargetOrder]) -> Result:
        histories = [dataset.histories[target.customer] for target in targets]
        return work(*labelled_batch(targets, histories, tables))

    return on_all_cores(run_batch, plan_batches(dataset, windows))
