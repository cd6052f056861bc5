"""URLs of servers, as people paste them."""

import asyncio

import psycopg
import pytest

from buyagain.errors import InputError, UnavailableError
from buyagain.settings import read_settings
from buyagain.store.cache import HistoryCache
from buyagain.store.opening import database_for
from tests.support.processes import Redis, free_port

PASSWORDS = ["head@tail", "head/tail@", "12/tail", "head?tail=1@#:", "head tail%zz"]


def parameters_of(url):
    """Returns what psycopg would be given. It does not connect."""
    with database_for(url) as database:
        _, parameters = database.engine.dialect.create_connect_args(database.engine.url)
    return {name: str(value) for name, value in parameters.items() if name != "context"}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://u:p@a/shop", {"user": "u", "password": "p", "host": "a", "dbname": "shop"}),
        ("postgresql://u:p%40ss@a:1/shop", {"password": "p@ss", "host": "a", "port": "1"}),
        ("postgresql://me@corp:p@a/shop", {"user": "me@corp", "password": "p", "host": "a"}),
        ("postgresql://u:p@a/shop?application_name=x@y", {"password": "p", "host": "a", "application_name": "x@y"}),
        ("postgresql://a:1/shop?user=me@corp", {"user": "me@corp", "host": "a", "port": "1"}),
        ("postgresql://u@a:1,[::1]:2/shop", {"host": "a,::1", "port": "1,2", "target_session_attrs": "read-write"}),
        ("postgresql://a,b:2/shop?target_session_attrs=any", {"port": ",2", "target_session_attrs": "any"}),
        ("postgresql://a,b/shop", {"host": "a,b"}),
        ("postgresql+psycopg://u@/shop?host=a:1&host=b:2", {"host": "a,b", "target_session_attrs": "read-write"}),
        ("postgresql://%2Frun%2Fpostgresql/shop", {"host": "/run/postgresql"}),
        ("postgresql:///shop?host=/run/postgresql", {"host": "/run/postgresql", "dbname": "shop"}),
        *((f"postgresql://u:{one}@a,b/shop?sslmode=require", {"password": one, "host": "a,b"}) for one in PASSWORDS),
    ],
)
def test_postgres_urls_are_read_as_meant_also_by_a_dask_worker(url, expected):
    parameters = parameters_of(url)
    assert expected.items() <= parameters.items()
    with database_for(url) as database:
        assert parameters_of(database.engine.url.render_as_string(hide_password=False)) == parameters


@pytest.mark.parametrize(
    "url", ["postgresql://u:tail/shop", "postgresql://u:tail@a:b/x", "postgresql", "mysql://u:tail@a"]
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="must look like") as refusal:
        database_for(url)
    assert "tail" not in str(refusal.value)


def test_an_unknown_option_is_refused():
    with pytest.raises(InputError, match="'prepare_threshold'"):
        database_for("postgresql://u@127.0.0.1/shop?sslmode=require&prepare_threshold=0")
    with pytest.raises(InputError, match="rediss://"):
        HistoryCache("redis://127.0.0.1/0?ssl_cert_reqs=none")


def test_a_newline_after_a_url_is_dropped(monkeypatch):
    monkeypatch.setenv("BUYAGAIN_DATABASE_URL", "postgresql://u@a/shop\n")
    assert parameters_of(read_settings().database_url)["dbname"] == "shop"


def test_an_error_gives_the_cause_for_each_host(postgres):
    url = f"postgresql://shop@127.0.0.1:{postgres.port},127.0.0.1:{free_port()}/missing"
    with database_for(url) as database, pytest.raises(UnavailableError, match=r"does not exist; .* refused"):
        database.shop()


@pytest.mark.parametrize("password", PASSWORDS)
def test_no_error_shows_part_of_a_password(postgres, password):
    url = postgres.url("missing").replace("hunter2", password)
    with database_for(url) as database, pytest.raises(UnavailableError, match="does not exist") as refusal:
        database.shop()
    assert isinstance(refusal.value.__cause__.orig, psycopg.OperationalError)
    assert "tail" not in str(refusal.value)


@pytest.mark.usefixtures("redis")
def test_redis_takes_such_passwords_too():
    async def identity(url):
        cache = HistoryCache(url)
        try:
            return await cache.identity()
        finally:
            await cache.close()

    with Redis() as server:
        server.client.acl_setuser(
            "shop", True, passwords=[f"+{one}" for one in PASSWORDS], keys="*", categories=["+@all"]
        )
        for password in PASSWORDS:
            assert asyncio.run(identity(f"redis://shop:{password}@127.0.0.1:{server.port}/3")).endswith("/3")
        assert asyncio.run(identity(f"{server.url}?decode_responses=true")).endswith("/0")
