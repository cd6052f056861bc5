"""Cuts work into batches, and runs them side by side."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from joblib import cpu_count

from buyagain.engine.kernel import Longs

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # past that they wait for the interpreter


def in_batches(queue: Longs, sizes: Longs, batch_size: int) -> list[Longs]:
    """`queue` holds the items' numbers, by which `sizes` goes."""
    return np.split(queue, np.flatnonzero(np.diff(sizes[queue].cumsum() // batch_size)) + 1) if len(queue) else []


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, never more than a few items ahead of its reader."""
    threads = min(cpu_count(), _MOST_THREADS)
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        for future in running:
            yield future.result()
