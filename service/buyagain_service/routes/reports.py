"""What takes a pass over the whole shop: who is due, who has gone quiet, and the experiment's result."""

from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response

from buyagain.experiment_schemas import ExperimentReport
from buyagain.schemas import AudienceName, AudiencePreview, AudiencePreviewQuery, AudienceQuery
from buyagain_service.app_state import get_state
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import add_route

_NOT_READY: dict[int | str, dict[str, Any]] = {202: {"description": "It is still being worked out. Ask again."}}


async def due_audience(request: Request, query: Annotated[AudiencePreviewQuery, Query()]) -> Response:
    """The first customers to remind, likeliest to order first. It ignores the pause, and starts none."""
    return await _preview(request, "due", query)


async def quiet_audience(request: Request, query: Annotated[AudiencePreviewQuery, Query()]) -> Response:
    """The first customers who have gone quiet, biggest spenders first. It ignores the pause, and starts none."""
    return await _preview(request, "quiet", query)


async def _preview(request: Request, audience: AudienceName, query: AudiencePreviewQuery) -> Response:
    preview = await get_state(request).audiences.preview(AudienceQuery(audience=audience, **dict(query)))
    return JsonResponse(preview) if preview else Response(status_code=202)


async def experiment(request: Request) -> Response:
    """The latest experiment's report, as `buyagain experiment report --json` gives it. Without one it gives 404."""
    report = await get_state(request).experiments.report()
    return JsonResponse(report.model_dump(mode="json")) if report else Response(status_code=202)


def add_routes(app: FastAPI) -> None:
    add_route(app, "GET /audiences/due", due_audience, AudiencePreview, role="read", responses=_NOT_READY)
    add_route(app, "GET /audiences/quiet", quiet_audience, AudiencePreview, role="read", responses=_NOT_READY)
    add_route(app, "GET /experiment", experiment, ExperimentReport, role="read", responses=_NOT_READY)
