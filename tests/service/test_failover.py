"""Two services on a pair of Postgres servers and a pair of Valkey servers, which fail and change roles."""

import secrets

import pytest

from buyagain.errors import UnavailableError
from tests.support import faults
from tests.support.checks import bought, is_cached, metric
from tests.support.processes import eventually, program_path

THEN = "2020-01-01T10:00"


@pytest.fixture(scope="module")
def fleet(postgres, trained, folder):
    with faults.Fleet(folder, trained.path, redis_program=program_path("valkey-server")) as running:
        yield running


@pytest.fixture
def user(fleet):
    """A new customer who has bought product 1, and whose history is cached."""
    name = secrets.token_hex(4)
    fleet.wait_for_full_service()
    eventually(lambda: fleet.clients[0].put_order(name, "1", THEN, ["1"]), ignoring=[UnavailableError])
    eventually(lambda: is_cached(fleet.clients[0], name), ignoring=[UnavailableError])
    return name


def test_no_fault_loses_a_write_or_gives_an_unmarked_stale_read(fleet):
    report = faults.run(fleet, faults.FAULTS)
    assert report.acknowledged > 20
    assert report.checked_reads > 20
    assert (report.lost, report.stale, report.unexpected) == (0, 0, [])


def test_a_cache_that_is_demoted_and_promoted_again_unseen_is_not_trusted(fleet, user):
    client, redis = fleet.clients[0], fleet.redis
    old_primary = redis.primary
    redis.detach_replica()
    client.put_order(user, "2", THEN, ["2"])
    with fleet.services[0].frozen(), fleet.services[1].frozen():
        # It gets the deleted entry back from its successor, and keeps its run id and its connections.
        redis.fail_over()
        redis.detach_replica()
        redis.fail_over()
    assert redis.primary is old_primary
    fleet.wait_for_full_service()
    assert bought(client, user) == {"1", "2"}


def test_what_a_standby_answers_is_marked_and_never_cached(fleet, user):
    behind, direct = fleet.clients  # The first follows the address, and the second knows both servers.
    postgres = fleet.postgres
    postgres.wait_for_standby()
    postgres.standby.sql("SELECT pg_wal_replay_pause()")
    eventually(lambda: postgres.standby.sql("SELECT pg_get_wal_replay_pause_state() = 'paused'"))
    postgres.address.target = postgres.standby
    try:
        postgres.primary.sql("SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE datname LIKE 'shop%'")
        eventually(lambda: direct.put_order(user, "2", THEN, ["2"]), ignoring=[UnavailableError])
        basket = eventually(lambda: behind.next_basket(user, top=9), ignoring=[UnavailableError])
        assert (basket.degraded, len(basket.items)) == (True, 1)
        assert eventually(lambda: bought(direct, user), ignoring=[UnavailableError]) == {"1", "2"}
        assert (behind.ready().status, metric(behind, "database_up")) == ("degraded", 0)
        with pytest.raises(UnavailableError):
            behind.orders(user)
        eventually(lambda: "is read-only" in fleet.services[0].log)
    finally:
        postgres.standby.sql("SELECT pg_wal_replay_resume()")
        postgres.address.target = postgres.primary
    fleet.wait_for_full_service()


def test_after_a_failover_that_loses_writes_the_services_agree_with_the_new_primary(fleet, user):
    postgres, client = fleet.postgres, fleet.clients[0]
    postgres.wait_for_standby()
    postgres.primary.configure("synchronous_standby_names", "")
    with postgres.standby.down():
        eventually(lambda: client.put_order(user, "2", THEN, ["lost"]), ignoring=[UnavailableError])
        eventually(lambda: "lost" in bought(client, user) and is_cached(client, user))
        postgres.primary.kill()
    with fleet.services[0].frozen():
        # The new product gets the key and the catalogue version that the frozen service knows as the lost one's.
        postgres.promote()
        postgres.address.target = postgres.primary
        eventually(lambda: fleet.clients[1].put_order("other", "1", THEN, ["new"]), ignoring=[UnavailableError])
    eventually(lambda: (bought(client, user), bought(client, "other")) == ({"1"}, {"new"}), ignoring=[UnavailableError])
    postgres.rejoin()
