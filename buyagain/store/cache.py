"""Histories in Redis, in front of Postgres. docs/architecture.md explains why none is ever stale."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from redis import asyncio as aioredis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from buyagain.errors import InputError

TIMEOUT = 0.25
_HISTORY_SECONDS, _TOKEN_SECONDS = 7 * 24 * 3600, 10

# A value is a stamp, then "=" and a history or "?" and a token. The stamp holds the epoch and Redis's
# run id, so nothing counts that is from before an import or that Redis brought back from disk.
# A hit gives the history. A miss gives the key's token in a list, and puts one there if there is none.
_LOOK_UP = f"""
local stamp = ARGV[1] .. string.match(redis.call('INFO', 'server'), 'run_id:(%x%x%x%x%x%x%x%x%x%x%x%x)')
local found = {{}}
for i, key in ipairs(KEYS) do
    local value = redis.call('GET', key)
    if not value or value:sub(1, #stamp) ~= stamp then
        value = stamp .. '?' .. ARGV[2]
        redis.call('SET', key, value, 'EX', {_TOKEN_SECONDS})
    end
    found[i] = value:sub(#stamp + 1, #stamp + 1) == '=' and value:sub(#stamp + 2) or {{value}}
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
            redis.call('SET', key, token:match('^[^?]*') .. '=' .. history, 'EX', {_HISTORY_SECONDS})
        end
    end
end
"""


class Miss(NamedTuple):
    customer_id: str
    token: bytes


class HistoryCache:
    """Every method may raise `RedisError`."""

    def __init__(self, url: str, secret: bytes) -> None:
        self._secret = secret
        try:
            # By default redis-py retries for seconds, and SQL can answer sooner than that.
            self._redis = aioredis.Redis.from_url(
                url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, retry=Retry(NoBackoff(), 0)
            )
        except ValueError:
            raise InputError("BUYAGAIN_REDIS_URL must look like redis://host:6379/0") from None
        self._look_up = self._redis.register_script(_LOOK_UP)
        self._fill = self._redis.register_script(_FILL)

    def key(self, customer_id: str) -> bytes:
        """It does not show the id, and differs between shops that share a Redis."""
        digest = hashlib.blake2b(customer_id.encode(), key=self._secret, digest_size=16)
        return b"buyagain:" + digest.hexdigest().encode()

    async def look_up(self, customer_ids: Sequence[str], epoch: int) -> list[bytes | Miss]:
        found = await self._look_up(list(map(self.key, customer_ids)), [f"{epoch:x}:", secrets.token_hex(8)])
        return [
            value if isinstance(value, bytes) else Miss(customer_id, value[0])
            for customer_id, value in zip(customer_ids, found, strict=True)
        ]

    async def fill(self, misses: Sequence[Miss], histories: Sequence[bytes]) -> None:
        """Stores each history whose token is still in place. An empty history only removes the token."""
        pairs = zip(misses, histories, strict=True)
        keys = [self.key(miss.customer_id) for miss in misses]
        await self._fill(keys, [value for miss, history in pairs for value in (miss.token, history)])

    async def close(self) -> None:
        await self._redis.aclose()
