"""A quick way in for the routes that are called most. FastAPI's own takes longer than a prediction."""

from collections.abc import Callable, Coroutine, Sequence
from functools import lru_cache
from typing import Any, cast, get_origin, get_type_hints
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from buyagain_service.http.errors import EXPLAINED, explain

_KEPT_QUERIES = 16  # a storefront sends the same few again and again


class FastRoute(APIRoute):
    """For an endpoint that takes `request`, ids from the path, and models named `query` and perhaps `body`.

    FastAPI still documents it, but does not solve its parameters.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint, hints = self.endpoint, get_type_hints(self.endpoint)
        model, body = hints["query"], hints.get("body")
        lists = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}

        @lru_cache(_KEPT_QUERIES)
        def options(query: bytes) -> BaseModel:
            fields: dict[str, Any] = {}
            for name, value in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
                if name in lists:
                    fields.setdefault(name, []).append(value)
                else:
                    fields[name] = value
            return cast(BaseModel, model.model_validate(fields))

        async def handle(request: Request) -> Response:
            try:
                arguments = {"query": options(request.scope["query_string"]), **request.scope["path_params"]}
                if body:
                    arguments["body"] = body.model_validate_json(await request.body())
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from None
            except ClientDisconnect:
                raise HTTPException(400, "the body was cut short") from None
            response: Response = await endpoint(request, **arguments)
            return response

        return handle


class FastPath:
    """Middleware that takes a request for a lean route past the router and the layers around it."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._routes = [(route, route.get_route_handler()) for route in routes if isinstance(route, FastRoute)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route, handle in self._routes:
            if scope.get("method") in (route.methods or ()) and (match := route.path_regex.match(scope["path"])):
                request, convertors = Request(scope, receive), route.param_convertors
                try:
                    ids = {name: convertors[name].convert(text) for name, text in match.groupdict().items()}
                    scope["route"], scope["path_params"] = route, ids
                    response = await handle(request)
                except EXPLAINED as error:
                    response = await explain(request, error)
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)
