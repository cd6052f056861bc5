"""Puts Redis into use whenever it is well, and clears it of erased customers whenever it may have missed one."""

from redis import RedisError

from buyagain import clock
from buyagain.engine.history import SECOND
from buyagain.errors import UnavailableError
from buyagain.store.cache import HISTORY_SECONDS, HistoryCache
from buyagain.store.live import Writer
from buyagain_service.threads import Threads
from buyagain_service.view import ShopView

_SETTLE = 2.0  # seconds that an epoch stands before it is replaced, or a flaky Redis would hold up all writes


class CacheKeeper:
    def __init__(self, cache: HistoryCache, writer: Writer, view: ShopView) -> None:
        self._cache, self._writer, self._view, self._threads = cache, writer, view, Threads(1)
        self._swept_epoch: int | None = None

    async def check(self, at_once: bool = False) -> None:
        try:
            identity, shop = await self._cache.identity(), self._view.shop
            if identity != shop.cache and (at_once or self._view.epoch_age(shop.epoch) > _SETTLE):
                await self._threads.run(self._writer.claim_cache, identity, shop.epoch)
                await self._view.refresh()
                shop = self._view.shop
            if identity == shop.cache and shop.epoch != self._swept_epoch:
                # An entry that is older than this has expired by itself.
                erased = await self._threads.run(self._writer.erased_since, clock.now() - 2 * HISTORY_SECONDS * SECOND)
                await self._cache.purge(erased)
                self._swept_epoch = shop.epoch
        except RedisError as error:
            raise UnavailableError(
                f"cannot use Redis ({type(error).__name__}), so histories come from Postgres"
            ) from None
