"""Writes and lists orders and customers."""

import asyncio
from collections.abc import Callable
from typing import TypeVarTuple

from buyagain.engine.history import unpack
from buyagain.errors import UnavailableError
from buyagain.ids import stored_id
from buyagain.inference.listings import stored_order
from buyagain.inference.predictor import Json
from buyagain.schemas import CustomerQuery, HistoryQuery, Order
from buyagain.store.database import Database
from buyagain.store.live import NewOrder, Writer, WriteResult
from buyagain_service.background.live_accuracy import LiveAccuracy
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

Arguments = TypeVarTuple("Arguments")

_MAX_PAGE_LINES = 5_000  # A page of a history ends early once it has this many order lines.


class OrderService:
    def __init__(
        self,
        database: Database,
        writer: Writer,
        shop_state: ShopState,
        accuracy: LiveAccuracy,
        read_pool: ThreadPool,
        write_pool: ThreadPool,
    ) -> None:
        self._database = database
        self._writer = writer
        self._shop_state = shop_state
        self._accuracy = accuracy
        self._read_pool = read_pool
        self._write_pool = write_pool

    async def put(self, user_id: str, order_id: str, order: Order) -> str:
        new_order = NewOrder.of(user_id, order_id, order, self._shop_state.shop.zone)
        status = await self._write(self._writer.put_order, new_order)
        if status in ("created", "replaced"):
            await self.note_purchase(new_order, is_edit=status == "replaced")
        return status

    async def note_purchase(self, order: NewOrder, is_edit: bool) -> None:
        if not is_edit:
            self._accuracy.submit(order)
        await self._shop_state.note_sale([item.product_id for item in order.items], is_edit)

    async def delete(self, user_id: str, order_id: str) -> None:
        await self._write(self._writer.delete_order, stored_id(user_id), order_id)

    async def erase(self, user_id: str) -> None:
        await self._write(self._writer.erase, stored_id(user_id))

    async def merge(self, user_id: str, other_id: str) -> Json:
        owner = await self._write(self._writer.merge, stored_id(user_id), stored_id(other_id))
        return {"user_id": user_id, "merged_user_id": other_id, "stored_as": owner}

    async def _write(self, write: Callable[[*Arguments], WriteResult], *arguments: *Arguments) -> str:
        """Returns once the write is durable, and every later read either reflects it or is marked `degraded`."""
        result, epoch = await self._write_pool.run(write, *arguments)
        await self.after_write(epoch)
        return result

    async def after_write(self, epoch: int) -> None:
        # Until the epoch is one lease old, another worker may still be reading the previous epoch's cache entries.
        lease_left = self._database.lease - self._shop_state.epoch_age(epoch)
        if lease_left > 0:
            await asyncio.sleep(lease_left)

    async def customers(self, query: CustomerQuery) -> Json:
        found = await self._read_pool.run(self._database.customers_with_prefix, stored_id(query.prefix), query.limit)
        return {"users": [{"user_id": user_id, "orders": order_count} for user_id, order_count in found]}

    async def history(self, user_id: str, query: HistoryQuery) -> Json:
        # The one extra row tells whether there is a next page.
        rows = await self._read_pool.run(
            self._database.latest_orders, stored_id(user_id), query.offset, query.limit + 1
        )
        if self._database.is_read_only:
            raise UnavailableError  # A listing has no way to say that it may be stale.
        page = []
        line_count = 0
        for order_id, packed in rows[: query.limit]:
            if line_count >= _MAX_PAGE_LINES:
                break
            order = unpack(packed)
            has_unknown_product = order.products.max() >= len(self._shop_state.catalogue.products)
            if has_unknown_product:
                await self._shop_state.refresh_for_request()
            page.append(stored_order(self._shop_state.catalogue, order_id, order))
            line_count += len(order.products)
            if len(page) % 50 == 0:
                await asyncio.sleep(0)  # Let other requests run.
        next_offset = query.offset + len(page) if len(page) < len(rows) else None
        return {"user_id": user_id, "orders": page, "next_offset": next_offset}
