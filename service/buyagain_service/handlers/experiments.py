"""Reports on the latest experiment, by running `buyagain experiment report` in a process of its own.

The report needs SciPy and every order in memory. A worker can afford neither, and the process gives both back.
"""

import os
import subprocess
import sys
from functools import partial

from buyagain.errors import NotFoundError, UnavailableError
from buyagain.experiment_schemas import ExperimentReport
from buyagain.priority import give_way
from buyagain.store.database import Database
from buyagain.store.experiments import find_experiment
from buyagain_service.handlers.jobs import Jobs
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

_MAX_SECONDS = 3_600


class ExperimentService:
    def __init__(self, database_url: str, database: Database, shop_state: ShopState, read_pool: ThreadPool) -> None:
        self._environment = os.environ | {"BUYAGAIN_DATABASE_URL": database_url}
        self._database = database
        self._shop_state = shop_state
        self._read_pool = read_pool
        self._pool = ThreadPool(1)
        self._jobs = Jobs[ExperimentReport]()

    async def report(self) -> ExperimentReport | None:
        """Returns None while it is being worked out."""
        experiment = await self._read_pool.run(find_experiment, self._database)
        if experiment is None:
            raise NotFoundError("there has been no experiment. Start one with `buyagain experiment start`.")
        key = experiment, experiment.is_running, self._shop_state.shop.epoch  # An import starts a new epoch.
        return await self._jobs.result(key, partial(self._measure, experiment.number))

    async def _measure(self, number: int) -> ExperimentReport:
        process = await self._pool.run(self._start, number, timeout=60)
        try:
            give_way(process.pid)
            output, errors = await self._pool.run(process.communicate, timeout=_MAX_SECONDS)
        finally:
            process.kill()  # It may still be running after a time-out, or when the service stops.
        if process.returncode:
            last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
            reason = last_line if last_line.startswith("error: ") else f"its exit code was {process.returncode}"
            raise UnavailableError(f"the experiment's report failed: {reason}")
        return ExperimentReport.model_validate_json(output)

    def _start(self, number: int) -> subprocess.Popen[bytes]:
        # With -P, no file in the working folder can take the place of a module.
        command = [sys.executable, "-P", "-m", "buyagain_cli", "experiment", "report", str(number), "--json"]
        return subprocess.Popen(command, env=self._environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
