"""Measures each route's throughput on one worker, with warm and cold caches, against the bare route's."""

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
from benchmarks.requests import GUEST_PREFIX, NEXT_BASKET
from buyagain.store import schema
from buyagain.store.opening import open_database
from tests.support.processes import Service

_ROUNDS, _SECONDS = 3, 1
# The routes with these words get the median of several rounds. The others are measured once.
_MAIN_ROUTES = ("next-basket", "due", "discover", "cart/next", "similar", "bought-with")
_CACHED_ROUTES = (NEXT_BASKET, "GET /users/{}/discover", "POST /users/{}/cart/next", "POST /next-basket/batch")
_BARE = "the bare route"


def measure(bench: Bench, settings: dict[str, str]) -> None:
    files = bench.requests
    startup_seconds = []

    @contextmanager
    def cold_service() -> Iterator[Service]:
        _empty_caches(bench)
        started = time.perf_counter()
        with Service(cwd=bench.work, **settings) as service:
            startup_seconds.append(time.perf_counter() - started)
            yield service

    def rate(service: Service, route: str, once: bool = False) -> float:
        is_write = route.startswith(("PUT", "DELETE")) or route.endswith("merge")
        if route.endswith("batch"):
            connections = 1
        elif is_write or "search" in route:
            connections = 4
        else:
            connections = 32
        # A repeated write would change nothing, so each is sent only once.
        return wrk(service.url, files[route], connections, _SECONDS, once=once or is_write).rate

    cold_rates = {}
    for route in _CACHED_ROUTES:
        with cold_service() as service:
            cold_rates[route] = rate(service, route, once=True)
    with cold_service() as service, bench.reference_app("bare") as bare:
        _check_every_route_is_covered(service, list(files))
        redis_bytes_before = bench.redis.client.info()["used_memory"]
        bench.warm(service)
        redis_bytes = bench.redis.client.info()["used_memory"] - redis_bytes_before
        worker = service.process_tree()[0]
        memory_after = {"next-basket for every customer": worker.memory_info()}
        main_routes = [route for route in files if any(word in route for word in _MAIN_ROUTES)]
        rounds = [
            {_BARE: rate(bare, NEXT_BASKET)} | {route: rate(service, route) for route in main_routes}
            for _ in range(_ROUNDS)
        ]
        memory_after["every suggesting route"] = worker.memory_info()
        rates = {route: statistics.median(results[route] for results in rounds) for route in rounds[0]}
        rates |= {route: rate(service, route) for route in files if route not in rates}
    _delete_guests(settings["database_url"])

    print(f"\n{'':44}{'a second':>9}{'of bare':>9}{'of next-basket':>16}{'cold':>8}{'warm / cold':>13}")
    for route, warm in rates.items():
        ratios = f"{warm / rates[_BARE]:9.2f}{warm / rates[NEXT_BASKET]:16.2f}"
        cold = f"{cold_rates[route]:8,.0f}{warm / cold_rates[route]:13.1f}" if route in cold_rates else ""
        print(f"{route:44}{warm:9,.0f}{ratios}{cold}")
    print(f"serve is ready in {statistics.median(startup_seconds):.1f} s")
    for stage, memory in memory_after.items():
        rss_mib, shared_mib = memory.rss // 2**20, memory.shared // 2**20
        print(f"after {stage}, a worker holds {rss_mib} MiB, of which {shared_mib} MiB are shared files")
    if "redis_url" in settings:
        print(f"Redis holds {redis_bytes / len(bench.histories):,.0f} bytes a customer")
    sys.stdout.flush()


def _empty_caches(bench: Bench) -> None:
    """Empties Redis, and drops the SQLite file from the page cache. Postgres keeps its buffers."""
    bench.redis.client.flushdb()
    path = bench.work / "buyagain.db"
    if path.exists() and hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _check_every_route_is_covered(service: Service, routes: list[str]) -> None:
    paths = service.http.get("/openapi.json").json()["paths"]
    served = {
        f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}" for path, methods in paths.items() for method in methods
    }
    served.discard("GET /users/{}/due")  # Only a shop with real dates has requests for it.
    served -= {"GET /audiences/due", "GET /audiences/quiet", "GET /experiment"}  # Each is one long job, not a rate.
    served -= {"POST /webhooks/shopify", "POST /webhooks/woocommerce"}  # They are off without their secrets.
    if missing := served - {route.partition("?")[0] for route in routes}:
        sys.exit(f"benchmarks/requests.py lacks {', '.join(missing)}")


def _delete_guests(database_url: str) -> None:
    """Removes what the write benchmarks stored, so that it does not end up in a later run's training data."""
    with open_database(database_url) as database, database.transaction() as connection:
        for table in schema.BY_CUSTOMER:
            is_guest = (table.c.customer_id >= GUEST_PREFIX) & (table.c.customer_id < f"{GUEST_PREFIX}~")
            connection.execute(sa.delete(table).where(is_guest))
