"""Reads customers' histories from SQLite, from Postgres, or from Redis in front of Postgres."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol, cast

from redis import RedisError

from buyagain.store.backends.postgres import Postgres
from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.cache import HistoryCache, Miss
from buyagain.store.records import OwnedHistory
from buyagain_service import metrics
from buyagain_service.handlers.batcher import Batcher
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

_REDIS_BACKOFF_SECONDS = 1.0  # After Redis fails, reads go straight to Postgres for this long.


class HistoryReader(Protocol):
    @property
    def uses_cache(self) -> bool:
        """Whether a read that starts now may be answered from Redis."""

    async def read(self, customer_ids: Sequence[str]) -> Sequence[OwnedHistory]:
        """Returns each customer's packed history, which is empty for an unknown customer."""


class SqliteHistoryReader:
    """Reads short histories on the event loop, because switching to a thread costs more than the read itself."""

    uses_cache = False

    def __init__(self, database: Sqlite, pool: ThreadPool) -> None:
        self._database = database
        self._pool = pool
        self._batcher = Batcher[str, OwnedHistory | None](self._read_short)

    async def _read_short(self, customer_ids: list[str]) -> list[OwnedHistory | None]:
        return self._database.short_histories(customer_ids)

    async def read(self, customer_ids: Sequence[str]) -> Sequence[OwnedHistory]:
        histories = await self._batcher.read(customer_ids)
        if None in histories:  # At least one is too long to read on the event loop.
            return await self._pool.run(self._database.owned_histories, customer_ids)
        return cast(Sequence[OwnedHistory], histories)


class PostgresHistoryReader:
    uses_cache = False

    def __init__(self, database: Postgres, pool: ThreadPool) -> None:
        self._batcher = Batcher[str, OwnedHistory](
            lambda customer_ids: pool.run(database.owned_histories, customer_ids)
        )

    async def read(self, customer_ids: Sequence[str]) -> Sequence[OwnedHistory]:
        return await self._batcher.read(customer_ids)


class CachedHistoryReader:
    """Reads from Redis, and fills its misses from Postgres. See the cache protocol in docs/architecture.md."""

    def __init__(self, database: Postgres, pool: ThreadPool, cache: HistoryCache, shop_state: ShopState) -> None:
        self._database = database
        self._pool = pool
        self._cache = cache
        self._shop_state = shop_state
        self._backoff_until = 0.0
        self._uncached = PostgresHistoryReader(database, pool)
        self._lookup_batcher = Batcher[str, bytes | Miss](self._look_up)
        self._fill_batcher = Batcher[Miss, OwnedHistory](self._fill)

    @property
    def uses_cache(self) -> bool:
        return (
            self._shop_state.shop.cache is not None
            and self._cache.reachable
            and time.monotonic() >= self._backoff_until
        )

    async def read(self, customer_ids: Sequence[str]) -> Sequence[OwnedHistory]:
        if not self.uses_cache:
            return await self._uncached.read(customer_ids)
        try:
            entries = await self._lookup_batcher.read(customer_ids)
        except RedisError:
            self._backoff_until = time.monotonic() + _REDIS_BACKOFF_SECONDS
            return await self._uncached.read(customer_ids)
        misses = [entry for entry in entries if isinstance(entry, Miss)]
        from_database = iter(await self._fill_batcher.read(misses) if misses else ())
        # An alias is never cached, so a hit is the history of the very id that was asked for.
        return [
            next(from_database) if isinstance(entry, Miss) else OwnedHistory(customer_id, entry)
            for customer_id, entry in zip(customer_ids, entries, strict=True)
        ]

    async def _look_up(self, customer_ids: list[str]) -> list[bytes | Miss]:
        entries = await self._cache.look_up(customer_ids, self._shop_state.shop)
        metrics.cache_hits.inc(sum(isinstance(entry, bytes) for entry in entries))
        return entries

    async def _fill(self, misses: list[Miss]) -> list[OwnedHistory]:
        """Returns the missing histories from Postgres, and caches those that are safe to cache."""
        metrics.cache_misses.inc(len(misses))
        customer_ids = [miss.customer_id for miss in misses]
        cacheable, histories = await self._pool.run(self._read_for_cache, customer_ids)
        to_store = [history.packed if safe else b"" for safe, history in zip(cacheable, histories, strict=True)]
        with suppress(RedisError):
            await self._cache.fill(misses, to_store)
        return histories

    def _read_for_cache(self, customer_ids: list[str]) -> tuple[list[bool], list[OwnedHistory]]:
        """Returns whether each history may be cached, and the histories. The order of the two queries matters."""
        # A write deletes the Redis key before it commits. If one is in progress, the read below may miss its change,
        # and nothing would delete the stale entry afterwards.
        unlocked = self._database.are_unlocked(customer_ids)
        histories = self._database.owned_histories(customer_ids)
        # A write deletes only the key of the customer's main id, so an entry under an alias would go stale.
        aliases = [history.owner != one for one, history in zip(customer_ids, histories, strict=True)]
        if self._database.is_read_only:
            return [False] * len(customer_ids), histories
        cacheable = [is_unlocked and not is_alias for is_unlocked, is_alias in zip(unlocked, aliases, strict=True)]
        return cacheable, histories
