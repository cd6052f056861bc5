"""One serving process: its parts, and the chores that run beside the requests."""

import asyncio
import gc
import logging
import multiprocessing
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from fastapi import Request

from buyagain.bundle.registry import ModelRegistry
from buyagain.engine.kernel import start_without_blas
from buyagain.errors import UnavailableError
from buyagain.settings import Settings
from buyagain.store.backends.sqlite import Sqlite
from buyagain.store.cache import HistoryCache
from buyagain.store.database import LEASE
from buyagain.store.live import Writer, warm_kernels
from buyagain.store.opening import open_database
from buyagain_service.background.cache_monitor import CacheMonitor
from buyagain_service.background.live_accuracy import LiveAccuracy
from buyagain_service.background.model_monitor import ModelMonitor, announce, first_bundle
from buyagain_service.handlers.histories import CachedHistories, Histories, PostgresHistories, SqliteHistories
from buyagain_service.handlers.orders import OrderService
from buyagain_service.handlers.products import ProductService
from buyagain_service.handlers.recommender import Recommender
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import Threads

log = logging.getLogger(__name__)


class AppState:
    def __init__(self, settings: Settings) -> None:
        """Loads and warms the model, so that whatever is wrong shows before the port opens."""
        start_without_blas()
        database, registry = open_database(settings.database_url), ModelRegistry(settings.models_dir)
        embedded = isinstance(database, Sqlite)
        if embedded and settings.redis_url:
            log.warning("BUYAGAIN_REDIS_URL is not used: SQLite is faster without a cache")
        cache = HistoryCache(settings.redis_url) if settings.redis_url and not embedded else None
        shop_state, writer = (
            ShopState(database, first_bundle(registry)),
            Writer(database, cache.forget if cache else None),
        )
        warm_kernels()
        reads, writes = Threads(4), Threads(1 if embedded else 8)
        histories: Histories
        if isinstance(database, Sqlite):
            histories = SqliteHistories(database, reads)
        else:
            histories = (
                CachedHistories(database, reads, cache, shop_state) if cache else PostgresHistories(database, reads)
            )
        self.shop_state, self.recommender = shop_state, Recommender(shop_state, histories)
        self._accuracy = LiveAccuracy(shop_state, histories, self.recommender)
        self.orders = OrderService(database, writer, shop_state, self._accuracy, reads, writes)
        self.products = ProductService(writer, shop_state, writes)
        self._model_monitor, self._cache_monitor = (
            ModelMonitor(registry, shop_state),
            CacheMonitor(cache, writer, shop_state) if cache else None,
        )
        self.database, self._cache = database, cache

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        gc.freeze()  # or each full collection would walk the catalogue and Numba's objects
        tasks = [(self.shop_state.refresh, LEASE / 4), (self._model_monitor.check, 0.5), (self._accuracy.score_next, 0)]
        tasks.append((_stop_if_orphaned, 0.5))
        with suppress(UnavailableError):  # the chores will report it
            await self.shop_state.refresh()
            if self._cache_monitor:
                await self._cache_monitor.check(at_once=True)
        if self._cache_monitor:
            tasks.append((self._cache_monitor.check, 0.5))
        repeating = [asyncio.create_task(_repeat(*task)) for task in tasks]
        announce(self.shop_state.predictor)
        with self.database:
            yield
            for one in repeating:
                one.cancel()
            if self._cache:
                await self._cache.close()


def state_of(request: Request) -> AppState:
    """FastAPI's `Depends` would add to the cost of every request."""
    state: AppState = request.scope["state"]["app"]
    return state


async def _repeat(task: Callable[[], Awaitable[None]], pause: float) -> None:
    """Logs when a chore starts to fail, and when it works again."""
    failure = None
    while True:
        await asyncio.sleep(pause)
        try:
            await task()
        except UnavailableError as error:
            if not failure:
                log.warning("%s", error)
            failure = str(error)
        except Exception as error:
            if not failure:
                log.exception("%s failed", task.__qualname__)
            failure = type(error).__name__
        else:
            if failure:
                log.info("Recovered from: %s", failure)
            failure = None


async def _stop_if_orphaned() -> None:
    """A worker that outlived a killed supervisor would keep the port from its successor."""
    if (supervisor := multiprocessing.parent_process()) and not supervisor.is_alive():
        signal.raise_signal(signal.SIGTERM)
