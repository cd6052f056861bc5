"""Health checks, metrics and information about the served model."""

from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from buyagain.clock import to_datetime
from buyagain.errors import UnavailableError
from buyagain.inference import listings
from buyagain.schemas import ActiveModel, Activity, Status
from buyagain_service.app_state import get_state
from buyagain_service.metrics import Gauges, render
from buyagain_service.routes.declaring import add_route
from buyagain_service.threads import with_timeout


async def health(request: Request) -> Status:
    """Succeeds as long as the process is alive."""
    return Status(status="ok", model_version=get_state(request).shop_state.predictor.version)


async def ready(request: Request) -> Status:
    """Succeeds if histories can be read. It is `degraded` if writes fail or reads may be stale."""
    state = get_state(request)
    state.database.check()
    degraded = state.recommender.degraded
    if not (degraded or state.shop_state.lease_valid):
        raise UnavailableError
    is_impaired = degraded or state.writes.are_failing
    return Status(status="degraded" if is_impaired else "ok", model_version=state.shop_state.predictor.version)


async def metrics(request: Request) -> Response:
    """The metrics of all workers together, in Prometheus's text format."""
    state = get_state(request)
    last_order_time = state.order_monitor.last_order_time
    gauges = Gauges(
        model=state.shop_state.predictor.bundle.manifest,
        database_up=state.database_up,
        cache_up=state.histories.uses_cache if state.has_cache else None,
        last_order_at=None if last_order_time is None else to_datetime(last_order_time),
        last_training=state.model_monitor.last_training,
        rolled_back=state.model_monitor.rolled_back,
    )
    return Response(render(gauges), media_type=CONTENT_TYPE_LATEST)


async def active_model(request: Request) -> ActiveModel:
    """The model that this worker serves, with its scores."""
    return listings.active_model(get_state(request).shop_state.predictor.bundle.manifest)


async def activity(request: Request) -> Activity:
    """Whether orders and trainings are arriving, and how many products are held back. It needs no database."""
    state = get_state(request)
    with suppress(UnavailableError):  # A worker that has just started does not know the latest order yet.
        await with_timeout(state.order_monitor.has_checked.wait())
    shop, predictor = state.shop_state.shop, state.shop_state.predictor
    zone, last_order_time = shop.zone or UTC, state.order_monitor.last_order_time
    return Activity(
        now=datetime.now(zone),
        database_up=state.database_up,
        has_dates=shop.calendar in ("dates", None),
        has_intervals=shop.calendar != "sequence",
        last_order_at=None if last_order_time is None else to_datetime(last_order_time).astimezone(zone),
        last_training=state.model_monitor.last_training,
        rolled_back=state.model_monitor.rolled_back,
        held_back={reason: int(np.count_nonzero(mask)) for reason, mask in listings.held_back_masks(predictor).items()},
        model_version=predictor.version,
    )


def add_routes(app: FastAPI) -> None:
    add_route(app, "GET /activity", activity, Activity, role="read")
    add_route(app, "GET /model", active_model, ActiveModel, role="read")
    add_route(app, "GET /healthz", health, Status, role=None)
    add_route(app, "GET /readyz", ready, Status, role=None)
    add_route(app, "GET /metrics", metrics, role="read", responses={200: {"content": {"text/plain": {}}}})
