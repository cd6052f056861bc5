"""Cuts work into batches, and runs them side by side."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from joblib import cpu_count

from buyagain.engine.kernel import Longs

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_CORES = 8  # past that, threads wait for the interpreter


def in_batches(queue: Longs, sizes: Longs, batch_size: int) -> list[Longs]:
    """`queue` holds the items' numbers, by which `sizes` goes."""
    return np.split(queue, np.flatnonzero(np.diff(sizes[queue].cumsum() // batch_size)) + 1) if len(queue) else []


def cores() -> int:
    return int(min(cpu_count(), _MOST_CORES))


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
    with ThreadPoolExecutor(threads := cores()) as pool:
        for future in ahead((pool.submit(work, item) for item in items), threads):
            yield future.result()
