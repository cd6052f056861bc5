"""Changes, finds and looks up products."""

import asyncio
from collections.abc import Callable, Sequence

import numpy as np

from buyagain.chunks import in_chunks
from buyagain.engine.kernel import Ints, Longs
from buyagain.engine.suggestions.item_graph import Demand
from buyagain.inference.predictor import Json, Predictor
from buyagain.schemas import ListQuery, Product, ProductQuery, Products, ProductUpdate
from buyagain.store.live import Writer
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import Threads

_SLICE = 500  # products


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
        return self._shown(self._shop_state.catalogue.key_of(product_id))

    async def find(self, query: ProductQuery) -> Products:
        """It reads the catalogue from the best sellers down, a slice at a time, so that other requests go on."""
        catalogue, words = self._shop_state.catalogue, query.search.casefold().split()
        found = dict.fromkeys(filter(None, [catalogue.keys.get(query.search)]))
        for keys in in_chunks(self._by_sales(), _SLICE):
            some = ((key, catalogue.products[key]) for key in keys.tolist())
            names = ((key, (product.name or product.id).casefold()) for key, product in some if product.id)
            found |= dict.fromkeys(key for key, name in names if all(map(name.__contains__, words)))
            if len(found) >= query.limit:
                break
            await asyncio.sleep(0)
        return Products(items=[self._shown(key) for key in list(found)[: query.limit]])

    def _by_sales(self) -> Longs:
        """Product keys. The predictor makes new `rows` whenever the catalogue or the model changes."""
        _, _, tables, graph, _ = self._shop_state.predictor.ranker
        if self._sorted[0] is not tables.rows:
            self._sorted = (
                tables.rows,
                1 + np.argsort(-graph.demand[tables.rows[1:], Demand.lately_share], kind="stable"),
            )
        return self._sorted[1]

    def _shown(self, key: int) -> Product:
        product = self._shop_state.catalogue.products[key]
        return Product(product_id=product.id, **product._asdict())

    async def related(
        self, work: Callable[[Predictor, str, Sequence[str], int], Json], product_id: str, query: ListQuery
    ) -> Json:
        if product_id not in self._shop_state.catalogue.keys and self._shop_state.in_touch:
            await self._shop_state.refresh_for_request()  # another worker may have just added it
        return work(self._shop_state.predictor, product_id, query.exclude, query.count)
