"""Puts the FastAPI app together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from buyagain.settings import Settings
from buyagain_service import logs
from buyagain_service.app_state import AppState
from buyagain_service.http.auth import Auth
from buyagain_service.http.errors import explain_failures
from buyagain_service.http.fast_path import FastPath
from buyagain_service.http.middleware import RequestMiddleware
from buyagain_service.routes import baskets, console, operation, orders, products, suggestions
from buyagain_service.routes.declaring import SECURITY_SCHEMES


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """The fast path would skip any middleware that is added to the app, so it is used only where there is none."""
        stack = super().build_middleware_stack()
        inner = stack if self.user_middleware else FastPath(stack, self.routes)
        return RequestMiddleware(inner, self.state.settings, self.state.auth)

    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = SECURITY_SCHEMES
        return schema


def create_app(settings: Settings) -> FastAPI:
    logs.start()
    auth, state = Auth(settings.roles()), AppState(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, AppState]]:
        async with state.running():
            yield {"app": state}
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
    app.state.settings, app.state.auth = settings, auth
    for path in ("/docs", "/openapi.json"):
        auth.require("GET", path, None)
    for routes in (baskets, suggestions, products, orders, operation, console):
        routes.add_routes(app)
    return app
