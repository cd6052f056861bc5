"""A search with Optuna over the settings of the served trees, by log loss on the set-aside customers."""

import time
from collections.abc import Callable
from typing import NamedTuple

import optuna

from buyagain.engine.trees.simd import MAX_LEAVES
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.gbdt import GbdtParams, boost
from buyagain_training.runtime.progress import step

_MAX_ROWS = 1_000_000
SEARCHED = {
    "learning_rate": (0.02, 0.3),
    "num_leaves": (4, MAX_LEAVES),
    "min_data_in_leaf": (10, 2_000),
    "lambda_l2": (1.0, 2_000.0),
    "feature_fraction_bynode": (0.1, 1.0),
}


class Search(NamedTuple):
    trees: GbdtParams  # the best; the given ones if no trial finished
    trials: int


def search(training_set: TrainingSet, trees: GbdtParams, seconds: float) -> Search:
    """The first trial is of the given settings. A trial that is running when time is up is dropped."""
    sample, deadline = training_set.sample(_MAX_ROWS), time.monotonic() + seconds

    def stop_in_time() -> None:
        if time.monotonic() > deadline:
            raise optuna.TrialPruned

    def loss(trial: optuna.Trial) -> float:
        for name, (low, high) in SEARCHED.items():
            suggest: Callable[..., float] = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            suggest(name, low, high, log=True)
        tried = trees._replace(**trial.params)
        booster = boost(tried, sample.columns, sample.rows, sample.folds[0].rows, each_tree=stop_in_time)
        return float(*booster.best_score["valid_0"].values())

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=0))
    study.enqueue_trial({name: getattr(trees, name) for name in SEARCHED})
    with step("Tuning"):
        study.optimize(loss, timeout=seconds)
    finished = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    return Search(trees._replace(**study.best_params) if finished else trees, len(finished))
