"""The outermost middleware: access, CORS, size limits, load shedding, request ids, metrics and the request log."""

import asyncio
import logging
import random
import re
import time

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from buyagain.limits import MAX_BODY_BYTES
from buyagain.settings import Settings
from buyagain_service import logs, metrics
from buyagain_service.http.auth import Auth, Headers, Rejection
from buyagain_service.http.encoding import keep_path_escaped
from buyagain_service.http.errors import error_response, handle_unexpected_error
from buyagain_service.http.shoppers import Shoppers

log = logging.getLogger(__name__)

_VALID_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_BODY_TIMEOUT_SECONDS = 10
# A platform's payload repeats each line in the order's shipments and refunds, with many fields that are not read.
_MAX_WEBHOOK_BYTES = 8 * MAX_BODY_BYTES


class RequestMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, auth: Auth, shoppers: Shoppers) -> None:
        self._app = app
        self._settings = settings
        self._auth = auth
        self._shoppers = shoppers
        self._in_flight = 0
        # Probes, metrics, the docs and the console's files are served even under overload, and logged only on failure.
        self._exempt_paths = {*auth.public_paths, "/metrics"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        headers = dict(scope["headers"])
        status = 0  # It stays 0 until the response has started.
        request_id = _request_id(headers)
        logs.request_id.set(request_id)
        keep_path_escaped(scope)
        cors_headers = self._shoppers.cors_headers(scope, headers)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if b"cache-control" not in dict(message["headers"]):
                    message["headers"] += [(b"cache-control", b"no-store")]
                message["headers"] += [(b"x-request-id", request_id.encode()), *cors_headers]
            await send(message)

        if cors_headers and self._shoppers.is_preflight(scope, headers):
            await Response(status_code=204)(scope, receive, send_with_headers)
        elif rejection := self._check(scope, headers):
            response = error_response(*rejection)
            await response(scope, receive, send_with_headers)
        else:
            self._in_flight += 1
            try:
                # Many requests finish without ever waiting. Yield once, so that the others that have arrived are
                # counted as in flight. Otherwise they would queue up unseen, and the limit would never reject any.
                await asyncio.sleep(0)
                receive_body = receive if scope["method"] == "GET" else _with_body_limits(receive, _max_bytes(scope))
                await self._app(scope, receive_body, send_with_headers)
            except Exception:
                log.exception("A request failed")
                if not status:
                    response = await handle_unexpected_error()
                    await response(scope, receive, send_with_headers)
            finally:
                self._in_flight -= 1
        route = getattr(scope.get("route"), "name", "none")
        seconds = time.perf_counter() - started
        metrics.count_request(route, status, seconds)
        if self._settings.log_requests and (status != 200 or scope["path"] not in self._exempt_paths):
            logs.emit("info", "request", request_id=request_id, route=route, status=status, ms=round(seconds * 1000, 2))

    def _check(self, scope: Scope, headers: Headers) -> Rejection | None:
        """Returns None if the request may go on to its route."""
        is_shopper = self._shoppers.is_shopper(scope, headers) and scope["path"] not in self._auth.public_paths
        check_access = self._shoppers.admit if is_shopper else self._auth.check
        if rejection := check_access(scope, headers):
            return rejection
        if int(headers.get(b"content-length", 0)) > (limit := _max_bytes(scope)):
            return 413, _too_large(limit)
        if self._in_flight >= self._settings.max_in_flight and scope["path"] not in self._exempt_paths:
            return 503, "the service is overloaded"
        return None


def _request_id(headers: Headers) -> str:
    """Returns the caller's X-Request-ID if it is safe to log, and a random id otherwise."""
    given = headers.get(b"x-request-id")
    if given and _VALID_REQUEST_ID.fullmatch(given):
        return given.decode()
    return f"{random.getrandbits(64):016x}"


def _max_bytes(scope: Scope) -> int:
    return _MAX_WEBHOOK_BYTES if scope["path"].startswith("/webhooks/") else MAX_BODY_BYTES


def _too_large(limit: int) -> str:
    return f"the body is over the limit of {limit:,} bytes"


def _with_body_limits(receive: Receive, max_bytes: int) -> Receive:
    """Limits the body's size and upload time. FastAPI's own limit would answer in plain text, not our error format."""
    size = 0
    deadline = asyncio.get_running_loop().time() + _BODY_TIMEOUT_SECONDS

    async def limited_receive() -> Message:
        nonlocal size
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive in {_BODY_TIMEOUT_SECONDS} s") from None
        size += len(message.get("body", b""))
        if size > max_bytes:
            raise HTTPException(413, _too_large(max_bytes))
        return message

    return limited_receive
