import lightgbm as lgb
import numpy as np
import pytest

from buyagain.bundle.lightgbm_text import parse_bag, parse_forest
from buyagain.engine.trees.forest import log_odds, probabilities
from buyagain.errors import BundleError

NAMES = list("abcde")
RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=(3000, 3)), RANDOM.integers(-1, 5, (3000, 2))]).astype(np.float32)
Y = RANDOM.random(3000) < 1 / (1 + np.exp(-X[:, 0] * X[:, 1] - X[:, 3] % 2))


def fit(categorical="auto", **options):
    rows = lgb.Dataset(X, Y, feature_name=NAMES, categorical_feature=categorical)
    return lgb.train({"objective": "binary", "verbosity": -1, "min_data_in_leaf": 5, **options}, rows, 30)


@pytest.mark.parametrize(
    "options",
    [
        {"num_leaves": 2},
        {"num_leaves": 7},
        {"num_leaves": 32},
        {"min_data_in_leaf": 9999},
        {"objective": "cross_entropy"},
    ],
)
@pytest.mark.parametrize("rows", [1, 16, 17, 63, 64, 65, 1000])
def test_the_kernel_equals_lightgbm(options, rows):
    booster = fit(**options)
    forest = parse_forest(booster.model_to_string(), NAMES)
    np.testing.assert_allclose(probabilities(forest, X[:rows]), booster.predict(X[:rows]), rtol=0, atol=1e-5)


# With 1023 bins, a feature has more thresholds than one bin column holds.
@pytest.mark.parametrize("max_bin", [15, 1023])
def test_values_on_either_side_of_each_threshold(max_bin):
    booster = fit(num_leaves=32, max_bin=max_bin)
    forest = parse_forest(booster.model_to_string(), NAMES)
    splits = booster.trees_to_dataframe().dropna(subset="threshold")
    assert (len(forest.features) > len(NAMES)) == (max_bin > 64)
    thresholds = splits["threshold"].to_numpy(np.float32)
    for towards in (-np.inf, thresholds, np.inf):
        x = X[: len(thresholds)].copy()
        x[np.arange(len(x)), list(map(NAMES.index, splits["split_feature"]))] = np.nextafter(thresholds, towards)
        np.testing.assert_allclose(probabilities(forest, x), booster.predict(x), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"num_leaves": 33}, "more than 32 leaves"),
        ({"categorical": [3]}, "categorical"),
        ({"zero_as_missing": True}, "zero as missing"),
        ({"linear_tree": True}, "linear"),
        ({"objective": "regression"}, "objective"),
        ({"sigmoid": 2}, "objective"),
        ({"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1}, "averages"),
    ],
)
def test_a_model_that_the_kernel_cannot_reproduce_is_refused(options, reason):
    with pytest.raises(BundleError, match=reason):
        parse_forest(fit(**options).model_to_string(), NAMES)


def test_features_are_found_by_name():
    booster = fit()
    wider = np.ascontiguousarray(np.column_stack([X[:, ::-1], X[:, 0]]))
    forest = parse_forest(booster.model_to_string(), [*NAMES[::-1], "later"])
    np.testing.assert_allclose(probabilities(forest, wider), booster.predict(X), rtol=0, atol=1e-5)
    with pytest.raises(BundleError, match="other features"):
        parse_forest(booster.model_to_string(), NAMES[1:])


def test_a_bag_of_forests_gives_their_mean():
    boosters = [fit(num_leaves=leaves) for leaves in (3, 20)]
    bag = parse_bag([booster.model_to_string() for booster in boosters], NAMES)
    expected = np.mean([booster.predict(X, raw_score=True) for booster in boosters], axis=0)
    np.testing.assert_allclose(log_odds(bag, X), expected, atol=1e-5)
