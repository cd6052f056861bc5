"""`import buyagain`, as a data scientist uses it."""

import json
import re
import subprocess
import sys
from contextlib import chdir
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import buyagain
from buyagain.client import Client
from buyagain.errors import InputError, NotFoundError, TooLittleDataError
from buyagain_training.evaluation.aggregate import Sample
from tests.support import processes

AT, CUTOFF, BERLIN = "2025-06-01", "2025-04-15", {"timezone": "Europe/Berlin"}


@pytest.fixture(scope="module")
def frame(orders):
    """As pandas reads an export with a few anonymous sales: the customer ids are floats."""
    start = datetime(2025, 1, 5, tzinfo=UTC).replace(tzinfo=None)
    rows = [
        (
            12_346.0 + order.user_id,
            order.order_id,
            start + timedelta(order.day, hours=order.hour),
            product,
            f"<b>Tea {product}",
        )
        for order in orders
        if order.user_id <= 120
        for product in order.products
    ]
    return pd.DataFrame(
        [*rows, (np.nan, 0, start, 1, None)],
        columns=["CustomerID", "InvoiceNo", "InvoiceDate", "StockCode", "Description"],
    )


@pytest.fixture(scope="module")
def model(frame, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("fit")):
        fitted = buyagain.fit(frame, preset="fast", **BERLIN)
    assert not list(folder.iterdir())
    return fitted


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
    from_polars = buyagain.load(tmp_path / "models", pl.read_csv(tmp_path / "orders.csv"), **BERLIN)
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
        lambda one: one.put_product(9.0, available=False),
        lambda one: one.put_order(1.0, 2.0, "2025-05-01T10:00", [9.0, 17]),
        lambda one: one.next_basket("1", at=AT),
    ]
    with processes.Service(cwd=tmp_path) as service, Client(service.url) as client:
        for call in calls:
            assert call(from_polars) == call(client)
        assert client.orders(12347.0)


def test_contributions_add_up_to_the_probability(model):
    item = model.next_basket(12347, at=AT).items[0]
    table = model.contributions(12347, item.product_id, at=AT)
    assert expit(table["contribution"].sum()) == pytest.approx(item.probability, abs=1e-5)
    assert table.set_index("name").loc["days_since_last", "feature"] == "Days since they last bought it"
    with pytest.raises(NotFoundError, match="had not bought"):
        model.contributions(12347, item.product_id, at="2025-01-01")


def test_a_notebook_shows_names_as_text(model):
    assert "&lt;b&gt;Tea" in model.next_basket(12347, at=AT, explain=True)._repr_html_()
    assert "1 rows left out (no customer)" in model._repr_html_()
    assert model.rejected["reason"].tolist() == ["no customer"]


def test_a_backtest_scores_every_method_on_the_same_orders(frame):
    def last_order(history, at, cutoff):
        assert history["placed_at"].max() < at >= cutoff
        return history.loc[history["order_number"] == history["order_number"].max(), "product_id"].astype(float)

    table = buyagain.backtest(frame, [CUTOFF, date(2025, 5, 1)], {"mine": last_order}, preset="fast", days=30)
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
    """The orders after the ten days that are scored are all changed. The command gives the same as the library."""
    changed = frame.assign(StockCode=frame["StockCode"].where(frame["InvoiceDate"] < "2025-04-25", 1))
    first, second = (buyagain.backtest(one, CUTOFF, preset="fast", days=10) for one in (frame, changed))
    pd.testing.assert_frame_equal(first, second)
    frame[frame["InvoiceDate"] < "2025-04-25"].to_csv(tmp_path / "orders.csv", index=False)
    processes.buyagain("import", "orders.csv", cwd=tmp_path)
    printed = processes.buyagain("evaluate", "--cutoff", CUTOFF, "--preset", "fast", "--json", cwd=tmp_path).stdout
    assert json.loads(printed)["scores"]["last order"]["f1"] == pytest.approx(
        first.set_index("method")["f1"]["last order"]
    )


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
        (lambda one: buyagain.fit(one, zone="UTC"), TypeError, "zone"),
        (lambda one: buyagain.fit(one[:30]), TooLittleDataError, "too little data"),
        (lambda one: buyagain.backtest(one, "2030-01-01"), TooLittleDataError, "run from 2025-01-05"),
        (lambda one: buyagain.backtest(one, "soon"), InputError, "cutoff must be an ISO"),
        (lambda one: buyagain.backtest(one, CUTOFF, {"buyagain": list}), InputError, "own methods"),
    ],
)
def test_a_mistake_is_named_in_the_librarys_words(frame, call, error, message):
    with pytest.raises(error, match=message):
        call(frame)


def test_one_customers_orders_do_not_count_as_independent():
    values = np.random.default_rng(0).random(50)
    once, repeated = Sample(values, np.arange(50)), Sample(values.repeat(100), np.arange(50).repeat(100))
    assert once.standard_error() == pytest.approx(values.std(ddof=1) / np.sqrt(50))
    assert repeated.standard_error() == pytest.approx(once.standard_error())
