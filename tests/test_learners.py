"""Every method keeps one contract, and the pieces that join them do what they say."""

from functools import cache

import numpy as np
import pytest

from buyagain.engine.columns import REORDER_NAMES
from buyagain.engine.forest import sigmoid
from buyagain.engine.history import DAY, unpack
from buyagain.engine.rules import RULES
from buyagain_training.comparison.methods import METHODS
from buyagain_training.course import prepare
from buyagain_training.cuts import choose_split, held_out, not_held_out, training_layers
from buyagain_training.extras import missing_extra
from buyagain_training.learners import stacking
from buyagain_training.learners.rules import WEEK, RuleScorer, served_rule, weighted_top_n
from buyagain_training.names import index_names, infer_missing
from buyagain_training.rows import Rows
from buyagain_training.sheets import Moment, Part, Sheet, each_sheet
from buyagain_training.tables import find_relations, tables_of
from buyagain_training.tally import THRESHOLDS, f1_by_threshold
from tests import shop


def course_of(sales):
    split = choose_split(sales)
    layers = training_layers(sales, split, 10**6)
    return prepare(
        sales, layers, not_held_out(sales, split), find_relations(sales, layers[-1].known), REORDER_NAMES
    ).with_rows()


@pytest.fixture(scope="module")
def course(orders):
    return course_of(shop.sales_of(orders, dated=False))


@pytest.fixture(scope="module")
def exam(course):
    sales = course.sales
    known, cuts = held_out(sales, choose_split(sales))
    (only,) = each_sheet(sales, [Part(cuts, tables_of(sales, known, find_relations(sales, known)))], lambda *pair: pair)
    return only


@pytest.fixture(scope="module")
def fitted(course):
    @cache
    def fit(name):
        method = METHODS[name]
        if extra := missing_extra(method.library):
            pytest.skip(f"the extra {extra} is not installed")
        return method.learn(course, *map(fit, method.bases))

    return fit


def log_loss(scores, bought):
    return np.mean(np.logaddexp(0, scores) - bought * scores)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_learns_and_scores_each_order_from_its_past_alone(fitted, exam, name):
    scorer, (sheet, bought) = fitted(name), exam
    scores = scorer(sheet)
    assert scores.shape == (len(bought), len(scorer.outputs))
    assert np.isfinite(scores).all()
    margin = 1.01 if name.endswith("alone") else 0.97  # within one theme, vectors tell next to nothing
    assert log_loss(scores[:, 0], bought) < margin * log_loss(np.log(bought.mean() / (1 - bought.mean())), bought)
    assert sigmoid(sheet.log_odds(scorer)).mean() == pytest.approx(bought.mean(), rel=0.2)

    some = np.arange(0, len(bought), 3)
    np.testing.assert_allclose(scorer(sheet.only(some)), scores[some], atol=1e-4)
    for number in (0, 1, 50):
        history, at, offset, tables = sheet.moments[number]
        past = unpack(history, at)
        before = shop.history_of(*zip(past.times, map(list, np.split(past.products, past.starts[1:-1])), strict=True))
        alone = Sheet.of([Moment(before, at, offset, tables)], np.zeros(1, np.int64))
        np.testing.assert_allclose(scorer(alone), scores[sheet.spans()[number]], atol=1e-4)


@pytest.mark.parametrize("dated", [False, True])
def test_a_learner_may_read_neither_set_aside_nor_held_out_orders(orders, dated):
    sales = shop.sales_of(orders, dated)
    course, unseen = course_of(sales), held_out(sales, choose_split(sales))
    for one in (course, *course.inner(3).turns()):
        hidden = np.concatenate([unseen.cuts, *(part.cuts for part in course.folds[0].parts + one.folds[0].parts)])
        assert not one.known[hidden].any()
        assert all(one.known[part.cuts].all() for fold in one.folds[1:] for part in fold.parts)


def test_the_network_is_the_same_whatever_the_next_levels_orders_hold(orders, course, fitted):
    saved = fitted("network").save()
    hidden = np.flatnonzero(~course.known)
    changed = [order._replace(products=[1, 2]) if i in hidden else order for i, order in enumerate(orders)]
    assert METHODS["network"].learn(course_of(shop.sales_of(changed, dated=False))).save() == saved


def test_the_networks_heads_learn_their_own_targets(fitted, exam):
    network, (sheet, bought) = fitted("network"), exam
    outputs = dict(zip(network.outputs, network(sheet).T, strict=True))
    reorders, firsts = np.add.reduceat(bought, sheet.bounds[:-1], dtype=float), sheet.bounds[:-1]
    for head in ("size", "size_mean"):
        assert np.corrcoef(outputs[head][firsts], np.log1p(reorders))[0, 1] > 0.3
    assert np.corrcoef(outputs["mixture_none"][firsts], reorders)[0, 1] < -0.2
    for head in ("aisle", "department"):
        assert outputs[head][bought].mean() > outputs[head][~bought].mean()


def test_the_network_reads_a_history_that_is_longer_than_its_window(fitted, exam):
    history = shop.history_of(*((day * DAY, [1 + day % 7, 20 + day % 3]) for day in range(100)))
    moments = [exam[0].moments[0]._replace(history=history, at=day * DAY) for day in (0, 1, 30, 70, 71, 99, 120)]
    together, apart = (fitted("network")(Sheet.of(moments, one)) for one in (np.zeros(7, int), np.arange(7)))
    assert together[:, 0].all()
    np.testing.assert_allclose(sigmoid(together[:, 0].astype(float)), sigmoid(apart[:, 0].astype(float)), atol=0.1)


def test_rules_rank_as_they_say(exam):
    history = shop.history_of((0, [1, 4]), (DAY, [1]), (2 * DAY, [1]), (6 * DAY, [2]), (9 * DAY, [3]))
    sheet = Sheet.of([exam[0].moments[0]._replace(history=history, at=13 * DAY)], np.zeros(1, np.int64))

    def ranked(merits):
        return sheet.keys[np.argsort(-RuleScorer(merits)(sheet)[:, 0])].tolist()

    assert ranked(served_rule(RULES["last order"])) == [3, 2, 1, 4]
    assert ranked(weighted_top_n(None)) == [1, 3, 2, 4]
    assert ranked(weighted_top_n(WEEK)) == [1, 2, 4, 3]


def test_a_blend_finds_the_weights_that_made_the_data():
    random = np.random.default_rng(0)
    x = random.normal(size=(50_000, 2)).astype(np.float32)
    bought = random.random(len(x)) < sigmoid(x @ [0.2, 1.1] - 1)
    ones = np.ones(len(x), np.float32)
    found = stacking.blend(stacking.NextLevel(Rows(x, bought.astype(np.float32), ones, bought, ones, bought), 2))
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
