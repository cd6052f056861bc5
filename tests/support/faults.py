"""Kills a service, Redis or Postgres while customers write and read, and counts what went wrong.

Each order holds a product of its own, so a basket with `top` shows exactly which orders the model saw.
"""

import random
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import httpx

from buyagain.client import Client
from buyagain.errors import UnavailableError
from tests.support.processes import eventually

ORDERS_EACH = 40


@dataclass
class Report:
    acknowledged: int = 0
    lost: int = 0
    checked_reads: int = 0
    stale: int = 0
    degraded_reads: int = 0
    unexpected: list[int] = field(default_factory=list)  # statuses other than success and 503


class Traffic:
    def __init__(self, urls):
        self.urls, self.report, self.lock, self.done = urls, Report(), threading.Lock(), threading.Event()
        self.kept, self.deleted, self.current = {}, {}, {}  # what has been acknowledged, by customer

    def ask(self, http, method, path, **options):
        with suppress(httpx.TransportError):
            response = http.request(method, random.choice(self.urls) + path, **options)
            if response.is_success:
                return response
            if response.status_code != 503:
                self.report.unexpected.append(response.status_code)
        time.sleep(0.02)
        return None

    def write(self, writer):
        with httpx.Client(timeout=10) as http:
            for number in count():
                if self.done.is_set():
                    return
                order = f"p{number % ORDERS_EACH}"
                if order == "p0":
                    user = secrets.token_hex(6)
                    self.kept[user], self.deleted[user] = set(), set()
                    self.current[writer] = user
                path = f"/users/{user}/orders/{order}"
                if self.ask(
                    http, "PUT", path, json={"placed_at": "2020-01-01T10:00", "items": [{"product_id": order}]}
                ):
                    doomed = number % 5 == 4
                    if not doomed or self.ask(http, "DELETE", path):
                        with self.lock:
                            (self.deleted if doomed else self.kept)[user].add(order)
                            self.report.acknowledged += 1
                time.sleep(0.01)

    def read(self):
        with httpx.Client(timeout=10) as http:
            while not self.done.is_set():
                # Often one who is being written to, and sometimes one whom an old snapshot would hold.
                user = random.choice(list(self.current.values()) if random.random() < 0.7 else list(self.kept)[-30:])
                with self.lock:
                    kept, deleted = set(self.kept[user]), set(self.deleted[user])
                if response := self.ask(http, "GET", f"/users/{user}/next-basket?top=500"):
                    seen = {item["product_id"] for item in response.json()["items"]}
                    with self.lock:
                        if response.json().get("degraded"):
                            self.report.degraded_reads += 1
                        else:
                            self.report.checked_reads += 1
                            self.report.stale += bool(kept - seen or deleted & seen)


def run(services, postgres, redis, rounds):
    """Redis is saved before each round, so that it comes back with old contents."""
    traffic = Traffic([service.url for service in services])
    with ThreadPoolExecutor(5) as pool:
        try:
            jobs = [pool.submit(traffic.write, writer) for writer in range(2)]
            eventually(lambda: traffic.current)
            jobs += [pool.submit(traffic.read) for _ in range(3)]
            for number in range(rounds):
                redis.client.save()
                time.sleep(random.uniform(0.3, 1))
                with (random.choice(services), redis, postgres)[number % 3].down():
                    time.sleep(random.uniform(0, 1.5))
                # The next fault should find the cache in use again.
                hits = redis.client.info("stats")["keyspace_hits"]
                eventually(lambda hits=hits: redis.client.info("stats")["keyspace_hits"] > hits + 50)
        finally:
            traffic.done.set()
        for job in jobs:
            job.result()
    with Client(services[0].url) as client:
        for user, kept in traffic.kept.items():
            orders = eventually(lambda user=user: [client.orders(user)], ignoring=[UnavailableError])[0]
            stored = {order.order_id for order in orders}
            traffic.report.lost += len(kept - stored) + len(traffic.deleted[user] & stored)
    return traffic.report
