"""Probes for a load balancer or an orchestrator."""

from fastapi import APIRouter, Request

from buyagain.errors import UnavailableError
from buyagain.schemas import Status
from buyagain_service.problems import documented
from buyagain_service.routes.state import recommender

router = APIRouter(tags=["operation"])


@router.get("/healthz")
async def health(request: Request) -> Status:
    """The process is alive."""
    return Status(status="ok", model_version=recommender(request).predictor.version)


@router.get("/readyz", responses=documented(503))
async def ready(request: Request) -> Status:
    """The model is warm, and histories can be read. With only the cache left, the status is `degraded`."""
    worker = recommender(request)
    if not worker.in_touch and not worker.histories.cached:
        raise UnavailableError
    return Status(status="ok" if worker.in_touch else "degraded", model_version=worker.predictor.version)
