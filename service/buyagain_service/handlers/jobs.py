"""Runs work that may outlast a request, such as a pass over every customer."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

Result = TypeVar("Result")

_WAIT_SECONDS = 2  # This is well within the time that a client waits for an answer.
_MIN_KEPT_SECONDS = 10
_KEPT_DURATIONS = 20  # A result is kept for so many times what it took, so repeating it takes a twentieth of the time.


class Jobs(Generic[Result]):
    """Runs one job at a time. There is no queue, so a job starts only while someone is waiting for it."""

    def __init__(self) -> None:
        self._running: asyncio.Future[Result] | None = None
        self._finished: dict[Hashable, asyncio.Future[Result]] = {}

    async def result(self, key: Hashable, work: Callable[[], Awaitable[Result]]) -> Result | None:
        """Returns the result of the work with that key, or None if it is not ready soon. The work then goes on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                while key not in self._finished:
                    await asyncio.wait([self._running or self._start(key, work)])
        return self._finished[key].result() if key in self._finished else None

    def _start(self, key: Hashable, work: Callable[[], Awaitable[Result]]) -> asyncio.Future[Result]:
        started = time.monotonic()

        def keep(job: asyncio.Future[Result]) -> None:
            self._running = None
            if not job.cancelled():
                self._finished[key] = job
                durations = 1 if job.exception() else _KEPT_DURATIONS  # A failure's cause may soon be over.
                seconds = durations * (time.monotonic() - started)
                job.get_loop().call_later(max(seconds, _MIN_KEPT_SECONDS), self._finished.pop, key)

        self._running = asyncio.ensure_future(work())
        self._running.add_done_callback(keep)
        return self._running
