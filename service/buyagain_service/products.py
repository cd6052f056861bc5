"""Changes and looks up single products."""

from collections.abc import Callable, Sequence

from buyagain.predictor import Json, Predictor
from buyagain.schemas import ListQuery, Product, ProductUpdate
from buyagain.store.live import Writer
from buyagain_service.threads import Threads
from buyagain_service.view import ShopView


class ProductDesk:
    def __init__(self, writer: Writer, view: ShopView, writes: Threads) -> None:
        self._writer, self._view, self._writes = writer, view, writes

    async def put(self, product_id: str, update: ProductUpdate) -> Product:
        """This worker has the change at once, and the others at their next refresh."""
        await self._writes.run(self._writer.put_product, {"id": product_id, **update.model_dump(exclude_unset=True)})
        return await self.get(product_id)

    async def get(self, product_id: str) -> Product:
        await self._view.refresh_for_request()
        catalogue = self._view.catalogue
        return Product(product_id=product_id, **catalogue.products[catalogue.key_of(product_id)]._asdict())

    async def related(
        self, work: Callable[[Predictor, str, Sequence[str], int], Json], product_id: str, query: ListQuery
    ) -> Json:
        if product_id not in self._view.catalogue.keys and self._view.in_touch:
            await self._view.refresh_for_request()  # another worker may have just added it
        return work(self._view.predictor, product_id, query.exclude, query.count)
