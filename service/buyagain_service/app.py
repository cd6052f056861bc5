"""Puts the FastAPI app together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from buyagain.settings import Settings
from buyagain_service import logs
from buyagain_service.access import Access
from buyagain_service.gate import Gate
from buyagain_service.problems import explain_failures
from buyagain_service.routes import baskets, console, operation, orders, products, suggestions
from buyagain_service.routes.declaring import SECURITY_SCHEMES
from buyagain_service.routes.lean import Shortcut
from buyagain_service.worker import Worker


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = SECURITY_SCHEMES
        return schema


def create_app(settings: Settings) -> Gate:
    logs.start()
    access, worker = Access(settings.roles()), Worker(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Worker]]:
        async with worker.running():
            yield {"worker": worker}
        logs.flush()

    app = _App(
        title="buyagain",
        summary="Predicts the products that a customer will buy again in their next order.",
        version=version("buyagain"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI's own telemetry would record paths, and paths hold customer ids.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    explain_failures(app)
    app.state.access = access
    for path in ("/docs", "/openapi.json"):
        access.require("GET", path, None)
    for routes in (baskets, suggestions, products, orders, operation, console):
        routes.add_routes(app)
    return Gate(Shortcut(app, app.routes), settings, access)
