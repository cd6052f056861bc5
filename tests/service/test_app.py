"""Extending the app with middleware."""

import asyncio

import httpx
from starlette.middleware.base import BaseHTTPMiddleware

from buyagain.settings import Settings
from buyagain_service import logs
from buyagain_service.app import create_app


async def get_in_process(app, paths):
    """Starts the app without a server, and returns its response to a GET of each path."""
    # ASGITransport does not run the lifespan, so do it here, and give each request its state as a server would.
    async with app.router.lifespan_context(app) as state:

        async def app_with_state(scope, receive, send):
            await app({**scope, "state": state}, receive, send)

        transport = httpx.ASGITransport(app_with_state)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            return [await http.get(path) for path in paths]


def test_added_middleware_sees_every_route(trained, monkeypatch):
    async def add_header(request, call_next):
        response = await call_next(request)
        response.headers["X-Seen"] = "yes"
        return response

    monkeypatch.setattr(logs, "start", lambda: None)  # It would replace pytest's logging configuration.
    app = create_app(Settings(database_url=trained.url, models_dir=trained.path / "models"))
    app.add_middleware(BaseHTTPMiddleware, dispatch=add_header)
    responses = asyncio.run(get_in_process(app, ["/users/1/next-basket", "/users/1/next-basket?top=0", "/model"]))
    assert [response.status_code for response in responses] == [200, 422, 200]
    assert [response.headers["X-Seen"] for response in responses] == ["yes"] * 3
