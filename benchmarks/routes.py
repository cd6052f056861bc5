"""The rate of each route that suggests products, against that of next-basket on the same worker."""

import json
import statistics
from urllib.parse import quote

import numpy as np

from benchmarks.bench import Bench
from benchmarks.rates import ROUNDS, wrk
from buyagain.engine.history import unpack
from buyagain.store.opening import open_database
from tests.processes import Service

CUSTOMERS, SECONDS = 20_000, 2


def requests(bench: Bench) -> dict[str, list[str]]:
    """A cart is the first half of the customer's last order, and a product is one from that order."""
    with open_database(bench.sqlite_url) as database:
        ids = {key: product.id for key, product in database.products()}
    lines: dict[str, list[str]] = {}
    for customer in np.random.default_rng(0).permutation(list(bench.histories))[:CUSTOMERS]:
        past, user = unpack(bench.histories[customer]), f"/users/{quote(customer, safe='')}"
        last = [ids[key] for key in past.products[past.starts[-2] :].tolist()]
        cart = json.dumps({"items": [{"product_id": one} for one in last[: (len(last) + 1) // 2]]})
        product = f"/products/{quote(last[-1], safe='')}"
        for route, line in {
            "next-basket": f"{user}/next-basket",
            "include_new": f"{user}/next-basket?include_new=true",
            "discover": f"{user}/discover",
            "cart/next": f"{user}/cart/next\t{cart}",
            "cart/next, anonymous": f"/cart/next\t{cart}",
            "similar": f"{product}/similar",
            "bought-with": f"{product}/bought-with",
        }.items():
            lines.setdefault(route, []).append(line)
    return lines


def measure(bench: Bench) -> None:
    files = {}
    for number, (route, lines) in enumerate(requests(bench).items()):
        files[route] = bench.work / f"route-{number}.txt"
        files[route].write_text("\n".join(lines))
    with Service(cwd=bench.work) as service:
        rounds = [
            {route: wrk(service.url, file, 32, SECONDS).rate for route, file in files.items()} for _ in range(ROUNDS)
        ]
    print(f"\n{'SQLite, 32 connections':24}{'a second':>10}{'of next-basket':>16}")
    for route in files:
        ratio = statistics.median(one[route] / one["next-basket"] for one in rounds)
        print(f"{route:24}{statistics.median(one[route] for one in rounds):10,.0f}{ratio:16.2f}", flush=True)
