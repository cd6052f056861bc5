"""`train` and `export` on a Dask cluster of two worker processes, which read from Postgres."""

import json
import shutil
import subprocess
import time

import numpy as np
import pytest

from buyagain.bundle.manifest import Split
from buyagain.clock import to_datetime
from buyagain.engine.reorder.columns import Feature
from buyagain.errors import InputError
from buyagain.store.opening import Address, open_database
from buyagain_training.data.dataset import customer_hash
from buyagain_training.data.loading import read_dataset
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.splits import TEST_CUSTOMER_SHARE, choose_split, trainable_orders, training_windows
from buyagain_training.data.training_set import make_folds
from buyagain_training.item_features.tables import find_relations
from buyagain_training.presets import FAST
from tests.support.checks import assert_refused
from tests.support.processes import BUYAGAIN, Dask, buyagain, environment, eventually, free_port
from tests.support.store import import_folder

distributed = pytest.importorskip("distributed", reason="the extra dask is not installed")

from buyagain_training.distributed import (  # noqa: E402
    backend,
    connection,
    matrices,
)


@pytest.fixture(scope="module")
def url(postgres, folder):
    url = postgres.new_database()
    import_folder(folder, url)
    return url


@pytest.fixture(scope="module")
def running_dask():
    with Dask() as cluster:
        yield cluster


@pytest.fixture
def dask(running_dask):
    running_dask.add_workers(2 - len(running_dask.workers))
    return running_dask


def plan(url, max_bytes=2**62):
    """Returns a training set with no rows yet, its split, and the database's address."""
    with open_database(url) as database:
        dataset, address = read_dataset(database, max_bytes), Address.of(database)
    split = choose_split(dataset)
    windows = training_windows(dataset, split, FAST.max_rows)
    relations = find_relations(dataset, dataset.no_orders)
    training_set = make_folds(dataset, windows, trainable_orders(dataset, split), relations, FAST.columns)
    return training_set, split, address


def test_the_workers_make_the_same_rows(dask, url):
    training_set, split, address = plan(url)
    with connection.connect(dask.address) as cluster:
        remote = backend.DaskBackend(cluster, address).with_rows(training_set, split)
    for local_fold, remote_fold in zip(training_set.with_rows().folds, remote.folds, strict=True):
        local_rows = TrainingMatrix.concatenate(local_fold.rows)
        remote_rows = TrainingMatrix.concatenate(remote_fold.rows)
        for name in ("x", "labels", "weights", "order_reorders"):
            np.testing.assert_array_equal(getattr(local_rows, name), getattr(remote_rows, name))
    assert remote.row_count > 5_000


def test_customers_beyond_the_sample_give_rows_too(dask, url):
    with open_database(url) as database:
        everyone = read_dataset(database)
        training_set, split, address = plan(url, database.history_bytes() // 2)
    with connection.connect(dask.address) as cluster:
        assert backend.DaskBackend(cluster, address).with_rows(training_set, split).remote_rows > 500
    tables = [window.tables for window in training_set.validation.windows]
    shared = matrices.SharedInputs(address, tables, Feature.names(), split, training_set.dataset.sampling.share, None)
    extra_customers = [
        customer
        for customer, customer_id in enumerate(everyone.ids)
        if customer_id not in training_set.dataset.ids and customer_hash(customer_id) >= TEST_CUSTOMER_SHARE
    ]
    last_orders = everyone.first_orders[1:][extra_customers] - 1
    starts, is_reorder = everyone.orders.starts, ~everyone.first_purchases
    reorders = sum(is_reorder[starts[order] : starts[order + 1]].sum() for order in last_orders)
    assert matrices.extra_rows(shared, "", 10**6).bought.sum() == reorders > 0


def test_with_dates_an_extra_target_lies_between_its_tables_and_the_split(url):
    training_set, _, address = plan(url)
    ends = np.quantile(training_set.dataset.orders.times, [0.8, 0.6, 0.4]).astype(int).tolist()
    tables = [training_set.earliest_tables._replace(as_of=end) for end in ends[1:]]
    shared = matrices.SharedInputs(address, tables, FAST.columns, Split(by="time", time=to_datetime(ends[0])), 0, None)
    histories = enumerate(training_set.dataset.histories)
    targets = [
        target for customer, history in histories if (target := matrices._choose_target(shared, customer, history))
    ]
    assert {target.window for target in targets} == {0, 1}
    assert all(ends[target.window + 1] < target.at <= ends[target.window] for target in targets)


def test_a_cluster_trains_as_good_a_model(dask, url, work):
    result = buyagain("train", "--preset=fast", "--scheduler", dask.address, "--activate", cwd=work, database_url=url)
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
    for name, scheduler in (("local", []), ("cluster", ["--scheduler", dask.address])):
        result = buyagain("export", name, "--format", *options, *scheduler, cwd=work, database_url=url)
        assert result.returncode == 0, result.stderr
    assert (work / "local").read_bytes() == (work / "cluster").read_bytes()
    assert len((work / "local").read_text().splitlines()) > 50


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


def test_errors_name_their_cause(dask, url, work, monkeypatch):
    assert_refused(buyagain("train", "--preset", "best", "--scheduler", dask.address, cwd=work), "--scheduler")
    shutil.rmtree(next((work / "models").glob("2*")))
    export = "export", "out", "--format", "kaggle", "--scheduler", dask.address
    assert_refused(buyagain(*export, cwd=work, database_url=url), "cannot load the model")
    assert not [path for path in work.iterdir() if path.name == "out" or path.suffix == ".draft"]
    monkeypatch.setattr(connection, "_TIMEOUT_SECONDS", 0.5)
    with (
        pytest.raises(InputError, match="cannot reach a Dask scheduler"),
        connection.connect(f"127.0.0.1:{free_port()}"),
    ):
        pass
