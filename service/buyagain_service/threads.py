"""Runs blocking work off the event loop. Each kind has its own threads, so that none can starve another."""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar, TypeVarTuple

from buyagain.errors import UnavailableError

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

TIMEOUT = 1.5  # seconds
_SPARES = 24

_Job = tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]


async def with_timeout(work: Awaitable[Result], timeout: float = TIMEOUT) -> Result:
    try:
        return await asyncio.wait_for(work, timeout)
    except TimeoutError:
        raise UnavailableError("the database did not answer in time") from None


class Threads:
    """Not a `ThreadPoolExecutor`: Python waits for its threads at exit, and one may be stuck on a dead server."""

    def __init__(self, count: int) -> None:
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._spares = threading.BoundedSemaphore(_SPARES)
        for _ in range(count):
            self._add_thread()

    async def run(
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments, timeout: float = TIMEOUT
    ) -> Result:
        """Gives up after `timeout` seconds. Work that has begun by then still runs to its end."""
        future: Future[Result] = Future()
        self._jobs.put((future, function, arguments))
        try:
            return await with_timeout(asyncio.wrap_future(future), timeout)
        finally:
            # A connection that has gone silent holds its thread, perhaps for good, so another stands in.
            if future.running() and self._spares.acquire(blocking=False):
                self._add_thread()
                future.add_done_callback(self._retire_thread)

    def _add_thread(self) -> None:
        threading.Thread(target=self._work, daemon=True).start()

    def _retire_thread(self, _: object) -> None:
        self._jobs.put(None)
        self._spares.release()

    def _work(self) -> None:
        while job := self._jobs.get():
            _carry_out(*job)
            del job  # or its result would stay in memory until the next one


def _carry_out(future: Future[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
