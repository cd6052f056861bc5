"""The next basket, for one customer or for many."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain import kaggle_csv
from buyagain.inference.predictor import PredictionRequest, Predictor
from buyagain.schemas import Basket, BasketOptions, BasketQuery, Batch, BatchResults
from buyagain_service.app_state import state_of
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import UserId, declare


async def next_basket(request: Request, user_id: UserId, query: Annotated[BasketQuery, Query()]) -> Response:
    """The earlier purchases with the highest expected F1 against the customer's next order.

    A customer with no history gets no items.
    """
    asked = PredictionRequest(user_id, query.at, query.exclude)
    return JsonResponse(await state_of(request).recommender.answer(Predictor.next_basket, asked, query))


async def next_baskets(request: Request, batch: Batch, options: Annotated[BasketOptions, Query()]) -> Response:
    """Many baskets at once. With `Accept: text/csv`, Kaggle's submission file, in which None is an item."""
    recommender = state_of(request).recommender
    asked = list(map(PredictionRequest.of, batch.requests))
    if request.headers.get("accept", "").startswith("text/csv"):
        return Response(await recommender.kaggle_file(asked, options), media_type="text/csv")
    return JsonResponse({"results": await recommender.next_baskets(asked, options)})


def add_routes(app: FastAPI) -> None:
    kaggle_file = {"content": {"text/csv": {"example": f"{kaggle_csv.HEADER}2254736,196 12427 None\n"}}}
    declare(app, "GET /users/{user_id:id}/next-basket", next_basket, Basket, role="read", fast=True)
    declare(app, "POST /next-basket/batch", next_baskets, BatchResults, role="read", also={200: kaggle_file})
