"""Searches the reorder forest's hyperparameters with Optuna, by log loss on the validation fold."""

import time
from collections.abc import Callable
from typing import NamedTuple

import optuna

from buyagain.engine.trees.simd import MAX_LEAVES
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.gbdt import GbdtParams, boost
from buyagain_training.runtime.progress import step

_MAX_ROWS = 1_000_000
# Each range is searched on a log scale, and in whole numbers if its bounds are.
SEARCH_SPACE = {
    "learning_rate": (0.02, 0.3),
    "num_leaves": (4, MAX_LEAVES),
    "min_data_in_leaf": (10, 2_000),
    "lambda_l2": (1.0, 2_000.0),
    "feature_fraction_bynode": (0.1, 1.0),
}


class SearchResult(NamedTuple):
    params: GbdtParams  # The best that were found, or the given ones if no trial finished.
    trials: int


def search(training_set: TrainingSet, params: GbdtParams, seconds: float) -> SearchResult:
    """The first trial is of the given settings. A trial that is running when time is up is dropped."""
    sample = training_set.sample(_MAX_ROWS)
    deadline = time.monotonic() + seconds

    def check_deadline() -> None:
        if time.monotonic() > deadline:
            raise optuna.TrialPruned

    def validation_loss(trial: optuna.Trial) -> float:
        for name, (low, high) in SEARCH_SPACE.items():
            suggest: Callable[..., float] = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            suggest(name, low, high, log=True)
        trial_params = params._replace(**trial.params)
        booster = boost(trial_params, sample.columns, sample.train_rows, sample.validation.rows, on_tree=check_deadline)
        (loss,) = booster.best_score["valid_0"].values()
        return float(loss)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=0))
    study.enqueue_trial({name: getattr(params, name) for name in SEARCH_SPACE})
    with step("Tuning"):
        study.optimize(validation_loss, timeout=seconds)
    finished = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    return SearchResult(params._replace(**study.best_params) if finished else params, len(finished))
