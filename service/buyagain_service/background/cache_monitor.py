"""Puts Redis into use whenever it is well, and clears it of erased customers whenever it may have missed one."""

from redis import RedisError

from buyagain import clock
from buyagain.engine.history import SECOND
from buyagain.errors import UnavailableError
from buyagain.store.cache import HISTORY_SECONDS, HistoryCache
from buyagain.store.live import Writer
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import Threads

_SETTLE = 2.0  # seconds that an epoch stands before it is replaced, or a flaky Redis would hold up all writes


class CacheMonitor:
    def __init__(self, cache: HistoryCache, writer: Writer, shop_state: ShopState) -> None:
        self._cache, self._writer, self._shop_state, self._threads = cache, writer, shop_state, Threads(1)
        self._swept_epoch: int | None = None

    async def check(self, at_once: bool = False) -> None:
        try:
            identity, shop = await self._cache.identity(), self._shop_state.shop
            if identity != shop.cache and (at_once or self._shop_state.epoch_age(shop.epoch) > _SETTLE):
                await self._threads.run(self._writer.claim_cache, identity, shop.epoch)
                await self._shop_state.refresh()
                shop = self._shop_state.shop
            if identity == shop.cache and shop.epoch != self._swept_epoch:
                # An entry that is older than this has expired by itself.
                erased = await self._threads.run(self._writer.erased_since, clock.now() - 2 * HISTORY_SECONDS * SECOND)
                await self._cache.purge(erased)
                self._swept_epoch = shop.epoch
        except RedisError as error:
            raise UnavailableError(
                f"cannot use Redis ({type(error).__name__}), so histories come from Postgres"
            ) from None
