"""Which orders are predicted in training, and which orders the product tables may see for each.

A cut is an order to predict from the customer's earlier ones. Splits by customer, splits by time and
extra rows from earlier orders all come down to layers of cuts.
"""

from collections.abc import Sequence
from datetime import UTC
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.clock import to_datetime, to_engine_time
from buyagain.engine.history import END_OF_TIME
from buyagain.engine.kernel import Longs, Mask
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.negative_sampling import rows_after_sampling

TEST_CUSTOMER_SHARE = 1 / 7
_TEST_ORDER_SHARE = 0.15
_MIN_TEST_ORDERS, _MAX_TEST_ORDERS = 300, 20_000
_MAX_PER_CUSTOMER = 100  # of one customer's cuts in a layer, or a till's shared account would fill it
_DEPTHS = (0, 1, 2, 3, 4, 6, 9, 14, 22, 35, 55, 90)  # where layers by customer end, in orders from the last
_MIN_KNOWN = 0.15  # the share of orders that their tables need
_FIRST_TRAINED_ORDERS = 0.3  # the share of dated orders that only feed histories and tables
_PERIODS = 8


class Window(NamedTuple):
    known: Mask  # by order; never holds a cut or anything that came after one
    targets: Longs


class Splits(NamedTuple):
    split: Split
    training: list[Window]  # The latest comes first.
    trainable: Mask  # By order: whether a model may learn from it.
    test: Window


def split_dataset(dataset: Dataset, max_rows: int, champion: Split | None = None) -> Splits:
    """Chooses the test orders, and as many training orders as give about `max_rows` rows."""
    split = choose_split(dataset, champion)
    training = training_windows(dataset, split, max_rows)
    return Splits(split, training, trainable_orders(dataset, split), select_test_window(dataset, split))


def choose_split(dataset: Dataset, champion: Split | None = None) -> Split:
    """`champion` is the split of a model to be compared with, which must not have seen the held-out orders either."""
    if dataset.calendar != "dates":
        return Split(by="customer")
    times = dataset.orders.times
    time = to_datetime(int(np.quantile(times, 1 - _TEST_ORDER_SHARE, method="higher")))
    if champion and champion.time and time < champion.time <= to_datetime(int(times.max())):
        time = champion.time
    return Split(by="time", time=time)


def end_of_training(split: Split) -> int:
    return to_engine_time(split.time, UTC)[0] if split.time else END_OF_TIME


def select_test_window(dataset: Dataset, split: Split, end: int = END_OF_TIME) -> Window:
    """The orders that no forest is fitted on. With a split by time, only those before `end` are targets."""
    if split.time is None:
        theirs = dataset.customer_hashes < TEST_CUSTOMER_SHARE
        # Where there are few such customers, up to half of each one's orders.
        depths = np.clip(np.diff(dataset.first_orders) // 2, 1, -(-_MIN_TEST_ORDERS // max(int(theirs.sum()), 1)))
        known, targets = _from_the_end(dataset, 0, np.where(theirs, depths, 1))
        return Window(
            known, _spread(dataset, targets[theirs[dataset.customers[targets]]], np.ones(len(known)), _MAX_TEST_ORDERS)
        )
    known = dataset.orders.times < end_of_training(split)
    return Window(
        known,
        _spread(
            dataset,
            np.flatnonzero(~known & (dataset.orders.times < end) & has_past(dataset)),
            np.ones(len(known)),
            _MAX_TEST_ORDERS,
        ),
    )


def trainable_orders(dataset: Dataset, split: Split) -> Mask:
    """The orders that a model may learn from."""
    known = select_test_window(dataset, split).known
    return known if split.time else known | (dataset.customer_hashes[dataset.customers] >= TEST_CUSTOMER_SHARE)


def training_windows(dataset: Dataset, split: Split, max_rows: int) -> list[Window]:
    """Latest first, with at most about `max_rows` training rows in all."""
    rows = rows_after_sampling(dataset)
    if split.time is None:
        return _windows_by_customer(dataset, rows, max_rows, trainable_orders(dataset, split))
    times = dataset.orders.times
    before = times[times < end_of_training(split)]
    if not len(before):
        return []
    starts = np.quantile(before, np.linspace(_FIRST_TRAINED_ORDERS, 1, _PERIODS, endpoint=False), method="higher")
    bounds, later = np.unique(np.append(starts, before.max() + 1)), has_past(dataset)
    windows = []
    for start, end in zip(bounds[-2::-1], bounds[:0:-1], strict=True):
        targets = np.flatnonzero((start <= times) & (times < end) & later)
        windows.append(Window(times < start, _spread(dataset, targets, rows, max_rows // (len(bounds) - 1))))
    return [window for window in windows if len(window.targets)]


def _windows_by_customer(dataset: Dataset, rows: Longs, max_rows: int, allowed: Mask) -> list[Window]:
    """Each customer's last order, then earlier ones, for as long as there is room."""
    windows: list[Window] = []
    for after, depth in pairwise(_DEPTHS):
        known, targets = _from_the_end(dataset, after, depth)
        targets = targets[dataset.customer_hashes[dataset.customers[targets]] >= TEST_CUSTOMER_SHARE]
        if not len(targets) or (windows and (rows[targets].sum() > max_rows or known.mean() < _MIN_KNOWN)):
            break
        window = Window(known & allowed, _spread(dataset, targets, rows, max_rows))
        windows += _in_halves(dataset, window, after, allowed) if dataset.calendar == "sequence" else [window]
        max_rows -= int(rows[targets].sum())
    return windows


def _in_halves(dataset: Dataset, window: Window, after: int, allowed: Mask) -> list[Window]:
    """With no dates, only other customers' latest orders show what sells now. So each half sees the other's."""
    as_late, odd = _from_the_end(dataset, 0, after).known if after else allowed, dataset.customers % 2 == 1
    halves = [
        Window(window.known | (as_late & allowed & ~own), window.targets[own[window.targets]]) for own in (odd, ~odd)
    ]
    return [half for half in halves if len(half.targets)]


def known_to_all(windows: Sequence[Window]) -> Mask:
    return np.asarray(np.logical_and.reduce([window.known for window in windows]))


def _from_the_end(dataset: Dataset, after: int, depths: int | np.ndarray) -> Window:
    """Cuts at each customer's last `depths` orders, apart from the last `after`. None of those orders is known."""
    firsts, times = dataset.first_orders, dataset.orders.times
    starts = np.maximum(firsts[1:] - depths, firsts[:-1])[dataset.customers]
    positions = np.arange(len(times))
    chosen = (starts <= positions) & (positions < firsts[1:][dataset.customers] - after)
    return Window(times < times[starts], np.flatnonzero(chosen & has_past(dataset)))


def has_past(dataset: Dataset) -> Mask:
    """By order: whether the customer has a strictly earlier one."""
    times = dataset.orders.times
    return times > times[dataset.first_orders[dataset.customers]]


def _spread(dataset: Dataset, targets: Longs, costs: np.ndarray, budget: int) -> Longs:
    """Cuts within a budget: every customer's first, then every customer's second, and so on."""
    customers = dataset.customers[targets]
    places = np.arange(len(targets)) - np.searchsorted(customers, customers)
    order = np.lexsort((np.random.default_rng(0).random(len(targets)), places))
    queue = targets[order[places[order] < _MAX_PER_CUSTOMER]]
    return np.sort(queue[costs[queue].cumsum() <= budget])
