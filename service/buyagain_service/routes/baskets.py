"""The next basket, for one customer or for many."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain import kaggle_csv
from buyagain.inference.predictor import PredictionRequest, Predictor
from buyagain.schemas import Basket, BasketOptions, BasketQuery, Batch, BatchResults
from buyagain_service.app_state import get_state
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import UserId, add_route


async def next_basket(request: Request, user_id: UserId, query: Annotated[BasketQuery, Query()]) -> Response:
    """The set of earlier purchases with the highest expected F1 against the customer's next order.

    A customer with no history gets no items.
    """
    prediction_request = PredictionRequest(user_id, query.at, query.exclude)
    basket = await get_state(request).recommender.recommend(Predictor.next_basket, prediction_request, query)
    return JsonResponse(basket)


async def next_baskets(request: Request, batch: Batch, options: Annotated[BasketOptions, Query()]) -> Response:
    """Many baskets at once. With `Accept: text/csv` it returns Kaggle's submission file, in which None is an item."""
    recommender = get_state(request).recommender
    prediction_requests = list(map(PredictionRequest.of, batch.requests))
    if request.headers.get("accept", "").startswith("text/csv"):
        return Response(await recommender.kaggle_file(prediction_requests, options), media_type="text/csv")
    return JsonResponse({"results": await recommender.next_baskets(prediction_requests, options)})


def add_routes(app: FastAPI) -> None:
    kaggle_file = {"content": {"text/csv": {"example": f"{kaggle_csv.HEADER}2254736,196 12427 None\n"}}}
    add_route(app, "GET /users/{user_id:id}/next-basket", next_basket, Basket, role="read", fast=True, shopper=True)
    add_route(app, "POST /next-basket/batch", next_baskets, BatchResults, role="read", responses={200: kaggle_file})
