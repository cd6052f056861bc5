"""Backup and restore, and a SQLite file that is copied, deleted or replaced under a running service."""

import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import pytest

from buyagain.client import Client
from buyagain.errors import DeletedError, InputError, NotFoundError, UnavailableError
from tests.support.checks import assert_refused, bought
from tests.support.processes import Service, buyagain, eventually
from tests.support.store import NO_IDS, Store, export

THEN = datetime(2020, 1, 1, 10, tzinfo=UTC)
ORDERS = export("a,1,2025-12-01,tea", "a,2,2025-12-02,jam", "b,3,2025-12-03,rye", "c,4,2025-12-04,tea")


@pytest.fixture
def source(database_url, tmp_path):
    with Store(database_url, tmp_path) as store:
        store.import_files(ORDERS, timezone="Europe/Berlin")
        yield store


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    embedded = request.param == "sqlite"
    url = f"sqlite:///{tmp_path / 'target.db'}" if embedded else request.getfixturevalue("postgres").new_database()
    with Store(url, tmp_path) as store:
        yield store


def test_everything_goes_from_either_database_to_either(source, target):
    source.put("api", "5", "2025-12-05", "oat", "2025-12-20")
    source.merge("a", "old")
    source.delete("a", "2")
    source.erase("b")
    source.writer.put_products([{"id": "tea", "available": False}])
    before = source.everything()
    source.import_rows("a,1,2025-12-01,tea,2", "d,6,2025-12-06,fig")
    target.restore(source.backup(), replace=False)
    assert (target.everything(), target.products()) == (source.everything(), source.products())
    assert target.database.shop()[4:] == source.database.shop()[4:]
    assert target.orders("old") == source.orders("a")
    target.undo()
    target.import_files(ORDERS)
    assert target.put("api", "5", "2025-12-05", "rye", "2025-12-19") == "outdated"
    assert target.everything() == before
    assert not target.products()["tea"].available


def test_a_restore_keeps_the_targets_erasures(source, target):
    """The target has another secret, and other keys for the same products."""
    source.merge("c", "c-as-guest")
    source.import_files(ORDERS + "e,7,2025-12-09,tea,,\n")
    target.import_rows("z,9,2025-11-01,apple", "a,2,2025-12-02,jam", "a,8,2025-12-08,fig", timezone="Europe/Berlin")
    for order_id in "28":
        target.delete("a", order_id)
    for customer in ("b", "c-as-guest"):
        target.erase(customer)
    with pytest.raises(InputError, match="--replace"):
        target.restore(source.backup(), replace=False)
    assert "z" in target.everything()
    assert target.restore(source.backup()).left_out == 3
    expected = {"a": [("1", "2025-12-01", "tea")], "e": [("7", "2025-12-09", "tea")]}
    assert (target.everything(), "apple" in target.products()) == (expected, False)
    assert "'b'" not in target.dump()
    assert "c-as-guest" not in target.dump()
    target.import_rows("a,1,2025-12-01,rye", "b,3,2025-12-03,rye", "a,8,2025-12-08,fig")
    target.import_rows("a,2025-12-02,jam", header=NO_IDS)
    assert target.everything() == expected


def test_a_backup_is_of_one_moment(source, target):
    """Each order holds a new product, so a torn backup would have an order without its product."""
    done = threading.Event()

    def write():
        for number in count():
            source.put("busy", str(number), "2025-12-01", f"new-{number}")
            if done.wait(0.001):
                return

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        acknowledged = len(
            eventually(lambda: source.orders("busy") if "new-3" in source.products() else None, ignoring=[KeyError])
        )
        path = source.backup()
        done.set()
        writing.result()
    target.restore(path)
    assert acknowledged <= len(target.orders("busy")) == len(target.products()) - 3


def test_the_commands(work):
    assert buyagain("backup", "shop.backup", cwd=work).returncode == 0
    assert (work / "shop.backup").stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in work.iterdir()) == ["buyagain.db", "models", "shop.backup"]
    assert_refused(buyagain("backup", "buyagain.db", cwd=work), "database itself")
    assert_refused(buyagain("backup", "models/active", cwd=work), "is not a backup")
    assert_refused(buyagain("restore", "shop.backup", cwd=work), "--replace")
    restored = buyagain("restore", "shop.backup", cwd=work, database_url="sqlite:///new.db")
    assert "Restored 300 customers" in restored.stdout
    assert_refused(buyagain("import", "--undo", "orders.csv", cwd=work), "no files")
    assert "Undid the import of the folder" in buyagain("import", "--undo", cwd=work).stdout
    assert_refused(buyagain("train", cwd=work), "has no orders")


@pytest.mark.parametrize(
    "damage", [lambda content: content[: len(content) // 2], lambda _: b"", lambda _: b"a,b\n" * 999]
)
def test_a_damaged_backup_changes_nothing(tmp_path, damage):
    with Store(f"sqlite:///{tmp_path / 'shop.db'}", tmp_path) as store:
        store.import_files(ORDERS)
        path, before = store.backup(), store.dump()
        path.write_bytes(damage(path.read_bytes()))
        with pytest.raises(InputError, match="not a buyagain backup, or is damaged"):
            store.restore(path)
        assert store.dump() == before


def test_restore_and_undo_under_running_services(replicas, tmp_path):
    writer, reader = replicas.writer, replicas.reader
    with Store(replicas.settings["database_url"], tmp_path) as store:
        del store.database.wait_for_workers
        writer.put_order("kept", "1", THEN, ["1"])
        path = store.backup()
        writer.put_order("kept", "2", THEN, ["added later"])
        writer.erase_user("7")
        assert bought(reader, "kept") == bought(reader, "kept") == {"1", "added later"}
        store.restore(path)
        assert (bought(reader, "kept"), bought(reader, "7")) == ({"1"}, set())
        with pytest.raises(NotFoundError):
            reader.product("added later")
        with pytest.raises(DeletedError):
            writer.put_order("7", "1", THEN, ["1"])
        assert bought(reader, "5")
        store.undo()
        assert (bought(reader, "5"), bought(reader, "kept")) == (set(), {"1"})
        assert [product.product_id for product in reader.find_products()] == ["1"]


def test_a_plain_copy_holds_every_acknowledged_write(work, tmp_path):
    with Service(cwd=work) as service, Client(service.url) as client:
        client.put_order("to-be-erased", "1", THEN, ["1"])
        client.erase_user("to-be-erased")
        assert not any(b"to-be-erased" in path.read_bytes() for path in work.glob("buyagain.db*"))
        for number in range(20):
            client.put_order("new", str(number), THEN, ["1"])
        copy = shutil.copy(work / "buyagain.db", tmp_path / "copy.db")
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("SELECT count(*) FROM orders WHERE customer_id = 'new'").fetchone() == (20,)


@pytest.mark.parametrize(
    "replace", [lambda _, path: path.unlink(), shutil.move, shutil.copyfile], ids=["rm", "mv", "cp"]
)
def test_a_service_stops_when_its_file_is_gone(work, replace):
    path = work / "buyagain.db"
    older = shutil.copy(path, work / "older.db")
    with Service(cwd=work) as service, Client(service.url, retries=0) as client:
        client.put_order("new", "1", THEN, ["1"])
        assert bought(client, "new") == {"1"}
        replace(older, path)
        for request in (
            lambda: client.put_order("new", "2", THEN, ["1"]),
            lambda: client.erase_user("1"),
            client.ready,
        ):
            with pytest.raises(UnavailableError):
                request()
        with pytest.raises(UnavailableError):
            client.next_basket("1")
        eventually(lambda: "deleted or replaced" in service.log)
    if path.exists():
        with closing(sqlite3.connect(path)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            assert connection.execute("SELECT count(*) FROM orders WHERE customer_id = 'new'").fetchone() == (0,)
