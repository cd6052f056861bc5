"""`experiment start`, `report` and `stop`, and what they count."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from buyagain import clock
from buyagain.engine.history import DAY
from buyagain.errors import InputError, NotFoundError
from buyagain.store import schema
from buyagain.store.database import Database
from buyagain.store.experiments import WEEK, Experiment, find_experiment, running_experiment, start_experiment
from buyagain_cli.main import app
from buyagain_training.experiments.outcomes import Period
from buyagain_training.experiments.results import measure_experiment
from buyagain_training.experiments.sales import read_sales
from tests.support.experiments import KEY, add_experiment, ids_in
from tests.support.store import Store, engine_time

HEADER = "customer,order,date,sku,qty,price"
START = datetime(2024, 6, 1, tzinfo=UTC)
STARTED_AT = engine_time(START.isoformat())[0]
PAST = Experiment(1, KEY, 0.5, "nothing", STARTED_AT, STARTED_AT + 4 * WEEK)
CUSTOMERS = [f"c{number}" for number in range(300)]


@pytest.fixture(autouse=True)
def _no_workers_to_wait_for(monkeypatch):
    monkeypatch.setattr(Database, "wait_for_workers", lambda *_, **__: None)


@pytest.fixture(scope="module")
def lifted_file(tmp_path_factory):
    """A shop of weekly orders, in which the treatment group paid a fifth more during `PAST`."""
    random, rows = np.random.default_rng(0), []
    for customer in CUSTOMERS:
        level = random.lognormal(3, 0.7)
        for day in np.arange(-56, 35, 7) + random.uniform(0, 7):
            lift = 1.2 if 0 <= day < 28 and PAST.group_of(customer) == "treatment" else 1
            price = level * lift * random.gamma(9, 1 / 9)
            if random.random() < 0.97:
                rows.append(f"{customer},o{len(rows)},{(START + timedelta(day)).isoformat()},tea,1,{price:.2f}")
    folder = tmp_path_factory.mktemp("lifted")
    with Store(f"sqlite:///{folder / 'buyagain.db'}", folder) as store:
        store.import_rows(*rows, header=HEADER)
    return folder / "buyagain.db"


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Store("sqlite:///buyagain.db", tmp_path) as store:
        yield store


@pytest.fixture
def lifted(lifted_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Store(f"sqlite:///{shutil.copy(lifted_file, tmp_path)}", tmp_path) as store:
        yield store


def run(*arguments):
    """Returns the output on one line."""
    result = CliRunner().invoke(app, ["experiment", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def as_json(*arguments):
    return json.loads(run(*arguments, "--json"))


def test_a_real_lift_gets_its_verdict(lifted):
    add_experiment(lifted.database, started_at=STARTED_AT)
    results = as_json("report")
    assert (results["verdict"], results["no_verdict_because"], results["split_is_even"]) == ("more", None, True)
    low, high = results["metrics"]["revenue"]["lift_interval"]
    assert 0.05 < low < 0.2 < high < 0.35
    low, high = results["metrics"]["orders"]["lift_interval"]
    assert low < 0 < high
    assert results["groups"]["control"]["customers"] == len(ids_in(PAST, "control", CUSTOMERS))
    assert "Verdict: the recommendations sell more than showing nothing." in run("report")
    assert "nobody is held back" in run("stop")
    assert as_json("report")["verdict"] == "more"


def test_each_obstacle_withholds_the_verdict(lifted):
    sales = read_sales(lifted.database)
    unfair = sales._replace(customer_ids=ids_in(PAST, "treatment", map(str, range(1_000)))[:200] + CUSTOMERS[200:])
    obstacles = {
        "running": (sales, PAST._replace(planned_end=clock.now() + DAY)),
        "stopped early": (sales, PAST._replace(stopped_at=PAST.planned_end - DAY)),
        "orders missing": (sales, PAST._replace(planned_end=STARTED_AT + 6 * WEEK)),
        "uneven split": (unfair, PAST),
        "too few customers": (sales, PAST._replace(share=0.05)),
    }
    for reason, arguments in obstacles.items():
        results = measure_experiment(*arguments)
        assert (results.verdict, results.no_verdict_because, results.metrics["revenue"].p_value) == (None, reason, None)


def test_no_effect_is_unclear_and_a_loss_is_named(lifted):
    sales = read_sales(lifted.database)
    earlier = PAST._replace(started_at=STARTED_AT - 4 * WEEK, planned_end=STARTED_AT)
    assert measure_experiment(sales, earlier).verdict == "unclear"
    is_control = np.isin(sales.customer_ids, ids_in(PAST, "control", CUSTOMERS))[sales.customers]
    sales.amounts["revenue"][is_control & (sales.times >= STARTED_AT)] *= 1.5
    assert measure_experiment(sales, PAST).verdict == "less"


def test_missing_weeks_are_pointed_out(lifted):
    add_experiment(lifted.database, started_at=STARTED_AT, weeks=8)
    assert "Import or send the orders up to now" in run("report")
    lifted.put("c1", "stray", "2024-09-01T10:00+00:00", "tea")
    assert "There is no order between 2024-07-05 and 2024-09-01" in run("report")


def test_start_gives_the_plan_and_stop_ends_it_without_a_verdict(lifted):
    with pytest.raises(NotFoundError, match="there has been no experiment"):
        run("report")
    plan = as_json("start", "--dry-run")
    lifts = [option["detectable_lift"] for option in plan["options"]]
    assert lifts[0] > lifts[1] == plan["chosen"]["detectable_lift"] > 0.05
    assert lifts[-1] is None  # The shop has too little past for twelve weeks.
    assert as_json("start", "--dry-run", "--share", "20%")["chosen"]["detectable_lift"] > lifts[1]
    assert plan["experiment"] is find_experiment(lifted.database) is None

    output = run("start", "--share", 0.25, "--control", "most-bought", "--weeks", 2)
    assert "The orders end on 2024-07-05" in output
    assert "holds back 25% of the customers, who get their most bought products" in output
    first = running_experiment(lifted.database)
    assert first.planned_end - first.started_at == 2 * WEEK
    with pytest.raises(InputError, match="experiment 1 is running"):
        run("start")
    assert "No verdict yet: it runs until" in run("report")
    assert "Stopped experiment 1" in run("stop")

    assert as_json("start", "--share", "25%")["experiment"]["number"] == 2
    assert "No verdict: it was stopped before its planned end" in run("report", 1)
    second = running_experiment(lifted.database)
    in_both = ids_in(second, "control", ids_in(first, "control", map(str, range(16_000))))
    assert len(in_both) == pytest.approx(1_000, rel=0.2)


@pytest.mark.parametrize("share", ["0", "1", "50", "100%", "nan", "half", ""])
def test_a_share_that_leaves_no_two_groups_is_refused(share):
    with pytest.raises(InputError, match="--share must be from 1% to 99%"):
        run("start", "--share", share)


def test_a_small_shop_is_told_so(lifted):
    assert "too small for the experiment as planned" in run("start", "--dry-run", "--share", "2%")
    with lifted.database.exclusive_transaction() as connection:
        connection.execute(schema.orders.delete().where(schema.orders.c.customer_id > "c13"))
    assert "This shop is too small for an experiment." in run("start", "--dry-run")


def test_what_counts_for_whom(empty):
    empty.import_rows(
        "old,1,2024-05-01T10:00Z,tea,2,3",
        "old,2,2024-06-02T10:00Z,tea,3,3",
        "old,2,2024-06-02T10:00Z,jam,1,5",
        "old,2,2024-06-02T10:00Z,postage,1,100",
        "old,r2,2024-06-03T10:00Z,tea,-1,3",
        "old,3,2024-06-04T10:00Z,postage,1,100",
        "old,4,2024-06-29T10:00Z,tea,1,3",
        "idle,5,2023-01-01T10:00Z,tea,1,3",
        "new,6,2024-06-05T10:00Z,jam,9,5",
        "late,7,2024-07-05T10:00Z,jam,1,5",
        "alias,8,2024-06-06T10:00Z,tea,1,3",
        "erased,9,2024-05-06T10:00Z,tea,1,3",
        header=HEADER,
    )
    empty.writer.put_products([{"id": "figs", "price": 7.0}])
    empty.put("new", "10", "2024-06-10T10:00+00:00", "jam*2 figs salt")  # These lines have no prices of their own.
    empty.merge("old", "alias")
    empty.erase("erased")
    sales = read_sales(empty.database)
    period = Period(sales, PAST.started_at, PAST.planned_end)
    assert [sales.customer_ids[member] for member in period.members] == ["idle", "new", "old"]
    assert period.is_newcomer.tolist() == [False, True, False]
    assert period.totals("revenue").tolist() == [0, 2 * 5 + 7, 2 * 3 + 5 + 3]
    assert period.totals("orders").tolist() == [0, 1, 2]
    assert period.totals("reordered_lines").tolist() == [0, 1, 2]


def test_without_prices_orders_decide_and_without_dates_only_the_apis_count(empty):
    empty.import_rows("a,1,tea", "a,2,tea", "b,1,jam", header="customer,order_number,sku")
    output = run("start")
    assert "too few weeks of dated orders" in output
    assert "only orders that are sent to the API will count" in output
    empty.put("a", "new", datetime.now(UTC).isoformat(), "tea")
    sales = read_sales(empty.database)
    assert list(sales.amounts) == ["orders", "reordered_lines"]
    period = Period(sales, 0, clock.latest_possible())
    assert (period.totals("reordered_lines").tolist(), period.is_newcomer.any()) == ([1, 0], False)
    assert "the number of orders decides" in run("report")


def test_groups_survive_an_undo_and_a_restore_into_another_database(empty, database_url, tmp_path):
    empty.import_rows("a,1,2024-05-01,tea")
    empty.import_rows("b,2,2024-05-02,tea")
    experiment = start_experiment(empty.database, 0.3, "nothing", weeks=1)
    empty.undo()
    with Store(database_url, tmp_path) as other:
        other.restore(empty.backup())
        assert running_experiment(other.database) == experiment
