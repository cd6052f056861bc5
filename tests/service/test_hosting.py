"""What managed hosting and small servers bring: PgBouncer, a restricted Redis, a read-only database, a full disk."""

import asyncio
import resource
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
from redis import RedisError

from buyagain.client import Client
from buyagain.errors import UnavailableError
from buyagain.store.cache import HistoryCache
from buyagain.store.opening import open_database
from tests.support.checks import bought, is_cached, metric
from tests.support.failover import MovingAddress
from tests.support.processes import Redis, Service, eventually, free_port
from tests.support.proxies import PgBouncer
from tests.support.store import import_folder

THEN = "2020-01-01T10:00"


@pytest.fixture(scope="module")
def hosted(postgres, redis, trained, folder):
    """A service behind PgBouncer. It starts with a Redis whose INFO has no run id, since ECHO stands in for it."""
    name = postgres.new_database().rpartition("/")[2]
    with (
        PgBouncer(postgres) as pooler,
        Redis("--rename-command", "INFO", "OLD_INFO", "--rename-command", "ECHO", "INFO") as without_run_id,
        MovingAddress(without_run_id) as address,
    ):
        import_folder(folder, pooler.url(name))
        settings = {"database_url": pooler.url(name), "redis_url": f"redis://127.0.0.1:{address.port}/0"}
        with Service(cwd=trained.path, **settings) as service, Client(service.url) as client:
            yield SimpleNamespace(service=service, client=client, address=address, name=name, **settings)


def test_a_redis_that_cannot_keep_the_protocol_is_not_used_and_the_log_says_why(hosted):
    client = hosted.client

    def assert_served_from_sql(reason, product):
        eventually(lambda: reason in hosted.service.log)
        client.put_order("restricted", product, THEN, [product])
        assert product in bought(client, "restricted")
        assert not is_cached(client, "restricted")
        assert metric(client, "cache_up") == 0

    assert_served_from_sql("INFO has no run_id", "1")
    with Redis() as restricted:
        hosted.address.target = restricted
        eventually(lambda: is_cached(client, "restricted"))
        assert metric(client, "cache_up") == 1
        restricted.client.execute_command("ACL SETUSER default -@dangerous +acl")
        assert_served_from_sql("does not allow INFO in a script", "2")
        # These are the rights that docs/operations.md asks for.
        restricted.client.execute_command(
            "ACL SETUSER default resetkeys ~buyagain:* -@all +@connection +eval +get +set +del +info"
        )
        eventually(lambda: is_cached(client, "restricted"))
        assert bought(client, "restricted") == {"1", "2"}


@pytest.mark.usefixtures("redis")
def test_a_redis_cluster_is_refused():
    async def identify(url):
        await HistoryCache(url).identity()

    with Redis("--cluster-enabled", "yes", "--cluster-port", str(free_port())) as node:
        node.client.execute_command("CLUSTER ADDSLOTSRANGE 0 16383")
        with pytest.raises(RedisError, match="slot"):
            asyncio.run(identify(node.url))


def test_no_request_fails_behind_pgbouncer(hosted):
    def shop(user):
        with Client(hosted.service.url) as client:
            for product in map(str, range(1, 9)):
                client.put_order(user, product, THEN, [product])
                assert product in bought(client, user)
            client.merge_users(user, f"guest of {user}")
            assert len(client.orders(user)) == 8
            client.erase_user(user)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shop, "abcd"))
    assert "prepared statement" not in hosted.service.log
    with open_database(hosted.database_url) as database:  # This is how training reads.
        assert len(dict(database.all_histories())) == database.customer_count()


def test_a_direct_connection_still_prepares_its_statements(hosted, postgres):
    with open_database(postgres.url(hosted.name)) as database, database.transaction() as connection:
        assert connection.connection.driver_connection.prepare_threshold is not None


def assert_writes_fail_visibly(service, cause):
    with Client(service.url, retries=0) as client:
        with pytest.raises(UnavailableError, match="not writable"):
            client.put_order("1", "refused", THEN, ["1"])
        eventually(lambda: cause in service.log)
        assert (client.ready().status, metric(client, "database_up")) == ("degraded", 0)
        assert metric(client, "failed_writes_total") >= 1
        assert client.next_basket("1").items


def assert_recovers_without_a_write(service):
    with Client(service.url) as client:
        eventually(lambda: client.ready().status == "ok" and metric(client, "database_up") == 1)
        assert client.put_order("1", "refused", THEN, ["1"]).status == "created"


def test_a_postgres_that_is_set_read_only_still_answers(hosted, postgres):
    """Managed services do this when the disk is full."""

    def set_read_only(value):
        postgres.sql(f"ALTER DATABASE {hosted.name} SET default_transaction_read_only = {value}")
        postgres.sql(f"SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE datname = '{hosted.name}'")

    set_read_only("on")
    try:
        eventually(lambda: "is read-only" in hosted.service.log)
        assert_writes_fail_visibly(hosted.service, "in a read-only transaction")
        assert hosted.client.next_basket("1").degraded
    finally:
        set_read_only("off")
    assert_recovers_without_a_write(hosted.service)


def test_a_sqlite_file_that_cannot_grow_is_reported(work):
    """A limit on the size of files stands for a full disk, which only root could make. The log is far below it."""
    with Service(cwd=work, log_requests=False) as service:
        process = psutil.Process(service.process.pid)
        _, hard_limit = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (10_000, hard_limit))
        assert_writes_fail_visibly(service, "File too large")
        process.rlimit(resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
        assert_recovers_without_a_write(service)
