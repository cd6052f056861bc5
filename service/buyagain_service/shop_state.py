"""What one worker knows of the shop: the epoch, the catalogue, and the model joined to it."""

import asyncio
import time

from buyagain.bundle.contents import Bundle
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import Predictor
from buyagain.store.database import LEASE, Database
from buyagain_service.threads import Threads, with_timeout


class ShopState:
    def __init__(self, database: Database, bundle: Bundle) -> None:
        self._database, self._threads, self._refreshing = database, Threads(2), asyncio.Lock()
        self._confirmed_at, self.shop = time.monotonic(), database.shop()
        self._epoch_seen_at = time.monotonic()
        self.catalogue = Catalogue(database.products())
        self.predictor = self.warm_predictor(bundle)

    def warm_predictor(self, bundle: Bundle) -> Predictor:
        predictor = Predictor(bundle, self.catalogue, self.shop.zone)
        predictor.warm()
        return predictor

    @property
    def in_touch(self) -> bool:
        """Whether the epoch was read from the database within the last lease."""
        return time.monotonic() - self._confirmed_at < LEASE

    def epoch_age(self, epoch: int) -> float:
        """Seconds for which that epoch is known to have been committed."""
        return time.monotonic() - self._epoch_seen_at if epoch == self.shop.epoch else 0.0

    async def refresh(self) -> None:
        """Afterwards the view holds all that was committed before the call."""
        called_at = time.monotonic()
        async with self._refreshing:
            if self._confirmed_at > called_at:
                return
            asked_at = time.monotonic()
            shop = await self._threads.run(self._database.shop)
            since, changed = self.shop.catalogue_version, []
            if shop.catalogue_version != since:
                changed = await self._threads.run(self._database.products, since, timeout=60)
            self.predictor.follow(shop.zone, changed)
            if shop.epoch != self.shop.epoch:
                self._epoch_seen_at = time.monotonic()
            self._confirmed_at, self.shop = asked_at, shop

    async def refresh_for_request(self) -> None:
        """A request cannot wait its turn behind refreshes that are timing out."""
        await with_timeout(self.refresh())
