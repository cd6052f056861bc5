"""How long ordinary requests take on one worker while something heavy is asked for again and again."""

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
        packed = (history_of((i * HOUR, keys)) for i, keys in enumerate(baskets))
        writes.put_orders(
            {"huge": [Version("huge", str(i), i * HOUR, i, one, 0, serial) for i, one in enumerate(packed)]}
        )


def repeat(work: Callable[[], httpx.Response], done: threading.Event) -> None:
    while not done.is_set():
        work().raise_for_status()


def measure(bench: Bench) -> None:
    copy = Path(shutil.copy(bench.work / "buyagain.db", bench.work / "stalls.db"))
    batch = orjson.dumps({"requests": [{"user_id": one} for one in islice(bench.histories, MAX_BATCH)]})
    print(f"\n{'one connection, beside':60}{'p50 ms':>10}{'p99 ms':>10}")
    for store, settings in (("SQLite", {"database_url": f"sqlite:///{copy}"}), ("Redis", bench.production)):
        add_huge_customer(settings["database_url"])
        with Service(cwd=bench.work, **settings) as service, ThreadPoolExecutor(1) as pool:
            bench.warm(service)
            http, json = service.http, {"Content-Type": "application/json"}
            heavy = {
                f"batches of {MAX_BATCH:,}": partial(http.post, "/next-basket/batch", content=batch, headers=json),
                f"a history of {ORDERS * LINES:,} lines": partial(http.get, "/users/huge/next-basket"),
            }
            for title, ask in heavy.items():
                done = threading.Event()
                asking = pool.submit(repeat, ask, done)
                try:
                    load = wrk(service.url, bench.basket_requests, connections=1)
                finally:
                    done.set()
                asking.result()
                print(f"{f'{title}, {store}':60}{load.p50:10.2f}{load.p99:10.2f}", flush=True)
    copy.unlink()
