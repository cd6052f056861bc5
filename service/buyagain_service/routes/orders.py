"""Customers and their orders."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain.schemas import CustomerQuery, Customers, History, HistoryQuery, Merge, MergeReceipt, Order, OrderReceipt
from buyagain_service.app_state import get_state
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import OrderId, UserId, add_route


async def put_order(request: Request, user_id: UserId, order_id: OrderId, order: Order) -> Response:
    """Stores or replaces an order. The next read on any worker reflects it. A deleted order gets 410."""
    status = await get_state(request).orders.put(user_id, order_id, order)
    return JsonResponse({"user_id": user_id, "order_id": order_id, "status": status})


async def delete_order(request: Request, user_id: UserId, order_id: OrderId) -> Response:
    """Deletes an order permanently, even one that has not arrived yet."""
    await get_state(request).orders.delete(user_id, order_id)
    return Response(status_code=204)


async def get_orders(request: Request, user_id: UserId, query: Annotated[HistoryQuery, Query()]) -> Response:
    """A page of the customer's history, from the database."""
    return JsonResponse(await get_state(request).orders.history(user_id, query))


async def erase_user(request: Request, user_id: UserId) -> Response:
    """Deletes all the customer's orders, under any of their ids. Orders placed before now cannot be stored again."""
    await get_state(request).orders.erase(user_id)
    return Response(status_code=204)


async def merge_users(request: Request, user_id: UserId, merge: Merge) -> Response:
    """Permanently merges another customer into this one. Both ids then refer to the combined history."""
    return JsonResponse(await get_state(request).orders.merge(user_id, merge.user_id))


async def find_users(request: Request, query: Annotated[CustomerQuery, Query()]) -> Response:
    """Customers whose id starts with the prefix. An id that is an e-mail address is listed as its hash."""
    return JsonResponse(await get_state(request).orders.customers(query))


def add_routes(app: FastAPI) -> None:
    add_route(app, "GET /users", find_users, Customers, role="read")
    add_route(app, "PUT /users/{user_id:id}/orders/{order_id:id}", put_order, OrderReceipt, role="write")
    add_route(app, "DELETE /users/{user_id:id}/orders/{order_id:id}", delete_order, status=204, role="write")
    add_route(app, "GET /users/{user_id:id}/orders", get_orders, History, role="read", fast=True)
    add_route(app, "DELETE /users/{user_id:id}", erase_user, status=204, role="write")
    add_route(app, "POST /users/{user_id:id}/merge", merge_users, MergeReceipt, role="write")
