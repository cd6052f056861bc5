"""For load balancers, orchestrators and Prometheus."""

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from buyagain.errors import UnavailableError
from buyagain.inference import listings
from buyagain.schemas import ActiveModel, Status
from buyagain_service.app_state import state_of
from buyagain_service.metrics import exposition
from buyagain_service.routes.declaring import declare


async def health(request: Request) -> Status:
    """The process is alive."""
    return Status(status="ok", model_version=state_of(request).shop_state.predictor.version)


async def ready(request: Request) -> Status:
    """The model is warm, and histories can be read. With only the cache left, the status is `degraded`."""
    state = state_of(request)
    state.database.check()
    degraded = state.recommender.degraded
    if not (degraded or state.shop_state.in_touch):
        raise UnavailableError
    return Status(status="degraded" if degraded else "ok", model_version=state.shop_state.predictor.version)


async def metrics(request: Request) -> Response:
    """Of all workers together, in Prometheus's text format."""
    shop_state = state_of(request).shop_state
    return Response(exposition(shop_state.predictor.version, shop_state.in_touch), media_type=CONTENT_TYPE_LATEST)


async def active_model(request: Request) -> ActiveModel:
    """The model that this worker serves, with its scores."""
    return listings.active_model(state_of(request).shop_state.predictor.bundle.manifest)


def add_routes(app: FastAPI) -> None:
    declare(app, "GET /model", active_model, ActiveModel, role="read")
    declare(app, "GET /healthz", health, Status, role=None)
    declare(app, "GET /readyz", ready, Status, role=None)
    declare(app, "GET /metrics", metrics, role="read", also={200: {"content": {"text/plain": {}}}})
