"""Requests a second on one worker, against a bare FastAPI route that reads one Redis key."""

import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from buyagain.client import BasketRequest, Client
from buyagain.store.opening import open_database
from tests.processes import Redis, Service

SECONDS, ROUNDS = 4, 3
BARE = "bare route"


class Load(NamedTuple):
    rate: float
    p50: float  # ms
    p99: float


def wrk(url: str, ids: Path, connections: int, seconds: int = SECONDS) -> Load:
    script = Path(__file__).with_name("customers.lua")
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", str(script), url, "--", str(ids)]
    *figures, errors = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-4:]
    if int(errors):
        sys.exit(f"{errors} requests to {url} failed")
    return Load(*map(float, figures))


def write_ids(work: Path, redis: Redis) -> list[str]:
    """For wrk, and each customer's history under a key of the bare route's."""
    with open_database(f"sqlite:///{work / 'buyagain.db'}") as database:
        histories = dict(database.all_histories())
    redis.client.mset({f"bare:{one}": history for one, history in histories.items()})
    (work / "ids.txt").write_text("\n".join(quote(one, safe="") for one in histories))
    return list(histories)


def warm(service: Service, ids: list[str]) -> None:
    with Client(service.url, timeout=60) as client:
        client.next_baskets((BasketRequest(user_id=one) for one in ids), top=1)


def compare(work: Path, postgres_url: str, redis: Redis) -> None:
    ids = write_ids(work, redis)
    uvicorn = [
        sys.executable,
        "-m",
        "uvicorn",
        "benchmarks.bare:app",
        "--no-access-log",
        "--no-proxy-headers",
    ]
    services = {
        BARE: Service(program=uvicorn, cwd=Path(__file__).parents[1], redis_url=redis.url),
        "Postgres, warm Redis": Service(cwd=work, database_url=postgres_url, redis_url=redis.url),
        "SQLite": Service(cwd=work),
        "Postgres alone": Service(cwd=work, database_url=postgres_url),
    }
    with ExitStack() as running:
        for service in services.values():
            running.enter_context(service)
        warm(services["Postgres, warm Redis"], ids)
        for connections in (32, 1):
            # In turns, so that a drift in the machine's speed falls on all alike.
            rounds = [
                {name: wrk(service.url, work / "ids.txt", connections) for name, service in services.items()}
                for _ in range(ROUNDS)
            ]
            print(f"\n{f'connections: {connections}':24}{'a second':>10}{'of bare':>10}{'p50 ms':>10}{'p99 ms':>10}")
            for name in services:
                rate, p50, p99 = map(statistics.median, zip(*(one[name] for one in rounds), strict=True))
                ratio = statistics.median(one[name].rate / one[BARE].rate for one in rounds)
                print(f"{name:24}{rate:10,.0f}{ratio:10.2f}{p50:10.2f}{p99:10.2f}", flush=True)
