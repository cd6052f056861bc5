"""A Dask client that never waits for ever, and whose failures are ours."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, wait

from buyagain.errors import InputError, UnavailableError
from buyagain_training.batches import ahead

Item = TypeVar("Item")
Result = TypeVar("Result")

POLL = 0.5  # seconds
_PATIENCE = 15  # seconds, for the scheduler and for a first or a new worker


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client

    def workers(self) -> dict[str, int]:
        """Threads, by address."""
        if self.client.status != "running":
            raise UnavailableError("the Dask scheduler has gone")
        return dict(self.client.nthreads())

    def memory(self) -> int:
        """The sum of the workers' limits, in bytes."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return sum(worker["memory_limit"] or 0 for worker in workers.values())

    def await_workers(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not self.workers():
            if time.monotonic() > deadline:
                raise UnavailableError(f"the Dask cluster has had no worker for {_PATIENCE} s")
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
                return self.finish(future).result(timeout=_PATIENCE)
            except TimeoutError:
                self.await_workers()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order, and never far ahead of its reader."""
        futures = (self.submit(work, item) for item in items)
        return map(self.result, ahead(futures, 4 * sum(self.workers().values())))


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        with client:
            cluster = Cluster(client)
            cluster.await_workers()
            if set(map(str, client.run(version, "buyagain", on_error="return").values())) != {version("buyagain")}:
                raise InputError(f"every Dask worker needs buyagain {version('buyagain')}, with the extra dask")
            yield cluster
    except KilledWorker as error:
        raise UnavailableError("Dask workers keep dying, perhaps for lack of memory. Nothing was written.") from error
    except (CancelledError, ConnectionError) as error:
        raise UnavailableError("the Dask cluster has lost its work. Nothing was written.") from error
