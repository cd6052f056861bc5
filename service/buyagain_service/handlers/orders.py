"""Takes a storefront's orders, and shows them again."""

import asyncio
from collections.abc import Callable
from typing import TypeVarTuple

from buyagain.engine.history import unpack
from buyagain.ids import stored_id
from buyagain.inference.listings import stored_order
from buyagain.inference.predictor import Json
from buyagain.schemas import CustomerQuery, HistoryQuery, Order
from buyagain.store.database import Database
from buyagain.store.live import NewOrder, Writer, Written
from buyagain_service.background.live_accuracy import LiveAccuracy
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import Threads

Arguments = TypeVarTuple("Arguments")

_PAGE_LINES = 5_000  # a page of a history ends early once it has so many


class OrderService:
    def __init__(
        self,
        database: Database,
        writer: Writer,
        shop_state: ShopState,
        accuracy: LiveAccuracy,
        reads: Threads,
        writes: Threads,
    ) -> None:
        self._database, self._writer, self._shop_state, self._accuracy = database, writer, shop_state, accuracy
        self._reads, self._writes = reads, writes

    async def put(self, user_id: str, order_id: str, order: Order) -> str:
        new = NewOrder.of(user_id, order_id, order, self._shop_state.shop.zone)
        status = await self._write(self._writer.put_order, new)
        if status == "created":
            self._accuracy.submit(new)
        return status

    async def delete(self, user_id: str, order_id: str) -> None:
        await self._write(self._writer.delete_order, stored_id(user_id), order_id)

    async def erase(self, user_id: str) -> None:
        await self._write(self._writer.erase, stored_id(user_id))

    async def merge(self, user_id: str, other_id: str) -> Json:
        owner = await self._write(self._writer.merge, stored_id(user_id), stored_id(other_id))
        return {"user_id": user_id, "merged_user_id": other_id, "stored_as": owner}

    async def _write(self, write: Callable[[*Arguments], Written], *arguments: *Arguments) -> str:
        """Returns when the write is durable, and no worker can give an unmarked answer without it."""
        result, epoch = await self._writes.run(write, *arguments)
        if (remaining := self._database.lease - self._shop_state.epoch_age(epoch)) > 0:
            await asyncio.sleep(remaining)
        return result

    async def customers(self, query: CustomerQuery) -> Json:
        found = await self._reads.run(self._database.customers_starting, stored_id(query.prefix), query.limit)
        return {"users": [{"user_id": user_id, "orders": orders} for user_id, orders in found]}

    async def history(self, user_id: str, query: HistoryQuery) -> Json:
        rows = await self._reads.run(self._database.latest_orders, stored_id(user_id), query.offset, query.limit + 1)
        page, lines = [], 0
        for order_id, packed in rows[: query.limit]:
            if lines >= _PAGE_LINES:
                break
            order = unpack(packed)
            if order.products.max() >= len(self._shop_state.catalogue.products):
                await self._shop_state.refresh_for_request()
            page.append(stored_order(self._shop_state.catalogue, order_id, order))
            lines += len(order.products)
            if len(page) % 50 == 0:
                await asyncio.sleep(0)
        next_offset = query.offset + len(page) if len(page) < len(rows) else None
        return {"user_id": user_id, "orders": page, "next_offset": next_offset}
