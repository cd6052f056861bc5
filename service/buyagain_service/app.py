"""Builds the FastAPI app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from buyagain.settings import DemoSettings, Settings
from buyagain_service import logs
from buyagain_service.app_state import AppState
from buyagain_service.http.auth import Auth
from buyagain_service.http.errors import add_error_handlers
from buyagain_service.http.fast_path import FastPath
from buyagain_service.http.middleware import RequestMiddleware
from buyagain_service.http.shoppers import Shoppers
from buyagain_service.routes import (
    baskets,
    console,
    demo_store,
    due,
    operation,
    orders,
    products,
    reports,
    storefront,
    suggestions,
    webhooks,
)
from buyagain_service.routes.declaring import SECURITY_SCHEMES


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        stack = super().build_middleware_stack()
        # The fast path would bypass any middleware that is added to the app, so it is used only if there is none.
        if not self.user_middleware:
            stack = FastPath(stack, self.routes)
        return RequestMiddleware(stack, self.state.settings, self.state.auth, self.state.shoppers)

    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = SECURITY_SCHEMES
        return schema


def create_app(settings: Settings) -> FastAPI:
    logs.start()
    auth = Auth(settings.roles())
    state = AppState(settings)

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
        docs_url=None,  # FastAPI's own page loads its scripts from another site.
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI's own telemetry would record paths, and paths hold customer ids.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    add_error_handlers(app)
    app.state.settings = settings
    app.state.auth = auth
    app.state.shoppers = Shoppers(settings)
    auth.require("GET", "/openapi.json", role=None)
    for module in (baskets, due, reports, suggestions, products, orders, webhooks, operation, console, storefront):
        module.add_routes(app)
    if isinstance(settings, DemoSettings) and settings.has_store:
        demo_store.add_routes(app)
    return app
