"""Runs blocking SQL off the event loop, and gives up on a database that does not answer."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from buyagain.errors import UnavailableError

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_PATIENCE = 1.5


async def in_thread(function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    try:
        async with asyncio.timeout(_PATIENCE):
            return await asyncio.get_running_loop().run_in_executor(None, function, *arguments)
    except TimeoutError:
        raise UnavailableError("the database did not answer in time") from None
