"""Combines concurrent reads into one round trip to the database or Redis."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_MAX_WAIT_SECONDS = 0.005


class Batcher(Generic[Key, Value]):
    """Collects the keys of concurrent reads, and fetches them with one call.

    A batch takes the reads that arrive in the same iteration of the event loop. If an earlier batch is still running,
    it also takes those that arrive while it briefly waits for that one. A read never joins a fetch that has already
    started, so it sees every write that finished before it.
    """

    def __init__(self, fetch: Callable[[list[Key]], Awaitable[Sequence[Value]]]) -> None:
        self._fetch = fetch
        self._keys: list[Key] = []
        # For each read in the next batch: where its keys are in `_keys`, and the future that gets its values.
        self._waiting: list[tuple[slice, asyncio.Future[Sequence[Value]]]] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def read(self, keys: Sequence[Key]) -> Awaitable[Sequence[Value]]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            task = loop.create_task(self._flush())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        future: asyncio.Future[Sequence[Value]] = loop.create_future()
        start = len(self._keys)
        self._waiting.append((slice(start, start + len(keys)), future))
        self._keys += keys
        return future

    async def _flush(self) -> None:
        if len(self._tasks) > 1:
            earlier_batches = self._tasks - {asyncio.current_task()}
            await asyncio.wait(earlier_batches, timeout=_MAX_WAIT_SECONDS)
        keys, self._keys = self._keys, []
        waiting, self._waiting = self._waiting, []
        try:
            values = await self._fetch(keys)
        except Exception as error:
            for _, future in waiting:
                if not future.done():
                    future.set_exception(error)
        else:
            for positions, future in waiting:
                if not future.done():
                    future.set_result(values[positions])
