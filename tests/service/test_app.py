"""Extending the app with middleware and routes."""

import asyncio

import httpx
import pytest
from starlette.middleware.base import BaseHTTPMiddleware

from buyagain.settings import Settings
from buyagain_service import logs
from buyagain_service.app import create_app
from buyagain_service.routes.declaring import add_route

READ, WRITE = "r" * 20, "w" * 20
# A read key may make these, although they are POSTs. Every other request but a GET needs a write key.
READING_POSTS = {"/next-basket/batch", "/cart/next", "/users/{user_id}/cart/next"}


@pytest.fixture
def app_with(work, monkeypatch):
    monkeypatch.setattr(logs, "start", lambda: None)  # It would replace pytest's logging configuration.
    url = f"sqlite:///{work / 'buyagain.db'}"
    return lambda **settings: create_app(Settings(database_url=url, models_dir=work / "models", **settings))


async def send_in_process(app, requests):
    """Starts the app without a server, and returns its response to each (method, path, key)."""
    # ASGITransport does not run the lifespan, so do it here, and give each request its state as a server would.
    async with app.router.lifespan_context(app) as state:

        async def app_with_state(scope, receive, send):
            await app({**scope, "state": state}, receive, send)

        transport = httpx.ASGITransport(app_with_state)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            return [await http.request(method, path, headers={"X-API-Key": key}) for method, path, key in requests]


async def add_header(request, call_next):
    response = await call_next(request)
    response.headers["X-Seen"] = "yes"
    return response


def test_added_middleware_sees_every_route(app_with):
    app = app_with()
    app.add_middleware(BaseHTTPMiddleware, dispatch=add_header)
    paths = ["/users/1/next-basket", "/users/1/next-basket?top=0", "/model"]
    responses = asyncio.run(send_in_process(app, [("GET", path, "") for path in paths]))
    assert [response.status_code for response in responses] == [200, 422, 200]
    assert [response.headers["X-Seen"] for response in responses] == ["yes"] * 3


@pytest.mark.parametrize("with_middleware", [False, True])
def test_a_read_key_cannot_write(app_with, with_middleware):
    async def endpoint():
        return {}

    app = app_with(api_keys=f"read:{READ}, write:{WRITE}")
    app.post("/undeclared")(endpoint)
    add_route(app, "GET /restricted", endpoint, role="write")
    if with_middleware:
        app.add_middleware(BaseHTTPMiddleware, dispatch=add_header)
    writes = [
        (method.upper(), path.format(user_id=one, order_id=one, product_id=one))
        for path, operations in app.openapi()["paths"].items()
        for method in operations
        if method != "get" and path not in READING_POSTS and not path.startswith("/webhooks/")
        for one in ("u", "u%2Fcart%2Fnext", "healthz")  # An id must not pass for a part of another route.
    ]
    assert {("POST", "/users/u/merge"), ("PUT", "/products"), ("POST", "/undeclared")} <= set(writes)
    writes += [("POST", "/unknown"), ("POST", "/healthz"), ("POST", "/cart/next/"), ("PUT", "/cart/next")]
    writes += [("PATCH", "/products/1"), ("GET", "/restricted"), ("HEAD", "/restricted")]
    reads = [("POST", path.format(user_id="u")) for path in READING_POSTS] + [("GET", "/users/1/next-basket")]

    requests = [(*request, key) for request in writes + reads for key in ("", READ, WRITE)]
    responses = asyncio.run(send_in_process(app, requests))
    for (method, path, key), response in zip(requests, responses, strict=True):
        expected = 401 if not key else 403 if key == READ and (method, path) in writes else None
        refusal = response.status_code if response.status_code in (401, 403) else None
        assert refusal == expected, (method, path, key)
