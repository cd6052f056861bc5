"""Products to try, and what goes in the cart next."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from buyagain import suggester
from buyagain.predictor import Question
from buyagain.schemas import CartContents, CartQuery, CartSuggestions, Discoveries, SuggestionQuery
from buyagain_service.routes.declaring import UserId, declare
from buyagain_service.wire import JsonResponse
from buyagain_service.worker import worker_of


async def discover(request: Request, user_id: UserId, query: Annotated[SuggestionQuery, Query()]) -> Response:
    """Products that the customer has never bought, by the chance that their next order holds them.

    A customer with no history gets what is popular now.
    """
    question = Question(user_id, query.at, query.exclude)
    return JsonResponse(await worker_of(request).recommender.answer(suggester.discover, question, query.count))


async def cart_next(
    request: Request, user_id: UserId, body: CartContents, query: Annotated[CartQuery, Query()]
) -> Response:
    """What the customer is likely to add to this cart or, with `checkout`, to have forgotten."""
    question, product_ids = Question(user_id, query.at, query.exclude), [item.product_id for item in body.items]
    recommender = worker_of(request).recommender
    return JsonResponse(
        await recommender.answer(suggester.next_in_cart, question, product_ids, query.checkout, query.count)
    )


async def anonymous_cart_next(request: Request, body: CartContents, query: Annotated[CartQuery, Query()]) -> Response:
    """The same for a visitor who is not known."""
    return await cart_next(request, "", body, query)


def add_routes(app: FastAPI) -> None:
    declare(app, "GET /users/{user_id:id}/discover", discover, Discoveries, role="read", lean=True)
    declare(app, "POST /users/{user_id:id}/cart/next", cart_next, CartSuggestions, role="read", lean=True)
    declare(app, "POST /cart/next", anonymous_cart_next, CartSuggestions, role="read", lean=True)
