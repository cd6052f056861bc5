"""Changes, finds and looks up products."""

import asyncio
from collections.abc import Callable, Sequence

import numpy as np

from buyagain.engine.kernel import Ints, Longs
from buyagain.inference.listings import keys_by_sales, search_products, stored_product
from buyagain.inference.predictor import Json, Predictor
from buyagain.schemas import ListQuery, Product, ProductQuery, Products, ProductUpdate
from buyagain.store.live import Writer
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import Threads


class ProductService:
    def __init__(self, writer: Writer, shop_state: ShopState, writes: Threads) -> None:
        self._writer, self._shop_state, self._writes = writer, shop_state, writes
        self._sorted: tuple[Ints | None, Longs] = None, np.zeros(0, np.int64)

    async def put(self, product_id: str, update: ProductUpdate) -> Product:
        """This worker has the change at once, and the others at their next refresh."""
        await self._writes.run(self._writer.put_product, {"id": product_id, **update.model_dump(exclude_unset=True)})
        return await self.get(product_id)

    async def get(self, product_id: str) -> Product:
        await self._shop_state.refresh_for_request()
        return stored_product(self._shop_state.catalogue, self._shop_state.catalogue.key_of(product_id))

    async def find(self, query: ProductQuery) -> Products:
        """It reads the catalogue from the best sellers down, a slice at a time, so that other requests go on."""
        catalogue, keys = self._shop_state.catalogue, list[int]()
        for keys in search_products(catalogue, self._by_sales(), query.search, query.limit):  # noqa: B007
            await asyncio.sleep(0)
        return Products(items=[stored_product(catalogue, key) for key in keys])

    def _by_sales(self) -> Longs:
        """The predictor makes new `rows` whenever the catalogue or the model changes."""
        predictor = self._shop_state.predictor
        if self._sorted[0] is not predictor.tables.rows:
            self._sorted = predictor.tables.rows, keys_by_sales(predictor)
        return self._sorted[1]

    async def related(
        self, work: Callable[[Predictor, str, Sequence[str], int], Json], product_id: str, query: ListQuery
    ) -> Json:
        if product_id not in self._shop_state.catalogue.keys and self._shop_state.in_touch:
            await self._shop_state.refresh_for_request()  # another worker may have just added it
        return work(self._shop_state.predictor, product_id, query.exclude, query.count)
