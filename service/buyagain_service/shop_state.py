"""One worker's copy of the shop: its row in the database, any experiment, its catalogue, and the predictor."""

import asyncio
import time
from contextlib import suppress

from buyagain.bundle.contents import Bundle
from buyagain.errors import UnavailableError
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.due import warm_due
from buyagain.inference.predictor import Predictor
from buyagain.inference.silence import SalesWatch
from buyagain.store.database import LEASE, Database
from buyagain.store.experiments import Experiment, running_experiment
from buyagain.store.records import Shop
from buyagain_service.threads import ThreadPool, with_timeout

# Polling finds only new orders. Edits and deletions that went through other workers count after this long.
_RELOAD_SALES_SECONDS = 3_600


class ShopState:
    def __init__(self, database: Database, bundle: Bundle) -> None:
        self._database = database
        self._pool = ThreadPool(2)
        self._refresh_lock = asyncio.Lock()
        self._lease_started_at = time.monotonic()  # This is when the last successful read of the shop row began.
        self.shop = database.shop()
        self.experiment = running_experiment(database)
        self.server_run = database.server_run
        self._epoch_seen_at = time.monotonic()
        self._sales, self._sales_pool = SalesWatch(database), ThreadPool(1)
        self._sales.reload()
        self._sales_read = self.shop.epoch, time.monotonic()
        self.catalogue = Catalogue(database.products())
        self.predictor = self.warm_predictor(bundle)

    def warm_predictor(self, bundle: Bundle) -> Predictor:
        predictor = Predictor(bundle, self.catalogue, self.shop.zone, self._sales.silence)
        predictor.warm()
        warm_due(predictor)
        return predictor

    @property
    def lease_valid(self) -> bool:
        """Whether the shop row was read less than `LEASE` seconds ago, so that its cache epoch can be trusted."""
        return time.monotonic() - self._lease_started_at < LEASE

    @property
    def is_read_only(self) -> bool:
        """Whether reads come from a server that takes no writes. Another may have taken newer ones."""
        return self._database.is_read_only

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
            shop, experiment = await self._read_shop()
            server_run = self._database.server_run
            # After a failover the new server may lack the latest changes and give their versions to others.
            known_version = self.shop.catalogue_version if server_run == self.server_run else -1
            changed_products = []
            if shop.catalogue_version != known_version:
                changed_products = await self._pool.run(self._database.products, known_version, timeout=60)
            self.predictor.apply_changes(shop.zone, changed_products)
            if shop.epoch != self.shop.epoch:
                self._epoch_seen_at = time.monotonic()
            self._lease_started_at = read_started_at
            self.shop, self.experiment = shop, experiment
            self.server_run = server_run

    async def _read_shop(self) -> tuple[Shop, Experiment | None]:
        try:
            found = await self._pool.run(lambda: (self._database.shop(), running_experiment(self._database)))
        except UnavailableError:
            self._database.reset_connections()
            raise
        if self.is_read_only:
            raise UnavailableError(f"the database {self._database.name} is read-only: it is a standby, or was set so")
        return found

    async def watch_sales(self, reload: bool = False) -> None:
        """Brings the silent products up to date. An import or an undo starts a new epoch, and may change any order."""
        epoch, read_at = self._sales_read
        if reload or epoch != self.shop.epoch or time.monotonic() > read_at + _RELOAD_SALES_SECONDS:
            read = self.shop.epoch, time.monotonic()
            await self._sales_pool.run(self._sales.reload, timeout=600)
            self._sales_read = read
        else:
            await self._sales_pool.run(self._sales.poll, timeout=600)
        self.predictor.set_silence(self._sales.silence)

    async def note_sale(self, product_ids: list[str], is_edit: bool) -> None:
        """A silent product that this worker has just seen sold is offered from its next answer on."""
        if self.predictor.silence.still_holds_any([self.catalogue.keys.get(one, 0) for one in product_ids]):
            with suppress(UnavailableError):  # The order is stored, and the next poll will find it.
                await with_timeout(self.watch_sales(reload=is_edit))

    async def refresh_for_request(self) -> None:
        """Refreshes with an overall timeout, so that a request does not queue behind other refreshes that hang."""
        await with_timeout(self.refresh())
