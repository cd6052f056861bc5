"""Carries out the calls, blocking or not."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from inspect import Parameter, signature
from itertools import count
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

import httpx

from buyagain.client import calls
from buyagain.client.calls import Call, Request, Result
from buyagain.client.retries import pause_or_raise
from buyagain.errors import InputError

Arguments = ParamSpec("Arguments")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Method = TypeVar("Method", bound=Callable[..., Any])


def _described_as(call: Callable[..., Any], method: Method) -> Method:
    """For `help` and editors."""
    parameters = [Parameter("self", Parameter.POSITIONAL_ONLY), *signature(call).parameters.values()]
    method.__name__, method.__doc__ = call.__name__, call.__doc__
    cast(Any, method).__signature__ = signature(method).replace(parameters=parameters)
    return method


def _blocking(call: Callable[Arguments, Call[Result]]) -> Callable[Concatenate["Client", Arguments], Result]:
    def method(self: "Client", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        steps = call(*arguments, **options)
        try:
            request = next(steps)
            while True:
                request = steps.send(self._send(request))
        except StopIteration as end:
            return cast(Result, end.value)

    return _described_as(call, method)


def _awaitable(
    call: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    async def method(self: "AsyncClient", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        steps = call(*arguments, **options)
        try:
            request = next(steps)
            while True:
                request = steps.send(await self._send(request))
        except StopIteration as end:
            return cast(Result, end.value)

    return _described_as(call, method)


class _Connection(Generic[Http]):
    _kind: type[Http]

    def __init__(
        self,
        url: str = "http://localhost:8000",
        api_key: str | None = None,
        *,
        timeout: float = 5.0,
        retries: int = 3,
    ) -> None:
        """`timeout` is in seconds for each attempt, and a failure that may pass gets `retries` more."""
        if not url.lower().startswith(("http://", "https://")):
            raise InputError("the service's URL must start with http:// or https://")
        if api_key and not (api_key.isascii() and api_key.strip().isprintable()):
            raise InputError("an API key holds only printable ASCII characters")
        headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        try:
            self._http: Http = self._kind(base_url=url, headers=headers, timeout=timeout)
        except httpx.InvalidURL as error:
            raise InputError(f"the service's URL is wrong: {error}") from None
        self._retries = retries

    def _build(self, request: Request) -> httpx.Request:
        method, path, query, body, accept = request
        headers = {"Accept": accept} | ({"Content-Type": "application/json"} if body else {})
        try:
            return self._http.build_request(method, path, params=query, content=body, headers=headers)
        except httpx.InvalidURL as error:
            raise InputError(f"the request does not fit in a URL: {error}") from None


class Client(_Connection[httpx.Client]):
    """Threads may share one."""

    _kind = httpx.Client

    next_basket = _blocking(calls.next_basket)
    next_baskets = _blocking(calls.next_baskets)
    discover = _blocking(calls.discover)
    cart_next = _blocking(calls.cart_next)
    kaggle_file = _blocking(calls.kaggle_file)
    put_order = _blocking(calls.put_order)
    delete_order = _blocking(calls.delete_order)
    orders = _blocking(calls.orders)
    find_users = _blocking(calls.find_users)
    erase_user = _blocking(calls.erase_user)
    merge_users = _blocking(calls.merge_users)
    put_product = _blocking(calls.put_product)
    product = _blocking(calls.product)
    find_products = _blocking(calls.find_products)
    similar = _blocking(calls.similar)
    bought_with = _blocking(calls.bought_with)
    model = _blocking(calls.model)
    health = _blocking(calls.health)
    ready = _blocking(calls.ready)
    metrics = _blocking(calls.metrics)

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
                time.sleep(pause_or_raise(error, next(attempts), self._retries))
                continue
            if response.is_success:
                return response
            time.sleep(pause_or_raise(response, next(attempts), self._retries))


class AsyncClient(_Connection[httpx.AsyncClient]):
    """For asyncio."""

    _kind = httpx.AsyncClient

    next_basket = _awaitable(calls.next_basket)
    next_baskets = _awaitable(calls.next_baskets)
    discover = _awaitable(calls.discover)
    cart_next = _awaitable(calls.cart_next)
    kaggle_file = _awaitable(calls.kaggle_file)
    put_order = _awaitable(calls.put_order)
    delete_order = _awaitable(calls.delete_order)
    orders = _awaitable(calls.orders)
    find_users = _awaitable(calls.find_users)
    erase_user = _awaitable(calls.erase_user)
    merge_users = _awaitable(calls.merge_users)
    put_product = _awaitable(calls.put_product)
    product = _awaitable(calls.product)
    find_products = _awaitable(calls.find_products)
    similar = _awaitable(calls.similar)
    bought_with = _awaitable(calls.bought_with)
    model = _awaitable(calls.model)
    health = _awaitable(calls.health)
    ready = _awaitable(calls.ready)
    metrics = _awaitable(calls.metrics)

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
                await asyncio.sleep(pause_or_raise(error, next(attempts), self._retries))
                continue
            if response.is_success:
                return response
            await asyncio.sleep(pause_or_raise(response, next(attempts), self._retries))
