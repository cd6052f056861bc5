"""Runs blocking calls off the event loop. Each kind of work has its own pool, so that none can starve another."""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar, TypeVarTuple

from buyagain.errors import UnavailableError

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

TIMEOUT_SECONDS = 1.5
_MAX_SPARE_THREADS = 24

_Job = tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]


async def with_timeout(awaitable: Awaitable[Result], timeout: float = TIMEOUT_SECONDS) -> Result:
    try:
        return await asyncio.wait_for(awaitable, timeout)
    except TimeoutError:
        raise UnavailableError("the database did not answer in time") from None


class ThreadPool:
    """A pool of daemon threads.

    `ThreadPoolExecutor` will not do, because Python waits for its threads at exit, and one of them may be stuck on a
    database server that has died.
    """

    def __init__(self, size: int) -> None:
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()  # None tells one thread to exit.
        self._spare_slots = threading.BoundedSemaphore(_MAX_SPARE_THREADS)
        for _ in range(size):
            self._add_thread()

    async def run(
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments, timeout: float = TIMEOUT_SECONDS
    ) -> Result:
        """Raises `UnavailableError` after `timeout` seconds. A call that has started by then still runs to its end."""
        future: Future[Result] = Future()
        self._jobs.put((future, function, arguments))
        try:
            return await with_timeout(asyncio.wrap_future(future), timeout)
        finally:
            # A call on a dead connection may block its thread for ever, so add a spare thread until it returns.
            if future.running() and self._spare_slots.acquire(blocking=False):
                self._add_thread()
                future.add_done_callback(self._retire_thread)

    def _add_thread(self) -> None:
        threading.Thread(target=self._run_jobs, daemon=True).start()

    def _retire_thread(self, _: object) -> None:
        self._jobs.put(None)
        self._spare_slots.release()

    def _run_jobs(self) -> None:
        while job := self._jobs.get():
            _run_job(*job)
            del job  # Otherwise its result would stay in memory until the next job arrives.


def _run_job(future: Future[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
