"""One serving process: its parts, and the chores that run beside the requests."""

import asyncio
import gc
import logging
import multiprocessing
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from fastapi import Request

from buyagain.bundle.shelf import Shelf
from buyagain.engine.kernel import start_without_blas
from buyagain.errors import UnavailableError
from buyagain.settings import Settings
from buyagain.store.cache import HistoryCache
from buyagain.store.database import LEASE
from buyagain.store.live import Writer, warm_kernels
from buyagain.store.opening import open_database
from buyagain.store.sqlite import Sqlite
from buyagain_service.accuracy import LiveAccuracy
from buyagain_service.cache_keeper import CacheKeeper
from buyagain_service.histories import CachedHistories, Histories, PostgresHistories, SqliteHistories
from buyagain_service.orders import OrderDesk
from buyagain_service.products import ProductDesk
from buyagain_service.recommender import Recommender
from buyagain_service.swapping import ModelSwapper, announce, first_bundle
from buyagain_service.threads import Threads
from buyagain_service.view import ShopView

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        """Loads and warms the model, so that whatever is wrong shows before the port opens."""
        start_without_blas()
        database, shelf = open_database(settings.database_url), Shelf(settings.models_dir)
        embedded = isinstance(database, Sqlite)
        if embedded and settings.redis_url:
            log.warning("BUYAGAIN_REDIS_URL is not used: SQLite is faster without a cache")
        cache = HistoryCache(settings.redis_url) if settings.redis_url and not embedded else None
        view, writer = (
            ShopView(database, first_bundle(shelf)),
            Writer(database, cache.forget if cache else None),
        )
        warm_kernels()
        reads, writes = Threads(4), Threads(1 if embedded else 8)
        histories: Histories
        if isinstance(database, Sqlite):
            histories = SqliteHistories(database, reads)
        else:
            histories = CachedHistories(database, reads, cache, view) if cache else PostgresHistories(database, reads)
        self.view, self.recommender = view, Recommender(view, histories)
        self._accuracy = LiveAccuracy(view, histories, self.recommender)
        self.orders = OrderDesk(database, writer, view, self._accuracy, reads, writes)
        self.products = ProductDesk(writer, view, writes)
        self._swapper, self._keeper = (
            ModelSwapper(shelf, view),
            CacheKeeper(cache, writer, view) if cache else None,
        )
        self.database, self._cache = database, cache

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        gc.freeze()  # or each full collection would walk the catalogue and Numba's objects
        chores = [(self.view.refresh, LEASE / 4), (self._swapper.check, 0.5), (self._accuracy.score_next, 0)]
        chores.append((_stop_if_orphaned, 0.5))
        with suppress(UnavailableError):  # the chores will report it
            await self.view.refresh()
            if self._keeper:
                await self._keeper.check(at_once=True)
        if self._keeper:
            chores.append((self._keeper.check, 0.5))
        tasks = [asyncio.create_task(_repeat(*chore)) for chore in chores]
        announce(self.view.predictor)
        with self.database:
            yield
            for task in tasks:
                task.cancel()
            if self._cache:
                await self._cache.close()


def worker_of(request: Request) -> Worker:
    """FastAPI's `Depends` would add to the cost of every request."""
    worker: Worker = request.scope["state"]["worker"]
    return worker


async def _repeat(chore: Callable[[], Awaitable[None]], pause: float) -> None:
    """Logs when a chore starts to fail, and when it works again."""
    failure = None
    while True:
        await asyncio.sleep(pause)
        try:
            await chore()
        except UnavailableError as error:
            if not failure:
                log.warning("%s", error)
            failure = str(error)
        except Exception as error:
            if not failure:
                log.exception("%s failed", chore.__qualname__)
            failure = type(error).__name__
        else:
            if failure:
                log.info("Recovered from: %s", failure)
            failure = None


async def _stop_if_orphaned() -> None:
    """A worker that outlived a killed supervisor would keep the port from its successor."""
    if (supervisor := multiprocessing.parent_process()) and not supervisor.is_alive():
        signal.raise_signal(signal.SIGTERM)
