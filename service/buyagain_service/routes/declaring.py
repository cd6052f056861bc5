"""Adds a route to the app, together with its access rule and the OpenAPI details that all routes share."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, Path
from fastapi.routing import APIRoute
from pydantic import BaseModel

from buyagain.limits import MAX_ID_LENGTH
from buyagain.schemas import ErrorBody
from buyagain.settings import Role
from buyagain_service.http.fast_path import FastRoute

UserId = Annotated[str, Path(max_length=MAX_ID_LENGTH, examples=["1"])]
OrderId = Annotated[str, Path(max_length=MAX_ID_LENGTH, examples=["2254736"])]
ProductId = Annotated[str, Path(max_length=MAX_ID_LENGTH, examples=["196"])]

SECURITY_SCHEMES = {"key": {"type": "http", "scheme": "bearer", "description": "Where BUYAGAIN_API_KEYS is set."}}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request is wrong or not allowed."},
    503: {"model": ErrorBody, "description": "Try again after `Retry-After` seconds."},
}


def add_route(
    app: FastAPI,
    method_and_path: str,
    endpoint: Callable[..., Any],
    response_model: type[BaseModel] | None = None,
    *,
    role: Role | None,
    status: int = 200,
    fast: bool = False,
    shopper: bool = False,
    responses: dict[int | str, dict[str, Any]] | None = None,
) -> None:
    """`role` is the role of API key that the route needs, or None for a public route.

    `shopper` also opens it to the browser of the customer in its path. `fast` makes it a `FastRoute`, and `responses`
    documents further responses. The route is added directly to the app, because an included router would slow down
    every request.
    """
    method, path = method_and_path.split()
    module_name = endpoint.__module__.rpartition(".")[2]
    app.state.auth.require(method, path, role)
    if shopper:
        app.state.shoppers.allow(method, path)
    app.router.add_api_route(
        path,
        endpoint,
        methods=[method],
        response_model=response_model,
        status_code=status,
        responses=_ERROR_RESPONSES | (responses or {}),
        tags=[module_name],
        operation_id=endpoint.__name__,
        openapi_extra={"security": [{"key": []}], "x-role": role} if role else None,
        route_class_override=FastRoute if fast else APIRoute,
    )
