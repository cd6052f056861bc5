"""Prometheus metrics. No label takes its value from a caller's input."""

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

# With several workers, this environment variable names a folder. Each worker keeps its metrics in files there, and a
# scrape adds them up.
MULTIPROCESS_DIR_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

disable_created_metrics()  # type: ignore[no-untyped-call]
_registry = CollectorRegistry()
_common: dict[str, Any] = {"namespace": "buyagain", "registry": _registry}
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)

_requests = Counter("requests", "Requests answered.", ["route", "status"], **_common)
_seconds = Histogram("request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, **_common)
cache_hits = Counter("cache_hits", "Histories found in Redis.", **_common)
cache_misses = Counter("cache_misses", "Histories looked for in Redis, then read from Postgres.", **_common)
degraded_answers = Counter("degraded_answers", "Baskets from the cache while the database was down.", **_common)
failed_writes = Counter("failed_writes", "Writes that the database did not take.", **_common)
refused_models = Counter("refused_models", "Times that a worker refused the active bundle.", **_common)
live_f1 = Summary("live_f1", "The default basket on new orders with a reorder.", ["model_version"], **_common)
live_kaggle_f1 = Summary("live_kaggle_f1", "With None as an item, on new orders.", ["model_version"], **_common)
live_skipped = Counter("live_skipped", "New orders that could not be scored.", **_common)


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    """The result is cached, so that a request does not pay for looking up its labels."""
    return _requests.labels(route, status), _seconds.labels(route)


def count_request(route: str, status: int, seconds: float) -> None:
    requests, durations = _series(route, status)
    requests.inc()
    durations.observe(seconds)


def render(model_version: str, database_up: bool) -> bytes:
    """Returns the metrics of all workers in Prometheus's text format.

    The gauges come only from the worker that answers, because a dead worker's would linger in the shared folder.
    """
    registry = CollectorRegistry()
    if MULTIPROCESS_DIR_VARIABLE in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_registry)
    registry.register(_Gauges(model_version, database_up))
    return generate_latest(registry)


class _Gauges(Collector):
    def __init__(self, model_version: str, database_up: bool) -> None:
        model = GaugeMetricFamily("buyagain_model_info", "The model being served.", labels=["model_version"])
        model.add_metric([model_version], 1)
        database = GaugeMetricFamily("buyagain_database_up", "Whether the database answers.", database_up)
        self._gauges = [model, database]

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._gauges
