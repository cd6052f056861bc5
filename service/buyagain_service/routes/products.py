"""Products."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain.schemas import Product, ProductUpdate, SimilarProducts, SimilarQuery
from buyagain_service.routes.declaring import ProductId, declare
from buyagain_service.wire import JsonResponse
from buyagain_service.worker import worker_of


async def similar(request: Request, product_id: ProductId, query: Annotated[SimilarQuery, Query()]) -> Response:
    """Products on offer that turn up in the same kinds of basket. One that has hardly sold has none."""
    return JsonResponse(await worker_of(request).products.similar(product_id, query.limit))


async def get_product(request: Request, product_id: ProductId) -> Product:
    """A product as it is stored."""
    return await worker_of(request).products.get(product_id)


async def put_product(request: Request, product_id: ProductId, update: ProductUpdate) -> Product:
    """Adds a product, or changes the fields given. Every worker has the change within a second."""
    return await worker_of(request).products.put(product_id, update)


def add_routes(app: FastAPI) -> None:
    declare(app, "GET /products/{product_id:id}/similar", similar, SimilarProducts, lean=True)
    declare(app, "GET /products/{product_id:id}", get_product, Product)
    declare(app, "PUT /products/{product_id:id}", put_product, Product)
