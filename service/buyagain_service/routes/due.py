"""When a customer will order, and what they are running out of."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain.inference.due import due as predict_due
from buyagain.inference.predictor import PredictionRequest
from buyagain.schemas import Due, DueQuery
from buyagain_service.app_state import get_state
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import UserId, add_route


async def due(request: Request, user_id: UserId, query: Annotated[DueQuery, Query()]) -> Response:
    """The probability of an order in the next `within` days, its likely date, and the products to expect by then.

    It needs a model that was trained on orders with real dates, and gives 422 otherwise.
    """
    prediction_request = PredictionRequest(user_id, query.at, query.exclude)
    return JsonResponse(await get_state(request).recommender.recommend(predict_due, prediction_request, query))


def add_routes(app: FastAPI) -> None:
    add_route(app, "GET /users/{user_id:id}/due", due, Due, role="read", fast=True, shopper=True)
