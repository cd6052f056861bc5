"""Cuts work into batches, and runs them side by side."""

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

_MAX_CORES = 8  # past that, threads wait for the interpreter


def in_batches(queue: Longs, sizes: Longs, batch_size: int) -> list[Longs]:
    """`queue` holds the items' numbers, by which `sizes` goes."""
    return np.split(queue, np.flatnonzero(np.diff(sizes[queue].cumsum() // batch_size)) + 1) if len(queue) else []


def cores() -> int:
    return int(min(cpu_count(), _MAX_CORES))


def ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Draws so many more than it has given."""
    drawn: deque[Item] = deque()
    for item in items:
        drawn.append(item)
        if len(drawn) > count:
            yield drawn.popleft()
    yield from drawn


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, never more than a few items ahead of its reader."""
    with ThreadPoolExecutor(cores()) as pool:
        yield from _in_order(pool, cores(), work, items)


@contextmanager
def processes(count: int) -> Iterator[Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]]:
    """Gives the same as `on_all_cores`, for work that holds the interpreter."""
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent) as pool:
        try:
            yield partial(_in_order, pool, 2 * count)
        except BrokenExecutor as error:
            raise UnavailableError("a worker process was killed, perhaps for lack of memory") from error


def _in_order(pool: Executor, count: int, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    return (future.result() for future in ahead((pool.submit(work, item) for item in items), count))


def _follow_parent() -> None:
    """The parent answers Ctrl-C for all, and a child does not outlive it."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=wait, daemon=True).start()
