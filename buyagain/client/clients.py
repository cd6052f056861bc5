"""The sync and async clients. They send the requests that the generators in `calls` yield."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from inspect import Parameter, signature
from itertools import count
from typing import Any, Concatenate, Generic, Self, TypeVar, cast

import httpx

from buyagain.client import calls
from buyagain.client.calls import Call, Request, Result
from buyagain.client.lookups import Arguments, with_stored_ids
from buyagain.client.retries import retry_delay_or_raise
from buyagain.errors import InputError

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Method = TypeVar("Method", bound=Callable[..., Any])


def _copy_signature(call: Callable[..., Any], method: Method) -> Method:
    """Gives the method the call's name, docstring and parameters, so that `help` and editors show them."""
    parameters = [Parameter("self", Parameter.POSITIONAL_ONLY), *signature(call).parameters.values()]
    method.__name__ = call.__name__
    method.__doc__ = call.__doc__
    cast(Any, method).__signature__ = signature(method).replace(parameters=parameters)
    return method


def _sync_method(call: Callable[Arguments, Call[Result]]) -> Callable[Concatenate["Client", Arguments], Result]:
    start = with_stored_ids(call)

    def method(self: "Client", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        generator = start(*arguments, **options)
        try:
            request = next(generator)
            while True:
                request = generator.send(self._send(request))
        except StopIteration as finished:
            return cast(Result, finished.value)

    return _copy_signature(call, method)


def _async_method(
    call: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    start = with_stored_ids(call)

    async def method(self: "AsyncClient", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        generator = start(*arguments, **options)
        try:
            request = next(generator)
            while True:
                request = generator.send(await self._send(request))
        except StopIteration as finished:
            return cast(Result, finished.value)

    return _copy_signature(call, method)


class _BaseClient(Generic[Http]):
    _http_class: type[Http]

    def __init__(
        self,
        url: str = "http://localhost:8000",
        api_key: str | None = None,
        *,
        timeout: float = 5.0,
        retries: int = 3,
    ) -> None:
        """`timeout` is in seconds, for each attempt. A transient failure is retried up to `retries` times."""
        if not url.lower().startswith(("http://", "https://")):
            raise InputError("the service's URL must start with http:// or https://")
        if api_key and not (api_key.isascii() and api_key.strip().isprintable()):
            raise InputError("an API key holds only printable ASCII characters")
        headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        try:
            self._http: Http = self._http_class(base_url=url, headers=headers, timeout=timeout)
        except httpx.InvalidURL as error:
            raise InputError(f"the service's URL is wrong: {error}") from None
        self._retries = retries

    def _build(self, request: Request) -> httpx.Request:
        method, path, query, body, accept = request
        headers = {"Accept": accept}
        if body:
            headers["Content-Type"] = "application/json"
        try:
            return self._http.build_request(method, path, params=query, content=body, headers=headers)
        except httpx.InvalidURL as error:
            raise InputError(f"the request does not fit in a URL: {error}") from None


class Client(_BaseClient[httpx.Client]):
    """The blocking client. Several threads may share one."""

    _http_class = httpx.Client

    next_basket = _sync_method(calls.next_basket)
    next_baskets = _sync_method(calls.next_baskets)
    due = _sync_method(calls.due)
    audience = _sync_method(calls.audience)
    experiment = _sync_method(calls.experiment)
    discover = _sync_method(calls.discover)
    cart_next = _sync_method(calls.cart_next)
    kaggle_file = _sync_method(calls.kaggle_file)
    put_order = _sync_method(calls.put_order)
    delete_order = _sync_method(calls.delete_order)
    orders = _sync_method(calls.orders)
    find_users = _sync_method(calls.find_users)
    erase_user = _sync_method(calls.erase_user)
    merge_users = _sync_method(calls.merge_users)
    put_product = _sync_method(calls.put_product)
    put_products = _sync_method(calls.put_products)
    product = _sync_method(calls.product)
    find_products = _sync_method(calls.find_products)
    similar = _sync_method(calls.similar)
    bought_with = _sync_method(calls.bought_with)
    model = _sync_method(calls.model)
    activity = _sync_method(calls.activity)
    health = _sync_method(calls.health)
    ready = _sync_method(calls.ready)
    metrics = _sync_method(calls.metrics)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _send(self, request: Request) -> httpx.Response:
        attempts = count()
        while True:
            try:
                response = self._http.send(self._build(request))
            except httpx.RequestError as error:
                time.sleep(retry_delay_or_raise(error, next(attempts), self._retries))
                continue
            if response.is_success:
                return response
            time.sleep(retry_delay_or_raise(response, next(attempts), self._retries))


class AsyncClient(_BaseClient[httpx.AsyncClient]):
    """The client for asyncio. It has the same methods as `Client`."""

    _http_class = httpx.AsyncClient

    next_basket = _async_method(calls.next_basket)
    next_baskets = _async_method(calls.next_baskets)
    due = _async_method(calls.due)
    audience = _async_method(calls.audience)
    experiment = _async_method(calls.experiment)
    discover = _async_method(calls.discover)
    cart_next = _async_method(calls.cart_next)
    kaggle_file = _async_method(calls.kaggle_file)
    put_order = _async_method(calls.put_order)
    delete_order = _async_method(calls.delete_order)
    orders = _async_method(calls.orders)
    find_users = _async_method(calls.find_users)
    erase_user = _async_method(calls.erase_user)
    merge_users = _async_method(calls.merge_users)
    put_product = _async_method(calls.put_product)
    put_products = _async_method(calls.put_products)
    product = _async_method(calls.product)
    find_products = _async_method(calls.find_products)
    similar = _async_method(calls.similar)
    bought_with = _async_method(calls.bought_with)
    model = _async_method(calls.model)
    activity = _async_method(calls.activity)
    health = _async_method(calls.health)
    ready = _async_method(calls.ready)
    metrics = _async_method(calls.metrics)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(self, request: Request) -> httpx.Response:
        attempts = count()
        while True:
            try:
                response = await self._http.send(self._build(request))
            except httpx.RequestError as error:
                await asyncio.sleep(retry_delay_or_raise(error, next(attempts), self._retries))
                continue
            if response.is_success:
                return response
            await asyncio.sleep(retry_delay_or_raise(response, next(attempts), self._retries))
