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
from buyagain_training.distributed.connection import POLL, Cluster
from buyagain_training.evaluation.aggregate import log_losses
from buyagain_training.models.gbdt import EARLY_STOPPING_ROUNDS, GbdtParams

_STRIDE = 5  # trees between looks at the unseen rows
_GRACE = 1  # second, for the others to notice a failure by themselves
_SILENCE = 5  # minutes after which a worker gives up on another

# LightGBM's Dask code ignores `verbosity`, and would print about its ports and threads.
_log = logging.getLogger("lightgbm")
_log.setLevel(logging.ERROR)
lgb.register_logger(_log)


class Block(NamedTuple):
    rows: Any  # the future of `TrainingMatrix`
    size: int


def boost(
    cluster: Cluster,
    trees: GbdtParams,
    columns: Sequence[str],
    blocks: Sequence[Block],
    validation: Sequence[TrainingMatrix],
) -> str:
    """LightGBM's text, without the trees that no longer help on `validation`."""

    def array(field: str, *width: int) -> Any:
        parts = (
            da.from_delayed(delayed(getattr)(rows, field), (size, *width), np.float32) for rows, size in blocks if size
        )
        return da.concatenate(list(parts))

    parameters = trees.parameters(0)
    del parameters["num_threads"]  # each worker uses its own
    # The regressor passes the targets on as they are, and the objective stays binary.
    model = lgb.DaskLGBMRegressor(client=cluster.client, time_out=_SILENCE, **parameters)
    fitted: Future[Any] = Future()

    def fit() -> None:
        try:
            fitted.set_result(
                model.fit(array("x", len(columns)), array("labels"), array("weights"), feature_name=list(columns))
            )
        except BaseException as error:
            fitted.set_exception(error)

    # LightGBM ties a task to each worker, and would wait for ever for one that has died.
    workers = set(cluster.workers())
    Thread(target=fit, daemon=True).start()
    try:
        while not wait([fitted], POLL).done and workers <= set(cluster.workers()):
            pass
        booster = fitted.result(0).booster_
    except (TimeoutError, KilledWorker, CancelledError, lgb.basic.LightGBMError) as error:
        cause = "a worker was lost" if workers - set(cluster.workers()) else str(error).strip()
        stuck = _restart_stuck_workers(cluster)
        advice = f" Restart {', '.join(stuck)}, where it may be stuck." if stuck else ""
        raise UnavailableError(f"LightGBM failed on the Dask cluster: {cause}. Nothing was written.{advice}") from error
    return re.sub(r"\[machines: .*\]", "[machines: ]", booster.model_to_string(_best_count(booster, validation)))


def _restart_stuck_workers(cluster: Cluster) -> list[str]:
    """LightGBM cannot be interrupted while it waits for a peer. Gives those that have no nanny to restart them."""
    time.sleep(_GRACE)
    tasks = cluster.client.run(lambda dask_worker: str(dask_worker.active_keys), on_error="ignore")
    stuck = {
        address: one["nanny"] for address, one in cluster.workers().items() if "_train_part" in tasks.get(address, "")
    }
    if restartable := [address for address, nanny in stuck.items() if nanny]:
        cluster.client.restart_workers(restartable, raise_for_error=False)
    return [address for address, nanny in stuck.items() if not nanny]


def _best_count(booster: lgb.Booster, validation: Sequence[TrainingMatrix]) -> int:
    """Early stopping after the event, since LightGBM has none on Dask."""
    if not any(len(rows.x) for rows in validation):
        return booster.num_trees()
    rows, best, least = TrainingMatrix.joined(validation), 0, np.inf
    scores = np.zeros(len(rows.x))
    for first in range(0, booster.num_trees(), _STRIDE):
        scores += booster.predict(rows.x, first, _STRIDE, raw_score=True)
        if (loss := float(rows.weights @ log_losses(scores, rows.labels))) < least:
            best, least = first + _STRIDE, loss
        elif first + _STRIDE - best >= EARLY_STOPPING_ROUNDS:
            break
    return min(best, booster.num_trees())
