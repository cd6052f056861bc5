"""A Dask client that never waits for ever, and whose failures are ours."""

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
from buyagain.store.opening import close_kept_databases
from buyagain_training.runtime.parallel import ahead

Item = TypeVar("Item")
Result = TypeVar("Result")

POLL = 0.5  # seconds
_TIMEOUT = 20  # seconds, for the scheduler and for a first or a new worker
_WITHOUT_LIMIT = 4 * 2**30  # bytes that a worker is taken to have


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client

    def workers(self) -> dict[str, dict[str, Any]]:
        """What the scheduler knows of each, by address."""
        if self.client.status != "running":
            raise UnavailableError("the Dask scheduler has gone. Nothing was written.")
        return dict(self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"])

    def memory(self) -> int:
        """The sum of the workers' limits, in bytes."""
        return sum(worker["memory_limit"] or _WITHOUT_LIMIT for worker in self.workers().values())

    def await_workers(self) -> None:
        deadline = time.monotonic() + _TIMEOUT
        while not any(worker["status"] == "running" for worker in self.workers().values()):
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"for {_TIMEOUT} s the Dask cluster has had no worker, or none with memory to spare"
                )
            time.sleep(POLL)

    def submit(self, work: Callable[..., Any], *arguments: object) -> Future:
        """Dask runs it again elsewhere if its worker dies."""
        return self.client.submit(work, *arguments, pure=False)

    def finish(self, future: Future) -> Future:
        while not future.done():
            try:
                wait(future, POLL)
            except TimeoutError:
                self.await_workers()
        if future.status != "finished":
            future.result()
        return future

    def result(self, future: Future) -> Any:
        """Its worker may die between finishing it and handing it over."""
        while True:
            try:
                return self.finish(future).result(timeout=_TIMEOUT)
            except TimeoutError:
                self.await_workers()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order, and never far ahead of its reader."""
        futures = (self.submit(work, item) for item in items)
        return map(self.result, ahead(futures, 4 * len(self.workers())))


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_TIMEOUT)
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
                    client.run(close_kept_databases, callback_timeout=_TIMEOUT)
    except KilledWorker as error:
        raise UnavailableError("Dask workers keep dying, perhaps for lack of memory. Nothing was written.") from error
    except (CancelledError, CommClosedError, ClosedClientError) as error:
        raise UnavailableError("the Dask cluster has lost its work. Nothing was written.") from error


def _check_installed(client: Client) -> None:
    """The scheduler too, since it unpickles the tasks."""
    with suppress(PackageNotFoundError):
        theirs = {client.run_on_scheduler(version, "buyagain"), *client.run(version, "buyagain").values()}
        if theirs == {version("buyagain")}:
            return
    raise InputError(f"the Dask scheduler and every worker need buyagain {version('buyagain')}, with the extra dask")
