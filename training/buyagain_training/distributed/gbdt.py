"""Boosting on rows that stay on the workers, by LightGBM's own Dask support."""

import logging
import re
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, wait
from threading import Thread
from typing import Any, NamedTuple

import dask.array as da
import lightgbm as lgb
import numpy as np
from dask.delayed import delayed
from distributed import KilledWorker

from buyagain.errors import UnavailableError
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.distributed.connection import POLL_SECONDS, Cluster
from buyagain_training.models.gbdt import EARLY_STOPPING_ROUNDS, GbdtParams
from buyagain_training.models.losses import log_losses

_TREES_PER_CHECK = 5  # The validation loss is computed after every so many trees.
_GRACE_SECONDS = 1  # The other workers get this long to notice a failure by themselves.
_PEER_TIMEOUT_MINUTES = 5

# LightGBM's Dask code ignores `verbosity`, and would print about its ports and threads.
_log = logging.getLogger("lightgbm")
_log.setLevel(logging.ERROR)
lgb.register_logger(_log)


class RemoteBlock(NamedTuple):
    rows: Any  # This is a Dask future of a `TrainingMatrix`.
    size: int


def boost(
    cluster: Cluster,
    params: GbdtParams,
    columns: Sequence[str],
    train: Sequence[RemoteBlock],
    validation: Sequence[TrainingMatrix],
) -> str:
    """Fits a forest. Returns LightGBM's text, without the last trees if they do not help on `validation`."""
    settings = params.for_lightgbm(0)
    del settings["num_threads"]  # Each worker chooses its own.
    # The regressor passes the labels on as they are, and the objective stays binary.
    model = lgb.DaskLGBMRegressor(client=cluster.client, time_out=_PEER_TIMEOUT_MINUTES, **settings)
    fitted: Future[Any] = Future()

    def fit() -> None:
        try:
            x = _dask_array(train, "x", len(columns))
            labels, weights = _dask_array(train, "labels"), _dask_array(train, "weights")
            fitted.set_result(model.fit(x, labels, weights, feature_name=list(columns)))
        except BaseException as error:
            fitted.set_exception(error)

    # LightGBM ties a task to each worker, and would wait for ever for one that has died. So it runs on another thread,
    # while this one watches the workers.
    workers = set(cluster.workers())
    Thread(target=fit, daemon=True).start()
    try:
        while not wait([fitted], POLL_SECONDS).done and workers <= set(cluster.workers()):
            pass
        booster = fitted.result(timeout=0).booster_
    except (TimeoutError, KilledWorker, CancelledError, lgb.basic.LightGBMError) as error:
        cause = "a worker was lost" if workers - set(cluster.workers()) else str(error).strip()
        stuck = _restart_stuck_workers(cluster)
        advice = f" Restart {', '.join(stuck)}, where it may be stuck." if stuck else ""
        raise UnavailableError(f"LightGBM failed on the Dask cluster: {cause}. Nothing was written.{advice}") from error
    text = booster.model_to_string(_best_tree_count(booster, validation))
    # The workers' addresses do not belong in a bundle.
    return re.sub(r"\[machines: .*\]", "[machines: ]", text)


def _dask_array(blocks: Sequence[RemoteBlock], field: str, *width: int) -> Any:
    """Returns one field of all the blocks as an array, whose chunks stay on the workers."""
    chunks = [
        da.from_delayed(delayed(getattr)(block.rows, field), (block.size, *width), np.float32)
        for block in blocks
        if block.size
    ]
    return da.concatenate(chunks)


def _restart_stuck_workers(cluster: Cluster) -> list[str]:
    """Restarts the workers on which LightGBM still waits for a peer, since it cannot be interrupted.

    Returns the addresses of those that have no nanny to restart them.
    """
    time.sleep(_GRACE_SECONDS)
    active_tasks = cluster.client.run(lambda dask_worker: str(dask_worker.active_keys), on_error="ignore")
    nannies_of_stuck = {
        address: worker["nanny"]
        for address, worker in cluster.workers().items()
        if "_train_part" in active_tasks.get(address, "")
    }
    if restartable := [address for address, nanny in nannies_of_stuck.items() if nanny]:
        cluster.client.restart_workers(restartable, raise_for_error=False)
    return [address for address, nanny in nannies_of_stuck.items() if not nanny]


def _best_tree_count(booster: lgb.Booster, validation: Sequence[TrainingMatrix]) -> int:
    """Finds where early stopping would have stopped, since LightGBM has none on Dask."""
    if not any(len(rows.x) for rows in validation):
        return booster.num_trees()
    rows = TrainingMatrix.concatenate(validation)
    scores = np.zeros(len(rows.x))
    best_count, best_loss = 0, np.inf
    for first_tree in range(0, booster.num_trees(), _TREES_PER_CHECK):
        scores += booster.predict(rows.x, first_tree, _TREES_PER_CHECK, raw_score=True)
        tree_count = first_tree + _TREES_PER_CHECK
        loss = float(rows.weights @ log_losses(scores, rows.labels))
        if loss < best_loss:
            best_count, best_loss = tree_count, loss
        elif tree_count - best_count >= EARLY_STOPPING_ROUNDS:
            break
    return min(best_count, booster.num_trees())
