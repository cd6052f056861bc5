"""Where a request gets its histories: SQLite, Postgres, or Redis in front of Postgres."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from redis import RedisError

from buyagain.store.cache import HistoryCache, Miss
from buyagain.store.database import Database
from buyagain.store.postgres import Postgres
from buyagain_service.batcher import Batcher
from buyagain_service.threads import in_thread

log = logging.getLogger("buyagain")

_REST = 1.0  # seconds for which a Redis that failed is left alone


class Histories:
    """Reads on the event loop, which suits SQLite: handing over to a thread costs more than the read."""

    cached = False

    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, customer_ids: Sequence[str], epoch: int) -> Sequence[bytes]:
        return self._database.histories(customer_ids)

    async def close(self) -> None:
        """The database has its own owner."""


class PostgresHistories(Histories):
    def __init__(self, database: Postgres) -> None:
        self._from_sql = Batcher[str, bytes](lambda ids: in_thread(database.histories, ids))

    async def read(self, customer_ids: Sequence[str], epoch: int) -> Sequence[bytes]:
        return await self._from_sql.read(customer_ids)


class CachedHistories(PostgresHistories):
    cached = True

    def __init__(self, database: Postgres, cache: HistoryCache) -> None:
        super().__init__(database)
        self._postgres, self._cache = database, cache
        self._epoch, self._resting_until = 0, 0.0
        self._from_redis = Batcher[str, bytes | Miss](self._look_up)
        self._filled = Batcher[Miss, bytes](self._fill)

    async def read(self, customer_ids: Sequence[str], epoch: int) -> Sequence[bytes]:
        if time.monotonic() < self._resting_until:
            return await super().read(customer_ids, epoch)
        self._epoch = epoch
        try:
            found = await self._from_redis.read(customer_ids)
        except RedisError:
            return await super().read(customer_ids, epoch)
        misses = [value for value in found if isinstance(value, Miss)]
        filled = iter(await self._filled.read(misses) if misses else ())
        return [next(filled) if isinstance(value, Miss) else value for value in found]

    async def _look_up(self, customer_ids: list[str]) -> list[bytes | Miss]:
        try:
            return await self._cache.look_up(customer_ids, self._epoch)
        except RedisError as error:
            self._resting_until = time.monotonic() + _REST
            log.warning("Redis failed (%s), so histories come from Postgres", type(error).__name__)
            raise

    async def _fill(self, misses: list[Miss]) -> list[bytes]:
        at_rest, histories = await in_thread(self._read_for_cache, [miss.customer_id for miss in misses])
        with suppress(RedisError):
            await self._cache.fill(
                misses, [h if safe else b"" for safe, h in zip(at_rest, histories, strict=True)]
            )
        return histories

    def _read_for_cache(self, customer_ids: list[str]) -> tuple[list[bool], list[bytes]]:
        """In this order: a write that had already emptied the key must have ended before the read starts."""
        return self._postgres.at_rest(customer_ids), self._postgres.histories(customer_ids)

    async def close(self) -> None:
        await self._cache.close()


def histories_for(database: Database, redis_url: str | None, secret: bytes) -> Histories:
    if not isinstance(database, Postgres):
        if redis_url:
            log.warning("BUYAGAIN_REDIS_URL is not used: SQLite is faster without a cache")
        return Histories(database)
    return (
        CachedHistories(database, HistoryCache(redis_url, secret))
        if redis_url
        else PostgresHistories(database)
    )
