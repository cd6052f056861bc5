"""A Dask client that never waits for ever, and that turns Dask's failures into buyagain's errors."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, wait
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from buyagain.errors import InputError, UnavailableError
from buyagain.store.opening import close_worker_databases
from buyagain_training.runtime.parallel import prefetch

Item = TypeVar("Item")
Result = TypeVar("Result")

POLL_SECONDS = 0.5
_TIMEOUT_SECONDS = 20  # This is how long to wait for the scheduler, a worker or a finished result.
_DEFAULT_WORKER_BYTES = 4 * 2**30  # A worker with no memory limit is taken to have this much.


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client

    def workers(self) -> dict[str, dict[str, Any]]:
        """Returns what the scheduler knows of each worker, by address."""
        if self.client.status != "running":
            raise UnavailableError("the Dask scheduler has gone. Nothing was written.")
        return dict(self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"])

    def memory(self) -> int:
        """Returns the sum of the workers' memory limits, in bytes."""
        return sum(worker["memory_limit"] or _DEFAULT_WORKER_BYTES for worker in self.workers().values())

    def await_workers(self) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not any(worker["status"] == "running" for worker in self.workers().values()):
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"for {_TIMEOUT_SECONDS} s the Dask cluster has had no worker, or none with memory to spare"
                )
            time.sleep(POLL_SECONDS)

    def submit(self, work: Callable[..., Any], *arguments: object) -> Future:
        """Starts a task. Dask runs it again elsewhere if its worker dies."""
        return self.client.submit(work, *arguments, pure=False)

    def _await_task(self, future: Future) -> Future:
        """Waits for as long as the cluster has a worker. Raises the task's error if it fails."""
        while not future.done():
            try:
                wait(future, POLL_SECONDS)
            except TimeoutError:
                self.await_workers()
        if future.status != "finished":
            future.result()
        return future

    def result(self, future: Future) -> Any:
        """Fetches a task's result. It retries, since the worker may die between finishing and handing it over."""
        while True:
            try:
                return self._await_task(future).result(timeout=_TIMEOUT_SECONDS)
            except TimeoutError:
                self.await_workers()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Works like `map`. It stays only a few tasks for each worker ahead of its reader."""
        futures = (self.submit(work, item) for item in items)
        return map(self.result, prefetch(futures, 4 * len(self.workers())))


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_TIMEOUT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        with client:
            cluster = Cluster(client)
            cluster.await_workers()
            _check_installed(client)
            try:
                yield cluster
            finally:
                with suppress(Exception):
                    client.run(close_worker_databases, callback_timeout=_TIMEOUT_SECONDS)
    except KilledWorker as error:
        raise UnavailableError("Dask workers keep dying, perhaps for lack of memory. Nothing was written.") from error
    except (CancelledError, CommClosedError, ClosedClientError) as error:
        raise UnavailableError("the Dask cluster has lost its work. Nothing was written.") from error


def _check_installed(client: Client) -> None:
    """Checks that the workers have our version of buyagain, and the scheduler too, since it unpickles the tasks."""
    with suppress(PackageNotFoundError):
        versions = {client.run_on_scheduler(version, "buyagain"), *client.run(version, "buyagain").values()}
        if versions == {version("buyagain")}:
            return
    raise InputError(f"the Dask scheduler and every worker need buyagain {version('buyagain')}, with the extra dask")
