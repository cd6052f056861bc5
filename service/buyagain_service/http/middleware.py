"""What every request passes on its way to a route: access, limits, and the record of it."""

import asyncio
import logging
import random
import re
import time

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from buyagain.limits import MAX_BODY_BYTES
from buyagain.settings import Settings
from buyagain_service import logs, metrics
from buyagain_service.http.auth import Auth, Headers
from buyagain_service.http.encoding import keep_path_escaped
from buyagain_service.http.errors import failure, problem

log = logging.getLogger(__name__)

_PLAIN_ID = re.compile(rb"[\w.:-]{1,64}")
_UPLOAD_SECONDS = 10
_TOO_LARGE = f"the body is over the limit of {MAX_BODY_BYTES:,} bytes"


class RequestMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, auth: Auth) -> None:
        self._app, self._settings, self._auth = app, settings, auth
        self._in_flight = 0
        self._probes = {*auth.open_paths, "/metrics"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, headers, status = time.perf_counter(), dict(scope["headers"]), 0
        request_id = _request_id(headers)
        logs.request_id.set(request_id)
        keep_path_escaped(scope)

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] += [
                    (b"x-request-id", request_id.encode()),
                    (b"cache-control", b"no-store"),
                ]
            await send(message)

        if refusal := self._refusal(scope, headers):
            await problem(*refusal)(scope, receive, marked)
        else:
            self._in_flight += 1
            try:
                # Lets in the others that have arrived. Otherwise they would queue unseen, and none be turned away.
                await asyncio.sleep(0)
                await self._app(scope, receive if scope["method"] == "GET" else _limited(receive), marked)
            except Exception:
                log.exception("A request failed")
                if not status:
                    await (await failure())(scope, receive, marked)
            finally:
                self._in_flight -= 1
        route, seconds = getattr(scope.get("route"), "name", "none"), time.perf_counter() - started
        metrics.count_request(route, status, seconds)
        if self._settings.log_requests and (status != 200 or scope["path"] not in self._probes):
            logs.emit(
                "info",
                "request",
                request_id=request_id,
                route=route,
                status=status,
                ms=round(seconds * 1000, 2),
            )

    def _refusal(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        if refusal := self._auth.refusal(scope, headers):
            return refusal
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return 413, _TOO_LARGE
        if self._in_flight >= self._settings.max_in_flight and scope["path"] not in self._probes:
            return 503, "the service is overloaded"
        return None


def _request_id(headers: Headers) -> str:
    given = headers.get(b"x-request-id")
    return given.decode() if given and _PLAIN_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"


def _limited(receive: Receive) -> Receive:
    """FastAPI's own limit answers in plain text, not in our error format."""
    size, deadline = 0, asyncio.get_running_loop().time() + _UPLOAD_SECONDS

    async def counted() -> Message:
        nonlocal size
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive in {_UPLOAD_SECONDS} s") from None
        size += len(message.get("body", b""))
        if size > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return counted
