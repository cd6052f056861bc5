"""What a failed attempt means. Every route can be repeated without harm, so any passing failure is retried."""

import random

import httpx
from pydantic import ValidationError

from buyagain import errors
from buyagain.client.calls import foreign_answer
from buyagain.schemas import ErrorBody

_PASSING = {408, 429, 502, 503, 504}
_LONGEST_PAUSE = 10.0
_ERRORS: dict[int, type[errors.BuyagainError]] = {
    400: errors.InputError,
    401: errors.AccessError,
    403: errors.AccessError,
    404: errors.NotFoundError,
    410: errors.DeletedError,
    413: errors.InputError,
    422: errors.InputError,
}


def pause_or_raise(failure: httpx.Response | httpx.RequestError, attempt: int, retries: int) -> float:
    """Seconds to wait before the next attempt. The first attempt is number 0."""
    response = failure if isinstance(failure, httpx.Response) else None
    if attempt >= retries or (response and response.status_code not in _PASSING):
        raise _as_error(failure)
    asked = response.headers.get("Retry-After", "") if response else ""
    pause = float(asked) if asked.isdecimal() else 0.1 * 2**attempt
    return min(pause, _LONGEST_PAUSE) * random.uniform(1, 1.5)


def _as_error(failure: httpx.Response | httpx.RequestError) -> errors.BuyagainError:
    if isinstance(failure, httpx.RequestError):
        where = failure.request.url.netloc.decode()
        return errors.UnavailableError(f"cannot reach {where}: {str(failure) or type(failure).__name__}")
    try:
        message = ErrorBody.model_validate_json(failure.content).error.message
    except ValidationError:
        return foreign_answer(failure)
    return _ERRORS.get(failure.status_code, errors.UnavailableError)(message)
