"""Chooses the orders to train and test on, and the orders that the product tables may see for each.

A target order is one to predict from the customer's earlier orders. A window is a set of target orders that share one
set of product tables. Orders with real dates are split by time, and other orders by customer. Either way, the test set
is one window and the training set is several.
"""

import math
from collections.abc import Sequence
from datetime import UTC
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.chunks import in_chunks
from buyagain.clock import to_datetime, to_engine_time
from buyagain.engine.history import END_OF_TIME, SECOND
from buyagain.engine.kernel import Longs, Mask
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.negative_sampling import rows_after_sampling

_MIN_TEST_ORDERS, _MAX_TEST_ORDERS = 300, 20_000
_MAX_TARGETS_PER_CUSTOMER = 100  # Without a limit, an account that a till shares would fill a window.

# These apply to a split by customer.
TEST_CUSTOMER_SHARE = 1 / 7
_WINDOW_DEPTHS = (0, 1, 2, 3, 4, 6, 9, 14, 22, 35, 55, 90)  # The windows' bounds, in orders from a history's end.
_MIN_KNOWN_SHARE = 0.15  # A further window is added only if its tables would see this share of the orders.

# These apply to a split by time.
_TEST_ORDER_SHARE = 0.15
_WARM_UP_SHARE = 0.3  # This first share of the training period's orders feeds histories and tables, and has no targets.
_TIME_WINDOWS = 8
# The forests that are served mostly meet fresh tables, so their refit has shorter periods, of at least so many orders.
_MAX_REFIT_WINDOWS, _MIN_ORDERS_IN_REFIT_WINDOW = 24, 300
# They must also learn to distrust old tables, so this share of the customers gets new ones only every few periods.
_STALE_SHARE, _STALE_PERIODS = 0.2, 4


class Window(NamedTuple):
    known: Mask  # The orders that its tables may see. They never include a target, or a later order of its customer.
    targets: Longs


class Splits(NamedTuple):
    split: Split
    training: list[Window]  # The latest comes first.
    trainable: Mask  # The orders that a model may learn from.
    test: Window


def split_dataset(dataset: Dataset, max_rows: int, champion: Split | None = None) -> Splits:
    """Chooses the test orders, and as many training orders as give about `max_rows` rows."""
    split = choose_split(dataset, champion)
    training = training_windows(dataset, split, max_rows)
    return Splits(split, training, trainable_orders(dataset, split), select_test_window(dataset, split))


def choose_split(dataset: Dataset, champion: Split | None = None) -> Split:
    """Splits by time if the orders have real dates, and by customer if not.

    `champion` is the split of a model to be compared with. If it is later, it is used, so that neither model has been
    trained on a test order.
    """
    if dataset.calendar != "dates":
        return Split(by="customer")
    times = dataset.orders.times
    time = to_datetime(int(np.quantile(times, 1 - _TEST_ORDER_SHARE, method="higher")))
    if champion and champion.time and time < champion.time <= to_datetime(int(times.max())):
        time = champion.time
    return Split(by="time", time=time)


def split_after_all(dataset: Dataset) -> Split:
    """Returns a split by time that holds nothing out."""
    return Split(by="time", time=to_datetime(int(dataset.orders.times.max()) + SECOND))


def end_of_training(split: Split) -> int:
    return to_engine_time(split.time, UTC)[0] if split.time else END_OF_TIME


def select_test_window(dataset: Dataset, split: Split, end: int = END_OF_TIME) -> Window:
    """Returns the orders that no model is fitted on. With a split by time, only those before `end` are targets."""
    if split.time is None:
        known, targets = _last_orders_of_test_customers(dataset)
    else:
        known = dataset.orders.times < end_of_training(split)
        targets = np.flatnonzero(~known & (dataset.orders.times < end) & has_past(dataset))
    return Window(known, _within_budget(dataset, targets, np.ones(len(known)), _MAX_TEST_ORDERS))


def _last_orders_of_test_customers(dataset: Dataset) -> Window:
    """Takes each test customer's last order or, where there are few such customers, up to half of their orders."""
    is_test = dataset.customer_hashes < TEST_CUSTOMER_SHARE
    wanted_from_each = math.ceil(_MIN_TEST_ORDERS / max(int(is_test.sum()), 1))
    depths = np.clip(np.diff(dataset.first_orders) // 2, 1, wanted_from_each)
    # The other customers' last orders are hidden from the tables too, as they are in the latest training window.
    known, targets = _last_orders(dataset, 0, np.where(is_test, depths, 1))
    return Window(known, targets[is_test[dataset.customers[targets]]])


def trainable_orders(dataset: Dataset, split: Split) -> Mask:
    """Marks the orders that a model may learn from."""
    before_test = select_test_window(dataset, split).known
    if split.time:
        return before_test
    return before_test | (dataset.customer_hashes[dataset.customers] >= TEST_CUSTOMER_SHARE)


def training_windows(dataset: Dataset, split: Split, max_rows: int) -> list[Window]:
    """Returns the training windows, latest first. Together they give at most about `max_rows` rows."""
    row_counts = rows_after_sampling(dataset)
    if split.time is None:
        return _windows_by_customer(dataset, row_counts, max_rows, trainable_orders(dataset, split))
    end = end_of_training(split)
    if end <= dataset.orders.times.max():
        return _windows_by_time(dataset, row_counts, max_rows, end, _TIME_WINDOWS)
    count = int(np.clip(len(row_counts) // _MIN_ORDERS_IN_REFIT_WINDOW, _TIME_WINDOWS, _MAX_REFIT_WINDOWS))
    return _with_some_stale(dataset, _windows_by_time(dataset, row_counts, max_rows, end, count))


def _windows_by_time(dataset: Dataset, row_counts: Longs, max_rows: int, training_end: int, count: int) -> list[Window]:
    """Divides the time after the warm-up into periods with equally many orders, which share the rows equally."""
    times = dataset.orders.times
    training_times = times[times < training_end]
    if not len(training_times):
        return []
    quantiles = np.linspace(_WARM_UP_SHARE, 1, count, endpoint=False)
    starts = np.quantile(training_times, quantiles, method="higher")
    bounds = np.unique(np.append(starts, training_times.max() + 1))
    rows_per_window = max_rows // (len(bounds) - 1)
    predictable = has_past(dataset)
    windows = []
    for end, start in pairwise(bounds[::-1]):
        targets = np.flatnonzero((start <= times) & (times < end) & predictable)
        windows.append(Window(times < start, _within_budget(dataset, targets, row_counts, rows_per_window)))
    return [window for window in windows if len(window.targets)]


def _with_some_stale(dataset: Dataset, windows: list[Window]) -> list[Window]:
    """Moves some customers' targets to the window of an earlier period, whose tables know less."""
    is_stale = dataset.customer_hashes[dataset.customers] < _STALE_SHARE
    mixed = []
    for *later, earliest in in_chunks(windows, _STALE_PERIODS):
        mixed += [Window(known, targets[~is_stale[targets]]) for known, targets in later]
        moved = [targets[is_stale[targets]] for _, targets in later]
        mixed.append(Window(earliest.known, np.sort(np.concatenate([earliest.targets, *moved]))))
    return [window for window in mixed if len(window.targets)]


def _windows_by_customer(dataset: Dataset, row_counts: Longs, max_rows: int, trainable: Mask) -> list[Window]:
    """Takes each training customer's last order, then ever earlier ones, for as long as their rows fit."""
    windows: list[Window] = []
    rows_left = max_rows
    for skipped, depth in pairwise(_WINDOW_DEPTHS):
        known, targets = _last_orders(dataset, skipped, depth)
        targets = targets[dataset.customer_hashes[dataset.customers[targets]] >= TEST_CUSTOMER_SHARE]
        rows = int(row_counts[targets].sum())
        # The first window is trimmed to fit. A further one is taken only if all of it fits.
        if not len(targets) or (windows and (rows > rows_left or known.mean() < _MIN_KNOWN_SHARE)):
            break
        window = Window(known & trainable, _within_budget(dataset, targets, row_counts, rows_left))
        windows += _in_halves(dataset, window, skipped, trainable) if dataset.calendar == "sequence" else [window]
        rows_left -= rows
    return windows


def _in_halves(dataset: Dataset, window: Window, skipped: int, trainable: Mask) -> list[Window]:
    """Splits a window by customer into two, each of whose tables also see the other's target orders.

    With no times at all, other customers' orders at the same depth are the only sign of what sells now.
    """
    through_targets = _last_orders(dataset, 0, skipped).known if skipped else trainable
    is_odd = dataset.customers % 2 == 1
    halves = []
    for in_half in (is_odd, ~is_odd):
        known = window.known | (through_targets & trainable & ~in_half)
        halves.append(Window(known, window.targets[in_half[window.targets]]))
    return [half for half in halves if len(half.targets)]


def known_to_all(windows: Sequence[Window]) -> Mask:
    """Marks the orders that every one of the windows may see."""
    return np.asarray(np.logical_and.reduce([window.known for window in windows]))


def _last_orders(dataset: Dataset, skipped: int, depths: int | np.ndarray) -> Window:
    """Targets each customer's last `depths` orders, apart from the last `skipped`. Only earlier orders are known."""
    first_orders, times = dataset.first_orders, dataset.orders.times
    window_starts = np.maximum(first_orders[1:] - depths, first_orders[:-1])[dataset.customers]
    orders = np.arange(len(times))
    in_window = (window_starts <= orders) & (orders < first_orders[1:][dataset.customers] - skipped)
    return Window(times < times[window_starts], np.flatnonzero(in_window & has_past(dataset)))


def has_past(dataset: Dataset) -> Mask:
    """Marks the orders that can be predicted, because their customer has a strictly earlier one."""
    times = dataset.orders.times
    return times > times[dataset.first_orders[dataset.customers]]


def _within_budget(dataset: Dataset, targets: Longs, costs: np.ndarray, budget: int) -> Longs:
    """Takes every customer's first target, then every customer's second, and so on, while their costs fit."""
    customers = dataset.customers[targets]
    rounds = np.arange(len(targets)) - np.searchsorted(customers, customers)
    tie_breaks = np.random.default_rng(0).random(len(targets))
    by_round = np.lexsort((tie_breaks, rounds))
    queue = targets[by_round[rounds[by_round] < _MAX_TARGETS_PER_CUSTOMER]]
    return np.sort(queue[costs[queue].cumsum() <= budget])
