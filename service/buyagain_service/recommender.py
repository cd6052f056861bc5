"""One worker's view of the shop: it reads histories, predicts, and follows changes in the database."""

import asyncio
import logging
import time
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from buyagain.bundle.contents import Bundle
from buyagain.catalogue import Catalogue
from buyagain.engine.features import UnknownProductError
from buyagain.errors import UnavailableError
from buyagain.predictor import Json, Predictor
from buyagain.schemas import BasketOptions, BasketRequest
from buyagain.store.database import LEASE, Database
from buyagain_service.histories import histories_for
from buyagain_service.threads import in_thread

log = logging.getLogger("buyagain")

_SLICE = 32  # of a batch; other requests get their turn between slices


class Recommender:
    def __init__(self, database: Database, bundle: Bundle, redis_url: str | None) -> None:
        self._database = database
        self._confirmed_at, self._shop = time.monotonic(), database.shop()
        self._refreshing = asyncio.Lock()
        self.histories = histories_for(database, redis_url, self._shop.secret)
        self.predictor = Predictor(bundle, Catalogue(database.products()), ZoneInfo(self._shop.timezone))
        self.predictor.warm()

    @property
    def in_touch(self) -> bool:
        """Whether the epoch was read from the database within the last lease."""
        return time.monotonic() - self._confirmed_at < LEASE

    async def next_basket(self, user_id: str, at: datetime | None, options: BasketOptions) -> Json:
        degraded = self.histories.cached and not self.in_touch
        (history,) = await self.histories.read((user_id,), self._shop.epoch)
        return await self._answer(user_id, history, at, options, None, degraded)

    async def next_baskets(self, requests: Sequence[BasketRequest], options: BasketOptions) -> list[Json]:
        baskets = []
        for first in range(0, len(requests), _SLICE):
            some = requests[first : first + _SLICE]
            degraded = self.histories.cached and not self.in_touch
            histories = await self.histories.read([request.user_id for request in some], self._shop.epoch)
            for one, history in zip(some, histories, strict=True):
                baskets.append(
                    await self._answer(one.user_id, history, one.at, options, one.order_id, degraded)
                )
            await asyncio.sleep(0)
        return baskets

    async def _answer(
        self,
        user_id: str,
        history: bytes,
        at: datetime | None,
        options: BasketOptions,
        order_id: str | None,
        degraded: bool,
    ) -> Json:
        try:
            basket = self.predictor.next_basket(user_id, history, at, options, order_id)
        except UnknownProductError:
            await self.refresh()
            basket = self.predictor.next_basket(user_id, history, at, options, order_id)
        if degraded:
            basket["degraded"] = True
        return basket

    async def refresh(self) -> None:
        """Reads the epoch, and any products that have changed."""
        async with self._refreshing:
            asked_at = time.monotonic()
            shop = await in_thread(self._database.shop)
            if shop.catalogue_version != self._shop.catalogue_version:
                changed = await asyncio.to_thread(self._database.products, self._shop.catalogue_version)
                self.predictor.catalogue.update(changed)
                self.predictor.catch_up()
            self._confirmed_at, self._shop = asked_at, shop

    async def follow(self) -> None:
        """Refreshes four times a lease, until cancelled."""
        failing = False
        while True:
            await asyncio.sleep(LEASE / 4)
            try:
                await self.refresh()
                failing = False
            except UnavailableError as error:
                if not failing:
                    log.warning("%s", error)
                failing = True
