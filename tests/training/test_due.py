"""The models of when customers order, on shops where the right answer is known."""

import numpy as np
import pytest

from buyagain.engine.due.columns import ORDER_EDGES, OrderFeature
from buyagain.engine.due.model import Timing, days_of_next_order
from buyagain.engine.history import DAY
from buyagain_training.evaluation.due import auc
from buyagain_training.evaluation.due_baselines import Purchases
from buyagain_training.models.due.fitting import TreeCounts, end_of_data, fit_due_model, table_cache, table_times_before
from buyagain_training.models.due.population import fit_population
from buyagain_training.models.due.rows import rows_for_orders, snapshot_at
from buyagain_training.presets import FAST
from tests.support import shop

MEAN_GAP, DAYS = 20, 200


def random_visits(extra=()):
    """Everyone orders on any day with the same probability, and nobody leaves."""
    random, orders = np.random.default_rng(0), []
    for user in range(1, 301):
        for day in np.flatnonzero(random.random(DAYS) < 1 / MEAN_GAP).tolist():
            products = random.choice(np.arange(1, 6), 2, replace=False).tolist()
            orders.append(shop.Order(len(orders), user, "prior", 0, day, int(random.integers(24)), None, products))
    return shop.dataset_of([*orders, *extra], dated=True)


def fit(dataset, end):
    tables = table_times_before(dataset, end), table_cache(dataset)
    return fit_due_model(dataset, end, *tables, FAST.due, TreeCounts())


@pytest.fixture(scope="module")
def dataset():
    return random_visits()


def test_random_visits_get_the_simple_model_and_their_true_probabilities(dataset):
    """Were the last intervals counted as having no order, the longer windows would come out too low."""
    end = end_of_data(dataset)
    stored, trees = fit(dataset, end)
    assert trees.orders == 0
    model, tables = stored.parse(), table_cache(dataset)(end)
    pasts = [snapshot_at(dataset, customer, end).past for customer in range(len(dataset.ids))]
    timings = [model.timing(past, end, 0) for past in pasts]
    for days in (1, 7, 30, 60):
        mean = np.mean([timing.probability(days) for timing in timings])
        assert mean == pytest.approx(1 - (1 - 1 / MEAN_GAP) ** days, rel=0.08)
    offered = dataset.catalogue.recommendable
    products = [
        model.likeliest(past, end, one, 30, tables, offered, 5)[1] for past, one in zip(pasts, timings, strict=True)
    ]
    assert np.concatenate(products).mean() == pytest.approx(1 - (1 - 0.4 / MEAN_GAP) ** 30, rel=0.1)


def test_nothing_after_the_cut_informs_the_model(dataset):
    cut = 150 * DAY
    assert fit(dataset, cut) == fit(dataset.before(cut), cut)


def test_an_interval_that_reaches_past_the_data_gives_no_row(dataset):
    end = 100 * DAY
    rows = rows_for_orders(dataset, fit_population(dataset, end), end, FAST.due)
    assert 90 * DAY < rows.known_at.max() <= end
    first_day = rows.x[:, OrderFeature.log_start] == 0
    assert rows.happened[first_day].mean() == pytest.approx(1 / MEAN_GAP, rel=0.25)


def test_a_stray_order_long_after_the_export_does_not_mean_that_everyone_left(dataset):
    assert end_of_data(dataset) == dataset.orders.times.max() + 1
    stray = shop.Order(10**6, 999, "prior", 0, DAYS + 300, 0, None, [1])
    assert DAYS * DAY < end_of_data(random_visits([stray])) < (DAYS + 15) * DAY


def test_a_constant_rate_gives_the_exponential_distributions_dates():
    timing = Timing(np.zeros(0), ORDER_EDGES / 10)
    assert timing.probability(5) == pytest.approx(1 - np.exp(-0.5))
    # The quantiles at 9% and 50% are 0.94 and 6.93 days. From day 1, 82% more have ordered after 24.67 days.
    days = days_of_next_order(timing, 1000 * DAY, 0)
    assert days == (1001, 1006, 1024, pytest.approx(np.exp(-0.1) - np.exp(-2.5)))
    assert days_of_next_order(timing, 1000 * DAY, 12 * 60).median == 1007
    assert days_of_next_order(Timing(np.zeros(0), ORDER_EDGES / 300), 0, 0) is None


def test_the_baselines_read_each_subjects_rhythm():
    subjects, days = np.array([7, 7, 7, 7, 7, 3, 7]), np.array([0, 10, 10.5, 14, 44, 45, 52])
    times = (days * DAY).astype(np.int64)
    purchases = Purchases(subjects, times, times)
    rhythms = purchases.rhythms(50 * DAY)
    np.testing.assert_equal(tuple(rhythms), ([3, 7], [0, 3], [5, 50], [5, 6], [np.nan, 10]))
    assert (rhythms.gap_ends_within(3).tolist(), rhythms.gap_ends_within(7).tolist()) == ([False] * 2, [False, True])
    assert rhythms.poisson_gamma((1, 10), 15).tolist() == pytest.approx([0.5, 1 - 0.8**4])
    assert purchases.happened(rhythms.subjects, 50 * DAY, 7).tolist() == [False, True]
    assert purchases.next_days(rhythms.subjects, 50 * DAY).tolist() == [np.inf, 52]
    assert auc(np.array([1.0, 1, 0, 2]), np.array([True, False, False, True])) == 0.875
