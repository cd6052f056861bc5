"""Creates the parts of one worker process, and runs its background tasks."""

import asyncio
import gc
import logging
import multiprocessing
import re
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
from buyagain_service.background.model_monitor import ModelMonitor, load_initial_bundle, log_served_model
from buyagain_service.background.order_monitor import OrderMonitor
from buyagain_service.background.write_monitor import WritePool
from buyagain_service.handlers.audiences import AudienceService
from buyagain_service.handlers.experiments import ExperimentService
from buyagain_service.handlers.histories import (
    CachedHistoryReader,
    HistoryReader,
    PostgresHistoryReader,
    SqliteHistoryReader,
)
from buyagain_service.handlers.orders import OrderService
from buyagain_service.handlers.products import ProductService
from buyagain_service.handlers.recommender import Recommender
from buyagain_service.handlers.webhooks import WebhookService
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

log = logging.getLogger(__name__)


class AppState:
    def __init__(self, settings: Settings) -> None:
        """Loads and warms up the model, so that any problem is reported before the port opens."""
        start_without_blas()
        database = open_database(settings.database_url, may_be_empty=settings.takes_webhooks)
        registry = ModelRegistry(settings.models_dir)
        is_sqlite = isinstance(database, Sqlite)
        if is_sqlite and settings.redis_url:
            log.warning("BUYAGAIN_REDIS_URL is not used: SQLite is faster without a cache")
        cache = HistoryCache(settings.redis_url) if settings.redis_url and not is_sqlite else None
        shop_state = ShopState(database, load_initial_bundle(registry))
        writer = Writer(database, cache.invalidate if cache else None)
        warm_kernels()

        read_pool = ThreadPool(4)
        write_pool = WritePool(1 if is_sqlite else 8, database)  # SQLite allows only one writer at a time.
        histories: HistoryReader
        if isinstance(database, Sqlite):
            histories = SqliteHistoryReader(database, read_pool)
        elif cache:
            histories = CachedHistoryReader(database, read_pool, cache, shop_state)
        else:
            histories = PostgresHistoryReader(database, read_pool)

        self.database = database
        self.shop_state = shop_state
        self.histories = histories
        self.writes = write_pool
        self.recommender = Recommender(shop_state, histories)
        self._accuracy = LiveAccuracy(shop_state, histories, self.recommender)
        self.orders = OrderService(database, writer, shop_state, self._accuracy, read_pool, write_pool)
        self.products = ProductService(writer, shop_state, write_pool)
        self.webhooks = WebhookService(settings, writer, self.orders, shop_state, write_pool)
        self.audiences = AudienceService(database, shop_state, self.recommender)
        self.experiments = ExperimentService(settings.database_url, database, shop_state, read_pool)
        self._cache = cache
        self.has_cache = cache is not None
        self.model_monitor = ModelMonitor(registry, shop_state)
        self.order_monitor = OrderMonitor(database, shop_state)
        self._cache_monitor = CacheMonitor(cache, writer, shop_state) if cache else None

    @property
    def database_up(self) -> bool:
        """Whether the database answers and takes writes."""
        return self.shop_state.lease_valid and not (self.shop_state.is_read_only or self.writes.are_failing)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs the background tasks during the block, and closes the connections after it."""
        # Without this, every full garbage collection would walk the catalogue and Numba's objects.
        gc.freeze()
        # If the database or Redis is down now, the background tasks will log it.
        with suppress(UnavailableError):
            await self.shop_state.refresh()
            if self._cache_monitor:
                await self._cache_monitor.check(at_startup=True)
        jobs = [
            _repeat(self.shop_state.refresh, interval=LEASE / 4),
            _repeat(self.shop_state.watch_sales, interval=0.5),
            _repeat(self.model_monitor.check, interval=0.5),
            _repeat(self.order_monitor.check, interval=1),
            _repeat(self._accuracy.score_next, interval=0),
            _repeat(self.writes.check, interval=0.5),
            _repeat(_stop_if_orphaned, interval=0.5),
        ]
        if self._cache_monitor:
            jobs.append(_repeat(self._cache_monitor.check, interval=0.5))
        tasks = [asyncio.create_task(job) for job in jobs]
        log_served_model(self.shop_state.predictor)
        with self.database:
            yield
            for task in tasks:
                task.cancel()
            if self._cache:
                await self._cache.close()


def get_state(request: Request) -> AppState:
    """Routes call this instead of using FastAPI's `Depends`, which would slow down every request."""
    state: AppState = request.scope["state"]["app"]
    return state


async def _repeat(task: Callable[[], Awaitable[None]], interval: float) -> None:
    """Calls `task` for ever, `interval` seconds apart. It logs each cause of an outage once, and the recovery."""
    failures: dict[str, str] = {}  # By the text without its numbers, which may differ at each try.
    while True:
        await asyncio.sleep(interval)
        try:
            await task()
        except UnavailableError as error:
            cause = re.sub(r"\d+", "", str(error))
            if cause not in failures:
                log.warning("%s", error)
                failures[cause] = str(error)
        except Exception as error:
            cause = type(error).__name__
            if cause not in failures:
                log.exception("%s failed", task.__qualname__)
                failures[cause] = cause
        else:
            if failures:
                log.info("Recovered from: %s", next(iter(failures.values())))
            failures.clear()


async def _stop_if_orphaned() -> None:
    """Stops this worker if its supervisor was killed. Otherwise it would hold the port and block a restart."""
    supervisor = multiprocessing.parent_process()
    if supervisor and not supervisor.is_alive():
        signal.raise_signal(signal.SIGTERM)
