"""Kills a service, Redis or Postgres while customers write and read, and counts what went wrong.

Each of a customer's orders has one product, whose id is the order's. So a basket with a large `top` shows exactly which
orders the model saw.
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

ORDERS_PER_CUSTOMER = 40


@dataclass
class Report:
    acknowledged: int = 0
    lost: int = 0  # Acknowledged writes that the database does not reflect at the end.
    checked_reads: int = 0
    stale: int = 0  # Reads that were not marked as degraded, but missed a write that was acknowledged before them.
    degraded_reads: int = 0
    unexpected: list[int] = field(default_factory=list)  # The statuses other than success and 503.


class Traffic:
    """Writers and readers, each of which runs in its own thread until `done` is set."""

    def __init__(self, urls):
        self.urls = urls
        self.report = Report()
        self.lock = threading.Lock()
        self.done = threading.Event()
        # These two hold, by customer, the ids of the orders whose PUT or DELETE has been acknowledged.
        self.kept = {}
        self.deleted = {}
        self.current_user_by_writer = {}

    def send(self, http, method, path, **options):
        """Sends a request to a random service. Returns the response if it succeeded, and None otherwise."""
        with suppress(httpx.TransportError):
            response = http.request(method, random.choice(self.urls) + path, **options)
            if response.is_success:
                return response
            if response.status_code != 503:
                self.report.unexpected.append(response.status_code)
        time.sleep(0.02)
        return None

    def write(self, writer):
        """Puts orders for one new customer after another, and deletes every fifth order again."""
        with httpx.Client(timeout=10) as http:
            for number in count():
                if self.done.is_set():
                    return
                if number % ORDERS_PER_CUSTOMER == 0:
                    user = secrets.token_hex(6)
                    self.kept[user], self.deleted[user] = set(), set()
                    self.current_user_by_writer[writer] = user
                order_id = f"p{number % ORDERS_PER_CUSTOMER}"
                path = f"/users/{user}/orders/{order_id}"
                body = {"placed_at": "2020-01-01T10:00", "items": [{"product_id": order_id}]}
                should_delete = number % 5 == 4
                acknowledged = self.send(http, "PUT", path, json=body)
                if acknowledged and should_delete:
                    acknowledged = self.send(http, "DELETE", path)
                if acknowledged:
                    orders_by_user = self.deleted if should_delete else self.kept
                    with self.lock:
                        orders_by_user[user].add(order_id)
                        self.report.acknowledged += 1
                time.sleep(0.01)

    def read(self):
        """Checks each basket against the writes that were acknowledged before it was requested."""
        with httpx.Client(timeout=10) as http:
            while not self.done.is_set():
                # Mostly read a customer who is being written to, and sometimes one who may be in an old Redis snapshot.
                users = list(self.current_user_by_writer.values()) if random.random() < 0.7 else list(self.kept)[-30:]
                user = random.choice(users)
                with self.lock:
                    kept, deleted = set(self.kept[user]), set(self.deleted[user])
                response = self.send(http, "GET", f"/users/{user}/next-basket?top=500")
                if not response:
                    continue
                basket = response.json()
                seen = {item["product_id"] for item in basket["items"]}
                with self.lock:
                    if basket.get("degraded"):
                        self.report.degraded_reads += 1
                    else:
                        self.report.checked_reads += 1
                        self.report.stale += bool(kept - seen or deleted & seen)


def run(services, postgres, redis, rounds):
    """Each round kills and restarts one server under traffic: a service, Redis and Postgres in turn."""
    traffic = Traffic([service.url for service in services])
    with ThreadPoolExecutor(5) as pool:
        try:
            jobs = [pool.submit(traffic.write, writer) for writer in range(2)]
            eventually(lambda: traffic.current_user_by_writer)
            jobs += [pool.submit(traffic.read) for _ in range(3)]
            for number in range(rounds):
                redis.client.save()  # If Redis is killed, it comes back with these outdated contents.
                time.sleep(random.uniform(0.3, 1))
                server = (random.choice(services), redis, postgres)[number % 3]
                with server.down():
                    time.sleep(random.uniform(0, 1.5))
                # Wait until the cache is in use again, so that the next fault tests it too.
                hits = redis.client.info("stats")["keyspace_hits"]
                eventually(lambda hits=hits: redis.client.info("stats")["keyspace_hits"] > hits + 50)
        finally:
            traffic.done.set()
        for job in jobs:
            job.result()
    with Client(services[0].url) as client:
        for user, kept in traffic.kept.items():
            # `eventually` waits for a true value, and a history may be empty, so wrap it in a list.
            (orders,) = eventually(lambda user=user: [client.orders(user)], ignoring=[UnavailableError])
            stored = {order.order_id for order in orders}
            traffic.report.lost += len(kept - stored) + len(traffic.deleted[user] & stored)
    return traffic.report
