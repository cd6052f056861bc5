"""Requests a second on one worker, against a bare FastAPI route that reads one Redis key."""

import statistics
from contextlib import ExitStack
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.load import ROUNDS, SECONDS, Load, wrk
from tests.support.processes import Service

BARE, CACHED = "bare route", "Postgres, warm Redis"


def measure(bench: Bench) -> None:
    work, production = bench.work, bench.production
    services = {
        BARE: bench.peer("bare"),
        CACHED: Service(cwd=work, **production),
        "SQLite": Service(cwd=work),
        "Postgres alone": Service(cwd=work, database_url=production["database_url"]),
        "LightGBM's predict alone": bench.peer("plain"),
    }
    if (work / "models-fast").exists():
        services["fast model, warm Redis"] = Service(cwd=work, models_dir=work / "models-fast", **production)
    with ExitStack() as running:
        for service in services.values():
            running.enter_context(service)
        bench.warm(services[CACHED])
        saturated = compare(services, bench.basket_requests, connections=32)
        compare(services, bench.basket_requests, connections=1)
        halves = {name: saturated[name] / 2 for name in (BARE, CACHED, "SQLite")}
        rounds = [
            {name: paced(services[name].url, bench.basket_requests, rate) for name, rate in halves.items()}
            for _ in range(ROUNDS)
        ]
        print(f"\n{'at half of saturation':26}{'a second':>10}{'of full':>10}{'p50 ms':>10}{'p99 ms':>10}")
        for name in halves:
            load = median_of(name, rounds)
            print_row(name, load, load.rate / saturated[name])


def compare(services: dict[str, Service], requests: Path, connections: int) -> dict[str, float]:
    """In turns, so that a drift in the machine's speed falls on all alike. Gives each one's rate."""
    rounds = [{name: wrk(one.url, requests, connections) for name, one in services.items()} for _ in range(ROUNDS)]
    print(f"\n{f'connections: {connections}':26}{'a second':>10}{'of bare':>10}{'p50 ms':>10}{'p99 ms':>10}")
    rates = {}
    for name in services:
        load = median_of(name, rounds)
        print_row(name, load, statistics.median(one[name].rate / one[BARE].rate for one in rounds))
        rates[name] = load.rate
    return rates


def median_of(name: str, rounds: list[dict[str, Load]]) -> Load:
    return Load(*map(statistics.median, zip(*(one[name] for one in rounds), strict=True)))


def paced(url: str, requests: Path, rate: float) -> Load:
    """wrk has no rate setting, so many connections each pause at random between requests."""
    connections = 64
    pause = 1000 * connections / rate
    trial = wrk(url, requests, connections, 1, pause)
    return wrk(url, requests, connections, 2 * SECONDS, 2 * pause - 1000 * connections / trial.rate)


def print_row(name: str, load: Load, ratio: float) -> None:
    print(f"{name:26}{load.rate:10,.0f}{ratio:10.2f}{load.p50:10.2f}{load.p99:10.2f}", flush=True)
