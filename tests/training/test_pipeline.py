"""Training from end to end: that nothing leaks, and that what is trained and scored is what is served."""

import json
import shutil
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from buyagain.bundle import neighbours
from buyagain.bundle.contents import SUGGESTION_FORESTS, forest_file, held_out_file
from buyagain.bundle.registry import ModelRegistry
from buyagain.clock import to_datetime
from buyagain.engine.history import unpack
from buyagain.engine.reorder import model
from buyagain.engine.reorder.features import candidate_features
from buyagain.errors import BundleError, TooLittleDataError
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import PredictionRequest, Predictor
from buyagain.schemas import BasketOptions
from buyagain.store.opening import open_database
from buyagain_training import pipeline
from buyagain_training.data.candidates import query_for
from buyagain_training.data.loading import read_dataset
from buyagain_training.data.splits import choose_split, select_test_window, training_windows
from buyagain_training.evaluation.scoring import MODEL, evaluate_bundle
from buyagain_training.item_features.tables import find_relations, tables_of
from buyagain_training.presets import DEFAULT, FAST
from tests.support import shop
from tests.support.processes import buyagain
from tests.support.store import import_folder

both_splits = pytest.mark.parametrize("dated", [False, True], ids=["by customer", "by time"])


def test_served_features_equal_training_features(trained, folder, database_url, tmp_path, monkeypatch):
    """Serving reads another database, in which every product has another key."""
    reordered = shutil.copytree(folder, tmp_path / "reordered")
    header, *rows = (folder / "products.csv").read_bytes().splitlines(keepends=True)
    (reordered / "products.csv").write_bytes(b"".join([header, *rows[::-1]]))
    import_folder(reordered, database_url)
    bundle = ModelRegistry(trained.path / "models").load_active()
    with open_database(trained.url) as database:
        dataset = read_dataset(database)
    targets = training_windows(dataset, choose_split(dataset), DEFAULT.max_rows)[1].targets[:50]
    tables = tables_of(dataset, dataset.all_orders, find_relations(dataset, dataset.all_orders), DEFAULT.columns)

    served = []

    def recording_features(*query):
        served.append(candidate_features(*query))
        return served[-1]

    monkeypatch.setattr(model, "candidate_features", recording_features)
    with open_database(database_url) as database:
        predictor = Predictor(bundle, Catalogue(database.products()), ZoneInfo("UTC"))
        for target in targets:
            user, at = dataset.ids[dataset.customers[target]], to_datetime(int(dataset.orders.times[target]))
            (history,) = database.histories([user])
            # An import anchors its made-up times to the clock, so the two imports may give a customer different ones.
            if history[:8] == dataset.histories[dataset.customers[target]][:8]:
                predictor.next_basket(PredictionRequest(user, at), history, BasketOptions())
                np.testing.assert_array_equal(served[-1][1], candidate_features(*query_for(dataset, target, tables))[1])
    assert len(served) > 40
    assert predictor.catalogue.keys != dataset.catalogue.keys


def window_rows(dataset, windows, window):
    tables = tables_of(dataset, window.known, find_relations(dataset, windows[-1].known))
    return np.vstack([candidate_features(*query_for(dataset, target, tables))[1] for target in window.targets])


@both_splits
@pytest.mark.parametrize("depth", [0, 2])
def test_changing_orders_from_the_target_on_changes_no_row(orders, dated, depth):
    dataset = shop.dataset_of(orders, dated)
    windows = training_windows(dataset, choose_split(dataset), DEFAULT.max_rows)
    window = windows[depth]
    # Only each customer's first target is checked, since their later ones rightly have it in their history.
    customers, first_indices = np.unique(dataset.customers[window.targets], return_index=True)
    window = window._replace(targets=window.targets[first_indices])
    first_targets = np.full(len(dataset.ids), len(orders))
    first_targets[customers] = window.targets
    from_target_on = np.arange(len(orders)) >= first_targets[dataset.customers]
    changed = [
        order._replace(products=[1, 2, 3]) if late else order
        for order, late in zip(orders, from_target_on, strict=True)
    ]
    before = window_rows(dataset, windows, window)
    after = window_rows(shop.dataset_of(changed, dated), windows, window)
    np.testing.assert_array_equal(before, after)
    assert changed != orders


@both_splits
def test_the_test_orders_do_not_shape_the_forests_that_they_score(orders, dated, tmp_path):
    dataset = shop.dataset_of(orders, dated)
    targets = set(select_test_window(dataset, choose_split(dataset)).targets.tolist())
    changed = [order._replace(products=[1, 2]) if i in targets else order for i, order in enumerate(orders)]
    first = pipeline.train(shop.dataset_of(orders, dated), ModelRegistry(tmp_path / "first"), FAST).bundle
    second = pipeline.train(shop.dataset_of(changed, dated), ModelRegistry(tmp_path / "second"), FAST).bundle
    assert {"reorder", "none", "discovery", "cart"} <= set(first.manifest.features)
    for name in first.manifest.features:
        scored = held_out_file(name) if dated and name not in SUGGESTION_FORESTS else forest_file(name)
        assert first.files[scored] == second.files[scored]
    # With real dates, the forest that is served goes on to learn from them.
    assert (first.forest_text("reorder") != second.forest_text("reorder")) == dated
    assert (first.items.features.statistics != second.items.features.statistics).any()
    assert evaluate_bundle(dataset, ModelRegistry(tmp_path / "first").load_active()).scores == first.manifest.scores


@both_splits
def test_no_table_sees_a_target(orders, dated):
    dataset = shop.dataset_of(orders, dated)
    split, times = choose_split(dataset), dataset.orders.times
    test, windows = select_test_window(dataset, split), training_windows(dataset, split, DEFAULT.max_rows)
    train_targets = np.concatenate([window.targets for window in windows])
    for window in (test, *windows):
        assert len(window.targets)
        assert not window.known[window.targets].any()
        assert not (windows[-1].known & ~window.known).any()
        assert not dated or times[window.known].max() < times[window.targets].min()
    if dated:
        assert times[train_targets].max() < times[test.targets].min()
    else:
        assert not set(dataset.customers[train_targets]) & set(dataset.customers[test.targets])


def test_the_model_beats_the_baselines_and_evaluate_repeats_it(trained):
    report = json.loads(buyagain("evaluate", "--json", cwd=trained.path).stdout)
    scores = report["scores"]
    assert scores == ModelRegistry(trained.path / "models").load_active().manifest.scores
    assert report["same_data_as_training"]
    for method in (MODEL, "last order", "personal top-N"):
        row = next(line for line in trained.output.splitlines() if line.startswith(method))
        assert row.split()[-2:] == [f"{scores[method][metric]:.4f}" for metric in ("f1", "kaggle_f1")]
    for baseline in ("last order", "personal top-N"):
        assert scores[MODEL]["f1"] > scores[baseline]["f1"]


def test_the_last_order_baseline_matches_a_plain_computation(orders, trained):
    with open_database(trained.url) as database:
        dataset = read_dataset(database)
    f1s = []
    for target in select_test_window(dataset, choose_split(dataset)).targets:
        customer = dataset.customers[target]
        history = [set(order.products) for order in orders if str(order.user_id) == dataset.ids[customer]]
        *past, last = history[: target - dataset.first_orders[customer] + 1]
        truth = last & set().union(*past) or {None}
        f1s.append(2 * len(truth & past[-1]) / (len(truth) + len(past[-1])))
    scores = ModelRegistry(trained.path / "models").load_active().manifest.scores
    assert scores["last order"]["kaggle_f1"] == pytest.approx(np.mean(f1s))


def test_probabilities_are_calibrated_although_rows_are_sampled(tmp_path):
    orders = shop.simulate(800, seed=1)
    pipeline.train(shop.dataset_of(orders[: len(orders) // 2], False), ModelRegistry(tmp_path), FAST)
    bundle, others = ModelRegistry(tmp_path).load_active(), shop.dataset_of(orders[len(orders) // 2 :], False)
    predictor, expected, actual = Predictor(bundle, others.catalogue, ZoneInfo("UTC")), 0, 0
    for customer, last in enumerate(others.first_orders[1:] - 1):
        ranking = predictor.rank(others.histories[customer], int(others.orders.times[last]), 0)
        expected += ranking.probabilities.sum()
        actual += np.isin(ranking.keys, others.products_of(last)).sum()
    assert expected == pytest.approx(actual, rel=0.08)


def test_orders_of_one_product_train_without_vectors(orders, tmp_path):
    dataset = shop.dataset_of([order._replace(products=order.products[:1]) for order in orders], True)
    pipeline.train(dataset, ModelRegistry(tmp_path), FAST)
    assert ModelRegistry(tmp_path).load_active().items.neighbours.nearest(1, 5) == []


def test_a_shop_without_reorders_is_told_so(orders, tmp_path):
    dataset = shop.dataset_of([order._replace(products=[order.number]) for order in orders], False)
    with pytest.raises(TooLittleDataError, match="bought again"):
        pipeline.train(dataset, ModelRegistry(tmp_path), FAST)
    assert not list(tmp_path.iterdir())


def test_an_annoy_that_misses_neighbours_is_caught(trained, monkeypatch):
    registry = ModelRegistry(trained.path / "models")
    assert registry.load_active().items.neighbours.recall(100) >= 0.9

    class OneNeighbour(neighbours.AnnoyIndex):
        def get_nns_by_item(self, item, count, *rest, **options):
            return super().get_nns_by_item(item, 1, *rest, **options)

    monkeypatch.setattr(neighbours, "AnnoyIndex", OneNeighbour)
    with pytest.raises(BundleError, match="ANNOY_COMPILER_ARGS"):
        registry.load_active()


def test_evaluation_scores_what_is_served(orders, tmp_path):
    """Every order holds a bag, which the shop then marks as not recommendable."""
    dataset = shop.dataset_of([order._replace(products=list({*order.products, 1})) for order in orders[:900]], True)
    bundle, with_bag, *_ = pipeline.train(dataset, ModelRegistry(tmp_path), FAST)
    dataset.catalogue.update([(1, dataset.catalogue.products[1]._replace(recommendable=False))])
    bundle.model = bundle.held_out_model()
    predictor, served = Predictor(bundle, dataset.catalogue, None), []
    test = select_test_window(dataset, bundle.manifest.split)
    predictor.tables = tables_of(dataset, test.known, find_relations(dataset, test.known))
    for order in test.targets:
        history, at, *_ = query_for(dataset, order, predictor.tables)
        items = predictor.next_basket(PredictionRequest("a", to_datetime(at)), history, BasketOptions())["items"]
        basket = {int(item["product_id"]) for item in items}
        if reordered := set(dataset.products_of(order)) & set(unpack(history, at).products) - {1}:
            served.append(2 * len(basket & reordered) / (len(basket) + len(reordered)))
    scores = evaluate_bundle(dataset, bundle).scores
    assert scores["buyagain"]["f1"] == pytest.approx(np.mean(served))
    assert all(scores[name]["f1"] < with_bag.scores[name]["f1"] for name in ("buyagain", "last order"))
