"""A typed client for the service.

with Client("http://localhost:8000") as client:
    for item in client.next_basket("1").items:
        print(item.name, item.probability)
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from buyagain import kaggle_csv
from buyagain.errors import BuyagainError, InputError, NotFoundError, UnavailableError
from buyagain.schemas import Basket, BasketRequest, Batch, BatchResults, ErrorBody, SimilarProducts, Status

__all__ = ["Basket", "BasketRequest", "Client", "SimilarProducts", "Status"]

Answer = TypeVar("Answer", bound=BaseModel)

_BATCH = 1_000
_ERRORS = {404: NotFoundError, 413: InputError, 422: InputError, 503: UnavailableError}


class Client:
    """Every failure is a `buyagain.errors.BuyagainError`."""

    def __init__(self, url: str = "http://localhost:8000", timeout: float = 10.0) -> None:
        try:
            self._http = httpx.Client(base_url=url, timeout=timeout)
        except httpx.InvalidURL as error:
            raise InputError(f"the service's URL is wrong: {error}") from None
        if self._http.base_url.scheme not in ("http", "https"):
            raise InputError("the service's URL must start with http:// or https://")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def next_basket(
        self,
        user_id: str,
        *,
        at: datetime | None = None,
        top: int | None = None,
        limit: int | None = None,
        none: bool = False,
    ) -> Basket:
        query = _query(at=at and at.isoformat(), top=top, limit=limit, none=none)
        return self._ask(Basket, "GET", f"/users/{_segment(user_id)}/next-basket", params=query)

    def next_baskets(
        self,
        requests: Iterable[BasketRequest],
        *,
        top: int | None = None,
        limit: int | None = None,
        none: bool = False,
    ) -> list[Basket]:
        """In request order. Any number of requests: they are sent in batches."""
        query = _query(top=top, limit=limit, none=none)
        return [
            basket
            for batch in _batches(requests)
            for basket in self._ask(
                BatchResults, "POST", "/next-basket/batch", params=query, json=batch
            ).results
        ]

    def kaggle_file(self, requests: Iterable[BasketRequest]) -> Iterator[str]:
        """Kaggle's submission file, in pieces. Each request needs an `order_id`."""
        yield kaggle_csv.HEADER
        for batch in _batches(requests):
            text = self._send("POST", "/next-basket/batch", json=batch, headers={"Accept": "text/csv"}).text
            if not text.startswith(kaggle_csv.HEADER):
                raise self._stranger("with something other than a Kaggle file")
            yield text.removeprefix(kaggle_csv.HEADER)

    def similar(self, product_id: str, *, limit: int | None = None) -> SimilarProducts:
        path = f"/products/{_segment(product_id)}/similar"
        return self._ask(SimilarProducts, "GET", path, params=_query(limit=limit))

    def health(self) -> Status:
        return self._ask(Status, "GET", "/healthz")

    def ready(self) -> Status:
        """Raises `UnavailableError` unless the service can answer."""
        return self._ask(Status, "GET", "/readyz")

    def _ask(self, kind: type[Answer], method: str, path: str, **options: Any) -> Answer:
        try:
            return kind.model_validate_json(self._send(method, path, **options).content)
        except ValidationError:
            raise self._stranger(f"with something other than a {kind.__name__}") from None

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.RequestError as error:
            raise UnavailableError(
                f"cannot reach {self._address}: {error or type(error).__name__}"
            ) from error
        if response.is_success:
            return response
        try:
            message = ErrorBody.model_validate_json(response.content).error.message
        except ValidationError:
            raise self._stranger(f"{response.status_code} {response.reason_phrase}") from None
        raise _ERRORS.get(response.status_code, BuyagainError)(message)

    @property
    def _address(self) -> str:
        return self._http.base_url.netloc.decode()

    def _stranger(self, answered: str) -> UnavailableError:
        return UnavailableError(f"{self._address} answered {answered}. Is a buyagain service there?")


def _segment(identifier: str) -> str:
    if identifier == "":
        raise InputError("an id cannot be empty")
    # Dots too, or httpx would read the ids . and .. as steps in the path.
    return quote(str(identifier), safe="").replace(".", "%2E")


def _query(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and value is not False}


def _batches(requests: Iterable[BasketRequest]) -> Iterator[dict[str, Any]]:
    remaining = iter(requests)
    while some := list(islice(remaining, _BATCH)):
        yield Batch(requests=some).model_dump(mode="json", exclude_none=True)
