"""Splits work into batches, and runs them in parallel."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Thread
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count

from buyagain.engine.kernel import Longs
from buyagain.errors import UnavailableError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_CORES = 8  # More threads than this only wait for the GIL.


def in_batches(indices: Longs, sizes: Longs, batch_size: int) -> list[Longs]:
    """Splits `indices` into runs whose sizes add up to about `batch_size`. Item `i` has the size `sizes[i]`."""
    if not len(indices):
        return []
    batch_numbers = sizes[indices].cumsum() // batch_size
    return np.split(indices, np.flatnonzero(np.diff(batch_numbers)) + 1)


def cores() -> int:
    return int(min(cpu_count(), _MAX_CORES))


def prefetch(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Yields the items, while reading `count` of them ahead."""
    pending: deque[Item] = deque()
    for item in items:
        pending.append(item)
        if len(pending) > count:
            yield pending.popleft()
    yield from pending


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Works like `map`, on threads. It stays only a few items ahead of its reader, which bounds the memory."""
    with ThreadPoolExecutor(cores()) as pool:
        yield from _in_order(pool, cores(), work, items)


@contextmanager
def processes(count: int) -> Iterator[Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]]:
    """Yields a function like `on_all_cores` that runs on processes, for work that holds the GIL."""
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent) as pool:
        try:
            yield partial(_in_order, pool, 2 * count)
        except BrokenExecutor as error:
            raise UnavailableError("a worker process was killed, perhaps for lack of memory") from error


def _in_order(pool: Executor, ahead: int, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    futures = (pool.submit(work, item) for item in items)
    return (future.result() for future in prefetch(futures, ahead))


def _follow_parent() -> None:
    """Makes a worker process ignore Ctrl-C, which its parent handles, and exit as soon as its parent does."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()
