"""Products."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from buyagain.limits import MAX_SIMILAR
from buyagain.schemas import SimilarProducts, Strict
from buyagain_service.problems import documented
from buyagain_service.routes.state import recommender
from buyagain_service.wire import JsonResponse

router = APIRouter(tags=["products"])

ProductId = Annotated[str, Path(examples=["196"])]


class SimilarQuery(Strict):
    limit: int = Field(10, ge=1, le=MAX_SIMILAR)


@router.get(
    "/products/{product_id:id}/similar", response_model=SimilarProducts, responses=documented(404, 422)
)
async def similar(
    request: Request, product_id: ProductId, query: Annotated[SimilarQuery, Query()]
) -> Response:
    """Products that turn up in the same kinds of basket. One that has hardly sold has none."""
    return JsonResponse(recommender(request).predictor.similar(product_id, query.limit))
