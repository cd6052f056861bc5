"""Prometheus metrics. No label takes its value from a caller's input."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any, get_args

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

from buyagain.bundle.manifest import Manifest
from buyagain.schemas import LastTraining, Outcome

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
webhook_events = Counter("webhook_events", "Events by outcome.", ["platform", "topic", "status"], **_common)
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


@dataclass(eq=False)
class Gauges(Collector):
    """How things stand at a scrape. A gauge whose value is None is left out."""

    model: Manifest
    database_up: bool
    cache_up: bool | None
    last_order_at: datetime | None
    last_training: LastTraining | None
    rolled_back: bool

    def collect(self) -> Iterable[GaugeMetricFamily]:
        trained_at = self.last_training.ended_at if self.last_training else None
        gauges = [
            ("database_up", "Whether the database answers and takes writes.", self.database_up),
            ("cache_up", "Whether histories are read from Redis.", self.cache_up),
            ("model_age_seconds", "Since the served model was trained.", _age(self.model.trained_at)),
            ("model_rolled_back", "Whether a rollback keeps new models from being activated.", self.rolled_back),
            ("last_order_age_seconds", "Since the latest order was placed.", _age(self.last_order_at)),
            ("last_training_age_seconds", "Since the last training ended.", _age(trained_at)),
        ]
        for name, description, value in gauges:
            if value is not None:
                yield GaugeMetricFamily(f"buyagain_{name}", description, value)
        yield from self._labelled()

    def _labelled(self) -> Iterator[GaugeMetricFamily]:
        model = GaugeMetricFamily("buyagain_model_info", "The model being served.", labels=["model_version"])
        model.add_metric([self.model.version], 1)
        yield model
        if self.last_training:
            outcomes = GaugeMetricFamily("buyagain_last_training_outcome", "How it ended.", labels=["outcome"])
            for outcome in get_args(Outcome):
                outcomes.add_metric([outcome], outcome == self.last_training.outcome)
            yield outcomes


def _age(time: datetime | None) -> float | None:
    return max((datetime.now(UTC) - time).total_seconds(), 0) if time else None


def render(gauges: Gauges) -> bytes:
    """Returns the metrics of all workers in Prometheus's text format.

    The gauges come only from the worker that answers, because a dead worker's would linger in the shared folder.
    """
    registry = CollectorRegistry()
    if MULTIPROCESS_DIR_VARIABLE in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_registry)
    registry.register(gauges)
    return generate_latest(registry)
