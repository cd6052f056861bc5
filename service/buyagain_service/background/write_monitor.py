"""Knows whether the database takes writes. One whose disk is full still answers every read."""

from collections.abc import Callable
from contextlib import suppress

from buyagain.errors import BusyError, UnavailableError
from buyagain.store.database import Database
from buyagain_service import metrics
from buyagain_service.threads import TIMEOUT_SECONDS, Arguments, Result, ThreadPool


class WritePool(ThreadPool):
    """Runs the API's writes. After one has failed, `are_failing` is true until a trial write succeeds."""

    def __init__(self, size: int, database: Database) -> None:
        super().__init__(size)
        self._database = database
        self._trial_pool = ThreadPool(1)
        self.are_failing = False

    async def run(
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments, timeout: float = TIMEOUT_SECONDS
    ) -> Result:
        try:
            return await super().run(function, *arguments, timeout=timeout)
        except UnavailableError as error:
            if not isinstance(error, BusyError):
                self.are_failing = True
                metrics.failed_writes.inc()
            raise

    async def check(self) -> None:
        """Raises `UnavailableError`, with the cause, for as long as writes would fail."""
        try:
            await self._trial_pool.run(self._database.check_space)
            if self.are_failing:
                with suppress(BusyError):  # Someone else is writing, so writing is possible.
                    await self._trial_pool.run(self._database.try_writing)
        except UnavailableError:
            self.are_failing = True
            raise
        self.are_failing = False
