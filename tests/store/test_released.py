"""What version 0.1.0 stored opens whole, and meets its next export."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command, config

from buyagain import clock
from buyagain.bundle import storage
from buyagain.bundle.registry import ModelRegistry
from buyagain.engine.history import unpack
from buyagain.errors import DeletedError
from buyagain.store import migrating
from buyagain.store.opening import open_database
from buyagain_training.data.loading import read_dataset
from tests.support.processes import Service
from tests.support.store import Store

BERLIN = {"timezone": "Europe/Berlin"}


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "0.1.0.zip", tmp_path / "released")
    return tmp_path / "released"


def engine_for(url):
    return sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)


def rows_in(url):
    tables = sa.MetaData()
    with engine_for(url).connect() as connection:
        tables.reflect(connection)
        return {
            name: [row._asdict() for row in connection.execute(one.select())] for name, one in tables.tables.items()
        }


@pytest.fixture
def released_url(released, database_url):
    """On Postgres, the same rows in the tables of revision 1."""
    url = f"sqlite:///{released / 'buyagain.db'}"
    if database_url.startswith("sqlite"):
        return url
    settings, tables = config.Config(), sa.MetaData()
    settings.set_main_option("script_location", str(Path(migrating.__file__).with_name("migrations")))
    with engine_for(database_url).begin() as connection:
        settings.attributes.update(connection=connection, version_table=migrating.VERSION_TABLE)
        command.upgrade(settings, "1")
        tables.reflect(connection)
        for name, rows in rows_in(url).items():
            connection.execute(tables.tables[name].delete())
            if rows:
                connection.execute(tables.tables[name].insert(), rows)
    return database_url


def test_it_gives_the_same_answers(released, released_url):
    with Service(cwd=released, database_url=released_url) as service:
        for path, expected in json.loads((released / "answers.json").read_text()).items():
            answer = service.http.get(path).json()
            if "next-basket" in path:
                assert [item["product_id"] for item in answer["items"]] == [
                    item["product_id"] for item in expected["items"]
                ]
                probabilities = [item["probability"] for item in expected["items"]]
                assert [item["probability"] for item in answer["items"]] == pytest.approx(probabilities, abs=1e-5)
            else:
                assert holds(answer, expected), path


def holds(answer, expected):
    """A later version may add fields."""
    if isinstance(expected, dict):
        return all(holds(answer[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(answer) == len(expected) and all(map(holds, answer, expected))
    return answer == expected


def test_the_same_exports_change_nothing(released, released_url, tmp_path):
    with Store(released_url, tmp_path) as store:
        before = store.everything()
        summary = store.import_files(*((released / name).read_text() for name in ("orders.csv", "odd.csv")), **BERLIN)
        assert (summary.new_or_changed_orders, summary.deleted_orders, summary.outdated_orders) == (0, 2, 1)
        store.import_rows("till,17,2025-10-08 10:00,p2", "no-ids,,2025-10-01,p1", "api,,2025-10-02,p4", **BERLIN)
        assert store.import_rows("c1,1001,2025-09-02 09:01,p9", **BERLIN).outdated_orders == 1
        assert store.everything() == before
        for customer, order_id in (("deleted", "2002"), ("erased", "1")):
            with pytest.raises(DeletedError):
                store.put(customer, order_id, "2025-10-01", "p1")
        for _ in range(3):
            store.undo()
        assert store.everything() == before


def test_what_it_stored_from_the_future_does_no_more_harm(released, released_url, tmp_path):
    assert ModelRegistry(released / "models").load_active().items.features.as_of <= clock.now()
    with Store(released_url, tmp_path) as store:
        assert read_dataset(store.database).orders.times.max() < clock.now()
        assert store.database.last_order_time(clock.now()) < clock.now()
        store.import_rows("c1,3000,2025-12-20,p3,Imported", header="customer,order,date,sku,product name")
        assert store.products()["p3"].name == "Imported"
        assert (
            store.put("api", "2006", "2025-10-03 18:30", "p6", clock.to_datetime(clock.now()).isoformat()) == "replaced"
        )
        store.import_rows("future,2004,2025-10-01 10:00,p3", "c1,3001,2025-12-21,p3", **BERLIN)
        assert store.orders("future") == [("2004", "2025-10-01 10:00", "p3")]


def test_a_migration_that_is_killed_loses_nothing(released_url):
    """It dies with all its steps done but the commit."""
    code = """
import os, signal, sys
from alembic import command
from buyagain.store.opening import open_database
upgrade = command.upgrade
command.upgrade = lambda *arguments: (upgrade(*arguments), os.kill(os.getpid(), signal.SIGKILL))
open_database(sys.argv[1])
"""
    before = rows_in(released_url)
    assert subprocess.run([sys.executable, "-c", code, released_url]).returncode == -9
    assert rows_in(released_url) == before
    with open_database(released_url) as database:
        assert database.customer_count() == 45


def test_its_file_can_be_restored_as_it_is(released, database_url, tmp_path):
    content = (released / "buyagain.db").read_bytes()
    with Store(database_url, tmp_path) as store:
        assert store.restore(released / "buyagain.db", replace=False).contents[::2] == (45, 20)
        with pytest.raises(DeletedError):
            store.put("erased", "1", "2025-10-01", "p1")
    assert (released / "buyagain.db").read_bytes() == content


def test_its_bundle_loads_when_a_statistic_has_been_added(released, monkeypatch):
    before = ModelRegistry(released / "models").load_active().items.features.statistics
    stored = storage._table_columns(released_only=True)
    grown = stored | {"statistics": ["newer", *stored["statistics"]]}
    wanted = storage._table_columns()["statistics"]
    monkeypatch.setattr(storage, "_table_columns", lambda released_only=False: stored if released_only else grown)
    after = ModelRegistry(released / "models").load_active().items.features.statistics
    assert (after[:, 0] == -1).all()
    assert (after[:, 1:] == before[:, [wanted.index(name) for name in stored["statistics"]]]).all()


def test_ids_meet_their_next_export_where_the_reading_has_changed(released_url, tmp_path):
    """It stored phone numbers as they were, and may have missed an order id or gone by another column."""
    with engine_for(released_url).begin() as connection:
        packed = connection.scalar(sa.text("SELECT packed FROM orders WHERE customer_id = 'c1' ORDER BY placed_at"))
        order = unpack(packed)
        insert = sa.text("INSERT INTO orders VALUES (:customer, :id, :time, 0, :packed, NULL, NULL)")
        for customer, order_id in (("+49 171 2345678", "7"), ("+491712345678", "8"), ("x", "2025-10-01T10:00:00")):
            fields = {"customer": customer, "id": order_id, "time": int(order.times[0]), "packed": packed}
            connection.execute(insert, fields)
    when = clock.to_datetime(int(order.times[0]), int(order.offsets[0])).isoformat()
    with Store(released_url, tmp_path) as store:
        product = store.orders("x")[0][2].split()[0].partition("*")[0]
        rows = f"1,+49-171-2345678,7,{when},{product}", f"2,x,SO9,{when},{product}"
        store.import_rows(*rows, header="ID do cliente,user,Sales Order Number,date,sku")
        assert [order_id for order_id, _, _ in store.orders("+491712345678")] == ["7", "8"]
        assert [(order_id, items) for order_id, _, items in store.orders("x")] == [("SO9", product)]
        assert not store.orders("2")
