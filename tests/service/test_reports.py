"""The routes behind the console: the audiences, the experiment, the shop's activity, replays and product search."""

import asyncio
import csv
import json
from datetime import timedelta

import pytest

from buyagain.client import Client
from buyagain.errors import InputError, NotFoundError, UnavailableError
from buyagain.store.schema import reminders
from buyagain_service.handlers import audiences, jobs
from tests.support import experiments
from tests.support.due import END, READ_KEY, serving
from tests.support.processes import buyagain, eventually


@pytest.fixture(scope="module")
def shop(dated, tmp_path_factory):
    with serving(dated, tmp_path_factory.mktemp("reports")) as running:
        # These make the shop longer than one chunk of a pass, and are too new for either list.
        for number in range(audiences._CHUNK_SIZE // 2):
            running.client.put_order(f"c0-{number}", "1", END - timedelta(1), ["tea"])
        yield running


@pytest.mark.parametrize("audience", ["due", "quiet"])
def test_a_preview_is_the_start_of_the_export_and_starts_no_pause(shop, audience):
    options = "--audience", audience, "--at", END.isoformat(), "--within", 14, "--dry-run"
    assert buyagain("export", "list.csv", *options, cwd=shop.path).returncode == 0
    rows = list(csv.DictReader((shop.path / "list.csv").read_text().splitlines()))
    preview = shop.client.audience(audience, at=END, within=14, customers=10)
    assert preview.total == len(rows) > 10
    shown = [(one.user_id, one.status, one.items[0].product_id, one.items[0].reason) for one in preview.users]
    assert shown == [(row["user_id"], row["status"], row["product_1_id"], row["product_1_reason"]) for row in rows[:10]]
    with shop.database.transaction() as connection:
        assert connection.execute(reminders.select()).all() == []


def test_whoever_orders_or_is_erased_leaves_a_list_at_once(shop):
    before = shop.client.audience("due", at=END, customers=5)
    ordering, erased, *others = (member.user_id for member in before.users)
    shop.client.put_order(ordering, "again", END - timedelta(hours=1), ["tea"])
    shop.client.erase_user(erased)
    after = shop.client.audience("due", at=END, customers=3)
    assert (after.total, [member.user_id for member in after.users]) == (before.total - 2, others)


def test_an_experiment_holds_its_control_group_off_the_lists_but_not_out_of_a_replay(shop):
    with experiments.running(shop.database) as experiment:
        held_back = experiments.ids_in(experiment, "control", [f"c{number}" for number in range(50, 60)])[0]
        eventually(lambda: shop.client.next_basket(held_back).group)
        assert {member.group for member in shop.client.audience("due", at=END).users} == {"treatment"}
        assert not shop.client.next_basket(held_back, at=END).items
        assert shop.client.next_basket(held_back, at=END, replay=True).items


def test_the_experiments_report_is_the_commands(shop):
    with pytest.raises(NotFoundError, match="no experiment"):
        shop.client.experiment()
    with shop.finished_experiment():
        printed = buyagain("experiment", "report", "--json", cwd=shop.path).stdout
        report = shop.client.experiment()
    assert report.model_dump(mode="json") == json.loads(printed)
    assert report.conclusion.startswith("Verdict: no clear difference")


def test_they_need_a_read_key_and_real_dates(shop, service):
    paths = "/audiences/due", "/audiences/quiet", "/experiment", "/activity"
    assert {shop.service.http.get(path).status_code for path in paths} == {401}
    with Client(shop.service.url, READ_KEY) as reader:
        assert reader.audience("quiet").total == 0  # Everyone has been away for over a year by now.
        assert reader.activity().has_dates
    with Client(service.url) as undated:
        assert not undated.activity().has_dates
        with pytest.raises(InputError, match="no real dates"):
            undated.audience("due")


def test_held_back_products_are_counted_and_listed_by_reason(shop):
    shop.client.put_products(
        [{"product_id": "soap", "available": False}, {"product_id": "salt", "recommendable": False}]
    )
    expected = {"silent": [], "unavailable": ["soap"], "not goods": ["post"], "not recommendable": ["salt"]}
    assert shop.client.activity().held_back == {reason: len(ids) for reason, ids in expected.items()}
    for reason, ids in expected.items():
        assert [product.product_id for product in shop.client.find_products(held_back=reason)] == ids


def test_a_search_matches_the_starts_of_words_and_says_if_there_is_more(shop):
    names = ["Toilet tissue", "Olive OILS 500ml", "Crème fraîche", "Smørrebrød", "伊利纯牛奶", "Milk 1.5% (a+b)"]
    shop.client.put_products({"product_id": f"p{number}", "name": name} for number, name in enumerate(names))
    searches = {"oil": [1], "ml oli": [1], "00": [], "CREME fraî": [2], "smorre": [3], "牛奶": [4], "(a+ 1.5%": [5]}
    for search, numbers in searches.items():
        assert [product.name for product in shop.client.find_products(search)] == [names[one] for one in numbers]

    def page(offset):
        query = {"only": "p0,p1,p2,p3", "limit": 2, "offset": offset}
        answer = shop.service.http.get("/products", params=query, headers={"X-API-Key": READ_KEY}).json()
        return [product["product_id"] for product in answer["items"]], answer["next_offset"]

    assert [page(0), page(2), page(4)] == [(["p0", "p1"], 2), (["p2", "p3"], None), ([], None)]


def test_a_long_job_outlasts_its_requests_and_runs_alone(monkeypatch):
    monkeypatch.setattr(jobs, "_WAIT_SECONDS", 0.01)
    started = []

    async def play():
        runner, may_end = jobs.Jobs(), asyncio.Event()

        async def slow():
            started.append("slow")
            await may_end.wait()
            return 42

        async def failing():
            started.append("failing")
            raise UnavailableError

        async def wait_for(key, work):
            while (result := await runner.result(key, work)) is None:
                pass
            return result

        assert [await runner.result(*job) for job in (("a", slow), ("a", slow), ("b", failing))] == [None] * 3
        may_end.set()
        assert await wait_for("a", slow) == 42
        assert started == ["slow"]  # Nobody is waiting for the other any more.
        with pytest.raises(UnavailableError):
            await wait_for("b", failing)

    asyncio.run(play())
