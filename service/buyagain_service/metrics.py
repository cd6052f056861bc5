"""Prometheus metrics. No label holds anything that a caller chose."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Summary,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

# With several workers, each keeps its numbers in a file in this folder, and a scrape adds them up.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

disable_created_metrics()  # type: ignore[no-untyped-call]
_own = CollectorRegistry()
_ours: dict[str, Any] = {"namespace": "buyagain", "registry": _own}
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)

_requests = Counter("requests", "Requests answered.", ["route", "status"], **_ours)
_seconds = Histogram("request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, **_ours)
cache_hits = Counter("cache_hits", "Histories found in Redis.", **_ours)
cache_misses = Counter("cache_misses", "Histories looked for in Redis, then read from Postgres.", **_ours)
degraded_answers = Counter("degraded_answers", "Baskets from the cache while the database was down.", **_ours)
refused_models = Counter("refused_models", "Times that a worker refused the active bundle.", **_ours)
live_f1 = Summary("live_f1", "The default basket on new orders with a reorder.", ["model_version"], **_ours)
live_kaggle_f1 = Summary("live_kaggle_f1", "With None as an item, on new orders.", ["model_version"], **_ours)
live_skipped = Counter("live_skipped", "New orders that could not be scored.", **_ours)


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(route, status), _seconds.labels(route)


def count_request(route: str, status: int, seconds: float) -> None:
    requests, durations = _series(route, status)
    requests.inc()
    durations.observe(seconds)


def exposition(model_version: str, database_up: bool) -> bytes:
    """The gauges are those of the worker that answers: a dead worker's would linger in the shared folder."""
    registry = CollectorRegistry()
    if SHARED_FOLDER in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_own)
    registry.register(_Gauges(model_version, database_up))
    return generate_latest(registry)


class _Gauges(Collector):
    def __init__(self, model_version: str, database_up: bool) -> None:
        model = GaugeMetricFamily("buyagain_model_info", "The model being served.", labels=["model_version"])
        model.add_metric([model_version], 1)
        self._all = [
            model,
            GaugeMetricFamily("buyagain_database_up", "Whether the database answers.", database_up),
        ]

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._all
