"""The next basket, for one customer or for many."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from buyagain import kaggle_csv
from buyagain.errors import InputError
from buyagain.schemas import Basket, BasketOptions, BasketQuery, Batch, BatchResults
from buyagain_service.problems import documented
from buyagain_service.routes.state import recommender
from buyagain_service.wire import JsonResponse

router = APIRouter(tags=["baskets"])

UserId = Annotated[str, Path(examples=["1"])]
_KAGGLE_FILE = {"content": {"text/csv": {"example": f"{kaggle_csv.HEADER}2254736,196 12427 None\n"}}}


@router.get("/users/{user_id:id}/next-basket", response_model=Basket, responses=documented(422, 503))
async def next_basket(request: Request, user_id: UserId, query: Annotated[BasketQuery, Query()]) -> Response:
    """The earlier purchases with the highest expected F1 against the customer's next order.

    A customer with no history gets no items.
    """
    return JsonResponse(await recommender(request).next_basket(user_id, query.at, query))


@router.post(
    "/next-basket/batch",
    response_model=BatchResults,
    responses={200: _KAGGLE_FILE, **documented(413, 422, 503)},
)
async def next_baskets(
    request: Request, batch: Batch, options: Annotated[BasketOptions, Query()]
) -> Response:
    """Many baskets at once. With `Accept: text/csv`, Kaggle's submission file, in which None is an item."""
    if "text/csv" not in request.headers.get("accept", ""):
        return JsonResponse({"results": await recommender(request).next_baskets(batch.requests, options)})
    if any(one.order_id is None for one in batch.requests):
        raise InputError("the Kaggle file needs an order_id in every request")
    baskets = await recommender(request).next_baskets(
        batch.requests, options.model_copy(update={"none": True})
    )
    return Response(kaggle_csv.HEADER + kaggle_csv.rows(baskets), media_type="text/csv")
