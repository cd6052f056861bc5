"""Maps every failure to an HTTP status and the one error body."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from buyagain.errors import (
    BusyError,
    BuyagainError,
    DeletedError,
    InputError,
    NotFoundError,
    UnavailableError,
)
from buyagain.schemas import first_mistake
from buyagain_service.http.encoding import JsonResponse

EXPLAINED = RequestValidationError, HTTPException, BuyagainError
_CODES = {413: "too_large", 422: "invalid_request", 500: "internal_error", 503: "unavailable"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> JsonResponse:
    code = _CODES.get(status) or HTTPStatus(status).name.lower()
    usual = _HEADERS.get(status, {})
    return JsonResponse({"error": {"code": code, "message": message}}, status, {**usual, **(headers or {})})


async def explain(request: Request, error: Exception) -> JsonResponse:
    match error:
        case RequestValidationError(body=bytes()):
            return problem(422, "send the body as JSON, with the header Content-Type: application/json")
        case RequestValidationError():
            return problem(422, first_mistake(error.errors()))
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case InputError():
            return problem(422, str(error))
        case NotFoundError():
            return problem(404, str(error))
        case DeletedError():
            return problem(410, str(error))
        case BusyError():
            return problem(503, str(error))
        case UnavailableError():
            # The error's own text names hosts and users, which are not the caller's business.
            return problem(503, "the database is busy or down")
    raise error


async def failure(*_: object) -> JsonResponse:
    return problem(500, "the service failed; its log has the cause")


def explain_failures(app: FastAPI) -> None:
    for kind in EXPLAINED:
        app.add_exception_handler(kind, explain)
    app.add_exception_handler(Exception, failure)
