"""Fits a hazard model: a logistic regression on a few terms, and a forest that corrects it if that helps later on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import lightgbm as lgb
import numpy as np
from scipy.special import expit

from buyagain.bundle.due import StoredHazards
from buyagain.engine.declarations import Features
from buyagain.engine.kernel import Doubles
from buyagain_training.models.due.rows import HazardRows
from buyagain_training.models.gbdt import GbdtParams

_VALIDATION_SHARE = 0.25
_MIN_EVENTS = 300  # With fewer in either period, a forest could win only by luck.
_MIN_GAIN = 0.002  # The share of the simple model's log loss that a forest must save.
_EARLY_STOPPING_ROUNDS = 15
_MAX_NEWTON_STEPS = 25


class Recipe(NamedTuple):
    prior: Mapping[Features, float]  # The simple model's terms, with the weights that they have without any data.
    prior_strength: float
    forest_columns: Sequence[Features]
    params: GbdtParams


def count_trees(rows: HazardRows, recipe: Recipe) -> int:
    """Returns how many trees predict the latest snapshots best from what was known before them. It may be none."""
    if not len(rows.x):
        return 0
    start = np.quantile(rows.snapshot_times, 1 - _VALIDATION_SHARE)
    train, validation = rows.only(rows.known_at <= start), rows.only(rows.snapshot_times >= start)
    if min(train.happened.sum(), validation.happened.sum()) < _MIN_EVENTS:
        return 0
    weights = _fit_weights(train, recipe)
    train_set = _for_lightgbm(train, weights, recipe)
    validation_set = _for_lightgbm(validation, weights, recipe, train_set)
    stop = lgb.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False)
    booster = lgb.train(
        recipe.params.for_lightgbm(len(train.x)), train_set, valid_sets=[validation_set], callbacks=[stop]
    )
    simple_loss = _log_losses(validation.x[:, 0].astype(np.float64), validation).mean()
    gain = 1 - booster.best_score["valid_0"]["binary_logloss"] / simple_loss
    return booster.best_iteration if gain > _MIN_GAIN else 0


def fit_hazards(rows: HazardRows, recipe: Recipe, tree_count: int) -> StoredHazards:
    weights = _fit_weights(rows, recipe)
    forest = None
    if tree_count:
        settings = recipe.params._replace(num_iterations=tree_count).for_lightgbm(len(rows.x))
        forest = lgb.train(settings, _for_lightgbm(rows, weights, recipe)).model_to_string()
    return StoredHazards(weights=dict(zip((term.name for term in recipe.prior), weights, strict=True)), forest=forest)


def _terms(rows: HazardRows, recipe: Recipe) -> Doubles:
    return rows.x[:, list(recipe.prior)].astype(np.float64)


def _log_losses(log_odds: Doubles, rows: HazardRows) -> Doubles:
    return np.asarray(np.logaddexp(0, log_odds) - log_odds * rows.happened)


def _fit_weights(rows: HazardRows, recipe: Recipe) -> Doubles:
    """Newton's method for a logistic regression whose weights are shrunk towards the prior's, and not towards zero."""
    terms, prior = _terms(rows, recipe), np.array(list(recipe.prior.values()), np.float64)

    def loss(weights: Doubles) -> float:
        penalty = recipe.prior_strength / 2 * np.square(weights - prior).sum()
        return float(_log_losses(terms @ weights, rows).sum() + penalty)

    weights, best_loss = prior, loss(prior)
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = expit(terms @ weights)
        gradient = (probabilities - rows.happened) @ terms + recipe.prior_strength * (weights - prior)
        hessian = (terms.T * (probabilities * (1 - probabilities))) @ terms + recipe.prior_strength * np.eye(len(prior))
        step = np.linalg.solve(hessian, gradient)
        # A full step can overshoot where the prior is far from the data.
        while (new_loss := loss(weights - step)) > best_loss and abs(step).max() > 1e-6:
            step /= 2
        weights, best_loss = weights - step, new_loss
        if abs(step).max() < 1e-2:
            break
    return weights


def _for_lightgbm(
    rows: HazardRows, weights: Doubles, recipe: Recipe, reference: lgb.Dataset | None = None
) -> lgb.Dataset:
    """It also writes the simple model's log-odds into the rows' first column, as serving does."""
    rows.x[:, 0] = _terms(rows, recipe) @ weights
    return lgb.Dataset(
        rows.x[:, list(recipe.forest_columns)],
        rows.happened.astype(np.float32),
        reference,
        init_score=rows.x[:, 0].copy(),
        feature_name=[column.name for column in recipe.forest_columns],
    )
