"""Measures what a running experiment costs next-basket, in a working folder that has a database and a model.

The app runs in this process, with no sockets, and is timed by its CPU time, which a busy machine disturbs less than a
rate. With `--wrk` it measures a real service's rate instead. Either leaves stopped experiments in the database.
"""

import argparse
import asyncio
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import quote

from benchmarks.load import wrk
from benchmarks.requests import NEXT_BASKET, sample_histories, write_requests
from buyagain.settings import Settings
from buyagain.store.experiments import start_experiment, stop_experiment
from buyagain.store.opening import open_database
from buyagain_service.app import create_app
from tests.support.processes import Service

NONE = "no experiment"
# An answer with nothing in it is cheap, so the experiment that holds back the fewest customers costs the most.
CASES = {
    NONE: None,
    "1% get nothing": (0.01, "nothing"),
    "50% get nothing": (0.5, "nothing"),
    "50% get their most bought": (0.5, "most-bought"),
}
_CONNECTIONS, _REQUESTS = 32, 2_048


@contextmanager
def running(database_url: str, case: str) -> Iterator[None]:
    with open_database(database_url) as database:
        if CASES[case]:
            start_experiment(database, *CASES[case], weeks=1)
        try:
            yield
        finally:
            if CASES[case]:
                stop_experiment(database)


def print_rates(title: str, rounds: list[dict[str, float]]) -> None:
    print(f"\n{title:36}{'a second':>10}{'of none':>10}")
    for case in CASES:
        rate = statistics.median(rates[case] for rates in rounds)
        ratio = statistics.median(rates[case] / rates[NONE] for rates in rounds)
        print(f"{case:36}{rate:10,.0f}{ratio:10.3f}", flush=True)


def compare_rates(title: str, url: str, database_url: str, requests: Path, round_count: int) -> None:
    """The cases take turns on one service, so that drift in speed affects all alike."""

    def rate(case: str) -> float:
        with running(database_url, case):
            return wrk(url, requests, _CONNECTIONS).rate

    print_rates(title, [{case: rate(case) for case in CASES} for _ in range(round_count)])


async def compare_cpu_times(settings: Settings, round_count: int) -> None:
    app = create_app(settings)
    customer_ids = islice(cycle(sample_histories(settings.database_url)), _REQUESTS)
    paths = [f"/users/{quote(customer_id, safe='')}/next-basket" for customer_id in customer_ids]
    about = {"type": "http", "method": "GET", "http_version": "1.1", "query_string": b"", "client": ("127.0.0.1", 1)}
    about |= {"headers": [(b"host", b"localhost")], "root_path": ""}

    async def receive() -> dict[str, object]:
        return {"type": "http.request"}

    async def send(message: dict[str, object]) -> None:
        assert message.get("status", 200) == 200

    async def connection(state: dict[str, object], paths: list[str]) -> None:
        for path in paths:
            await app(about | {"path": path, "raw_path": path.encode(), "state": state}, receive, send)

    async def rate(state: dict[str, object], case: str) -> float:
        with running(settings.database_url, case):
            await state["app"].shop_state.refresh()
            started = time.process_time()
            await asyncio.gather(*(connection(state, paths[first::_CONNECTIONS]) for first in range(_CONNECTIONS)))
            return len(paths) / (time.process_time() - started)

    async with app.router.lifespan_context(app) as state:
        await rate(state, NONE)  # This warms the caches.
        rounds = [{case: await rate(state, case) for case in CASES} for _ in range(round_count)]
    print_rates("in process, by CPU time", rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.experiment_cost", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--wrk", action="store_true")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    database_url = f"sqlite:///{work / 'buyagain.db'}"
    if arguments.wrk:
        requests = write_requests(database_url, sample_histories(database_url), work)[NEXT_BASKET]
        with Service(cwd=work) as service:
            compare_rates("SQLite, by wrk", service.url, database_url, requests, arguments.rounds)
    else:
        settings = Settings(database_url=database_url, models_dir=work / "models")
        # The request logs are part of the cost, and go to standard error.
        asyncio.run(compare_cpu_times(settings, arguments.rounds))
