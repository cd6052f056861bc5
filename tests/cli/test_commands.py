import csv
import json
import socket
import subprocess
import sys

import polars as pl
import pytest

from buyagain.client import Client
from buyagain.settings import Settings
from buyagain_cli.commands import basket_sources, exports
from tests.support import shop
from tests.support.checks import assert_refused
from tests.support.processes import BUYAGAIN, Service, buyagain, free_port


def test_run_goes_from_files_to_answers(folder, tmp_path):
    with Service(folder, program=(*BUYAGAIN, "run"), cwd=tmp_path) as service:
        suggested = service.log.split("curl ")[1].split()[0]
        assert suggested.startswith("http://127.0.0.1:")
        assert service.http.get(suggested).json()["items"]


def test_the_kaggle_file_is_the_same_in_process_and_over_http(trained, service, orders, tmp_path):
    for name, more in (("here.csv", []), ("there.csv", ["--url", service.url])):
        assert buyagain("export", "--format", "kaggle", *more, tmp_path / name, cwd=trained.path).returncode == 0
    assert (tmp_path / "here.csv").read_bytes() == (tmp_path / "there.csv").read_bytes()
    with (tmp_path / "here.csv").open() as file:
        guesses = {int(row["order_id"]): set(row["products"].split()) for row in csv.DictReader(file)}
    assert list(guesses) == [order.order_id for order in orders if order.kind == "test"]
    ours = last_order = 0
    for order in (order for order in orders if order.kind == "test"):
        past = [{str(p) for p in o.products} for o in orders if o.user_id == order.user_id and o.kind != "test"]
        truth, guess = {str(p) for p in order.products} & set().union(*past) or {"None"}, guesses[order.order_id]
        ours += 2 * len(truth & guess) / (len(truth) + len(guess))
        last_order += 2 * len(truth & past[-1]) / (len(truth) + len(past[-1]))
    assert ours > last_order


def test_campaign_exports_hold_every_customers_basket(work):
    with Service(cwd=work) as service, Client(service.url) as client:
        client.put_order("=cmd|x", "1", "2020-01-01T10:00", ["-7"])
        client.put_product("-7", name='@SUM(A1), "x"')
        client.put_product("9", available=False)
        options = ["--at", "2199-01-01T09:00", "--limit", "3", "--explain"]
        for name, more in (("a.csv", []), ("b.csv", ["--url", service.url]), ("a.parquet", [])):
            assert buyagain("export", "--format", name[2:], *options, *more, name, cwd=work).returncode == 0
        expected = client.next_basket("7", at="2199-01-01T09:00", limit=3, explain=True).items
    assert (work / "a.csv").read_bytes() == (work / "b.csv").read_bytes()
    table = pl.read_parquet(work / "a.parquet")
    assert table["user_id"].n_unique() == 301
    assert "9" not in table["product_id"]
    assert table.filter(user_id="7")["rank", "product_id", "probability", "explanation"].rows() == [
        (rank, item.product_id, item.probability, item.explanation.text) for rank, item in enumerate(expected, 1)
    ]
    assert table.filter(user_id="=cmd|x")["product_id", "name"].rows() == [("-7", '@SUM(A1), "x"')]
    text = pl.read_csv(work / "a.csv", infer_schema=False)
    assert len(text) == len(table)
    assert text.filter(user_id="'=cmd|x")["product_id", "name"].rows() == [("'-7", '\'@SUM(A1), "x"')]


def test_a_failed_export_leaves_the_old_file(work):
    (work / "out.csv").write_text("old")
    url = f"http://127.0.0.1:{free_port()}"
    assert_refused(buyagain("export", "--format", "kaggle", "--url", url, "out.csv", cwd=work), "cannot reach")
    assert (work / "out.csv").read_text() == "old"
    assert not list(work.glob(".*"))
    (work / "out.csv").chmod(0o600)
    assert buyagain("export", "--format", "kaggle", "out.csv", cwd=work).returncode == 0
    assert (work / "out.csv").stat().st_mode & 0o777 == 0o600


def test_a_missing_file(tmp_path):
    folder = shop.write_folder(tmp_path / "data", shop.simulate(2))
    (folder / "products.csv").unlink()
    assert_refused(buyagain("import", folder, cwd=tmp_path), "has no products.csv")
    assert_refused(buyagain("import", "nowhere", cwd=tmp_path), "nowhere does not exist")
    assert not (tmp_path / "buyagain.db").exists()


@pytest.mark.parametrize("command", ["train", "evaluate", "serve --port 0", "export --format kaggle out.csv"])
def test_an_empty_database(tmp_path, command):
    assert_refused(buyagain(*command.split(), cwd=tmp_path), "has no orders", "buyagain import")
    assert not list(tmp_path.iterdir())


def test_too_little_data_then_no_bundle(tmp_path):
    imported = buyagain("import", "--json", shop.write_folder(tmp_path / "data", shop.simulate(5)), cwd=tmp_path)
    assert json.loads(imported.stdout)["customers"] == 5
    assert_refused(buyagain("train", cwd=tmp_path), "too little data")
    assert_refused(buyagain("serve", "--port", "0", cwd=tmp_path), "no model", "buyagain train")


def test_a_damaged_bundle(work):
    (forest,) = work.glob("models/*/reorder.txt")
    forest.write_text(forest.read_text()[:-10])
    assert_refused(buyagain("serve", "--port", "0", cwd=work), "reorder.txt is damaged")


@pytest.mark.parametrize(
    ("command", "settings", "words"),
    [
        ("serve --workers 0", {}, "--workers"),
        ("export --format xml out", {}, "--format"),
        ("export --format csv --at soon out", {}, "--at"),
        ("export --format kaggle --top 3 out", {}, "--top"),
        ("export --format kaggle --url localhost out", {}, "http://"),
        ("export --format kaggle no/such/out", {}, "cannot write"),
        ("export --format kaggle --ensemble --url http://localhost out", {}, "--ensemble"),
        ("train --preset quick", {}, "--preset"),
        ("models activate nothing", {}, "no model 'nothing'"),
        ("serve --port 0", {"database_url": "mysql://u:hunter2@127.0.0.1/shop"}, "BUYAGAIN_DATABASE_URL"),
        ("serve --port 0", {"database_url": f"postgresql://u:hunter2@127.0.0.1:{free_port()}/s"}, "cannot use the"),
        ("serve --port 0", {"api_keys": "hunter2"}, "read:KEY"),
        ("serve --port 0", {"max_in_flight": "lots"}, "BUYAGAIN_MAX_IN_FLIGHT"),
        ("serve --port 0 --host 0.0.0.0", {}, "needs API keys"),
    ],
)
def test_a_bad_parameter(trained, command, settings, words):
    result = buyagain(*command.split(), cwd=trained.path, **settings)
    assert_refused(result, words)
    assert "hunter2" not in result.stderr


def test_a_file_that_is_no_database(tmp_path):
    (tmp_path / "buyagain.db").write_text("order_id,user_id\n" * 100)
    assert_refused(buyagain("serve", "--port", "0", cwd=tmp_path), "not a database")


def test_a_port_in_use_is_found_before_the_import(folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(buyagain("run", folder, "--port", taken.getsockname()[1], cwd=tmp_path), "cannot listen")
    assert not list(tmp_path.iterdir())


def test_serving_imports_no_training_library():
    code = "import sys, buyagain_cli.main, buyagain_cli.commands.serving; print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())
    assert "buyagain_service.app" in loaded
    assert not loaded & {"gensim", "lightgbm", "polars", "sklearn", "torch"}


def test_an_export_in_several_processes_is_the_same(work, monkeypatch):
    settings = Settings(database_url=f"sqlite:///{work / 'buyagain.db'}", models_dir=work / "models")
    monkeypatch.setattr(exports, "MAX_BATCH", 40)
    monkeypatch.setattr(basket_sources, "cores", lambda: 2)
    for name, least in (("one.csv", 10**6), ("two.csv", 1)):
        monkeypatch.setattr(basket_sources, "_MIN_BASKETS_PER_PROCESS", least)
        exports.export_baskets(settings, work / name, basket_sources.Origin(None, None, False), "csv", at="2040-01-01")
    assert (work / "one.csv").read_bytes() == (work / "two.csv").read_bytes()
    assert len((work / "two.csv").read_text().splitlines()) > 300
