"""One worker's copy of the shop: its row in the database, its catalogue, and the predictor that uses them."""

import asyncio
import time

from buyagain.bundle.contents import Bundle
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import Predictor
from buyagain.store.database import LEASE, Database
from buyagain_service.threads import ThreadPool, with_timeout


class ShopState:
    def __init__(self, database: Database, bundle: Bundle) -> None:
        self._database = database
        self._pool = ThreadPool(2)
        self._refresh_lock = asyncio.Lock()
        self._lease_started_at = time.monotonic()  # This is when the last successful read of the shop row began.
        self.shop = database.shop()
        self._epoch_seen_at = time.monotonic()
        self.catalogue = Catalogue(database.products())
        self.predictor = self.warm_predictor(bundle)

    def warm_predictor(self, bundle: Bundle) -> Predictor:
        predictor = Predictor(bundle, self.catalogue, self.shop.zone)
        predictor.warm()
        return predictor

    @property
    def lease_valid(self) -> bool:
        """Whether the shop row was read less than `LEASE` seconds ago, so that its cache epoch can be trusted."""
        return time.monotonic() - self._lease_started_at < LEASE

    def epoch_age(self, epoch: int) -> float:
        """Returns the seconds since this worker first saw the epoch, or 0 if it is not the worker's current one."""
        return time.monotonic() - self._epoch_seen_at if epoch == self.shop.epoch else 0.0

    async def refresh(self) -> None:
        """Rereads the shop row and any changed products. Afterwards they reflect all commits from before the call."""
        called_at = time.monotonic()
        async with self._refresh_lock:
            if self._lease_started_at > called_at:  # A refresh that began after this call has done the work.
                return
            read_started_at = time.monotonic()
            shop = await self._pool.run(self._database.shop)
            known_version = self.shop.catalogue_version
            changed_products = []
            if shop.catalogue_version != known_version:
                changed_products = await self._pool.run(self._database.products, known_version, timeout=60)
            self.predictor.apply_changes(shop.zone, changed_products)
            if shop.epoch != self.shop.epoch:
                self._epoch_seen_at = time.monotonic()
            self._lease_started_at = read_started_at
            self.shop = shop

    async def refresh_for_request(self) -> None:
        """Refreshes with an overall timeout, so that a request does not queue behind other refreshes that hang."""
        await with_timeout(self.refresh())
