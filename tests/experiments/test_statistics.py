"""The estimator against statsmodels, and against shops whose true lift is known."""

import numpy as np
import pytest
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.power import TTestIndPower
from statsmodels.stats.proportion import binom_test

from buyagain_training.experiments.statistics import cap_of, detectable_lift, estimate_effect, split_p_value


def skewed_shop(random, count=2_000):
    """Returns each customer's spend in a period, and in three before it. Many spend nothing, and a few very much."""
    levels = random.lognormal(3, 1, (count, 1))
    spends = levels * random.poisson(1.5, (count, 4)) * random.gamma(8, 1 / 8, (count, 4))
    return spends[:, 0], np.minimum(spends[:, 1:], cap_of(spends[:, 1]))


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_the_effect_is_that_of_statsmodels(share):
    random = np.random.default_rng(0)
    totals, earlier = skewed_shop(random)
    is_treated = random.random(len(totals)) > share
    totals = totals * (1 + 0.2 * is_treated)
    effect = estimate_effect(totals, earlier, is_treated)

    assert np.mean(totals[totals > 0] > effect.cap) == pytest.approx(0.01, abs=0.001)
    design = np.column_stack([np.ones(len(totals)), is_treated, earlier - earlier.mean(axis=0)])
    fit = OLS(np.minimum(totals, effect.cap), design).fit(cov_type="HC3", use_t=True)
    fit._results.df_resid_inference = min(is_treated.sum(), (~is_treated).sum()) - 1
    assert (effect.control, effect.difference) == pytest.approx(tuple(fit.params[:2]))
    test = fit.t_test([0, 1, 0, 0, 0])
    assert effect.difference_interval == pytest.approx(tuple(test.conf_int()[0]))
    assert effect.p_value == pytest.approx(test.pvalue)
    # A bound of the lift's interval is a lift that the data reject at exactly 5%.
    for bound in effect.lift_interval:
        assert fit.t_test([-bound, 1, 0, 0, 0]).pvalue == pytest.approx(0.05)


def test_the_check_of_the_split_is_that_of_statsmodels():
    assert split_p_value(140, 1_000, 0.1) == pytest.approx(binom_test(140, 1_000, 0.1))


def test_without_covariates_or_outliers_the_detectable_lift_is_that_of_a_t_test():
    totals = np.random.default_rng(0).uniform(50, 150, 5_000)
    effect_size = TTestIndPower().solve_power(nobs1=1_000, ratio=4, alpha=0.05, power=0.8)
    expected = effect_size * totals.std() / totals.mean()
    assert detectable_lift(totals, np.zeros((5_000, 1)), 0.2) == pytest.approx(expected, rel=0.02)


def test_no_effect_is_seldom_found_and_the_detectable_lift_mostly_is():
    random = np.random.default_rng(1)
    totals, earlier = skewed_shop(random)
    lift = detectable_lift(totals, earlier, 0.5)
    splits = random.random((300, len(totals))) > 0.5
    false_alarms = [estimate_effect(totals, earlier, split).p_value < 0.05 for split in splits]
    found = [estimate_effect(totals * (1 + lift * split), earlier, split).p_value < 0.05 for split in splits]
    assert 0.025 < np.mean(false_alarms) < 0.075
    assert 0.74 < np.mean(found) < 0.86


def test_idle_customers_do_not_lower_the_cap():
    assert cap_of(np.append(np.arange(1.0, 102), np.zeros(100_000))) == 100


def test_useless_covariates_change_nothing():
    random = np.random.default_rng(2)
    totals, earlier = skewed_shop(random, 300)
    is_treated = random.random(300) > 0.5
    useless = np.column_stack([np.ones(300), np.zeros(300), np.arange(300) == 7, 2 * earlier[:, 0]])
    with_useless = estimate_effect(totals, np.hstack([earlier, useless]), is_treated)
    assert with_useless.lift_interval == pytest.approx(estimate_effect(totals, earlier, is_treated).lift_interval)


def test_there_is_no_effect_without_purchases_or_without_two_groups():
    nothing = np.zeros((4, 1))
    assert estimate_effect(np.zeros(4), nothing, np.array([True, True, False, False])) is None
    assert estimate_effect(np.arange(4.0), nothing, np.array([True, True, True, False])) is None
