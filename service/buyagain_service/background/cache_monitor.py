"""Turns the cache on whenever Redis is healthy. docs/architecture.md describes the cache protocol and its epochs."""

from redis import RedisError

from buyagain import clock
from buyagain.engine.history import SECOND
from buyagain.errors import UnavailableError
from buyagain.store.cache import HISTORY_TTL_SECONDS, HistoryCache
from buyagain.store.live import Writer
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

# After each change of epoch, writes wait for one lease. So an epoch must last this long before the monitor replaces
# it, or a flaky Redis would delay every write.
_MIN_EPOCH_SECONDS = 2.0


class CacheMonitor:
    def __init__(self, cache: HistoryCache, writer: Writer, shop_state: ShopState) -> None:
        self._cache = cache
        self._writer = writer
        self._shop_state = shop_state
        self._pool = ThreadPool(1)
        self._purged_epoch: int | None = None

    async def check(self, at_startup: bool = False) -> None:
        """Starts an epoch for this Redis if it is not the current cache, and purges erased customers once an epoch."""
        try:
            identity = await self._identity()
            shop = self._shop_state.shop
            may_change_epoch = at_startup or self._shop_state.epoch_age(shop.epoch) > _MIN_EPOCH_SECONDS
            if identity != shop.cache and may_change_epoch:
                # Another worker may have followed the address to a new server, while this one still talks to the old.
                await self._cache.reconnect()
                identity = await self._identity()
            if identity != shop.cache and may_change_epoch:
                await self._pool.run(self._writer.claim_cache, identity, shop.epoch)
                await self._shop_state.refresh()
                shop = self._shop_state.shop
            if identity == shop.cache and shop.epoch != self._purged_epoch:
                # Redis may have missed an erasure while it was out of use. Only recent erasures matter, because the
                # entries of customers who were erased earlier have expired.
                since = clock.now() - 2 * HISTORY_TTL_SECONDS * SECOND
                erased = await self._pool.run(self._writer.erased_since, since)
                await self._cache.purge(erased)
                self._purged_epoch = shop.epoch
        except RedisError as error:
            reason = str(error).rstrip(".") or "it did not answer in time"
            raise UnavailableError(f"cannot use Redis, so histories come from Postgres: {reason}") from None

    async def _identity(self) -> str:
        """It names the run of Postgres too, since a standby or a restored server may lack orders that are cached."""
        return f"{await self._cache.identity()}/{self._shop_state.server_run}"
