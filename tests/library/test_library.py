"""`import buyagain`, as a data scientist uses it."""

import json
import re
import subprocess
import sys
from contextlib import chdir
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import buyagain
from buyagain.client import BasketRequest, Client
from buyagain.errors import BundleError, InputError, NotFoundError, TooLittleDataError
from buyagain_training.evaluation.aggregate import Sample
from buyagain_training.evaluation.backtest import known_before
from buyagain_training.library.shop import import_orders
from buyagain_training.presets import FAST
from tests.support import processes

AT, CUTOFF = "2025-06-01", "2025-04-15"


def undated(frame):
    return frame.drop(columns="InvoiceDate").rename(columns={"InvoiceNo": "order_number"})


def test_the_docs_run(frame, tmp_path):
    frame.to_csv(tmp_path / "orders.csv", index=False)
    blocks = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/library.md").read_text(), re.DOTALL)
    names = {}
    with chdir(tmp_path):
        exec("\n".join(blocks), names)
    assert "mine" in set(names["scores"]["method"])


def test_the_import_is_light():
    code = "import sys, buyagain, buyagain.client; print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())
    assert "httpx" in loaded
    assert not loaded & {"buyagain_training", "numpy", "pandas", "polars", "sqlalchemy"}


def test_it_answers_as_the_commands_and_the_service_do(model, frame, tmp_path):
    frame.to_csv(tmp_path / "orders.csv", index=False)
    model.save(tmp_path / "models")
    for command in (
        "import orders.csv --timezone Europe/Berlin",
        f"export --format parquet --at {AT} --explain a.parquet",
    ):
        assert processes.buyagain(*command.split(), cwd=tmp_path).returncode == 0
    from_polars = buyagain.load(tmp_path / "models", pl.read_csv(tmp_path / "orders.csv"))  # It knows the zone.
    assert from_polars.predict(AT, explain=True).equals(pl.read_parquet(tmp_path / "a.parquet"))
    assert model.predict(date(2025, 6, 1))["probability"].tolist() == from_polars.predict(AT)["probability"].to_list()
    calls = [
        lambda one: one.next_basket(np.float64(12347), at=pd.Timestamp(AT), exclude=[9.0], include_new=True),
        lambda one: one.discover(12347.0, at=AT, limit=3),
        lambda one: one.cart_next(np.int64(12347), [9.0, np.int64(17)], at=AT),
        lambda one: one.cart_next(None, ["9"], at=AT),
        lambda one: one.similar(9.0),
        lambda one: one.bought_with(9),
        lambda one: one.orders(12347.0),
        lambda one: one.find_users("1234"),
        lambda one: one.find_products("tea 1", limit=5),
        lambda one: one.model(),
        lambda one: one.find_users(12347.0),
        lambda one: one.next_baskets([0, {"user_id": "12348.0", "at": date(2025, 6, 1)}, BasketRequest(user_id=1)]),
        lambda one: one.next_basket(" 12347 ", at=AT, exclude=["9.0", pd.NA], only=[Decimal(9), b"17", " 25"]),
        lambda one: one.next_basket(12347, at=AT, category="AISLE 1", include_new=True, top=np.int64(5)),
        lambda one: one.next_basket(12347, at=AT, only=[]),
        lambda one: one.discover(12347, at=AT, category=["aisle 0", "aisle 2"]),
        lambda one: one.cart_next(pd.NA, pd.Series(["9.0"]), at=AT, only=np.arange(1, 100)),
        lambda one: one.similar("9.0", category="aisle 1"),
        lambda one: one.bought_with(9, only=frame["StockCode"]),
        lambda one: one.find_products(category="aisle 2", only=[2, 3, 5]),
        lambda one: one.put_products(
            [{"product_id": "17.0", "price": np.int64(2), "available": np.False_, "name": np.nan}]
        ),
        lambda one: one.put_products({"product_id": new, "name": "Tea", "category": "new"} for new in (900, "901")),
        lambda one: one.find_products(category="new"),
        lambda one: one.put_product(9.0, available=False),
        lambda one: one.put_order(1.0, 2.0, "2025-05-01T10:00", [9.0, 17]),
        lambda one: one.put_order("1.0", "2.0", "2025-05-01T10:00", ["9.0", " 17"]),
        lambda one: one.orders(1),
        lambda one: one.next_basket("1", at=AT),
    ]
    with processes.Service(cwd=tmp_path) as service, Client(service.url) as client:
        for call in calls:
            assert call(from_polars) == call(client)
        assert client.orders("12347.0") == client.orders(12347) != []
        assert [order.order_id for order in client.orders(1)] == ["2"]
        assert (client.product(17).price, client.product(17).name) == (2, "<b>Tea 17")


def test_predict_applies_the_filters_to_every_basket(model):
    everything = model.predict(AT, top=500)
    likeliest, other = everything["product_id"].value_counts().index[:2]
    for options, kept in [
        ({"exclude": [float(likeliest)]}, everything["product_id"] != likeliest),
        ({"only": [likeliest, other]}, everything["product_id"].isin([likeliest, other])),
        ({"category": "aisle 1"}, everything["product_id"].astype(int) % 3 == 1),
    ]:
        columns = ["user_id", "product_id", "probability"]
        assert 0 < kept.sum() < len(kept)
        assert (
            model.predict(AT, top=500, **options)[columns].values.tolist() == everything[kept][columns].values.tolist()
        )


def test_predict_takes_each_of_the_users_once(model):
    table = model.predict(AT, users=[12348, np.nan, "12347.0", 12348.0, b"12347", "nobody"], top=1)
    assert table["user_id"].tolist() == ["12348", "12347"]


def test_a_model_is_refused_a_file_and_undated_orders(model, frame, tmp_path):
    (tmp_path / "model.bin").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        model.save(tmp_path / "model.bin")
    with pytest.raises(BundleError, match=r"model\.bin is not a folder"):
        buyagain.load(tmp_path / "model.bin", frame)
    folder = model.save(tmp_path / "models")
    with pytest.raises(InputError, match="trained on orders with dates"):
        buyagain.load(folder, undated(frame))
    in_tokyo = buyagain.load(folder, frame.dropna(), timezone="Tokyo")
    assert in_tokyo.summary.timezone == "Asia/Tokyo"
    assert in_tokyo.rejected.empty
    assert list(in_tokyo.rejected.columns) == list(model.rejected.columns) == ["file", "row", "reason", "value"]


def test_contributions_add_up_to_the_probability(model):
    item = model.next_basket(12347, at=AT).items[0]
    table = model.contributions(12347, item.product_id, at=AT)
    assert expit(table["contribution"].sum()) == pytest.approx(item.probability, abs=1e-5)
    assert table.set_index("name").loc["days_since_last", "feature"] == "Days since they last bought it"
    with pytest.raises(NotFoundError, match="had not bought"):
        model.contributions(12347, item.product_id, at="2025-01-01")


def test_a_substitute_has_the_contributions_of_what_it_replaces(model, frame, tmp_path):
    changed = buyagain.load(model.save(tmp_path), frame)
    changed.put_product(model.next_basket(12347, at=AT).items[0].product_id, available=False)
    (substitute,) = (item for item in changed.next_basket(12347, at=AT).items if item.substitute_for)
    table = changed.contributions(12347, substitute.substitute_for, at=AT)
    assert expit(table["contribution"].sum()) == pytest.approx(substitute.probability, abs=1e-5)
    with pytest.raises(NotFoundError, match="only reorders"):
        model.contributions(12347, model.discover(12347, at=AT).items[0].product_id, at=AT)


def test_a_notebook_shows_every_result_as_a_table(model):
    for result in (model.orders(12347), model.find_products(), model.next_baskets([12347, 1]), model.product(9)):
        assert "<td>&lt;b&gt;Tea" in result._repr_html_()
    assert "<td>12347</td>" in model.find_users()._repr_html_()
    assert "<td>last order</td>" in model.model()._repr_html_()
    assert "<td>customer</td><td>CustomerID</td>" in model.summary._repr_html_()
    assert model.next_baskets([12347] * 500, top=2)._repr_html_().count("<tr>") == 101
    assert "&lt;b&gt;Tea" in model.next_basket(12347, at=AT, explain=True)._repr_html_()
    assert "<td>no customer</td><td>1</td>" in model._repr_html_()
    assert model.rejected["reason"].tolist() == ["no customer"]


def test_a_backtest_scores_every_method_on_the_same_orders(frame):
    def last_order(history, at, cutoff):
        assert history["placed_at"].max() < at >= cutoff
        return history.loc[history["order_number"] == history["order_number"].max(), "product_id"].astype(float)

    table = buyagain.backtest(
        frame, [CUTOFF, date(2025, 5, 1)], {"mine": last_order}, preset="fast", days=timedelta(30)
    )
    f1 = table.pivot(index="cutoff", columns="method", values="f1")
    assert f1["mine"].tolist() == f1["last order"].tolist()
    assert (f1["buyagain"] > f1["mine"]).all()
    known = frame.dropna(subset="CustomerID").groupby(["CustomerID", "InvoiceDate"])["StockCode"].agg(set)
    by_hand = []
    for (customer, time), bought in known.items():
        earlier = known[customer][lambda own, time=time: own.index < time]
        reordered = bought & set().union(*earlier)
        if reordered and pd.Timestamp(CUTOFF) <= time < pd.Timestamp(CUTOFF) + timedelta(30):
            by_hand.append(2 * len(reordered & earlier.iloc[-1]) / (len(reordered) + len(earlier.iloc[-1])))
    assert f1["mine"].iloc[0] == pytest.approx(np.mean(by_hand))


def test_a_backtest_learns_nothing_from_after_its_cutoff(frame, tmp_path):
    """The orders after the ten days that are scored get new products. The command gives the same as the library."""
    # The later products' names and categories would decide the categories that are inferred for these.
    frame = frame.assign(Category=frame["Category"].where(frame["StockCode"] % 5 > 1))
    later = frame[frame["InvoiceDate"] >= "2025-04-25"]
    renamed = later.assign(StockCode=later["StockCode"] + 1000, Description="Tea", Category="aisle 0")
    changed = pd.concat([frame.drop(later.index), renamed])
    first, second = (buyagain.backtest(one, CUTOFF, preset="fast", days=10) for one in (frame, changed))
    pd.testing.assert_frame_equal(first, second)
    frame[frame["InvoiceDate"] < "2025-04-25"].to_csv(tmp_path / "orders.csv", index=False)
    processes.buyagain("import", "orders.csv", cwd=tmp_path)
    printed = processes.buyagain("evaluate", "--cutoff", CUTOFF, "--preset", "fast", "--json", cwd=tmp_path).stdout
    assert json.loads(printed)["scores"]["last order"]["f1"] == pytest.approx(
        first.set_index("method")["f1"]["last order"]
    )


def test_a_backtest_knows_nothing_of_products_that_were_first_sold_later():
    sold = [("2025-01-20", "Green Tea", None), ("2025-01-20", "Whole Milk", "dairy"), ("2025-01-20", "Rye", "bakery")]
    sold += [("2025-02-20", f"{kind} Tea", "teas") for kind in ("Black", "Mint", "White")]
    frame = pd.DataFrame(sold, columns=["date", "product_name", "category"])
    dataset, _ = import_orders(frame.assign(customer_id="a", product_id=range(1, 7)), {}).dataset(FAST)
    past = known_before(dataset, dataset.orders.times[-1])
    green_tea = dataset.catalogue.keys["1"]
    assert [one.texts.inferred[0][green_tea] == "teas" for one in (dataset, past)] == [True, False]
    assert ["mint" in one.texts.names.idf for one in (dataset, past)] == [True, False]
    assert {product.category for product in past.catalogue.products} == {None, "dairy", "bakery"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda one: buyagain.fit(one.rename(columns={"CustomerID": "who"})),
            InputError,
            r'columns={"customer": "NAME"}',
        ),
        (lambda one: buyagain.fit(one, preset="quick"), InputError, "fast, default, best"),
        (lambda one: buyagain.fit(one, timezone="Mars"), InputError, "Mars"),
        (lambda one: buyagain.fit(one.to_dict()), InputError, "DataFrame, or a path"),
        (lambda one: buyagain.fit(one, columns=["CustomerID"]), InputError, "columns must be a dict"),
        (lambda one: buyagain.fit(one, zone="UTC"), TypeError, "zone"),
        (lambda one: buyagain.fit(one[:30]), TooLittleDataError, "too little data"),
        (lambda one: buyagain.backtest(one, "2030-01-01"), TooLittleDataError, "run from 2025-01-05"),
        (lambda one: buyagain.backtest(one, "soon"), InputError, "cutoff must be an ISO"),
        (lambda one: buyagain.backtest(one, CUTOFF, {"buyagain": list}), InputError, "own methods"),
        (lambda one: buyagain.backtest(one, CUTOFF, [list]), InputError, "others must be a dict"),
        (lambda one: buyagain.backtest(one, CUTOFF, {"mine": [9]}), InputError, "'mine' must be a name with a func"),
        (lambda one: buyagain.backtest(one, []), InputError, "empty list"),
        (lambda one: buyagain.backtest(one, k=2.5), InputError, "k must be a whole number"),
        (lambda one: buyagain.backtest(one, days=np.nan), InputError, "days must be"),
        (lambda one: buyagain.backtest(one, days="7"), InputError, "days must be"),
        (lambda one: buyagain.backtest(one, "2030-01-01", days=np.inf), TooLittleDataError, "run from"),
        (lambda one: buyagain.backtest(undated(one), days=7), InputError, "no real dates"),
    ],
)
def test_a_mistake_is_named_in_the_librarys_words(frame, call, error, message):
    with pytest.raises(error, match=message):
        call(frame)


def test_an_error_in_a_method_names_it_and_keeps_its_cause(frame):
    with pytest.raises(InputError, match=r"'mine' failed for customer '\d+': KeyError: 'sku'") as raised:
        buyagain.backtest(frame, CUTOFF, {"mine": lambda history: history["sku"]})
    assert isinstance(raised.value.__cause__, KeyError)


def test_one_customers_orders_do_not_count_as_independent():
    values = np.random.default_rng(0).random(50)
    once, repeated = Sample(values, np.arange(50)), Sample(values.repeat(100), np.arange(50).repeat(100))
    assert once.standard_error() == pytest.approx(values.std(ddof=1) / np.sqrt(50))
    assert repeated.standard_error() == pytest.approx(once.standard_error())
