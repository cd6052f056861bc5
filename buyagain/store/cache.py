"""Caches histories in Redis, in front of Postgres. The cache protocol in docs/architecture.md keeps them fresh.

A key is "buyagain:" and a keyed hash of the customer's id. A value is the epoch followed by either "=" and a compressed
history, or "?" and a token. A reader that misses leaves a token in the key, and may store the history only if that
token is still there. A write deletes the key, so a slow reader cannot store a history from before the write.
"""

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
from buyagain.store.urls import with_escaped_password

HISTORY_TTL_SECONDS = 7 * 24 * 3600
_TOKEN_TTL_SECONDS = 10
_TIMEOUT_SECONDS = 0.25
_RAW_DEFLATE = -12  # As zlib's `wbits`, this means no header or checksum, and a window of 4 KiB.
_MAX_HISTORY_BYTES = 2**20  # A longer history is not cached, because transferring it would block Redis.

_URL_OPTIONS = ["db", "username", "password", "protocol", "client_name", r"ssl_\w+", r"socket_\w+"]

# Sets `run_id` to a text that changes whenever deleted entries may have come back. Redis takes a new run id when it
# starts, perhaps from an old snapshot, and a new replication id when it is promoted, perhaps from a lagging replica.
_FIND_RUN_ID = """
local server, replication = redis.pcall('INFO', 'server'), redis.pcall('INFO', 'replication')
if type(server) ~= 'string' or type(replication) ~= 'string' then
    return redis.error_reply('ERR it does not allow INFO in a script, so a restart or failover would go unnoticed')
end
local function field(info, name) -- a plain search is several times quicker than a pattern
    local _, last = info:find(name, 1, true)
    return last and info:match('^%x+', last + 1)
end
local run_id, replication_id = field(server, 'run_id:'), field(replication, 'master_replid:')
if not (run_id and replication_id) then
    return redis.error_reply('ERR its INFO has no run_id or master_replid, so a restart or failover would go unnoticed')
end
if not replication:find('role:master', 1, true) then
    return redis.error_reply('ERR it is a replica')
end
run_id = run_id .. replication_id
"""
# Fails unless the server's run id is ARGV[1].
_CHECK_RUN_ID = f"""{_FIND_RUN_ID}
if run_id ~= ARGV[1] then
    return redis.error_reply('ERR this is not the Redis of this epoch')
end
"""
# ARGV is the run id, the epoch and a new token. For each key, a hit returns the compressed history. A miss returns the
# key's token inside a list, and first stores the new token if the key has nothing from this epoch.
_LOOK_UP = f"""{_CHECK_RUN_ID}
local epoch, found = ARGV[2], {{}}
for i, key in ipairs(KEYS) do
    local value = redis.call('GET', key)
    if not value or value:sub(1, #epoch) ~= epoch then
        value = epoch .. '?' .. ARGV[3]
        redis.pcall('SET', key, value, 'EX', {_TOKEN_TTL_SECONDS}) -- a full Redis still serves its hits
    end
    found[i] = value:sub(#epoch + 1, #epoch + 1) == '=' and value:sub(#epoch + 2) or {{value}}
end
return found
"""
# ARGV is a token and a compressed history for each key.
_FILL = f"""
for i, key in ipairs(KEYS) do
    local token, history = ARGV[2 * i - 1], ARGV[2 * i]
    if redis.call('GET', key) == token then
        if history == '' then
            redis.call('DEL', key)
        else
            redis.call('SET', key, token:match('^[^?]*') .. '=' .. history, 'EX', {HISTORY_TTL_SECONDS})
        end
    end
end
"""
# Returns the run id. The other calls are there to fail on a Redis that refuses them, which cannot serve as the cache.
_IDENTIFY = f"{_FIND_RUN_ID} redis.call('GET', KEYS[1]) redis.call('DEL', KEYS[1]) return run_id"
_PURGE = "return redis.call('DEL', unpack(KEYS))"
_INVALIDATE = f"{_CHECK_RUN_ID} return redis.call('DEL', KEYS[1])"


class Miss(NamedTuple):
    """A history that was not in the cache, with what `HistoryCache.fill` needs to store it."""

    customer_id: str
    key: bytes
    token: bytes


class HistoryCache:
    """The async methods are for the event loop, and may raise `RedisError`. `invalidate` is for writer threads."""

    def __init__(self, url: str) -> None:
        # By default redis-py retries for seconds, but falling back to Postgres is quicker than that.
        options: dict[str, Any] = {"socket_connect_timeout": _TIMEOUT_SECONDS, "retry": None}
        url = with_escaped_password(url, _URL_OPTIONS)
        try:
            # The event loop uses one bare connection, because a pool and a client cost more than the call to Redis.
            pool = redis.asyncio.ConnectionPool.from_url(url, socket_timeout=None, **options)
            pool.connection_kwargs["decode_responses"] = False  # A URL that other programs share may turn this on.
            self._connection = pool.make_connection()  # type: ignore[no-untyped-call]
            self._sync_client = redis.Redis.from_url(url, socket_timeout=_TIMEOUT_SECONDS, **options)
        except ValueError:
            raise InputError("BUYAGAIN_REDIS_URL must look like redis://host:6379/0") from None
        except TypeError:
            raise InputError("BUYAGAIN_REDIS_URL has an unknown option, or one for TLS without rediss://") from None
        # Each numbered database of a Redis server counts as a separate cache.
        self._db_number = self._sync_client.connection_pool.connection_kwargs.get("db", 0)
        self._connection_lock = asyncio.Lock()
        # A random prefix and a counter make each token unique across workers and look-ups.
        self._token_prefix = secrets.token_hex(8)
        self._token_counter = count()
        self.reachable = True  # This says whether the latest call of `identity` succeeded.

    async def _run(self, script: str, keys: Sequence[bytes], arguments: Sequence[str | bytes] = ()) -> Any:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self._connection_lock:
                await self._connection.send_command(b"EVAL", script, len(keys), *keys, *arguments)
                return await self._connection.read_response()
        except TimeoutError:
            raise redis.TimeoutError from None

    async def identity(self) -> str:
        """Returns "run id/database number", with which `Shop.cache` begins while this Redis is the cache.

        It is also the health check, since it fails unless Redis can keep the protocol.
        """
        try:
            # A cluster refuses these two keys in one script, as it would refuse a look-up of two customers.
            run_id = await self._run(_IDENTIFY, [_key(b"a"), _key(b"b")])
        except redis.RedisError:
            self.reachable = False
            await self.reconnect()
            raise
        self.reachable = True
        return f"{run_id.decode()}/{self._db_number}"

    async def reconnect(self) -> None:
        """Makes the next calls connect afresh. After a failover, the address leads to another server."""
        self._drop_sync_connections()
        async with self._connection_lock:
            await self._connection.disconnect(nowait=True)

    def _drop_sync_connections(self) -> None:
        self._sync_client.connection_pool.disconnect(inuse_connections=False)

    def _expected_run_id(self, identity: str | None) -> str:
        """Returns the identity's run id or, if it names another database number, one that no server has."""
        run_id, db_number, *_ = (identity or "/").split("/")
        return run_id if db_number == str(self._db_number) else "none"

    async def look_up(self, customer_ids: Sequence[str], shop: Shop) -> list[bytes | Miss]:
        keys = [_key(keyed_hash(shop.secret, customer_id)) for customer_id in customer_ids]
        epoch = f"{shop.epoch:012x}"
        token = f"{self._token_prefix}{next(self._token_counter):x}"
        replies = await self._run(_LOOK_UP, keys, [self._expected_run_id(shop.cache), epoch, token])
        return [
            zlib.decompress(reply, _RAW_DEFLATE) if isinstance(reply, bytes) else Miss(customer_id, key, reply[0])
            for customer_id, key, reply in zip(customer_ids, keys, replies, strict=True)
        ]

    async def fill(self, misses: Sequence[Miss], histories: Sequence[bytes]) -> None:
        """Stores each history whose token is still in place. An empty or oversized history only removes the token."""
        arguments = []
        for miss, history in zip(misses, histories, strict=True):
            arguments += [miss.token, _compress(history)]
        await self._run(_FILL, [miss.key for miss in misses], arguments)

    def invalidate(self, customer_hash: bytes, identity: str) -> bool:
        """Deletes the customer's key, blocking. Returns False if that fails, or if this Redis has another identity."""
        try:
            self._sync_client.eval(_INVALIDATE, 1, _key(customer_hash), self._expected_run_id(identity))
        except redis.RedisError:
            self._drop_sync_connections()
            return False
        return True

    async def purge(self, customer_hashes: Sequence[bytes]) -> None:
        for chunk in in_chunks(customer_hashes, 1_000):
            await self._run(_PURGE, list(map(_key, chunk)))

    async def close(self) -> None:
        self._sync_client.close()
        await self._connection.disconnect(nowait=True)


def _key(customer_hash: bytes) -> bytes:
    return b"buyagain:" + customer_hash


def _compress(history: bytes) -> bytes:
    """Returns no bytes for a history that is not to be cached."""
    return zlib.compress(history, 1, _RAW_DEFLATE) if 0 < len(history) <= _MAX_HISTORY_BYTES else b""
