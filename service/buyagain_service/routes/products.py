"""The catalogue, similar products and products that are bought together."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain.inference import suggestions
from buyagain.schemas import (
    BoughtWith,
    ListQuery,
    Product,
    ProductPage,
    ProductQuery,
    Products,
    ProductUpdate,
    ProductUpdates,
    SimilarProducts,
)
from buyagain_service.app_state import get_state
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import ProductId, add_route


async def similar(request: Request, product_id: ProductId, query: Annotated[ListQuery, Query()]) -> Response:
    """Products on offer that could replace this one. For a new product, a name is enough to find some."""
    return JsonResponse(await get_state(request).products.related(suggestions.similar, product_id, query))


async def bought_with(request: Request, product_id: ProductId, query: Annotated[ListQuery, Query()]) -> Response:
    """Products on offer that are in the same order as this one more often than would be expected by chance."""
    return JsonResponse(await get_state(request).products.related(suggestions.bought_with, product_id, query))


async def find_products(request: Request, query: Annotated[ProductQuery, Query()]) -> ProductPage:
    """Finds products by id or name, whether or not they are on offer."""
    return await get_state(request).products.find(query)


async def get_product(request: Request, product_id: ProductId) -> Product:
    """A product as it is stored."""
    return await get_state(request).products.get(product_id)


async def put_product(request: Request, product_id: ProductId, update: ProductUpdate) -> Product:
    """Adds a product, or changes the given fields. Every worker sees the change within a second."""
    return await get_state(request).products.put(product_id, update)


async def put_products(request: Request, updates: ProductUpdates) -> Products:
    """The same for many products at once. All of them are written, or none."""
    return await get_state(request).products.put_many(updates)


def add_routes(app: FastAPI) -> None:
    add_route(app, "GET /products/{product_id:id}/similar", similar, SimilarProducts, role="read", fast=True)
    add_route(app, "GET /products/{product_id:id}/bought-with", bought_with, BoughtWith, role="read", fast=True)
    add_route(app, "GET /products", find_products, ProductPage, role="read")
    add_route(app, "PUT /products", put_products, Products, role="write")
    add_route(app, "GET /products/{product_id:id}", get_product, Product, role="read")
    add_route(app, "PUT /products/{product_id:id}", put_product, Product, role="write")
