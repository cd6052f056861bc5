"""`GET /users/{id}/due`, and the model behind it."""

import shutil
from datetime import timedelta

import pytest

import buyagain
from buyagain.bundle.contents import Bundle
from buyagain.bundle.due import DUE_FILE
from buyagain.client import Client
from buyagain.errors import InputError
from buyagain.inference.due import due_model_of
from buyagain_training.evaluation.due import MODEL, POISSON_GAMMA, SIMPLE, USUAL_GAP, score_bundle
from tests.support.due import END, NAMED
from tests.support.processes import Service

DUE = "due@shop.example"


@pytest.fixture(scope="module")
def client(dated, tmp_path_factory):
    work = shutil.copytree(dated.path, tmp_path_factory.mktemp("due") / "work")
    with Service(cwd=work) as service, Client(service.url) as connected:
        yield connected


def ids(answer):
    return [item.product_id for item in answer.items]


def test_a_regular_customer_is_due_for_their_usual_products(client):
    answer = client.due(DUE, at=END)
    assert (answer.status, answer.days_since_last, answer.usual_gap_days, answer.within) == ("due", 12, 14, 7)
    assert answer.order_probability > 0.6
    assert answer.next_order.earliest <= (END + timedelta(2)).date() <= answer.next_order.latest
    assert answer.next_order.earliest <= answer.next_order.date <= answer.next_order.latest
    tea, jam = answer.items  # Postage is in every order, and is not offered.
    assert (tea.product_id, tea.quantity, jam.product_id, jam.quantity) == ("tea", 3, "jam", 1)
    assert tea.reason == "in 10 of the last 10 orders, about every 14 days, last 12 days ago"
    assert jam.reason == "in 5 of the last 10 orders, about every 28 days, last 26 days ago"


def test_the_status_follows_the_customers_own_rhythm(client):
    statuses = {name.partition("@")[0]: client.due(name, at=END).status for name in NAMED}
    quiet = dict.fromkeys(["big", "small", "gone"], "quiet")
    assert statuses == {"due": "due", "fresh": "on track", "late": "late", "new": "new"} | quiet
    assert client.due("fresh@shop.example", at=END).order_probability < 0.2
    assert client.due("fresh@shop.example", at=END, within=30).status == "due"


@pytest.mark.parametrize("days_later", [-100, 0, 40, 3650])
def test_probabilities_grow_with_the_window_and_an_order_is_likelier_than_any_product(client, days_later):
    for customer in (DUE, "big@shop.example", "gone@shop.example", "c1"):
        earlier = {}
        for within in (1, 2, 6, 7, 8, 14, 29, 30, 61, 179, 180):
            answer = client.due(customer, at=END + timedelta(days_later), within=within)
            found = {item.product_id: item.probability for item in answer.items} | {"": answer.order_probability}
            assert all(earlier.get(name, 0) <= found[name] <= answer.order_probability < 1 for name in found)
            earlier = found
        assert (answer.next_order is None) == (answer.order_probability < 0.5)
        if days_later == 3650:
            assert answer.status == "quiet"
            assert answer.order_probability < 0.1


def test_a_customer_without_goods_in_their_history_is_new(client):
    for answer in (client.due("nobody"), client.due(DUE, at=END - timedelta(1000))):
        assert (answer.status, answer.order_probability, answer.next_order, answer.items) == ("new", 0, None, [])


def test_an_order_with_nothing_to_offer_is_still_an_order(client):
    for weeks in range(1, 9):
        client.put_order("only postage", str(weeks), END - timedelta(7 * weeks - 1), ["post"])
    answer = client.due("only postage", at=END)
    assert (answer.status, answer.days_since_last, answer.items) == ("due", 6, [])
    assert answer.order_probability > 0.5


def test_a_new_order_counts_at_once(client):
    for weeks in range(1, 9):
        client.put_order("walker", str(weeks), END - timedelta(21 * weeks - 2), ["tea", "never seen"])
    before = client.due("walker", at=END)
    client.put_order("walker", "0", END - timedelta(hours=1), ["tea"])
    after = client.due("walker", at=END)
    assert (before.status, after.status, set(ids(after))) == ("due", "on track", {"tea", "never seen"})
    assert after.order_probability < before.order_probability / 2


def test_the_items_go_through_the_serving_policy(client):
    everything = client.due(DUE, at=END)
    for options in ({"category": "Pantry"}, {"only": ["jam", "post"]}, {"exclude": ["tea"]}):
        answer = client.due(DUE, at=END, **options)
        assert (answer.items, answer.order_probability) == (everything.items[1:], everything.order_probability)
    assert ids(client.due(DUE, at=END, limit=1)) == ["tea"]

    client.put_order("solo", "1", END - timedelta(9), ["kelp", "lime"])
    client.put_product("kelp", available=False)
    client.put_product("lime", price=1.5, url="/lime", image_url="/lime.jpg")
    (lime,) = client.due("solo", at=END).items
    assert (lime.product_id, lime.price, lime.url, lime.image_url) == ("lime", 1.5, "/lime", "/lime.jpg")


@pytest.mark.parametrize("within", [0, 181, 1.5, "soon"])
def test_a_wrong_window_is_refused(client, within):
    with pytest.raises(InputError, match="within"):
        client.due(DUE, within=within)


def test_the_library_answers_as_the_service_does(client, dated):
    model = buyagain.load(dated.path / "models", dated.path / "orders.csv")
    assert model.due(DUE, at=END, within=10, limit=1) == client.due(DUE, at=END, within=10, limit=1)
    assert list(model.audience("quiet", at=END, customers=1)["days_since_last"]) == [60]


def test_it_says_why_a_model_cannot_answer(service, dated):
    with Client(service.url) as undated, pytest.raises(InputError, match="no real dates"):
        undated.due("1")
    files = {name: content for name, content in dated.bundle.files.items() if name != DUE_FILE}
    with pytest.raises(InputError, match="buyagain train"):
        due_model_of(Bundle(dated.bundle.manifest, dated.bundle.items, files))


def test_the_forest_learns_a_rhythm_that_the_other_methods_miss(dated):
    week = dated.scores["orders"][0]["methods"]
    assert week[MODEL]["log_loss"] < week[SIMPLE]["log_loss"] < 0.9 * week[POISSON_GAMMA]["log_loss"]
    assert week[MODEL]["auc"] > week[USUAL_GAP]["auc"] > 0.5
    assert 0.7 < dated.scores["next_order"]["coverage"] < 0.95
    precision = dated.scores["reminders"]["precision"]
    assert precision[MODEL] > 1.1 * precision[POISSON_GAMMA]


def test_evaluate_scores_the_fit_that_has_not_seen_the_test_orders(dated):
    assert score_bundle(dated.dataset, dated.bundle) == dated.scores
