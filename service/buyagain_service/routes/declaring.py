"""Adds a route to the app, with what the OpenAPI schema says of all routes."""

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
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request is wrong or not allowed."},
    503: {"model": ErrorBody, "description": "Try again after `Retry-After` seconds."},
}


def declare(
    app: FastAPI,
    method_and_path: str,
    endpoint: Callable[..., Any],
    answer: type[BaseModel] | None = None,
    *,
    role: Role | None,
    status: int = 200,
    fast: bool = False,
    also: dict[int | str, dict[str, Any]] | None = None,
) -> None:
    """`role` is that of the API key that the route needs, or None if it needs none.

    It goes straight onto the app, since each request would pay for an included router.
    """
    method, path = method_and_path.split()
    app.state.auth.require(method, path, role)
    app.router.add_api_route(
        path,
        endpoint,
        methods=[method],
        response_model=answer,
        status_code=status,
        responses=_ERRORS | (also or {}),
        tags=[endpoint.__module__.rpartition(".")[2]],
        operation_id=endpoint.__name__,
        openapi_extra={"security": [{"key": []}], "x-role": role} if role else None,
        route_class_override=FastRoute if fast else APIRoute,
    )
