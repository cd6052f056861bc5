"""Every method keeps one contract, and the pieces that join them do what they say."""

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
from buyagain_training.evaluation.comparison.baselines import WEEK, RuleScorer, served_rule, weighted_top_n
from buyagain_training.evaluation.comparison.methods import METHODS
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
def exam(training_set):
    dataset = training_set.dataset
    known, targets = select_test_window(dataset, choose_split(dataset))
    (only,) = map_batches(
        dataset, [WindowTargets(targets, tables_of(dataset, known, find_relations(dataset, known)))], lambda *pair: pair
    )
    return only


@pytest.fixture(scope="module")
def fitted(training_set):
    @cache
    def fit(name):
        method = METHODS[name]
        if extra := missing_extra(method.library):
            pytest.skip(f"the extra {extra} is not installed")
        return method.learn(training_set, *map(fit, method.bases))

    return fit


def log_loss(scores, bought):
    return np.mean(np.logaddexp(0, scores) - bought * scores)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_learns_and_scores_each_order_from_its_past_alone(fitted, exam, name):
    scorer, (batch, bought) = fitted(name), exam
    scores = scorer(batch)
    assert scores.shape == (len(bought), len(scorer.outputs))
    assert np.isfinite(scores).all()
    margin = 1.01 if name.endswith("alone") else 0.97  # within one theme, vectors tell next to nothing
    assert log_loss(scores[:, 0], bought) < margin * log_loss(np.log(bought.mean() / (1 - bought.mean())), bought)
    assert sigmoid(batch.log_odds(scorer)).mean() == pytest.approx(bought.mean(), rel=0.2)

    some = np.arange(0, len(bought), 3)
    np.testing.assert_allclose(scorer(batch.only(some)), scores[some], atol=1e-4)
    for number in (0, 1, 50):
        history, at, offset, tables = batch.queries[number]
        past = unpack(history, at)
        before = shop.history_of(*zip(past.times, map(list, np.split(past.products, past.starts[1:-1])), strict=True))
        alone = CandidateBatch.of([Query(before, at, offset, tables)], np.zeros(1, np.int64))
        np.testing.assert_allclose(scorer(alone), scores[batch.spans()[number]], atol=1e-4)


@pytest.mark.parametrize("dated", [False, True])
def test_a_learner_may_read_neither_set_aside_nor_held_out_orders(orders, dated):
    dataset = shop.dataset_of(orders, dated)
    training_set, validation = training_set_of(dataset), select_test_window(dataset, choose_split(dataset))
    for one in (training_set, *training_set.inner(3).cv_splits()):
        hidden = np.concatenate(
            [validation.targets, *(part.targets for part in training_set.folds[0].parts + one.folds[0].parts)]
        )
        assert not one.known[hidden].any()
        assert all(one.known[part.targets].all() for fold in one.folds[1:] for part in fold.parts)


def test_the_network_is_the_same_whatever_the_next_levels_orders_hold(orders, training_set, fitted):
    saved = fitted("network").save()
    hidden = np.flatnonzero(~training_set.known)
    changed = [order._replace(products=[1, 2]) if i in hidden else order for i, order in enumerate(orders)]
    assert METHODS["network"].learn(training_set_of(shop.dataset_of(changed, dated=False))).save() == saved


def test_the_networks_heads_learn_their_own_targets(fitted, exam):
    network, (batch, bought) = fitted("network"), exam
    outputs = dict(zip(network.outputs, network(batch).T, strict=True))
    reorders, firsts = np.add.reduceat(bought, batch.bounds[:-1], dtype=float), batch.bounds[:-1]
    for head in ("size", "size_mean"):
        assert np.corrcoef(outputs[head][firsts], np.log1p(reorders))[0, 1] > 0.3
    assert np.corrcoef(outputs["mixture_none"][firsts], reorders)[0, 1] < -0.2
    for head in ("aisle", "department"):
        assert outputs[head][bought].mean() > outputs[head][~bought].mean()


def test_the_network_reads_a_history_that_is_longer_than_its_window(fitted, exam):
    history = shop.history_of(*((day * DAY, [1 + day % 7, 20 + day % 3]) for day in range(100)))
    queries = [exam[0].queries[0]._replace(history=history, at=day * DAY) for day in (0, 1, 30, 70, 71, 99, 120)]
    together, apart = (fitted("network")(CandidateBatch.of(queries, one)) for one in (np.zeros(7, int), np.arange(7)))
    assert together[:, 0].all()
    np.testing.assert_allclose(sigmoid(together[:, 0].astype(float)), sigmoid(apart[:, 0].astype(float)), atol=0.1)


def test_rules_rank_as_they_say(exam):
    history = shop.history_of((0, [1, 4]), (DAY, [1]), (2 * DAY, [1]), (6 * DAY, [2]), (9 * DAY, [3]))
    batch = CandidateBatch.of([exam[0].queries[0]._replace(history=history, at=13 * DAY)], np.zeros(1, np.int64))

    def ranked(scores):
        return batch.keys[np.argsort(-RuleScorer(scores)(batch)[:, 0])].tolist()

    assert ranked(served_rule(BASELINES["last order"])) == [3, 2, 1, 4]
    assert ranked(weighted_top_n(None)) == [1, 3, 2, 4]
    assert ranked(weighted_top_n(WEEK)) == [1, 2, 4, 3]


def test_a_blend_finds_the_weights_that_made_the_data():
    random = np.random.default_rng(0)
    x = random.normal(size=(50_000, 2)).astype(np.float32)
    bought = random.random(len(x)) < sigmoid(x @ [0.2, 1.1] - 1)
    ones = np.ones(len(x), np.float32)
    found = stacking.blend(
        stacking.NextLevel(TrainingMatrix(x, bought.astype(np.float32), ones, bought, ones, bought), 2)
    )
    assert [*found.weights, found.intercept] == pytest.approx([0.2, 1.1, -1], abs=0.04)


def test_f1_by_threshold():
    values = f1_by_threshold(np.array([0.05, 0.45, 0.25]), np.array([True, False, True]))
    assert dict(zip(THRESHOLDS.tolist(), values, strict=True)).items() >= {0.02: 4 / 5, 0.1: 2 / 4, 0.5: 0}.items()


@pytest.mark.parametrize("kinds", [["milk", "bread"], ["milk", "bread", "soap", "tea"]])
def test_a_missing_category_is_inferred_only_where_the_name_tells(kinds):
    names = [f"{brand} {kind}" for kind in kinds for brand in ("Acme", "Best", "Cheap", "Daily", "Extra")]
    labels = [kind.upper() for kind in kinds for _ in range(5)]
    words = index_names([*names, "Fine milk", "Acme BREADS", "Umbrella", None])[0]
    assert infer_missing(words, labels + [None] * 4) == [None] * len(names) + ["MILK", "BREAD", None, None]
