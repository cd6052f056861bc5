"""Products to try, and what goes in the cart next."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain.inference import suggestions
from buyagain.inference.predictor import PredictionRequest
from buyagain.schemas import CartContents, CartQuery, CartSuggestions, Discoveries, SuggestionQuery
from buyagain_service.app_state import get_state
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import UserId, add_route


async def discover(request: Request, user_id: UserId, query: Annotated[SuggestionQuery, Query()]) -> Response:
    """Products that the customer has never bought, ranked by the probability that they are in the next order.

    A customer with no history gets what is popular now.
    """
    prediction_request = PredictionRequest(user_id, query.at, query.exclude)
    result = await get_state(request).recommender.recommend(suggestions.discover, prediction_request, query)
    return JsonResponse(result)


async def cart_next(
    request: Request, user_id: UserId, body: CartContents, query: Annotated[CartQuery, Query()]
) -> Response:
    """What the customer is likely to add to this cart or, with `checkout`, to have forgotten."""
    prediction_request = PredictionRequest(user_id, query.at, query.exclude)
    state = get_state(request)
    product_ids = list(map(state.shop_state.catalogue.id_in_cart, body.items))
    result = await state.recommender.recommend(suggestions.next_in_cart, prediction_request, product_ids, query)
    return JsonResponse(result)


async def anonymous_cart_next(request: Request, body: CartContents, query: Annotated[CartQuery, Query()]) -> Response:
    """What an anonymous visitor is likely to add to this cart or, with `checkout`, to have forgotten."""
    return await cart_next(request, "", body, query)


def add_routes(app: FastAPI) -> None:
    add_route(app, "GET /users/{user_id:id}/discover", discover, Discoveries, role="read", fast=True, shopper=True)
    add_route(
        app, "POST /users/{user_id:id}/cart/next", cart_next, CartSuggestions, role="read", fast=True, shopper=True
    )
    add_route(app, "POST /cart/next", anonymous_cart_next, CartSuggestions, role="read", fast=True)
