"""Kills servers and fails them over while customers write and read, and counts what went wrong.

Each of a customer's orders has one product, whose id is the order's. So a basket with a large `top` shows exactly which
orders the model saw.
"""

import random
import secrets
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count

import httpx

from buyagain.client import Client
from buyagain.errors import UnavailableError
from tests.support.checks import metric
from tests.support.failover import PostgresPair, RedisPair
from tests.support.processes import Service, eventually
from tests.support.store import import_folder

ORDERS_PER_CUSTOMER = 40
PAUSE_SECONDS = 0.05  # Each writer and reader leaves the processor to the servers for this long between requests.


@dataclass
class Report:
    rounds: int = 0
    acknowledged: int = 0
    lost: int = 0  # Acknowledged writes that the database does not reflect at the end.
    checked_reads: int = 0
    stale: int = 0  # Reads that were not marked as degraded, but missed a write that was acknowledged before them.
    degraded_reads: int = 0
    unexpected: list[int] = field(default_factory=list)  # The statuses other than success and 503.
    # By fault: the seconds from the moment that a healthy server could be reached until full service.
    recoveries: dict[str, list[float]] = field(default_factory=dict, repr=False)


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
                time.sleep(PAUSE_SECONDS)

    def read(self):
        """Checks each basket against the writes that were acknowledged before it was requested."""
        with httpx.Client(timeout=10) as http:
            while not self.done.is_set():
                time.sleep(PAUSE_SECONDS)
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


class Fleet(ExitStack):
    """Two services on a pair of Postgres servers and a pair of Redis servers. Each finds Postgres in its own way."""

    def __init__(self, folder, work, redis_program=None):
        super().__init__()
        with ExitStack() as stack:
            self.postgres = stack.enter_context(PostgresPair())
            self.redis = stack.enter_context(RedisPair(redis_program))
            url = self.postgres.primary.new_database()
            import_folder(folder, url)
            self.services = [
                stack.enter_context(Service(cwd=work, database_url=one, redis_url=self.redis.url, log_requests=False))
                for one in self.postgres.urls(url.rpartition("/")[2])
            ]
            self.clients = [stack.enter_context(Client(service.url, retries=0)) for service in self.services]
            self.push(stack.pop_all())

    def wait_for_full_service(self):
        """Returns the seconds until each service is ready, takes a write and answers from the cache."""
        started = time.monotonic()

        def serves_fully(client):
            if client.ready().status != "ok":
                return False
            client.put_order("probe", "1", "2020-01-01T10:00", ["1"])
            hits = metric(client, "cache_hits_total")
            baskets = [client.next_basket("probe") for _ in range(2)]
            return not baskets[-1].degraded and metric(client, "cache_hits_total") > hits

        for client in self.clients:
            eventually(lambda client=client: serves_fully(client), ignoring=[UnavailableError], pause=0.1)
        return time.monotonic() - started


def _pause(at_most):
    time.sleep(random.uniform(0, at_most))


# Each fault returns the seconds that the services took to recover, and leaves all servers running.


def kill_service(fleet):
    with random.choice(fleet.services).down():
        pass
    return fleet.wait_for_full_service()


def kill_redis(fleet):
    fleet.redis.primary.client.save()  # It comes back with these outdated contents.
    _pause(0.5)
    with fleet.redis.primary.down():
        _pause(1.5)
    return fleet.wait_for_full_service()


def kill_postgres(fleet):
    with fleet.postgres.primary.down():
        _pause(1.5)
    fleet.postgres.wait_for_standby()
    return fleet.wait_for_full_service()


def demote_redis(fleet):
    fleet.redis.detach_replica()
    _pause(0.5)
    fleet.redis.fail_over()
    return fleet.wait_for_full_service()


def demote_postgres(fleet):
    """The old primary is back as a standby before the address moves, so a service first connects to it."""
    postgres = fleet.postgres
    postgres.primary.kill()
    postgres.promote()
    postgres.rejoin()
    _pause(1)
    postgres.address.target = postgres.primary
    return fleet.wait_for_full_service()


def lose_postgres(fleet):
    """The primary stops answering without closing its connections, as when its machine fails."""
    postgres = fleet.postgres
    postgres.primary.signal(signal.SIGSTOP)
    postgres.promote()
    postgres.address.target = postgres.primary
    seconds = fleet.wait_for_full_service()
    postgres.rejoin()
    return seconds


FAULTS = [kill_service, kill_redis, kill_postgres, demote_redis, demote_postgres, lose_postgres]


def run(fleet, faults, after_round=lambda report: None):
    """Causes each of the faults in turn, under traffic."""
    traffic = Traffic([service.url for service in fleet.services])
    report = traffic.report
    fleet.wait_for_full_service()
    with ThreadPoolExecutor(5) as pool:
        try:
            jobs = [pool.submit(traffic.write, writer) for writer in range(2)]
            eventually(lambda: traffic.current_user_by_writer)
            jobs += [pool.submit(traffic.read) for _ in range(3)]
            for fault in faults:
                # The fault must meet fresh writes and cached reads.
                enough = report.acknowledged + 4
                eventually(lambda enough=enough: report.acknowledged >= enough)
                report.recoveries.setdefault(fault.__name__, []).append(fault(fleet))
                report.rounds += 1
                after_round(report)
        finally:
            traffic.done.set()
        for job in jobs:
            job.result()
    client = fleet.clients[0]
    for user, kept in traffic.kept.items():
        # `eventually` waits for a true value, and a history may be empty, so wrap it in a list.
        (orders,) = eventually(lambda user=user: [client.orders(user)], ignoring=[UnavailableError])
        stored = {order.order_id for order in orders}
        report.lost += len(kept - stored) + len(traffic.deleted[user] & stored)
    return report
