"""Decides whether to retry a failed request. Every route is idempotent, so any transient failure can be retried."""

import random

import httpx
from pydantic import ValidationError

from buyagain import errors
from buyagain.client.calls import unexpected_response_error
from buyagain.schemas import ErrorBody

_TRANSIENT_STATUSES = {408, 429, 502, 503, 504}
_MAX_DELAY_SECONDS = 10.0
_ERROR_BY_STATUS: dict[int, type[errors.BuyagainError]] = {
    400: errors.InputError,
    401: errors.AccessError,
    403: errors.AccessError,
    404: errors.NotFoundError,
    410: errors.DeletedError,
    413: errors.InputError,
    422: errors.InputError,
}


def retry_delay_or_raise(failure: httpx.Response | httpx.RequestError, attempt: int, retries: int) -> float:
    """Returns the seconds to wait before the next attempt, or raises if there is to be none. Attempts count from 0."""
    response = failure if isinstance(failure, httpx.Response) else None
    is_transient = response is None or response.status_code in _TRANSIENT_STATUSES
    if attempt >= retries or not is_transient:
        raise _as_error(failure)
    retry_after = response.headers.get("Retry-After", "") if response else ""
    delay = float(retry_after) if retry_after.isdecimal() else 0.1 * 2**attempt
    jitter = random.uniform(1, 1.5)
    return min(delay, _MAX_DELAY_SECONDS) * jitter


def _as_error(failure: httpx.Response | httpx.RequestError) -> errors.BuyagainError:
    if isinstance(failure, httpx.RequestError):
        host = failure.request.url.netloc.decode()
        return errors.UnavailableError(f"cannot reach {host}: {str(failure) or type(failure).__name__}")
    try:
        message = ErrorBody.model_validate_json(failure.content).error.message
    except ValidationError:
        return unexpected_response_error(failure)
    error_type = _ERROR_BY_STATUS.get(failure.status_code, errors.UnavailableError)
    return error_type(message)
