"""Requests a second on one worker, against a bare FastAPI route that reads one Redis key."""

import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import Bench
from tests.processes import Service

SECONDS, ROUNDS = 4, 3
BARE, CACHED = "bare route", "Postgres, warm Redis"


class Load(NamedTuple):
    rate: float
    p50: float  # ms
    p99: float


def wrk(url: str, requests: Path, connections: int, seconds: int = SECONDS, pause: float = 0) -> Load:
    script = Path(__file__).with_name("requests.lua")
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "-s",
        str(script),
        url,
        "--",
        str(requests),
        str(pause),
    ]
    *figures, errors = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-4:]
    if int(errors):
        sys.exit(f"{errors} requests to {url} failed")
    return Load(*map(float, figures))


def measure(bench: Bench) -> None:
    work, production, redis = bench.work, bench.production, bench.redis
    redis.client.mset({f"bare:{one}": history for one, history in bench.histories.items()})
    uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.bare:app", "--no-access-log", "--no-proxy-headers"]
    services = {
        BARE: Service(program=uvicorn, cwd=Path(__file__).parents[1], redis_url=redis.url),
        CACHED: Service(cwd=work, **production),
        "SQLite": Service(cwd=work),
        "Postgres alone": Service(cwd=work, database_url=production["database_url"]),
    }
    with ExitStack() as running:
        for service in services.values():
            running.enter_context(service)
        bench.warm(services[CACHED])
        saturated = compare(services, bench.basket_requests, connections=32)
        compare(services, bench.basket_requests, connections=1)
        print(f"\n{'at half of saturation':24}{'a second':>10}{'of full':>10}{'p50 ms':>10}{'p99 ms':>10}")
        for name in (CACHED, "SQLite"):
            load = paced(services[name].url, bench.basket_requests, saturated[name] / 2)
            print_row(name, load, load.rate / saturated[name])


def compare(services: dict[str, Service], requests: Path, connections: int) -> dict[str, float]:
    """In turns, so that a drift in the machine's speed falls on all alike. Gives each one's rate."""
    rounds = [{name: wrk(one.url, requests, connections) for name, one in services.items()} for _ in range(ROUNDS)]
    print(f"\n{f'connections: {connections}':24}{'a second':>10}{'of bare':>10}{'p50 ms':>10}{'p99 ms':>10}")
    rates = {}
    for name in services:
        load = Load(*map(statistics.median, zip(*(one[name] for one in rounds), strict=True)))
        print_row(name, load, statistics.median(one[name].rate / one[BARE].rate for one in rounds))
        rates[name] = load.rate
    return rates


def paced(url: str, requests: Path, rate: float) -> Load:
    """wrk has no rate setting, so many connections each pause at random between requests."""
    connections = 64
    pause = 1000 * connections / rate
    trial = wrk(url, requests, connections, SECONDS, pause)
    return wrk(url, requests, connections, 5 * SECONDS, 2 * pause - 1000 * connections / trial.rate)


def print_row(name: str, load: Load, ratio: float) -> None:
    print(f"{name:24}{load.rate:10,.0f}{ratio:10.2f}{load.p50:10.2f}{load.p99:10.2f}", flush=True)
