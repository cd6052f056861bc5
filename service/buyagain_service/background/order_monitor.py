"""Knows when the latest order was placed, which shows whether orders still reach the service."""

import asyncio
import time

from buyagain import clock
from buyagain.engine.history import END_OF_TIME, SECOND
from buyagain.store.database import Database
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

_RESCAN_SECONDS = 3_600  # A deleted order stops counting after this long.
_OVERLAP = 10 * SECOND  # An order may be committed this long after it arrived, or arrive where the clock is behind.


class OrderMonitor:
    def __init__(self, database: Database, shop_state: ShopState) -> None:
        self._database = database
        self._shop_state = shop_state
        self._pool = ThreadPool(1)
        self._scanned_imports: tuple[int, int] | None = None
        self._rescan_at = 0.0
        self._checked_at = 0
        self.last_order_time: int | None = None
        self.has_checked = asyncio.Event()

    async def check(self) -> None:
        """Reads only the API's new orders, unless an import or an undo may have changed any."""
        shop = self._shop_state.shop
        imports = shop.last_serial, shop.last_export_at
        checked_at = clock.now()
        if imports != self._scanned_imports or time.monotonic() > self._rescan_at:
            self.last_order_time = await self._pool.run(self._database.last_order_time, END_OF_TIME, timeout=600)
            self._scanned_imports = imports
            self._rescan_at = time.monotonic() + _RESCAN_SECONDS
        elif latest := await self._pool.run(self._database.last_order_time_since, self._checked_at - _OVERLAP):
            self.last_order_time = max(latest, self.last_order_time or latest)
        self._checked_at = checked_at
        self.has_checked.set()
