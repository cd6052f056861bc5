"""Updates, searches and looks up products."""

import asyncio
from collections.abc import Callable

import numpy as np

from buyagain.engine.kernel import Ints, Longs
from buyagain.inference.listings import keys_by_sales, stored_products
from buyagain.inference.predictor import Json, Predictor
from buyagain.inference.search import search_products
from buyagain.schemas import ListQuery, Product, ProductPage, ProductQuery, Products, ProductUpdate, ProductUpdates
from buyagain.store.live import Writer
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool


class ProductService:
    def __init__(self, writer: Writer, shop_state: ShopState, write_pool: ThreadPool) -> None:
        self._writer = writer
        self._shop_state = shop_state
        self._write_pool = write_pool
        self._sorted_keys: Longs = np.zeros(0, np.int64)
        self._sorted_for_rows: Ints | None = None

    async def put(self, product_id: str, update: ProductUpdate) -> Product:
        """This worker sees the change at once. The others see it at their next refresh."""
        fields = {"id": product_id, **update.model_dump(exclude_unset=True)}
        await self._write_pool.run(self._writer.put_products, [fields])
        return await self.get(product_id)

    async def put_many(self, updates: ProductUpdates) -> Products:
        fields = [update.stored_fields() for update in updates.items]
        await self._write_pool.run(self._writer.put_products, fields)
        return Products(items=await self._stored([one.product_id for one in updates.items]))

    async def get(self, product_id: str) -> Product:
        return (await self._stored([product_id]))[0]

    async def _stored(self, product_ids: list[str]) -> list[Product]:
        await self._shop_state.refresh_for_request()
        return stored_products(self._shop_state.predictor, map(self._shop_state.catalogue.key_of, product_ids))

    async def find(self, query: ProductQuery) -> ProductPage:
        """Scans the catalogue in chunks, best sellers first, and lets other requests run between the chunks."""
        catalogue = self._shop_state.catalogue
        if self._shop_state.lease_valid and not all(one in catalogue.keys for one in query.only):
            await self._shop_state.refresh_for_request()  # An order may have just added the product.
        matches: list[int] = []
        for matches_so_far in search_products(self._shop_state.predictor, self._keys_by_sales(), query):
            matches = matches_so_far
            await asyncio.sleep(0)
        items = stored_products(self._shop_state.predictor, matches[: query.limit])
        return ProductPage(items=items, next_offset=query.offset + query.limit if len(matches) > query.limit else None)

    def _keys_by_sales(self) -> Longs:
        predictor = self._shop_state.predictor
        # The predictor makes a new `rows` array whenever the catalogue or the model changes, so sort again only then.
        if self._sorted_for_rows is not predictor.tables.rows:
            self._sorted_keys = keys_by_sales(predictor)
            self._sorted_for_rows = predictor.tables.rows
        return self._sorted_keys

    async def related(
        self, find_related: Callable[[Predictor, str, ListQuery], Json], product_id: str, query: ListQuery
    ) -> Json:
        if product_id not in self._shop_state.catalogue.keys and self._shop_state.lease_valid:
            await self._shop_state.refresh_for_request()  # Another worker may have just added the product.
        return find_related(self._shop_state.predictor, product_id, query)
