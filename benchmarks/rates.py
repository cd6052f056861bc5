"""Measures one worker's throughput and latency, against a bare FastAPI route that reads one Redis key."""

import statistics
from contextlib import ExitStack
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.experiment_cost import compare_rates
from benchmarks.load import ROUNDS, SECONDS, Load, wrk
from tests.support.processes import Service

BARE, CACHED = "bare route", "Postgres, warm Redis"


def measure(bench: Bench) -> None:
    work, production = bench.work, bench.production
    services = {
        BARE: bench.reference_app("bare"),
        CACHED: Service(cwd=work, **production),
        "SQLite": Service(cwd=work),
        "Postgres alone": Service(cwd=work, database_url=production["database_url"]),
        "LightGBM's predict alone": bench.reference_app("plain"),
    }
    if (work / "models-fast").exists():
        services["fast model, warm Redis"] = Service(cwd=work, models_dir=work / "models-fast", **production)
    with ExitStack() as running:
        for service in services.values():
            running.enter_context(service)
        bench.warm(services[CACHED])
        saturated = compare(services, bench.basket_requests, connections=32)
        compare(services, bench.basket_requests, connections=1)
        half_rates = {name: saturated[name] / 2 for name in (BARE, CACHED, "SQLite")}
        rounds = [
            {name: load_at_rate(services[name].url, bench.basket_requests, rate) for name, rate in half_rates.items()}
            for _ in range(ROUNDS)
        ]
        print(f"\n{'at half of saturation':26}{'a second':>10}{'of full':>10}{'p50 ms':>10}{'p99 ms':>10}")
        for name in half_rates:
            load = median_of(name, rounds)
            print_row(name, load, load.rate / saturated[name])
        for name, database_url in ((CACHED, production["database_url"]), ("SQLite", bench.sqlite_url)):
            compare_rates(f"experiments, {name}", services[name].url, database_url, bench.basket_requests, ROUNDS)


def compare(services: dict[str, Service], requests: Path, connections: int) -> dict[str, float]:
    """Prints a table, and returns each service's rate. They take turns, so that drift in speed affects all alike."""
    rounds = [
        {name: wrk(service.url, requests, connections) for name, service in services.items()} for _ in range(ROUNDS)
    ]
    print(f"\n{f'connections: {connections}':26}{'a second':>10}{'of bare':>10}{'p50 ms':>10}{'p99 ms':>10}")
    rates = {}
    for name in services:
        load = median_of(name, rounds)
        ratio_to_bare = statistics.median(loads[name].rate / loads[BARE].rate for loads in rounds)
        print_row(name, load, ratio_to_bare)
        rates[name] = load.rate
    return rates


def median_of(name: str, rounds: list[dict[str, Load]]) -> Load:
    """Takes the median over the rounds of each field separately."""
    values_by_field = zip(*(loads[name] for loads in rounds), strict=True)
    return Load(*map(statistics.median, values_by_field))


def load_at_rate(url: str, requests: Path, rate: float) -> Load:
    """wrk cannot be given a rate, so this uses many connections that each pause at random between requests."""
    connections = 64
    target_interval_ms = 1000 * connections / rate
    # A request itself takes time too. A short trial measures how much, and the pause is shortened by that.
    trial = wrk(url, requests, connections, seconds=1, pause_ms=target_interval_ms)
    overhead_ms = 1000 * connections / trial.rate - target_interval_ms
    return wrk(url, requests, connections, seconds=2 * SECONDS, pause_ms=target_interval_ms - overhead_ms)


def print_row(name: str, load: Load, ratio: float) -> None:
    print(f"{name:26}{load.rate:10,.0f}{ratio:10.2f}{load.p50:10.2f}{load.p99:10.2f}", flush=True)
