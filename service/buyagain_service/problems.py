"""Maps every failure to an HTTP status and the one error body."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from buyagain.errors import BuyagainError, InputError, NotFoundError, UnavailableError
from buyagain.schemas import ErrorBody
from buyagain_service.wire import JsonResponse

_CODES = {413: "too_large", 422: "invalid_request", 500: "internal_error", 503: "unavailable"}


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`."""
    return {status: {"model": ErrorBody} for status in statuses}


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> JsonResponse:
    code = _CODES.get(status) or HTTPStatus(status).name.lower()
    retry = {"Retry-After": "1"} if status == 503 else {}
    return JsonResponse({"error": {"code": code, "message": message}}, status, {**retry, **(headers or {})})


def _first_mistake(errors: Sequence[Any]) -> str:
    first = errors[0]
    if first["type"] == "json_invalid":
        return f"the body is not JSON: {first['ctx']['error']}"
    where = ".".join(map(str, first["loc"][1:] or first["loc"]))
    what = (
        "is not a known field"
        if first["type"] == "extra_forbidden"
        else first["msg"].removeprefix("Value error, ")
    )
    return f"{where[:100]}: {what}".encode(errors="replace").decode()


async def _explain(request: Request, error: Exception) -> JsonResponse:
    match error:
        case RequestValidationError():
            return problem(422, _first_mistake(error.errors()))
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case InputError():
            return problem(422, str(error))
        case NotFoundError():
            return problem(404, str(error))
        case UnavailableError():
            # The error's own text names hosts and users, which are not the caller's business.
            return problem(503, "the database is not available")
    return problem(500, "the service failed; its log has the cause")


def explain_failures(app: FastAPI) -> None:
    for kind in (RequestValidationError, HTTPException, BuyagainError, Exception):
        app.add_exception_handler(kind, _explain)
