"""Maps every error to an HTTP status and a JSON body of one common shape."""

import logging
import time
from collections.abc import Mapping
from functools import lru_cache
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
from buyagain.schemas import describe_validation_error
from buyagain_service.http.encoding import JsonResponse

log = logging.getLogger(__name__)

HANDLED_ERRORS = RequestValidationError, HTTPException, BuyagainError
# Any other status takes its standard name as its code, such as "not_found".
_CODES = {413: "too_large", 422: "invalid_request", 500: "internal_error", 503: "unavailable"}
_DEFAULT_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> JsonResponse:
    code = _CODES.get(status) or HTTPStatus(status).name.lower()
    all_headers = {**_DEFAULT_HEADERS.get(status, {}), **(headers or {})}
    return JsonResponse({"error": {"code": code, "message": message}}, status, all_headers)


async def handle_error(request: Request, error: Exception) -> JsonResponse:
    match error:
        case RequestValidationError(body=bytes()):
            return error_response(422, "send the body as JSON, with the header Content-Type: application/json")
        case RequestValidationError():
            return error_response(422, describe_validation_error(error.errors()))
        case HTTPException():
            return error_response(error.status_code, error.detail, error.headers)
        case InputError():
            return error_response(422, str(error))
        case NotFoundError():
            return error_response(404, str(error))
        case DeletedError():
            return error_response(410, str(error))
        case BusyError():
            return error_response(503, str(error))
        case UnavailableError():
            # The error's own message may name database hosts and users, which callers must not see.
            _log_cause(str(error), minute=int(time.monotonic() // 60))
            return error_response(503, "the database is down, slow or not writable; the service's log has the cause")
    raise error


@lru_cache(maxsize=32)
def _log_cause(cause: str, minute: int) -> None:
    """The cache makes it log each cause once a minute, however many requests fail."""
    if cause:
        log.warning("A request failed: %s", cause)


async def handle_unexpected_error(*_: object) -> JsonResponse:
    return error_response(500, "the service failed; its log has the cause")


def add_error_handlers(app: FastAPI) -> None:
    for error_type in HANDLED_ERRORS:
        app.add_exception_handler(error_type, handle_error)
    app.add_exception_handler(Exception, handle_unexpected_error)
