import gc
import os
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import Phase, settings

from buyagain.client import Client
from tests.support import due, shop, storefronts
from tests.support.processes import Postgres, Redis, Service, buyagain
from tests.support.store import Store, import_folder

pytest.register_assert_rewrite("tests.support.checks")

# Shrinking a failure takes up to five minutes, so it needs `--hypothesis-profile shrink`.
settings.register_profile("shrink", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("seeded", settings.get_profile("shrink"), phases=[Phase.explicit, Phase.generate])
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail where a test would be skipped.")


def pytest_collection_finish():
    """The libraries' objects live to the end, so searching them for cycles would only slow every test."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    for name in [name for name in os.environ if name.upper().startswith("BUYAGAIN_")]:
        del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    if not Postgres.binaries():
        pytest.skip("Postgres is not installed: no initdb on PATH or under /usr/lib/postgresql")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    if not Redis.binary():
        pytest.skip("Redis is not installed: no redis-server on PATH")
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def orders():
    return shop.simulate()


@pytest.fixture(scope="session")
def folder(tmp_path_factory, orders):
    return shop.write_folder(tmp_path_factory.mktemp("instacart"), orders)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, folder):
    """A working folder after `import` and `train`. Tests that change anything take `work`."""
    path, base = tmp_path_factory.mktemp("trained"), tmp_path_factory.getbasetemp()
    # Parallel workers have their folders side by side. The first to come here trains, and the others copy its work.
    first = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained-once"
    with FileLock(first.with_suffix(".lock")):
        if not first.with_suffix(".txt").exists():
            first.mkdir(exist_ok=True)
            imported, training = buyagain("import", folder, cwd=first), buyagain("train", cwd=first)
            assert imported.returncode == training.returncode == 0, imported.stderr + training.stderr
            first.with_suffix(".txt").write_text(training.stdout)
    shutil.copytree(first, path, dirs_exist_ok=True)
    output = first.with_suffix(".txt").read_text()
    return SimpleNamespace(path=path, url=f"sqlite:///{path / 'buyagain.db'}", output=output)


@pytest.fixture
def work(tmp_path, trained):
    return shutil.copytree(trained.path, tmp_path / "work")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """Of an empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'empty.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def service(trained):
    """For reads only."""
    with Service(cwd=trained.path) as running:
        yield running


@pytest.fixture(scope="module", params=["sqlite", "postgres", "postgres and redis"])
def replicas(request, tmp_path_factory, trained, folder):
    """Two services on one database. Tests write through the first and read through the second."""
    path = shutil.copytree(trained.path, tmp_path_factory.mktemp("replicas") / "work")
    settings = {"database_url": f"sqlite:///{path / 'buyagain.db'}"}
    if "postgres" in request.param:
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
        import_folder(folder, settings["database_url"])
    if "redis" in request.param:
        settings["redis_url"] = request.getfixturevalue("redis").url
    with ExitStack() as stack:
        services = [stack.enter_context(Service(cwd=path, **settings)) for _ in range(2)]
        writer, reader = (stack.enter_context(Client(one.url, retries=0)) for one in services)
        yield SimpleNamespace(writer=writer, reader=reader, services=services, path=path, settings=settings)


@pytest.fixture(scope="session")
def dated(tmp_path_factory):
    """A working folder with the shop of `tests.support.due`, and a model of it. Tests must not change it."""
    return due.trained_shop(tmp_path_factory.mktemp("dated"))


@pytest.fixture
def dated_store(dated, tmp_path, monkeypatch):
    """The database of a copy of `dated`, which is the current folder."""
    work = shutil.copytree(dated.path, tmp_path / "work")
    monkeypatch.chdir(work)
    with Store(f"sqlite:///{work / 'buyagain.db'}", tmp_path) as opened:
        yield opened


@pytest.fixture(scope="module")
def storefront(tmp_path_factory, trained):
    """A shop's web site. Its `service` has keys and both secrets, and allows the site's origin."""
    site = storefronts.Storefront()
    service = Service(
        cwd=shutil.copytree(trained.path, tmp_path_factory.mktemp("storefront") / "work"),
        api_keys=f"read:{storefronts.READ_KEY},write:{storefronts.WRITE_KEY}",
        token_secret=storefronts.TOKEN_SECRET,
        shopify_secret=storefronts.SHOPIFY_SECRET,
        allowed_origins=f"{site.url}, HTTPS://Shop.Example:443/",
    )
    with service, site.running(), Client(service.url, storefronts.WRITE_KEY) as client:
        site.service, site.service_url, site.client = service, service.url, client
        yield site
