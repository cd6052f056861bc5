"""Failures of Redis and Postgres, while two real services share them."""

import asyncio
import secrets
from datetime import UTC, datetime
from types import SimpleNamespace

import psutil
import psycopg
import pytest

from buyagain.client import Client
from buyagain.errors import UnavailableError
from buyagain.store.cache import HistoryCache
from buyagain.store.opening import open_database
from buyagain.store.orders.tombstones import keyed_hash
from tests.support.checks import bought, is_cached
from tests.support.processes import Redis, Service, eventually
from tests.support.store import import_folder

THEN = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def fleet(postgres, redis, trained, folder):
    settings = {"database_url": postgres.new_database(), "redis_url": redis.url, "cwd": trained.path}
    import_folder(folder, settings["database_url"])
    with Service(**settings) as first, Service(**settings) as second:
        writer = Client(first.url, retries=0)
        reader = Client(second.url, retries=0)
        yield SimpleNamespace(services=[first, second], writer=writer, reader=reader, settings=settings)


def key_of(fleet, user):
    with open_database(fleet.settings["database_url"]) as database:
        return b"buyagain:" + keyed_hash(database.shop().secret, user)


@pytest.fixture
def user(fleet):
    """A new customer who has bought product 1, and whose history is in Redis."""
    name = secrets.token_hex(4)
    eventually(lambda: fleet.writer.put_order(name, "1", THEN, ["1"]), ignoring=[UnavailableError])
    eventually(lambda: is_cached(fleet.reader, name), ignoring=[UnavailableError])
    return name


@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_redis_fails_and_comes_back_with_old_contents(fleet, redis, user, fault):
    redis.client.save()
    with getattr(redis, fault)():
        assert bought(fleet.reader, user) == {"1"}
        fleet.writer.put_order(user, "2", THEN, ["2"])
        assert bought(fleet.reader, user) == {"1", "2"}
    for _ in range(2):
        assert bought(fleet.reader, user) == {"1", "2"}
        eventually(lambda: is_cached(fleet.reader, user))


def test_redis_restarts_from_a_snapshot_taken_before_an_erasure(fleet, redis, user):
    key = key_of(fleet, user)
    redis.client.save()
    fleet.writer.erase_user(user)
    with fleet.services[0].frozen(), fleet.services[1].frozen():
        with redis.down():
            pass
        assert redis.client.exists(key)
    assert bought(fleet.reader, user) == set()
    eventually(lambda: not redis.client.exists(key))


def test_redis_is_flushed(fleet, redis, user):
    redis.client.flushall()
    redis.client.script_flush()
    fleet.writer.put_order(user, "2", THEN, ["2"])
    assert bought(fleet.reader, user) == {"1", "2"}
    assert is_cached(fleet.reader, user)


def test_a_writer_with_no_redis_or_another_leaves_nothing_stale(fleet, user):
    with Redis() as other:
        for product, redis_url in (("2", ""), ("3", other.url)):
            eventually(lambda: is_cached(fleet.reader, user))
            with (
                Service(**fleet.settings | {"redis_url": redis_url}) as misconfigured,
                Client(misconfigured.url) as client,
            ):
                client.put_order(user, product, THEN, [product])
                assert product in bought(fleet.reader, user)


def test_a_read_during_a_write_is_not_cached(fleet, redis, user):
    redis.client.delete(key_of(fleet, user))
    with open_database(fleet.settings["database_url"]) as database, database.writing(user):
        assert bought(fleet.reader, user) == {"1"}
        assert not redis.client.exists(key_of(fleet, user))


def test_a_slow_read_cannot_store_over_a_write(fleet, redis, user):
    async def slow_read():
        cache = HistoryCache(redis.url)
        with open_database(fleet.settings["database_url"]) as database:
            misses = await cache.look_up([user], database.shop())
            old_histories = database.histories([user])
        fleet.writer.put_order(user, "2", THEN, ["2"])
        await cache.fill(misses, old_histories)
        await cache.close()

    redis.client.delete(key_of(fleet, user))
    asyncio.run(slow_read())
    assert bought(fleet.reader, user) == {"1", "2"}


@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_postgres_fails_and_the_service_recovers(fleet, postgres, user, fault):
    http = fleet.services[1].http
    with getattr(postgres, fault)():
        eventually(lambda: fleet.reader.next_basket(user).degraded)
        assert bought(fleet.reader, user) == {"1"}
        assert fleet.reader.ready().status == "degraded"
        for method, path in (
            ("GET", "/users/other/next-basket"),
            ("GET", f"/users/{user}/orders"),
            ("DELETE", "/users/x"),
        ):
            response = http.request(method, path)
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    eventually(lambda: fleet.reader.ready().status == "ok")
    assert not fleet.reader.next_basket(user).degraded
    assert fleet.reader.orders(user)
    assert "hunter2" not in fleet.services[1].log


def test_with_postgres_and_redis_down_the_service_is_not_ready(fleet, postgres, redis, user):
    with postgres.down(), redis.down():
        eventually(lambda: fleet.services[1].http.get("/readyz").status_code == 503)


def test_a_redis_that_refuses_scripts_is_reported(fleet, redis, user):
    warnings = fleet.services[1].log.count("cannot use Redis")
    redis.client.execute_command("ACL SETUSER default -@scripting")
    try:
        eventually(lambda: fleet.services[1].log.count("cannot use Redis") > warnings)
        assert bought(fleet.reader, user) == {"1"}
    finally:
        redis.client.execute_command("ACL SETUSER default +@all")


def test_hung_database_connections_are_replaced(fleet, postgres, user):
    with psycopg.connect(fleet.settings["database_url"]) as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        backends = [psutil.Process(pid) for (pid,) in connection.execute(query)]
    for backend in backends:
        backend.suspend()
    try:
        eventually(lambda: fleet.reader.ready().status == "degraded")
        eventually(
            lambda: fleet.reader.ready().status == "ok" and fleet.reader.orders(user),
            seconds=60,
            ignoring=[UnavailableError],
        )
    finally:
        for backend in backends:
            backend.resume()


def test_erasure_removes_the_id_from_the_planners_statistics(fleet, user):
    query = "SELECT DISTINCT unnest(most_common_vals::text::text[]) FROM pg_stats WHERE attname = 'customer_id'"
    with psycopg.connect(fleet.settings["database_url"], autocommit=True) as connection:
        connection.execute("ANALYZE")
        sampled = min(connection.execute(query))
        fleet.writer.erase_user(sampled[0])
        assert sampled not in connection.execute(query).fetchall()
