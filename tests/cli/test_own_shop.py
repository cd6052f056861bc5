"""From a shop's own export to answers, week after week."""

import csv
import json
import re
import shutil
import sqlite3
import subprocess
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from buyagain.bundle.registry import ModelRegistry
from buyagain.client import Client
from buyagain.engine.history import DAY
from buyagain.engine.reorder.columns import Clock
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import PredictionRequest, Predictor
from buyagain.schemas import BasketOptions
from buyagain.store.live import Item, NewOrder, Writer
from buyagain.store.opening import open_database
from buyagain.store.records import Product
from buyagain_training import pipeline
from buyagain_training.data.loading import read_dataset
from buyagain_training.evaluation.scoring import MODEL, evaluate_bundle
from buyagain_training.presets import FAST
from tests.support import shop
from tests.support.checks import assert_refused
from tests.support.exports import ANA, SAMPLES, import_files
from tests.support.processes import BUYAGAIN, Service, buyagain, environment, eventually
from tests.support.store import dump

START = datetime(2020, 1, 5, tzinfo=UTC)


def write_export(path, orders, when):
    rows = [(f"User{o.user_id}@shop.example", o.order_id, when(o), p) for o in orders for p in o.products]
    shop.write_csv(path, f"Email,Order ID,{when.__name__},SKU", rows)
    return path


def date(order):
    return f"{START + timedelta(order.day):%Y-%m-%d}"


def sequence(order):
    return order.number


def import_text(url, path, text, **options):
    path.write_text(text)
    with open_database(url, create=True) as database:
        return import_files([path], database, **options)


def order_ids(url):
    return [row.order_id for row in dump(url)["orders"]]


def test_run_on_a_shops_own_file(orders, tmp_path):
    rows = [
        (
            f"User{o.user_id}@shop.example",
            f"{START + timedelta(o.day, hours=o.hour):%d/%m/%Y %H:%M}",
            p,
            f"Tea {p}",
            f"{p / 10}",
        )
        for o in orders
        for p in o.products
    ]
    shop.write_csv(tmp_path / "orders.csv", "E-Mail,Order date,SKU,Description,Qty", rows)
    arguments = ("orders.csv", "--timezone", "Europe/Berlin")
    with Service(*arguments, program=(*BUYAGAIN, "run"), cwd=tmp_path) as service, Client(service.url) as client:
        assert re.search("customer +E-Mail", service.log)
        assert service.log.count("Note: the orders end on 2020-") == 2
        assert "no categories, departments or prices" in service.log
        basket = client.next_basket("user1@SHOP.example", at="2020-06-01")
        assert basket.user_id == "user1@SHOP.example"
        assert [item.quantity for item in basket.items] == [int(item.product_id) / 10 for item in basket.items] != []
        first = client.orders("user1@shop.example")[-1].placed_at
        assert (first.hour, first.utcoffset()) == (orders[0].hour, timedelta(hours=1))
        client.put_order("USER1@shop.example", "summer", "2026-07-01T22:30:00Z", ["1"])
        assert client.orders("user1@shop.example")[0].placed_at.isoformat() == "2026-07-02T00:30:00+02:00"
        client.erase_user("user1@shop.example")
        assert client.next_basket("User1@shop.example").items == []
    assert not any(b"shop.example" in path.read_bytes() for path in tmp_path.glob("buyagain*"))


def test_dry_run_json_and_rejected_rows(tmp_path):
    shutil.copy(SAMPLES / "shopify.csv", tmp_path / "=shop.csv")
    summary = json.loads(buyagain("import", "=shop.csv", "--dry-run", "--json", cwd=tmp_path).stdout)
    assert [summary[name] for name in ("customers", "orders", "lines", "skipped")] == [2, 3, 5, 3]
    assert summary["columns"]["=shop.csv"]["customer"] == ["Email", "Phone", "Billing Phone"]
    assert [path.name for path in tmp_path.iterdir()] == ["=shop.csv"]
    for changed in (3, 0):  # the second time, the folder also holds the rejected rows
        assert json.loads(buyagain("import", ".", "--json", cwd=tmp_path).stdout)["new_or_changed_orders"] == changed
    with (tmp_path / "buyagain-rejected.csv").open() as file:
        assert [row[:3] for row in csv.reader(file)][1:] == [
            ["'=shop.csv", "3", "cancelled or failed"],
            ["'=shop.csv", "4", "cancelled or failed"],
            ["'=shop.csv", "5", "no customer"],
        ]
    assert (tmp_path / "buyagain.db").stat().st_mode & 0o077 == 0
    assert ANA in {row.customer_id for row in dump(f"sqlite:///{tmp_path / 'buyagain.db'}")["orders"]}
    assert_refused(buyagain("import", "=shop.csv", "--column", "colour=Red", cwd=tmp_path), "ROLE=NAME")
    assert_refused(buyagain("import", "=shop.csv", "--timezone", "Mars", cwd=tmp_path), "Mars")


def test_next_weeks_export(database_url, tmp_path):
    header, path = "user,order,date,sku,product name,status\n", tmp_path / "orders.csv"
    first = f"{header}a,1,2026-01-05,1,Old,paid\na,2,2026-01-06,1,Old,paid\na,3,2026-01-07,1,Old,paid\n"
    second = f"{header}a,2,2026-01-06,1,Old,cancelled\na,3,2026-01-07,2,Jam,paid\na,4,2026-01-12,1,New,paid\n"
    import_text(database_url, path, first)
    summary = import_text(database_url, path, second)
    assert (summary.new_or_changed_orders, summary.cancelled_orders) == (2, 1)
    assert order_ids(database_url) == ["1", "3", "4"]
    before = dump(database_url)
    import_text(database_url, path, second)
    assert dump(database_url) == before
    import_text(database_url, path, f"{header}a,1,2026-01-05,1,Old,paid\n")
    assert all(dump(database_url)[table] == before[table] for table in ("orders", "products"))
    assert before["products"][0].name == "New"


def test_next_weeks_export_without_order_ids(database_url, tmp_path):
    import_text(database_url, tmp_path / "a.csv", "user,date,item\na,2026-01-05,tea\na,2026-01-06,tea\n")
    summary = import_text(database_url, tmp_path / "b.csv", "user,date,item\na,06/01/2026,jam\na,13/01/2026,tea\n")
    assert summary.new_or_changed_orders == 2
    assert order_ids(database_url) == ["2026-01-05", "2026-01-06", "2026-01-13"]


def test_an_old_export_does_not_undo_live_edits(database_url, tmp_path):
    text = "user,order,date,sku,product name\na,1,2020-01-05,1,Old\n"
    import_text(database_url, tmp_path / "a.csv", text)
    with open_database(database_url) as database:
        Writer(database).put_order(NewOrder("a", "1", 18_266 * DAY, 0, [Item("1", 5, None)], None))
        Writer(database).put_products([{"id": "1", "name": "Edited"}])
    before = dump(database_url)
    import_text(database_url, tmp_path / "a.csv", text)
    assert dump(database_url) == before
    later = f"{text}a,2,{datetime.now(UTC).isoformat()},1,New\n"
    assert import_text(database_url, tmp_path / "a.csv", later).new_or_changed_orders == 2


def test_an_import_that_is_killed_leaves_nothing(tmp_path):
    url = f"sqlite:///{tmp_path / 'buyagain.db'}"
    import_text(url, tmp_path / "first.csv", "user,date,item\na,2026-01-05,tea\n")
    before, log = dump(url), tmp_path / "buyagain.db-wal"
    shop.write_csv(tmp_path / "big.csv", "user,date,item", [(i, "2026-01-05", i % 999) for i in range(400_000)])
    with subprocess.Popen([*BUYAGAIN, "import", "big.csv"], cwd=tmp_path, env=environment()) as importer:
        eventually(lambda: log.stat().st_size > 10**6, 120, [FileNotFoundError])
        importer.kill()
    assert dump(url) == before
    assert sqlite3.connect(tmp_path / "buyagain.db").execute("PRAGMA integrity_check").fetchone() == ("ok",)


@pytest.mark.parametrize(("when", "clock"), [(date, Clock.days), (sequence, Clock.sequence)])
def test_what_the_data_lacks_is_off_in_serving_too(orders, tmp_path, when, clock):
    with open_database(f"sqlite:///{tmp_path / 'shop.db'}", create=True) as database:
        import_files([write_export(tmp_path / "orders.csv", orders, when)], database)
        dataset = read_dataset(database)
    bundle, evaluation, *_ = pipeline.train(dataset, ModelRegistry(tmp_path), FAST)
    manifest = bundle.manifest
    assert manifest.traits.model_dump(exclude={"gaps"}) == {"clock": clock} | dict.fromkeys(
        ["categories", "departments", "quantities", "prices"], False
    )
    assert evaluation.scores[MODEL]["f1"] > evaluation.scores["personal top-N"]["f1"]
    bundle, history = ModelRegistry(tmp_path).load_active(), dataset.histories[0]
    described = Catalogue(
        (key, Product(one.id, None, str(key % 5), "x")) for key, one in enumerate(dataset.catalogue.products) if key
    )

    def answer(catalogue, at):
        predictor = Predictor(bundle, catalogue, None)
        return predictor.next_basket(PredictionRequest("1", datetime.fromisoformat(at)), history, BasketOptions(top=9))

    assert answer(dataset.catalogue, "2020-09-01T00:00") == answer(described, "2020-09-01T18:30")
    assert (answer(described, "2020-09-01") == answer(described, "2020-03-03")) == (clock == Clock.sequence)


def test_a_rule_is_served_where_the_model_cannot_beat_it(tmp_path):
    """Subscribers, who always take the same."""
    orders = [
        shop.Order(0, user, "prior", n, 7 * n + user % 7, 9, 7, [user, 100 + user])
        for user in range(1, 51)
        for n in range(8)
    ]
    dataset = shop.dataset_of(orders, dated=True)
    bundle, evaluation, *_ = pipeline.train(dataset, ModelRegistry(tmp_path), FAST)
    manifest = bundle.manifest
    assert manifest.rule == evaluation.rule == "last order"
    bundle = ModelRegistry(tmp_path).load_active()
    assert evaluate_bundle(dataset, bundle).scores == manifest.scores
    predictor, history = (
        Predictor(bundle, dataset.catalogue, None),
        shop.history_of((0, [1, 2]), (DAY, [1, 2]), (2 * DAY, [3])),
    )
    predictor.warm()
    basket = predictor.next_basket(PredictionRequest("a"), history, BasketOptions())
    assert ([item["product_id"] for item in basket["items"]], basket["rule"]) == (["3"], "last order")
    assert len(predictor.next_basket(PredictionRequest("a", exclude=["3"]), history, BasketOptions())["items"]) == 1
    assert "rule" not in predictor.next_basket(PredictionRequest("a"), history, BasketOptions(top=2))


def test_evaluate_in_full(trained):
    report = json.loads(buyagain("evaluate", "--json", "--k", "3", cwd=trained.path).stdout)
    ours, rule, calibration = report["scores"][MODEL], report["scores"]["last order"], report["calibration"]
    for metric in ("f1", "precision", "recall", "recall_at_k", "ndcg_at_k"):
        assert rule[f"{metric}_lead"] == pytest.approx(ours[metric] - rule[metric])
        assert 0 < rule[f"{metric}_lead_error"] < 0.1
    assert calibration["reorder model"]["brier"] < calibration["personal frequency"]["brier"]
    bins = calibration["reorder model"]["bins"]
    gaps = [abs(one["predicted"] - one["actual"]) for one in bins]
    assert calibration["reorder model"]["error"] == pytest.approx(
        np.average(gaps, weights=[one["count"] for one in bins])
    )
    printed = buyagain("evaluate", cwd=trained.path).stdout
    assert all(word in printed for word in ("recall@10", "ndcg@10", "always None", "Brier", "±"))


def test_none_alone_is_served_where_the_model_cannot_beat_it(orders, tmp_path):
    """Reorders stop before the held-out orders begin."""
    late = [order._replace(products=[200 + order.number]) if order.day > 50 else order for order in orders]
    dataset = shop.dataset_of(
        [o._replace(products=[p for p in o.products if p < 200 or o.day > 50] or [1]) for o in late], True
    )
    bundle, evaluation, *_ = pipeline.train(dataset, ModelRegistry(tmp_path), FAST)
    manifest = bundle.manifest
    assert manifest.always_none
    assert evaluation.scores[MODEL]["kaggle_f1"] == 1
    predictor = Predictor(ModelRegistry(tmp_path).load_active(), dataset.catalogue, None)
    basket = predictor.next_basket(PredictionRequest("a"), dataset.histories[0], BasketOptions(none=True))
    assert (basket["items"], basket["include_none"], basket["rule"]) == ([], True, "always None")
