"""Histories in Redis, in front of Postgres. docs/architecture.md explains why none is ever stale."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import redis
import redis.asyncio

from buyagain.errors import InputError
from buyagain.store.markers import marker
from buyagain.store.records import Shop

HISTORY_SECONDS = 7 * 24 * 3600
_TOKEN_SECONDS = 10
_TIMEOUT = 0.25
_LARGEST = 2**20  # bytes; moving more would hold up Redis

# Redis takes a new run id each time it starts, so what it brings back from disk is never read.
_IN_THIS_REDIS = """
if not redis.call('INFO', 'server'):find('run_id:' .. ARGV[1], 1, true) then
    return redis.error_reply('this is not the Redis of this epoch')
end
"""
# A value is the epoch, then "=" and a history or "?" and a token. A hit gives the history. A miss gives
# the key's token in a list, and puts one there if there is none.
_LOOK_UP = f"""{_IN_THIS_REDIS}
local epoch, found = ARGV[2], {{}}
for i, key in ipairs(KEYS) do
    local value = redis.call('GET', key)
    if not value or value:sub(1, #epoch) ~= epoch then
        value = epoch .. '?' .. ARGV[3]
        redis.pcall('SET', key, value, 'EX', {_TOKEN_SECONDS}) -- a full Redis still serves its hits
    end
    found[i] = value:sub(#epoch + 1, #epoch + 1) == '=' and value:sub(#epoch + 2) or {{value}}
end
return found
"""
_FILL = f"""
for i, key in ipairs(KEYS) do
    local token, history = ARGV[2 * i - 1], ARGV[2 * i]
    if redis.call('GET', key) == token then
        if history == '' then
            redis.call('DEL', key)
        else
            redis.call('SET', key, token:match('^[^?]*') .. '=' .. history, 'EX', {HISTORY_SECONDS})
        end
    end
end
"""
_IDENTIFY = "redis.call('DEL', KEYS[1]) return redis.call('INFO', 'server'):match('run_id:(%x+)')"
_FORGET = f"{_IN_THIS_REDIS} return redis.call('DEL', KEYS[1])"


class Miss(NamedTuple):
    customer_id: str
    key: str
    token: bytes


class HistoryCache:
    """The async methods may raise `RedisError`."""

    def __init__(self, url: str) -> None:
        # By default redis-py retries for seconds, and SQL can answer sooner than that.
        options: dict[str, Any] = {
            "socket_timeout": _TIMEOUT,
            "socket_connect_timeout": _TIMEOUT,
            "retry": None,
        }
        try:
            self._redis = redis.asyncio.Redis.from_url(url, **options)
            self._blocking = redis.Redis.from_url(url, **options)
        except ValueError:
            raise InputError("BUYAGAIN_REDIS_URL must look like redis://host:6379/0") from None
        # One server's numbered databases are different caches.
        self._number = self._blocking.connection_pool.connection_kwargs.get("db", 0)
        self.reachable = True  # when it was last asked for its identity
        self._identify = self._redis.register_script(_IDENTIFY)
        self._look_up = self._redis.register_script(_LOOK_UP)
        self._fill = self._redis.register_script(_FILL)
        self._forget = self._blocking.register_script(_FORGET)

    async def identity(self) -> str:
        """What `Shop.cache` holds while this is the cache. It takes a script and a write, as a cache must."""
        try:
            run_id = await self._identify([_key(b"")])
        except redis.RedisError:
            self.reachable = False
            raise
        self.reachable = True
        return f"{run_id.decode()}/{self._number}"

    def _run_id(self, identity: str | None) -> str:
        run_id, _, number = (identity or "").partition("/")
        return run_id if number == str(self._number) else "none"

    async def look_up(self, customer_ids: Sequence[str], shop: Shop) -> list[bytes | Miss]:
        keys = [_key(marker(shop.secret, one)) for one in customer_ids]
        found = await self._look_up(keys, [self._run_id(shop.cache), f"{shop.epoch:012x}", secrets.token_hex(8)])
        return [
            value if isinstance(value, bytes) else Miss(customer_id, key, value[0])
            for customer_id, key, value in zip(customer_ids, keys, found, strict=True)
        ]

    async def fill(self, misses: Sequence[Miss], histories: Sequence[bytes]) -> None:
        """Stores each history whose token is still in place. An empty history only removes the token."""
        arguments = []
        for miss, history in zip(misses, histories, strict=True):
            arguments += [miss.token, history if len(history) <= _LARGEST else b""]
        await self._fill([miss.key for miss in misses], arguments)

    def forget(self, customer: bytes, identity: str) -> bool:
        """Whether the customer's key is now empty in the cache with that identity. Blocks."""
        try:
            self._forget([_key(customer)], [self._run_id(identity)])
        except redis.RedisError:
            return False
        return True

    async def purge(self, customers: Sequence[bytes]) -> None:
        for first in range(0, len(customers), 1_000):
            await self._redis.delete(*map(_key, customers[first : first + 1_000]))

    async def close(self) -> None:
        self._blocking.close()
        await self._redis.aclose()


def _key(customer: bytes) -> str:
    return f"buyagain:{customer.hex()}"
