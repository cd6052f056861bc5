"""Products."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain.inference import suggestions
from buyagain.schemas import BoughtWith, ListQuery, Product, ProductQuery, Products, ProductUpdate, SimilarProducts
from buyagain_service.app_state import state_of
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import ProductId, declare


async def similar(request: Request, product_id: ProductId, query: Annotated[ListQuery, Query()]) -> Response:
    """Products on offer to buy instead of this one. A name is enough for a new product to have some."""
    return JsonResponse(await state_of(request).products.related(suggestions.similar, product_id, query))


async def bought_with(request: Request, product_id: ProductId, query: Annotated[ListQuery, Query()]) -> Response:
    """Products on offer that share an order with this one more often than by chance."""
    return JsonResponse(await state_of(request).products.related(suggestions.bought_with, product_id, query))


async def find_products(request: Request, query: Annotated[ProductQuery, Query()]) -> Products:
    """Products by id or name, whether or not they are on offer."""
    return await state_of(request).products.find(query)


async def get_product(request: Request, product_id: ProductId) -> Product:
    """A product as it is stored."""
    return await state_of(request).products.get(product_id)


async def put_product(request: Request, product_id: ProductId, update: ProductUpdate) -> Product:
    """Adds a product, or changes the fields given. Every worker has the change within a second."""
    return await state_of(request).products.put(product_id, update)


def add_routes(app: FastAPI) -> None:
    declare(app, "GET /products/{product_id:id}/similar", similar, SimilarProducts, role="read", fast=True)
    declare(app, "GET /products/{product_id:id}/bought-with", bought_with, BoughtWith, role="read", fast=True)
    declare(app, "GET /products", find_products, Products, role="read")
    declare(app, "GET /products/{product_id:id}", get_product, Product, role="read")
    declare(app, "PUT /products/{product_id:id}", put_product, Product, role="write")
