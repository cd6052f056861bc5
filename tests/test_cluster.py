"""`train` and `export` on a Dask cluster of two worker processes, which read from Postgres."""

import json
import shutil
import subprocess
import time

import numpy as np
import pytest

from buyagain.bundle.manifest import Split
from buyagain.clock import to_datetime
from buyagain.engine.columns import Feature
from buyagain.errors import InputError
from buyagain.store.opening import Address, open_database
from buyagain_training.course import prepare
from buyagain_training.cuts import HELD_OUT_CUSTOMERS, choose_split, not_held_out, training_layers
from buyagain_training.presets import FAST
from buyagain_training.rows import Rows
from buyagain_training.sales import Sales, lot_of
from buyagain_training.tables import find_relations
from tests.conftest import assert_refused, import_folder
from tests.processes import BUYAGAIN, Dask, buyagain, environment, eventually, free_port

distributed = pytest.importorskip("distributed", reason="the extra dask is not installed")

from buyagain_training.cluster import connection, rows, training  # noqa: E402


@pytest.fixture(scope="module")
def url(postgres, folder):
    url = postgres.new_database()
    import_folder(folder, url)
    return url


@pytest.fixture(scope="module")
def started():
    with Dask() as cluster:
        yield cluster


@pytest.fixture
def dask(started):
    started.add_workers(2 - len(started.workers))
    return started


def plan(url, most_bytes=2**62):
    with open_database(url) as database:
        sales, address = Sales.read(database, most_bytes), Address.of(database)
    split = choose_split(sales)
    layers = training_layers(sales, split, FAST.most_rows)
    relations = find_relations(sales, sales.customers < 0)
    return prepare(sales, layers, not_held_out(sales, split), relations, FAST.columns), split, address


def test_the_workers_make_the_same_rows(dask, url):
    course, split, address = plan(url)
    with connection.connect(dask.address) as cluster:
        theirs = training.ClusterFitter(cluster, address).with_rows(course, split)
    for ours, other in zip(course.with_rows().folds, theirs.folds, strict=True):
        for name in ("x", "targets", "weights", "reorders"):
            np.testing.assert_array_equal(*(getattr(Rows.joined(one.rows), name) for one in (ours, other)))
    assert theirs.size > 5_000


def test_customers_beyond_the_sample_give_rows_too(dask, url):
    with open_database(url) as database:
        everyone = Sales.read(database)
        course, split, address = plan(url, database.history_bytes() // 2)
    with connection.connect(dask.address) as cluster:
        assert training.ClusterFitter(cluster, address).with_rows(course, split).rows_elsewhere > 500
    tables = [part.tables for part in course.folds[0].parts]
    lesson = rows.Lesson(address, tables, Feature.names(), split, course.sales.share)
    others = [
        number
        for number, one in enumerate(everyone.ids)
        if one not in course.sales.ids and lot_of(one) >= HELD_OUT_CUSTOMERS
    ]
    reorders = sum(
        (~everyone.first_purchases[slice(*everyone.orders.starts[end - 1 : end + 1])]).sum()
        for end in everyone.first_orders[1:][others]
    )
    assert rows.further_rows(lesson, "", 10**6).bought.sum() == reorders > 0


def test_with_dates_a_further_cut_lies_between_its_tables_and_the_split(url):
    course, _, address = plan(url)
    ends = np.quantile(course.sales.orders.times, [0.8, 0.6, 0.4]).astype(int).tolist()
    tables = [course.earliest_tables._replace(as_of=end) for end in ends[1:]]
    lesson = rows.Lesson(address, tables, FAST.columns, Split(by="time", time=to_datetime(ends[0])), 0)
    cuts = [cut for pair in enumerate(course.sales.histories) if (cut := rows._one_cut(lesson, *pair))]
    assert {cut.layer for cut in cuts} == {0, 1}
    assert all(ends[cut.layer + 1] < cut.at <= ends[cut.layer] for cut in cuts)


def test_a_cluster_trains_as_good_a_model(dask, url, work):
    result = buyagain("train", "--scheduler", dask.address, "--activate", cwd=work, database_url=url)
    assert result.returncode == 0, result.stderr
    assert not any(noise in result.stdout + result.stderr for noise in ("Warning", "open ports"))
    bundle = work / "models" / (work / "models/active").read_text().split()[-1]
    local = json.loads((bundle / "manifest.json").read_text())["scores"]["active model"]
    assert abs(local["f1_lead"]) < 3 * local["f1_lead_error"] < 0.03
    forest = (bundle / "reorder.txt").read_text()
    assert "[num_machines: 2]" in forest
    assert "127.0.0.1" not in forest


@pytest.mark.parametrize("options", [["kaggle"], ["csv", "--at", "2040-01-01", "--include-new", "--explain"]])
def test_an_export_is_the_same(dask, url, work, options):
    for name, where in (("here", []), ("there", ["--scheduler", dask.address])):
        result = buyagain("export", name, "--format", *options, *where, cwd=work, database_url=url)
        assert result.returncode == 0, result.stderr
    assert (work / "here").read_bytes() == (work / "there").read_bytes()
    assert len((work / "here").read_text().splitlines()) > 50


def test_the_work_of_a_killed_worker_is_done_again(dask):
    def slowly(number):
        time.sleep(0.05)
        return number

    with connection.connect(dask.address) as cluster:
        results = cluster.map(slowly, range(40))
        first = next(results)
        dask.kill_worker()
        assert [first, *results] == list(range(40))


def test_a_worker_that_dies_under_lightgbm_leaves_no_bundle_and_a_usable_cluster(dask, url, tmp_path):
    command = [*BUYAGAIN, "train", "--scheduler", dask.address]
    with (
        distributed.Client(dask.address, set_as_default=False) as client,
        subprocess.Popen(
            command, cwd=tmp_path, env=environment(database_url=url), stderr=subprocess.PIPE, text=True
        ) as process,
    ):

        def boosting():
            assert process.poll() is None
            return all("_train_part" in str(keys) for keys in client.processing().values())

        eventually(boosting, 120)
        dask.kill_worker()
        errors = process.communicate(timeout=60)[1]
        assert_refused(
            subprocess.CompletedProcess(command, process.returncode, "", errors), "Dask", "Nothing was written"
        )
        assert not list((tmp_path / "models").iterdir())
        assert client.submit(abs, -1).result(timeout=60) == 1


def test_what_is_wrong_is_named(dask, url, work, monkeypatch):
    assert_refused(buyagain("train", "--preset", "best", "--scheduler", dask.address, cwd=work), "--scheduler")
    shutil.rmtree(next((work / "models").glob("2*")))
    export = "export", "out", "--format", "kaggle", "--scheduler", dask.address
    assert_refused(buyagain(*export, cwd=work, database_url=url), "cannot load the model")
    assert not [one for one in work.iterdir() if one.name == "out" or one.suffix == ".draft"]
    monkeypatch.setattr(connection, "_PATIENCE", 0.5)
    with (
        pytest.raises(InputError, match="cannot reach a Dask scheduler"),
        connection.connect(f"127.0.0.1:{free_port()}"),
    ):
        pass
