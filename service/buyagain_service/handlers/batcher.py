"""Gathers the reads that arrive in one turn of the event loop into one round trip."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_MAX_WAIT = 0.005  # seconds


class Batcher(Generic[Key, Value]):
    """A batch fills only while an earlier one is under way. No read is shared with one that started earlier."""

    def __init__(self, fetch: Callable[[list[Key]], Awaitable[Sequence[Value]]]) -> None:
        self._fetch = fetch
        self._keys: list[Key] = []
        self._waiting: list[tuple[slice, asyncio.Future[Sequence[Value]]]] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def read(self, keys: Sequence[Key]) -> Awaitable[Sequence[Value]]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            task = loop.create_task(self._flush())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        future: asyncio.Future[Sequence[Value]] = loop.create_future()
        self._waiting.append((slice(len(self._keys), len(self._keys) + len(keys)), future))
        self._keys += keys
        return future

    async def _flush(self) -> None:
        if len(self._tasks) > 1:
            await asyncio.wait(self._tasks - {asyncio.current_task()}, timeout=_MAX_WAIT)
        keys, waiting, self._keys, self._waiting = self._keys, self._waiting, [], []
        try:
            values = await self._fetch(keys)
        except Exception as error:
            for _, future in waiting:
                if not future.done():
                    future.set_exception(error)
        else:
            for part, future in waiting:
                if not future.done():
                    future.set_result(values[part])
