"""Each route's rate on one worker, with warm and cold caches, beside the bare route's."""

import os
import re
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from benchmarks.bench import Bench
from benchmarks.load import wrk
from benchmarks.requests import GUEST, NEXT_BASKET
from buyagain.store import schema
from buyagain.store.opening import open_database
from tests.support.processes import Service

_ROUNDS, _SECONDS = 3, 1
_PAIRED = ("next-basket", "discover", "cart/next", "similar", "bought-with")  # these get all the rounds
_CACHED = (NEXT_BASKET, "GET /users/{}/discover", "POST /users/{}/cart/next", "POST /next-basket/batch")


def measure(bench: Bench, settings: dict[str, str]) -> None:
    files, starts = bench.requests, []

    @contextmanager
    def afresh() -> Iterator[Service]:
        _empty_caches(bench)
        started = time.perf_counter()
        with Service(cwd=bench.work, **settings) as service:
            starts.append(time.perf_counter() - started)
            yield service

    def rate(service: Service, route: str, once: bool = False) -> float:
        few = route.startswith(("PUT", "DELETE")) or route.endswith("batch") or "search" in route
        connections = 1 if route.endswith("batch") else 4 if few else 32
        return wrk(
            service.url, files[route], connections, _SECONDS, once=once or route.startswith(("PUT", "DELETE"))
        ).rate

    cold = {}
    for route in _CACHED:
        with afresh() as service:
            cold[route] = rate(service, route, once=True)
    with afresh() as service, bench.peer("bare") as bare:
        _check_all_are_there(service, list(files))
        empty = bench.redis.client.info()["used_memory"]
        bench.warm(service)
        cached = (bench.redis.client.info()["used_memory"] - empty) / len(bench.histories)
        memory = [service.family()[0].memory_info()]
        reads = [route for route in files if any(word in route for word in _PAIRED)]
        rounds = [
            {"": rate(bare, NEXT_BASKET)} | {route: rate(service, route) for route in reads} for _ in range(_ROUNDS)
        ]
        memory.append(service.family()[0].memory_info())
        rates = {route: statistics.median(one[route] for one in rounds) for route in rounds[0]}
        rates |= {route: rate(service, route) for route in files if route not in rates}
    _forget_guests(settings["database_url"])
    print(f"\n{'':44}{'a second':>9}{'of bare':>9}{'of next-basket':>16}{'cold':>8}{'warm / cold':>13}")
    for route, warm in rates.items():
        ratios = f"{warm / rates['']:9.2f}{warm / rates[NEXT_BASKET]:16.2f}"
        when_cold = f"{cold[route]:8,.0f}{warm / cold[route]:13.1f}" if route in cold else ""
        print(f"{route or 'the bare route':44}{warm:9,.0f}{ratios}{when_cold}")
    print(f"serve is ready in {statistics.median(starts):.1f} s")
    for when, one in zip(("next-basket for every customer", "every suggesting route"), memory, strict=True):
        print(f"after {when}, a worker holds {one.rss >> 20} MiB, of which {one.shared >> 20} MiB are shared files")
    if "redis_url" in settings:
        print(f"Redis holds {cached:,.0f} bytes a customer")
    sys.stdout.flush()


def _empty_caches(bench: Bench) -> None:
    """Redis, and the system's cache of the SQLite file. Postgres keeps its buffers."""
    bench.redis.client.flushdb()
    if (path := bench.work / "buyagain.db").exists() and hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _check_all_are_there(service: Service, routes: list[str]) -> None:
    paths = service.http.get("/openapi.json").json()["paths"]
    served = {
        f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}" for path, methods in paths.items() for method in methods
    }
    if missing := served - {route.partition("?")[0] for route in routes}:
        sys.exit(f"benchmarks/requests.py lacks {', '.join(missing)}")


def _forget_guests(database_url: str) -> None:
    column = schema.orders.c.customer_id
    with open_database(database_url) as database, database.transaction() as connection:
        connection.execute(sa.delete(schema.orders).where(column >= GUEST, column < f"{GUEST}~"))
