"""What the control group gets, from the exports and from every route."""

import csv
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from buyagain.client import BasketRequest, Client
from buyagain.engine.basket.baselines import personal_top_n
from buyagain.engine.history import END_OF_TIME, unpack
from buyagain.inference.control import control_ranking
from buyagain.inference.policy import Policy
from buyagain.store.experiments import start_experiment, stop_experiment
from buyagain.store.opening import open_database
from buyagain_cli.main import app
from tests.support.due import END
from tests.support.experiments import add_experiment, ids_in, running
from tests.support.processes import Service, eventually
from tests.support.store import Store

CUSTOMERS = [f"c{number}" for number in range(14)]  # These all have orders.


@pytest.fixture
def store(dated_store):
    return dated_store


@pytest.fixture(scope="module")
def served(dated, tmp_path_factory, postgres, redis):
    """The dated shop on Postgres and Redis, where an alias takes another way to its history than a cached id."""
    folder = tmp_path_factory.mktemp("served")
    settings = {"database_url": postgres.new_database(), "redis_url": redis.url}
    with Store(settings["database_url"], folder) as store:
        store.restore(dated.path / "buyagain.db")
    with (
        open_database(settings["database_url"]) as database,
        Service(cwd=dated.path, **settings) as service,
        Client(service.url, retries=0) as client,
    ):
        yield SimpleNamespace(database=database, service=service, client=client)


def export(*options):
    arguments = ["export", "out.csv", "--at", END.isoformat(), *map(str, options)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def without_group(rows):
    return [{name: value for name, value in row.items() if name != "group"} for row in rows]


def answers(client, user_id):
    return {
        "next-basket": client.next_basket(user_id, at=END, explain=True, curve=True),
        "with new": client.next_basket(user_id, at=END, include_new=True, top=3),
        "batch": client.next_baskets([BasketRequest(user_id=user_id, at=END)], none=True)[0],
        "discover": client.discover(user_id, at=END),
        "cart": client.cart_next(user_id, ["oats"], at=END),
        "due": client.due(user_id, at=END),
    }


def product_ids(answer):
    return [item.product_id for item in answer.items]


def wait_for(client, has_group):
    eventually(lambda: bool(client.next_basket("c0").group) == has_group)


@pytest.mark.parametrize("options", [("--format", "csv"), ("--audience", "due"), ("--audience", "quiet")])
def test_an_export_leaves_out_those_who_get_nothing(store, options):
    options += ("--dry-run",) if "--audience" in options else ()
    before = export(*options)
    experiment = add_experiment(store.database)
    during = export(*options)
    assert 0 < len(during) < len(before)
    assert {row["group"] for row in during} == {"treatment"}
    assert without_group(during) == [row for row in before if experiment.group_of(row["user_id"]) == "treatment"]
    assert "group" not in before[0]


def test_no_pause_starts_for_those_who_were_held_back(store):
    everyone = {row["user_id"] for row in export("--audience", "quiet", "--dry-run")}
    with running(store.database) as experiment:
        export("--audience", "quiet")
    afterwards = {row["user_id"] for row in export("--audience", "quiet", "--at", (END + timedelta(1)).isoformat())}
    assert afterwards & everyone == set(ids_in(experiment, "control", everyone)) != set()


def test_an_export_can_give_the_most_bought_products(store):
    experiment = add_experiment(store.database, "most-bought")
    customer = ids_in(experiment, "control", [f"x{number}" for number in range(9)])[0]
    for number, items in enumerate(["figs salt", "figs salt", "figs", "figs rice", "salt"]):
        store.put(customer, str(number), (END - timedelta(50 - 10 * number)).isoformat(), items)
    basket = [row for row in export("--format", "csv") if row["user_id"] == customer]
    assert [(row["product_id"], row["probability"], row["group"]) for row in basket] == [
        ("figs", "0.8", "control"),
        ("salt", "0.6", "control"),
    ]
    (row,) = [row for row in export("--audience", "due") if row["user_id"] == customer]
    assert (row["products"], row["group"]) == ("Figs; Salt; Rice", "control")


def test_the_most_bought_products_are_those_of_the_baseline(dated):
    recommendable = dated.dataset.catalogue.recommendable
    policy = Policy.for_past_orders(recommendable)
    for history in dated.dataset.histories:
        expected = personal_top_n(unpack(history))
        ranking, size = control_ranking("most-bought", policy, history, END_OF_TIME)
        assert (ranking.keys.tolist(), size) == (expected.ranked.tolist(), expected.size)
        ranking, _ = control_ranking("most-bought", policy, history, END_OF_TIME, expected.ranked[[0, 0]])
        assert ranking.keys.tolist() == expected.ranked[1:].tolist()


def test_every_route_follows_a_start_and_a_stop_at_once(served):
    client = served.client
    before = {customer: answers(client, customer) for customer in CUSTOMERS[:2]}
    experiment = start_experiment(served.database, 0.5, "nothing", weeks=1)
    try:
        customers = served.database.customers("", 100)
        assert [basket.group for basket in client.next_baskets(customers)] == list(map(experiment.group_of, customers))
        held_back = ids_in(experiment, "control", customers)[0]
        treated = ids_in(experiment, "treatment", customers)[0]
        control, treatment = answers(client, held_back), answers(client, treated)
        assert {(answer.group, len(answer.items)) for answer in control.values()} == {("control", 0)}
        assert {answer.group for answer in treatment.values()} == {"treatment"}
        stranger = client.discover(ids_in(experiment, "control", map(str, range(40)))[0], at=END)
        assert (stranger.group, bool(stranger.items)) == (None, True)
        kaggle_file = client.kaggle_file([BasketRequest(user_id=held_back, order_id="1", at=END)])
    finally:
        stop_experiment(served.database)
    assert {customer: answers(client, customer) for customer in before} == before
    ungrouped = {route: answer.model_copy(update={"group": None}) for route, answer in treatment.items()}
    assert ungrouped == answers(client, treated)
    assert control["due"].status == client.due(held_back, at=END).status
    assert kaggle_file == client.kaggle_file([BasketRequest(user_id=held_back, order_id="1", at=END)])
    assert "group" not in served.service.http.get(f"/users/{held_back}/next-basket").json()


def test_the_most_bought_products_obey_the_request_and_follow_a_merge(served):
    client = served.client
    with running(served.database, "most-bought") as experiment:
        wait_for(client, has_group=True)
        ids = [f"x{number}" for number in range(20)]
        owner, alias = ids_in(experiment, "control", ids)[0], ids_in(experiment, "treatment", ids)[0]
        orders = ["post oats figs salt", "post oats figs salt", "post oats figs", "post oats brand-new"]
        for number, items in enumerate(orders):
            client.put_order(alias if number else owner, str(number), END - timedelta(40 - 9 * number), items.split())
        assert client.next_basket(alias).group == "treatment"
        client.merge_users(owner, alias)
        for user_id in (owner, owner, alias):  # The second read comes from the cache.
            found = answers(client, user_id)
            assert {answer.group for answer in found.values()} == {"control"}
            assert {route: product_ids(answer) for route, answer in found.items()} == {
                "next-basket": ["oats", "figs"],
                "with new": ["oats", "figs", "salt"],
                "batch": ["oats", "figs"],
                "discover": [],
                "cart": ["figs", "salt", "brand-new"],
                "due": ["oats", "figs", "salt", "brand-new"],
            }
        assert product_ids(client.next_basket(owner, exclude=["oats"], only=["oats", "salt"])) == ["salt"]
        client.erase_user(alias)
        assert client.next_basket(owner).group is None
    wait_for(client, has_group=False)


def test_live_accuracy_scores_the_model_and_not_the_empty_shelf(served):
    def total_f1():
        lines = served.service.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("buyagain_live_f1_sum"))

    client = served.client
    with running(served.database) as experiment:
        wait_for(client, has_group=True)
        customer, before = ids_in(experiment, "control", CUSTOMERS)[-1], total_f1()
        usual = product_ids(client.orders(customer)[0])
        client.put_order(customer, "latest", END + timedelta(1), usual)
        eventually(lambda: total_f1() > before)
    wait_for(client, has_group=False)


def test_sqlite_names_the_owner_of_an_alias(store):
    store.merge("c1", "c2")
    for read in (store.database.owned_histories, store.database.short_histories):
        owner, alias, unknown = read(["c1", "c2", "nobody"])
        assert alias == owner == ("c1", store.database.histories(["c1"])[0])
        assert unknown == ("nobody", b"")
