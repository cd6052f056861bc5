"""A fast path for the busiest routes. FastAPI's routing and parameter handling take longer than a prediction."""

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

from buyagain_service.http.errors import HANDLED_ERRORS, handle_error

_QUERY_CACHE_SIZE = 16  # A storefront sends the same few query strings again and again.


class FastRoute(APIRoute):
    """A route that FastAPI documents as usual, but that parses its own parameters.

    The endpoint must take `request`, any ids from the path, a pydantic model named `query`, and optionally one named
    `body`. Requests with the same query string share one `query` object, so the endpoint must not change it.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint = self.endpoint
        parameter_types = get_type_hints(endpoint)
        query_model = parameter_types["query"]
        body_model = parameter_types.get("body")
        list_fields = {name for name, field in query_model.model_fields.items() if get_origin(field.annotation) is list}

        @lru_cache(_QUERY_CACHE_SIZE)
        def parse_query(query_string: bytes) -> BaseModel:
            fields: dict[str, Any] = {}
            for name, value in parse_qsl(query_string.decode("latin-1"), keep_blank_values=True):
                if name in list_fields:
                    fields.setdefault(name, []).append(value)
                else:
                    fields[name] = value
            return cast(BaseModel, query_model.model_validate(fields))

        async def handle(request: Request) -> Response:
            try:
                arguments = {"query": parse_query(request.scope["query_string"]), **request.scope["path_params"]}
                if body_model:
                    arguments["body"] = body_model.model_validate_json(await request.body())
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from None
            except ClientDisconnect:
                raise HTTPException(400, "the body was cut short") from None
            response: Response = await endpoint(request, **arguments)
            return response

        return handle


class FastPath:
    """Middleware that calls a `FastRoute` directly, bypassing FastAPI's router and its built-in middleware."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._routes = [(route, route.get_route_handler()) for route in routes if isinstance(route, FastRoute)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route, handle in self._routes:
            if scope.get("method") not in (route.methods or ()):
                continue
            match = route.path_regex.match(scope["path"])
            if not match:
                continue
            request = Request(scope, receive)
            convertors = route.param_convertors
            try:
                path_params = {name: convertors[name].convert(text) for name, text in match.groupdict().items()}
                scope["route"] = route
                scope["path_params"] = path_params
                response = await handle(request)
            except HANDLED_ERRORS as error:
                response = await handle_error(request, error)
            await response(scope, receive, send)
            return
        await self._app(scope, receive, send)
