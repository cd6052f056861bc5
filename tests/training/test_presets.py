"""Presets, tuning and the comparison, as a user meets them."""

import json
import sys
import time

import numpy as np
import optuna
import polars as pl
import pytest

from buyagain.bundle.registry import ModelRegistry
from buyagain.engine.basket.choice import choose
from buyagain.engine.history import DAY
from buyagain.engine.reorder.model import NO_PROBABILITIES
from buyagain.errors import InputError
from buyagain.inference.predictor import PredictionRequest, Predictor
from buyagain.schemas import BasketOptions
from buyagain_training import pipeline, presets
from buyagain_training.evaluation.scoring import ENSEMBLE, MODEL
from buyagain_training.models import forests, tuning
from buyagain_training.models.gbdt import GbdtParams
from buyagain_training.presets import FAST, PRESETS, check_installed
from buyagain_training.runtime.extras import missing_extra
from tests.support import shop
from tests.support.checks import assert_refused
from tests.support.processes import buyagain
from tests.support.training import training_set_of


@pytest.fixture
def _no_basket_forest(monkeypatch):
    """It would make up for a reorder forest that is poor on purpose."""
    monkeypatch.setattr(forests, "fit_basket", lambda *_: None)


@pytest.mark.skipif(bool(missing_extra("torch")), reason="the extra network is not installed")
def test_best_is_no_worse_than_the_default_and_exports_with_the_ensemble(work):
    default = ModelRegistry(work / "models").load_active()
    assert_refused(buyagain("export", "--format", "csv", "--ensemble", "a.csv", cwd=work), "--preset best")
    result = buyagain("train", "--preset", "best", "--activate", cwd=work)
    assert result.returncode == 0, result.stderr
    bundle = ModelRegistry(work / "models").load_active()
    scores = bundle.manifest.scores
    assert min(scores[ENSEMBLE]["f1"], scores[MODEL]["f1"]) > scores["personal top-N"]["f1"]
    if "objective=cross_entropy" in bundle.forest_text("reorder"):
        assert scores[MODEL]["f1"] > default.manifest.scores[MODEL]["f1"]
    else:
        assert bundle.forest_text("reorder") == default.forest_text("reorder")
    again = json.loads(buyagain("evaluate", "--json", cwd=work).stdout)["scores"]
    assert again[ENSEMBLE] == pytest.approx(scores[ENSEMBLE])

    tables = []
    for flags in ([], ["--ensemble"]):
        assert buyagain("export", "--format", "parquet", "--top", "500", *flags, "a.parquet", cwd=work).returncode == 0
        tables.append(pl.read_parquet(work / "a.parquet").sort("user_id", "product_id"))
    assert tables[0]["user_id", "product_id"].equals(tables[1]["user_id", "product_id"])
    assert 0.9 < np.corrcoef(tables[0]["probability"], tables[1]["probability"])[0, 1] < 0.9999


@pytest.mark.skipif(bool(missing_extra("torch")), reason="the extra network is not installed")
@pytest.mark.parametrize("poor_student", [False, True])
@pytest.mark.usefixtures("_no_basket_forest")
def test_the_student_is_served_only_if_it_wins(orders, monkeypatch, poor_student):
    poor, good = GbdtParams(1, 0.001, num_leaves=2), FAST.reorder_params
    monkeypatch.setattr(presets, "DEFAULT", FAST._replace(reorder_params=good if poor_student else poor))
    ensemble = presets.EnsembleParams(GbdtParams(30, 0.2), forest_count=1, network_rows=2_000)
    preset = presets.BEST._replace(
        reorder_params=poor if poor_student else good, ensemble=ensemble, suggestion_orders=0
    )
    bundle = pipeline.fit_bundle(shop.dataset_of(orders, dated=False), preset).bundle
    assert ("objective=cross_entropy" in bundle.forest_text("reorder")) != poor_student


def test_best_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    check_installed("default")
    with pytest.raises(InputError, match=r"\[network\]"):
        check_installed("best")


def test_compare_gives_a_table_and_json(trained):
    report = json.loads(
        buyagain("evaluate", "--only", "last order", "--only", "sizing", "--json", cwd=trained.path).stdout
    )
    methods = report["methods"]
    bundle_scores = ModelRegistry(trained.path / "models").load_active().manifest.scores
    assert methods["last order"]["scores"]["f1"] == pytest.approx(bundle_scores["last order"]["f1"])
    reference = methods[report["reference"]]["scores"]
    for method in methods.values():
        for metric in ("f1", "kaggle_f1", "log_loss"):
            assert method["scores"][f"{metric}_lead"] == pytest.approx(method["scores"][metric] - reference[metric])
        assert min(method["training_seconds"], method["serving_microseconds"]) > 0
    for name in ("a fixed threshold", "no None model", "with the basket forest"):
        assert methods[name]["scores"]["log_loss"] == reference["log_loss"]
        assert methods[name]["scores"]["kaggle_f1"] > methods["last order"]["scores"]["kaggle_f1"]
    printed = buyagain("evaluate", "--compare", "--only", "streaks", cwd=trained.path).stdout
    assert [line.split("|")[1].strip() for line in printed.splitlines() if "±0" in line] == ["without streaks"]
    assert_refused(buyagain("evaluate", "--only", "magic", cwd=trained.path), "no method", "TIFU-KNN")


@pytest.mark.usefixtures("_no_basket_forest")
def test_tuning_mends_poor_settings(orders, tmp_path, monkeypatch):
    # The search gets a fixed number of trials, since a slow machine would finish fewer in a fixed time.
    optimize = optuna.Study.optimize
    monkeypatch.setattr(optuna.Study, "optimize", lambda study, loss, timeout: optimize(study, loss, n_trials=12))
    poor = FAST._replace(reorder_params=GbdtParams(20, 0.02, num_leaves=4, min_data_in_leaf=2_000))
    dataset = shop.dataset_of(orders, dated=False)
    plain = pipeline.train(dataset, ModelRegistry(tmp_path / "plain"), poor)
    tuned = pipeline.train(dataset, ModelRegistry(tmp_path / "tuned"), poor, tuning_seconds=10**6)
    assert (plain.bundle.manifest.tuned, set(tuned.bundle.manifest.tuned)) == (None, set(tuning.SEARCH_SPACE))
    assert (
        tuned.evaluation.calibration["reorder model"]["brier"] < plain.evaluation.calibration["reorder model"]["brier"]
    )


def test_tuning_drops_a_trial_that_outlasts_its_time(orders, monkeypatch):
    training_set, clock = training_set_of(shop.dataset_of(orders, dated=False)), iter(range(10**6))
    monkeypatch.setattr(tuning, "time", type(time)("time"))
    tuning.time.monotonic = lambda: next(clock) / 100
    assert tuning.search(training_set, FAST.reorder_params, 0.05) == (FAST.reorder_params, 0)


def test_the_basket_forest_is_kept_where_small_orders_hold_other_products(tmp_path):
    """A small order is fuel alone. Were products independent, the best basket would hold all of them."""
    random, orders = np.random.default_rng(0), []
    for user in range(1, 101):
        usual = random.choice(np.arange(2, 240), 30, replace=False)
        for number in range(12):
            products = [1] if random.random() < 0.45 else usual[random.random(30) < 0.3].tolist() or [2]
            orders.append(shop.Order(0, user, "prior", number, 5 * number, 9, 5, products))
    dataset = shop.dataset_of(orders, dated=False)
    pipeline.train(dataset, ModelRegistry(tmp_path), FAST)
    predictor = Predictor(ModelRegistry(tmp_path).load_active(), dataset.catalogue, None)
    rankings = [predictor.rank(history, 60 * DAY, 0) for history in dataset.histories]
    corrected = [choose(ranking) for ranking in rankings]
    independent = [choose(ranking._replace(basket_probabilities=NO_PROBABILITIES)) for ranking in rankings]
    corrected_size = np.median([len(basket.keys) for basket in corrected])
    independent_size = np.median([len(basket.keys) for basket in independent])
    assert corrected_size < 0.7 * independent_size
    for basket in corrected:
        assert basket.curve()[len(basket.keys) - 1] == max(basket.curve()) == basket.expected_f1


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_a_tiny_shop_with_tied_times_and_one_regular(preset, tmp_path):
    """Only one customer ever buys anything again, and everyone's first two orders share a time."""
    if preset.ensemble and missing_extra("torch"):
        pytest.skip("the extra network is not installed")
    orders = []
    for user in range(16):
        usual = range(230, 240) if user == 3 else []
        for number in range(12):
            products = [1 + (user + 16 * number) % 200, *usual]
            orders.append(shop.Order(0, user, "prior", number, max(number - 1, 0), 9, 1, products))
    dataset = shop.dataset_of(orders, dated=True)
    if preset.ensemble:
        preset = preset._replace(ensemble=preset.ensemble._replace(network_rows=2_000))
    pipeline.train(dataset, ModelRegistry(tmp_path), preset)
    predictor = Predictor(ModelRegistry(tmp_path).load_active(), dataset.catalogue, None)
    predictor.warm()
    ranking = predictor.rank(dataset.histories[3], 11 * DAY, 0)
    basket = predictor.next_basket(PredictionRequest("3"), dataset.histories[3], BasketOptions(), ranking)
    assert basket["items"]
    assert "rule" not in basket
