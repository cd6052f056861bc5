"""The contract that every method of `evaluate --compare` must meet, and tests of the parts that they are made of."""

from functools import cache

import numpy as np
import pytest

from buyagain.engine.basket.baselines import BASELINES
from buyagain.engine.history import DAY, unpack
from buyagain.engine.trees.forest import sigmoid
from buyagain_training.data.candidates import CandidateBatch, Query, WindowTargets, map_batches
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.splits import choose_split, select_test_window
from buyagain_training.evaluation.aggregate import THRESHOLDS, f1_by_threshold
from buyagain_training.evaluation.comparison.baselines import WEEK_DAYS, HeuristicScorer, from_baseline, weighted_top_n
from buyagain_training.evaluation.comparison.methods import METHODS
from buyagain_training.evaluation.comparison.stacking import inner_folds
from buyagain_training.item_features.names import index_names, infer_missing
from buyagain_training.item_features.tables import find_relations, tables_of
from buyagain_training.models.ensemble import stacking
from buyagain_training.runtime.extras import missing_extra
from tests.support import shop
from tests.support.training import training_set_of


@pytest.fixture(scope="module")
def training_set(orders):
    return training_set_of(shop.dataset_of(orders, dated=False))


@pytest.fixture(scope="module")
def held_out(training_set):
    """The candidates of all the test orders, and which of them were bought."""
    dataset = training_set.dataset
    known, targets = select_test_window(dataset, choose_split(dataset))
    tables = tables_of(dataset, known, find_relations(dataset, known))
    (batch_and_bought,) = map_batches(dataset, [WindowTargets(targets, tables)], lambda batch, bought: (batch, bought))
    return batch_and_bought


@pytest.fixture(scope="module")
def fitted(training_set):
    @cache
    def fit(name):
        method = METHODS[name]
        if extra := missing_extra(method.library):
            pytest.skip(f"the extra {extra} is not installed")
        return method.fit(training_set, *map(fit, method.bases))

    return fit


def log_loss(scores, bought):
    return np.mean(np.logaddexp(0, scores) - bought * scores)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_learns_and_scores_each_order_from_its_past_alone(fitted, held_out, name):
    scorer, (batch, bought) = fitted(name), held_out
    scores = scorer(batch)
    assert scores.shape == (len(bought), len(scorer.outputs))
    assert np.isfinite(scores).all()
    # A simulated customer keeps to one theme, so vectors alone can hardly tell their candidates apart.
    margin = 1.01 if name.endswith("alone") else 0.97
    base_rate_loss = log_loss(np.log(bought.mean() / (1 - bought.mean())), bought)
    assert log_loss(scores[:, 0], bought) < margin * base_rate_loss
    assert sigmoid(batch.log_odds(scorer)).mean() == pytest.approx(bought.mean(), rel=0.2)

    # A score depends neither on the other rows of the batch, nor on the customer's later orders.
    sampled = np.arange(0, len(bought), 3)
    np.testing.assert_allclose(scorer(batch.only(sampled)), scores[sampled], atol=1e-4)
    for number in (0, 1, 50):
        history, at, offset, tables = batch.queries[number]
        past = unpack(history, at)
        before = shop.history_of(*zip(past.times, map(list, np.split(past.products, past.starts[1:-1])), strict=True))
        alone = CandidateBatch.of([Query(before, at, offset, tables)], np.zeros(1, np.int64))
        np.testing.assert_allclose(scorer(alone), scores[batch.spans()[number]], atol=1e-4)


@pytest.mark.parametrize("dated", [False, True])
def test_a_model_may_read_neither_validation_nor_test_orders(orders, dated):
    dataset = shop.dataset_of(orders, dated)
    training_set, test = training_set_of(dataset), select_test_window(dataset, choose_split(dataset))
    for split in (training_set, *inner_folds(training_set, 3).cv_splits()):
        hidden = np.concatenate([test.targets, training_set.validation.targets, split.validation.targets])
        assert not split.known[hidden].any()
        assert all(split.known[fold.targets].all() for fold in split.folds[1:])


def test_the_network_is_the_same_whatever_the_validation_and_test_orders_hold(orders, training_set, fitted):
    saved = fitted("network").save()
    hidden = np.flatnonzero(~training_set.known)
    changed = [order._replace(products=[1, 2]) if i in hidden else order for i, order in enumerate(orders)]
    assert METHODS["network"].fit(training_set_of(shop.dataset_of(changed, dated=False))).save() == saved


def test_the_networks_heads_learn_their_own_targets(fitted, held_out):
    network, (batch, bought) = fitted("network"), held_out
    outputs = dict(zip(network.outputs, network(batch).T, strict=True))
    first_rows = batch.bounds[:-1]
    reorders = np.add.reduceat(bought, first_rows, dtype=float)
    for head in ("size", "size_mean"):
        assert np.corrcoef(outputs[head][first_rows], np.log1p(reorders))[0, 1] > 0.3
    assert np.corrcoef(outputs["mixture_none"][first_rows], reorders)[0, 1] < -0.2
    for head in ("aisle", "department"):
        assert outputs[head][bought].mean() > outputs[head][~bought].mean()


def test_the_network_reads_a_history_that_is_longer_than_a_segment(fitted, held_out):
    history = shop.history_of(*((day * DAY, [1 + day % 7, 20 + day % 3]) for day in range(100)))
    queries = [held_out[0].queries[0]._replace(history=history, at=day * DAY) for day in (0, 1, 30, 70, 71, 99, 120)]
    # One customer's queries share segments, and different customers' each get their own.
    together = fitted("network")(CandidateBatch.of(queries, customers=np.zeros(7, int)))
    apart = fitted("network")(CandidateBatch.of(queries, customers=np.arange(7)))
    assert together[:, 0].all()
    np.testing.assert_allclose(sigmoid(together[:, 0].astype(float)), sigmoid(apart[:, 0].astype(float)), atol=0.1)


def test_heuristics_rank_a_small_history_as_expected(held_out):
    history = shop.history_of((0, [1, 4]), (DAY, [1]), (2 * DAY, [1]), (6 * DAY, [2]), (9 * DAY, [3]))
    batch = CandidateBatch.of([held_out[0].queries[0]._replace(history=history, at=13 * DAY)], np.zeros(1, np.int64))

    def ranked(heuristic):
        return batch.keys[np.argsort(-HeuristicScorer(heuristic)(batch)[:, 0])].tolist()

    assert ranked(from_baseline(BASELINES["last order"])) == [3, 2, 1, 4]
    assert ranked(weighted_top_n(None)) == [1, 3, 2, 4]
    assert ranked(weighted_top_n(WEEK_DAYS)) == [1, 2, 4, 3]


def test_a_blend_finds_the_weights_that_made_the_data():
    random = np.random.default_rng(0)
    x = random.normal(size=(50_000, 2)).astype(np.float32)
    bought = random.random(len(x)) < sigmoid(x @ [0.2, 1.1] - 1)
    ones = np.ones(len(x), np.float32)
    rows = TrainingMatrix(x, bought.astype(np.float32), ones, bought, ones, bought)
    blend = stacking.fit_blend(stacking.MetaRows(rows, base_count=2))
    assert [*blend.weights, blend.intercept] == pytest.approx([0.2, 1.1, -1], abs=0.04)


def test_f1_by_threshold():
    values = f1_by_threshold(np.array([0.05, 0.45, 0.25]), np.array([True, False, True]))
    assert dict(zip(THRESHOLDS.tolist(), values, strict=True)).items() >= {0.02: 4 / 5, 0.1: 2 / 4, 0.5: 0}.items()


@pytest.mark.parametrize("kinds", [["milk", "bread"], ["milk", "bread", "soap", "tea"]])
def test_a_missing_category_is_inferred_only_where_the_name_tells(kinds):
    names = [f"{brand} {kind}" for kind in kinds for brand in ("Acme", "Best", "Cheap", "Daily", "Extra")]
    labels = [kind.upper() for kind in kinds for _ in range(5)]
    words = index_names([*names, "Fine milk", "Acme BREADS", "Umbrella", None])[0]
    assert infer_missing(words, labels + [None] * 4) == [None] * len(names) + ["MILK", "BREAD", None, None]
