"""Where a request gets its histories: SQLite, Postgres, or Redis in front of Postgres."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol, cast

from redis import RedisError

from buyagain.store.backends.postgres import Postgres
from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.cache import HistoryCache, Miss
from buyagain_service import metrics
from buyagain_service.handlers.batcher import Batcher
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import Threads

_REST = 1.0  # seconds for which a Redis that failed is left alone


class Histories(Protocol):
    @property
    def cached(self) -> bool:
        """Whether a read may come from Redis."""

    async def read(self, customer_ids: Sequence[str]) -> Sequence[bytes]: ...


class SqliteHistories:
    """Reads on the event loop: handing over to a thread costs more than an ordinary read."""

    cached = False

    def __init__(self, database: Sqlite, threads: Threads) -> None:
        self._database, self._threads = database, threads
        self._batcher = Batcher[str, bytes | None](self._read_short)

    async def _read_short(self, customer_ids: list[str]) -> list[bytes | None]:
        return self._database.short_histories(customer_ids)

    async def read(self, customer_ids: Sequence[str]) -> Sequence[bytes]:
        found = await self._batcher.read(customer_ids)
        if None in found:
            return await self._threads.run(self._database.histories, customer_ids)
        return cast(Sequence[bytes], found)


class PostgresHistories:
    cached = False

    def __init__(self, database: Postgres, threads: Threads) -> None:
        self._batcher = Batcher[str, bytes](lambda ids: threads.run(database.histories, ids))

    async def read(self, customer_ids: Sequence[str]) -> Sequence[bytes]:
        return await self._batcher.read(customer_ids)


class CachedHistories:
    def __init__(self, database: Postgres, threads: Threads, cache: HistoryCache, shop_state: ShopState) -> None:
        self._database, self._threads, self._cache, self._shop_state = database, threads, cache, shop_state
        self._resting_until = 0.0
        self._uncached = PostgresHistories(database, threads)
        self._from_redis = Batcher[str, bytes | Miss](self._look_up)
        self._filled = Batcher[Miss, bytes](self._fill)

    @property
    def cached(self) -> bool:
        return (
            self._shop_state.shop.cache is not None
            and self._cache.reachable
            and time.monotonic() >= self._resting_until
        )

    async def read(self, customer_ids: Sequence[str]) -> Sequence[bytes]:
        if not self.cached:
            return await self._uncached.read(customer_ids)
        try:
            found = await self._from_redis.read(customer_ids)
        except RedisError:
            self._resting_until = time.monotonic() + _REST
            return await self._uncached.read(customer_ids)
        misses = [value for value in found if isinstance(value, Miss)]
        if not misses:
            return cast(Sequence[bytes], found)
        filled = iter(await self._filled.read(misses))
        return [next(filled) if isinstance(value, Miss) else value for value in found]

    async def _look_up(self, customer_ids: list[str]) -> list[bytes | Miss]:
        found = await self._cache.look_up(customer_ids, self._shop_state.shop)
        metrics.cache_hits.inc(sum(isinstance(value, bytes) for value in found))
        return found

    async def _fill(self, misses: list[Miss]) -> list[bytes]:
        metrics.cache_misses.inc(len(misses))
        cacheable, histories = await self._threads.run(self._read_for_cache, [miss.customer_id for miss in misses])
        with suppress(RedisError):
            await self._cache.fill(misses, [h if safe else b"" for safe, h in zip(cacheable, histories, strict=True)])
        return histories

    def _read_for_cache(self, customer_ids: list[str]) -> tuple[list[bool], list[bytes]]:
        """Whether each history may be cached, and the histories. The order of the three queries matters."""
        # A write that had already emptied the key must have ended before the read starts.
        at_rest = self._database.at_rest(customer_ids)
        histories = self._database.histories(customer_ids)
        # A write empties only its owner's key, so a history that was read through an alias is not cached.
        aliases = self._database.are_aliases(customer_ids)
        return [resting and not alias for resting, alias in zip(at_rest, aliases, strict=True)], histories
