"""Measures the latency of ordinary requests on one worker, while it also serves heavy requests without a break."""

import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import httpx
import numpy as np
import orjson

from benchmarks.bench import Bench
from benchmarks.load import wrk
from buyagain.engine.history import HOUR
from buyagain.limits import MAX_BATCH
from buyagain.store.importing import importing
from buyagain.store.opening import open_database
from buyagain.store.orders.versions import Version
from tests.support.processes import Service
from tests.support.shop import history_of

ORDERS, LINES, PRODUCTS = 20_000, 20, 10_000


def add_huge_customer(url: str) -> None:
    random = np.random.default_rng(0)
    baskets = (1 + random.choice(PRODUCTS, LINES, replace=False) for _ in range(ORDERS))
    with open_database(url) as database, importing(database, "weekdays") as writes:
        serial = writes.begin("one huge customer", "huge", 1, 0, None)
        versions = []
        for number, keys in enumerate(baskets):
            placed_at = number * HOUR
            packed = history_of((placed_at, keys))
            versions.append(Version("huge", str(number), placed_at, number, packed, as_of=0, serial=serial))
        writes.put_orders({"huge": versions})


def repeat(send: Callable[[], httpx.Response], done: threading.Event) -> None:
    while not done.is_set():
        send().raise_for_status()


def measure(bench: Bench) -> None:
    copy = Path(shutil.copy(bench.work / "buyagain.db", bench.work / "stalls.db"))
    batch = orjson.dumps({"requests": [{"user_id": user_id} for user_id in islice(bench.histories, MAX_BATCH)]})
    print(f"\n{'one connection, beside':60}{'p50 ms':>10}{'p99 ms':>10}")
    for store, settings in (("SQLite", {"database_url": f"sqlite:///{copy}"}), ("Redis", bench.production)):
        add_huge_customer(settings["database_url"])
        with Service(cwd=bench.work, **settings) as service, ThreadPoolExecutor(1) as pool:
            bench.warm(service)
            http = service.http
            headers = {"Content-Type": "application/json"}
            heavy_requests = {
                f"batches of {MAX_BATCH:,}": partial(http.post, "/next-basket/batch", content=batch, headers=headers),
                f"a history of {ORDERS * LINES:,} lines": partial(http.get, "/users/huge/next-basket"),
            }
            for title, send in heavy_requests.items():
                done = threading.Event()
                heavy_load = pool.submit(repeat, send, done)
                try:
                    load = wrk(service.url, bench.basket_requests, connections=1)
                finally:
                    done.set()
                heavy_load.result()
                print(f"{f'{title}, {store}':60}{load.p50:10.2f}{load.p99:10.2f}", flush=True)
    copy.unlink()
