"""Histories in Redis, in front of Postgres. docs/architecture.md explains why none is ever stale."""

import asyncio
import secrets
import zlib
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import redis
import redis.asyncio

from buyagain.chunks import in_chunks
from buyagain.errors import InputError
from buyagain.store.orders.tombstones import keyed_hash
from buyagain.store.records import Shop

HISTORY_SECONDS = 7 * 24 * 3600
_TOKEN_SECONDS = 10
_TIMEOUT = 0.25
_BARE_DEFLATE = -12  # no header or checksum, and a window of 4 KiB
_LARGEST = 2**20  # bytes; moving more would hold up Redis

# Redis takes a new run id each time it starts, so what it brings back from disk is never read.
_IN_THIS_REDIS = """
if not redis.call('INFO', 'server'):find('run_id:' .. ARGV[1], 1, true) then
    return redis.error_reply('this is not the Redis of this epoch')
end
"""
# A value is the epoch, then "=" and a deflated history or "?" and a token. A hit gives the history. A miss gives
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
_PURGE = "return redis.call('DEL', unpack(KEYS))"
_FORGET = f"{_IN_THIS_REDIS} return redis.call('DEL', KEYS[1])"


class Miss(NamedTuple):
    customer_id: str
    key: bytes
    token: bytes


class HistoryCache:
    """The async methods may raise `RedisError`."""

    def __init__(self, url: str) -> None:
        # By default redis-py retries for seconds, and SQL can answer sooner than that.
        options: dict[str, Any] = {"socket_connect_timeout": _TIMEOUT, "retry": None}
        try:
            # One connection with no pool or client around it: those cost more than Redis's answer.
            pool = redis.asyncio.ConnectionPool.from_url(url, socket_timeout=None, **options)
            self._connection = pool.make_connection()  # type: ignore[no-untyped-call]
            self._blocking = redis.Redis.from_url(url, socket_timeout=_TIMEOUT, **options)
        except ValueError:
            raise InputError("BUYAGAIN_REDIS_URL must look like redis://host:6379/0") from None
        # One server's numbered databases are different caches.
        self._number = self._blocking.connection_pool.connection_kwargs.get("db", 0)
        self._turn = asyncio.Lock()
        self._token, self._look_ups = secrets.token_hex(8), count()  # together, never the same twice
        self.reachable = True  # when it was last asked for its identity
        self._forget = self._blocking.register_script(_FORGET)

    async def _run(self, script: str, keys: Sequence[bytes], arguments: Sequence[str | bytes] = ()) -> Any:
        try:
            async with asyncio.timeout(_TIMEOUT), self._turn:
                await self._connection.send_command(b"EVAL", script, len(keys), *keys, *arguments)
                return await self._connection.read_response()
        except TimeoutError:
            raise redis.TimeoutError from None

    async def identity(self) -> str:
        """What `Shop.cache` holds while this is the cache. It takes a script and a write, as a cache must."""
        try:
            run_id = await self._run(_IDENTIFY, [_key(b"")])
        except redis.RedisError:
            self.reachable = False
            raise
        self.reachable = True
        return f"{run_id.decode()}/{self._number}"

    def _run_id(self, identity: str | None) -> str:
        run_id, _, number = (identity or "").partition("/")
        return run_id if number == str(self._number) else "none"

    async def look_up(self, customer_ids: Sequence[str], shop: Shop) -> list[bytes | Miss]:
        keys = [_key(keyed_hash(shop.secret, one)) for one in customer_ids]
        found = await self._run(
            _LOOK_UP, keys, [self._run_id(shop.cache), f"{shop.epoch:012x}", f"{self._token}{next(self._look_ups):x}"]
        )
        return [
            zlib.decompress(value, _BARE_DEFLATE) if isinstance(value, bytes) else Miss(customer_id, key, value[0])
            for customer_id, key, value in zip(customer_ids, keys, found, strict=True)
        ]

    async def fill(self, misses: Sequence[Miss], histories: Sequence[bytes]) -> None:
        """Stores each history whose token is still in place. An empty history only removes the token."""
        arguments = []
        for miss, history in zip(misses, histories, strict=True):
            arguments += [miss.token, _deflated(history)]
        await self._run(_FILL, [miss.key for miss in misses], arguments)

    def forget(self, customer: bytes, identity: str) -> bool:
        """Whether the customer's key is now empty in the cache with that identity. Blocks."""
        try:
            self._forget([_key(customer)], [self._run_id(identity)])
        except redis.RedisError:
            return False
        return True

    async def purge(self, customers: Sequence[bytes]) -> None:
        for some in in_chunks(customers, 1_000):
            await self._run(_PURGE, list(map(_key, some)))

    async def close(self) -> None:
        self._blocking.close()
        await self._connection.disconnect(nowait=True)


def _key(customer: bytes) -> bytes:
    return b"buyagain:" + customer


def _deflated(history: bytes) -> bytes:
    return zlib.compress(history, 1, _BARE_DEFLATE) if 0 < len(history) <= _LARGEST else b""
