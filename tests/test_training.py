import json
import shutil
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from buyagain.bundle import neighbours
from buyagain.bundle.shelf import Shelf
from buyagain.catalogue import Catalogue
from buyagain.clock import to_datetime
from buyagain.engine import model
from buyagain.engine.features import candidate_features
from buyagain.errors import BundleError, TooLittleDataError
from buyagain.predictor import Predictor, Question
from buyagain.schemas import BasketOptions
from buyagain.store.opening import open_database
from buyagain_training import trainer
from buyagain_training.cuts import choose_split, held_out, training_layers
from buyagain_training.evaluation import MODEL, evaluate_bundle
from buyagain_training.presets import DEFAULT, FAST
from buyagain_training.sales import Sales
from buyagain_training.sheets import moment_of
from buyagain_training.tables import find_relations, tables_of
from tests import shop
from tests.conftest import import_folder
from tests.processes import buyagain

both_splits = pytest.mark.parametrize("dated", [False, True], ids=["by customer", "by time"])


def test_served_features_equal_training_features(trained, folder, database_url, tmp_path, monkeypatch):
    """Served from another database, in which every product has another key."""
    reordered = shutil.copytree(folder, tmp_path / "reordered")
    header, *rows = (folder / "products.csv").read_bytes().splitlines(keepends=True)
    (reordered / "products.csv").write_bytes(b"".join([header, *rows[::-1]]))
    import_folder(reordered, database_url)
    bundle = Shelf(trained.path / "models").load_active()
    with open_database(trained.url) as database:
        sales, ids = Sales.read(database), [one for one, _ in database.all_histories()]
    cuts = training_layers(sales, choose_split(sales), DEFAULT.most_rows)[1].cuts[:50]
    everything = np.ones(len(sales.customers), bool)
    tables = tables_of(sales, everything, find_relations(sales, everything), DEFAULT.columns)

    served = []
    monkeypatch.setattr(
        model, "candidate_features", lambda *given: served.append(candidate_features(*given)) or served[-1]
    )
    with open_database(database_url) as database:
        predictor = Predictor(bundle, Catalogue(database.products()), ZoneInfo("UTC"))
        for cut in cuts:
            user, at = ids[sales.customers[cut]], to_datetime(int(sales.orders.times[cut]))
            (history,) = database.histories([user])
            if history[:8] == sales.histories[sales.customers[cut]][:8]:  # the hour may have turned between imports
                predictor.next_basket(Question(user, at), history, BasketOptions())
                np.testing.assert_array_equal(served[-1][1], candidate_features(*moment_of(sales, cut, tables))[1])
    assert len(served) > 40
    assert predictor.catalogue.keys != sales.catalogue.keys


def layer_rows(sales, layers, layer):
    tables = tables_of(sales, layer.known, find_relations(sales, layers[-1].known))
    return np.vstack([candidate_features(*moment_of(sales, cut, tables))[1] for cut in layer.cuts])


@both_splits
@pytest.mark.parametrize("depth", [0, 2])
def test_changing_orders_from_the_cut_on_changes_no_row(orders, dated, depth):
    sales = shop.sales_of(orders, dated)
    layers = training_layers(sales, choose_split(sales), DEFAULT.most_rows)
    layer = layers[depth]
    # Each customer's first cut: later ones rightly see it in their history.
    layer = layer._replace(cuts=layer.cuts[np.unique(sales.customers[layer.cuts], return_index=True)[1]])
    cut_of = dict(zip(sales.customers[layer.cuts].tolist(), layer.cuts.tolist(), strict=True))
    from_cut = [i >= cut_of.get(customer, len(orders)) for i, customer in enumerate(sales.customers.tolist())]
    changed = [o._replace(products=[1, 2, 3]) if later else o for o, later in zip(orders, from_cut, strict=True)]
    before, after = (layer_rows(shop.sales_of(some, dated), layers, layer) for some in (orders, changed))
    np.testing.assert_array_equal(before, after)
    assert changed != orders


@both_splits
def test_the_held_out_orders_do_not_shape_the_forests(orders, dated, tmp_path):
    sales = shop.sales_of(orders, dated)
    cuts = set(held_out(sales, choose_split(sales)).cuts.tolist())
    changed = [order._replace(products=[1, 2]) if i in cuts else order for i, order in enumerate(orders)]
    first, second = (
        trainer.train(shop.sales_of(some, dated), Shelf(tmp_path / name), FAST).manifest
        for name, some in (("first", orders), ("second", changed))
    )
    assert {"reorder", "none", "discovery", "cart"} <= set(first.features)
    for name in first.features:
        assert first.checksums[f"{name}.txt"] == second.checksums[f"{name}.txt"]
    assert first.checksums["statistics.npy"] != second.checksums["statistics.npy"]
    assert evaluate_bundle(sales, Shelf(tmp_path / "first").load_active()).scores == first.scores


@both_splits
def test_no_table_sees_a_cut(orders, dated):
    sales = shop.sales_of(orders, dated)
    split, times = choose_split(sales), sales.orders.times
    unseen, layers = held_out(sales, split), training_layers(sales, split, DEFAULT.most_rows)
    fitted = np.concatenate([layer.cuts for layer in layers])
    for layer in (unseen, *layers):
        assert len(layer.cuts)
        assert not layer.known[layer.cuts].any()
        assert not (layers[-1].known & ~layer.known).any()
        assert not dated or times[layer.known].max() < times[layer.cuts].min()
    if dated:
        assert times[fitted].max() < times[unseen.cuts].min()
    else:
        assert not set(sales.customers[fitted]) & set(sales.customers[unseen.cuts])


def test_the_model_beats_the_rules_and_evaluate_repeats_it(trained):
    report = json.loads(buyagain("evaluate", "--json", cwd=trained.path).stdout)
    scores = report["scores"]
    assert scores == Shelf(trained.path / "models").load_active().manifest.scores
    assert report["same_data_as_training"]
    for method in (MODEL, "last order", "personal top-N"):
        row = next(line for line in trained.output.splitlines() if line.startswith(method))
        assert row.split()[-2:] == [f"{scores[method][measure]:.4f}" for measure in ("f1", "kaggle_f1")]
    for rule in ("last order", "personal top-N"):
        assert scores[MODEL]["f1"] > scores[rule]["f1"]


def test_the_last_order_rule_by_hand(orders, trained):
    with open_database(trained.url) as database:
        sales, ids = Sales.read(database), [one for one, _ in database.all_histories()]
    values = []
    for cut in held_out(sales, choose_split(sales)).cuts:
        customer = sales.customers[cut]
        theirs = [set(order.products) for order in orders if str(order.user_id) == ids[customer]]
        *past, last = theirs[: cut - sales.first_orders[customer] + 1]
        truth = last & set().union(*past) or {None}
        values.append(2 * len(truth & past[-1]) / (len(truth) + len(past[-1])))
    scores = Shelf(trained.path / "models").load_active().manifest.scores
    assert scores["last order"]["kaggle_f1"] == pytest.approx(np.mean(values))


def test_probabilities_are_calibrated_although_rows_are_sampled(tmp_path):
    orders = shop.simulate(800, seed=1)
    trainer.train(shop.sales_of(orders[: len(orders) // 2], False), Shelf(tmp_path), FAST)
    bundle, others = Shelf(tmp_path).load_active(), shop.sales_of(orders[len(orders) // 2 :], False)
    predictor, expected, actual = Predictor(bundle, others.catalogue, ZoneInfo("UTC")), 0, 0
    for customer, last in enumerate(others.first_orders[1:] - 1):
        ranking = predictor.rank(others.histories[customer], int(others.orders.times[last]), 0)
        expected += ranking.chances.sum()
        actual += np.isin(ranking.keys, others.products_of(last)).sum()
    assert expected == pytest.approx(actual, rel=0.08)


def test_orders_of_one_product_train_without_vectors(orders, tmp_path):
    trainer.train(shop.sales_of([o._replace(products=o.products[:1]) for o in orders], True), Shelf(tmp_path), FAST)
    assert Shelf(tmp_path).load_active().neighbours.nearest(1, 5) == []


def test_a_shop_without_reorders_is_told_so(orders, tmp_path):
    sales = shop.sales_of([order._replace(products=[order.number]) for order in orders], False)
    with pytest.raises(TooLittleDataError, match="bought again"):
        trainer.train(sales, Shelf(tmp_path), FAST)
    assert not list(tmp_path.iterdir())


def test_an_annoy_that_misses_neighbours_is_caught(trained, monkeypatch):
    shelf = Shelf(trained.path / "models")
    assert shelf.load_active().neighbours.recall(100) >= 0.9

    class OneNeighbour(neighbours.AnnoyIndex):
        def get_nns_by_item(self, item, count, *rest, **options):
            return super().get_nns_by_item(item, 1, *rest, **options)

    monkeypatch.setattr(neighbours, "AnnoyIndex", OneNeighbour)
    with pytest.raises(BundleError, match="ANNOY_COMPILER_ARGS"):
        shelf.load_active()
