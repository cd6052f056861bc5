"""Products to try, and what goes in the cart next."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain.inference import suggestions
from buyagain.inference.predictor import PredictionRequest
from buyagain.schemas import CartContents, CartQuery, CartSuggestions, Discoveries, SuggestionQuery
from buyagain_service.app_state import state_of
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import UserId, declare


async def discover(request: Request, user_id: UserId, query: Annotated[SuggestionQuery, Query()]) -> Response:
    """Products that the customer has never bought, by the chance that their next order holds them.

    A customer with no history gets what is popular now.
    """
    asked = PredictionRequest(user_id, query.at, query.exclude)
    return JsonResponse(await state_of(request).recommender.answer(suggestions.discover, asked, query.count))


async def cart_next(
    request: Request, user_id: UserId, body: CartContents, query: Annotated[CartQuery, Query()]
) -> Response:
    """What the customer is likely to add to this cart or, with `checkout`, to have forgotten."""
    asked, product_ids = PredictionRequest(user_id, query.at, query.exclude), [item.product_id for item in body.items]
    recommender = state_of(request).recommender
    return JsonResponse(
        await recommender.answer(suggestions.next_in_cart, asked, product_ids, query.checkout, query.count)
    )


async def anonymous_cart_next(request: Request, body: CartContents, query: Annotated[CartQuery, Query()]) -> Response:
    """The same for a visitor who is not known."""
    return await cart_next(request, "", body, query)


def add_routes(app: FastAPI) -> None:
    declare(app, "GET /users/{user_id:id}/discover", discover, Discoveries, role="read", fast=True)
    declare(app, "POST /users/{user_id:id}/cart/next", cart_next, CartSuggestions, role="read", fast=True)
    declare(app, "POST /cart/next", anonymous_cart_next, CartSuggestions, role="read", fast=True)
