"""What the API takes and gives. The service and the client share these."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from buyagain.limits import MAX_BASKET, MAX_BATCH, MAX_ID_LENGTH

_YEARS = range(1900, 2200)
_LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)")


def _iso_time(value: object) -> datetime:
    """Stricter than pydantic, which would read 20250131 as a Unix time in 1970."""
    try:
        # An offset's + that was not escaped in a query string arrives as a space.
        moment = (
            value if isinstance(value, datetime) else datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", value))
        )  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise ValueError("must be an ISO 8601 time, such as 2025-01-31T18:30:00+01:00") from None
    if moment.year not in _YEARS:
        raise ValueError(f"must be in the years {_YEARS[0]} to {_YEARS[-1]}")
    return moment


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


Time = Annotated[datetime, BeforeValidator(_iso_time)]
Id = Annotated[
    str,
    StringConstraints(min_length=1, max_length=MAX_ID_LENGTH, pattern=r"^[^\x00]*$"),
    BeforeValidator(_whole_number_as_text),
]
At = Annotated[
    Time | None,
    Field(
        description="If they order then. Only orders strictly before it count. "
        "Defaults to now; without an offset it is the shop's local time.",
        examples=["2025-01-31T18:30:00"],
    ),
]


class Strict(BaseModel):
    """A misspelt field is an error, where ignoring it would give a wrong answer."""

    model_config = ConfigDict(extra="forbid")


class BasketOptions(Strict):
    top: int | None = Field(
        None, ge=1, le=MAX_BASKET, description="The k likeliest products, in place of the best basket."
    )
    limit: int | None = Field(None, ge=1, le=MAX_BASKET, description="At most this many products.")
    none: bool = Field(False, description="Treat 'no reorder' as an item. The basket may then be empty.")


class BasketQuery(BasketOptions):
    at: At = None


class BasketRequest(Strict):
    user_id: Id
    order_id: Id | None = Field(None, description="Echoed in the result. The Kaggle file needs it.")
    at: At = None


class Batch(Strict):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"requests": [{"user_id": "1", "order_id": "2254736"}]}]}
    )

    requests: list[BasketRequest] = Field(max_length=MAX_BATCH)


class Item(BaseModel):
    product_id: str = Field(examples=["196"])
    name: str | None = Field(examples=["Soda"])
    probability: float = Field(description="That the order holds this product.", examples=[0.81])


class Basket(BaseModel):
    user_id: str = Field(examples=["1"])
    order_id: str | None = Field(None, description="Only in a batch, where the request gave one.")
    items: list[Item] = Field(description="Likeliest first.")
    none_probability: float = Field(description="That the order holds no reorder at all.", examples=[0.04])
    include_none: bool = Field(description="Whether None is one of the items.", examples=[False])
    expected_f1: float = Field(
        description="Of this basket. Unless `none` is true, given that something is reordered.",
        examples=[0.62],
    )
    model_version: str = Field(examples=["20250131-183000-5f2c"])
    degraded: bool = Field(False, description="Only when the database is down and the history may be stale.")


class BatchResults(BaseModel):
    results: list[Basket] = Field(description="In request order.")


class SimilarItem(BaseModel):
    product_id: str = Field(examples=["46149"])
    name: str | None = Field(examples=["Zero Calorie Cola"])
    similarity: float = Field(description="Cosine between the two products' vectors.", examples=[0.93])


class SimilarProducts(BaseModel):
    product_id: str = Field(examples=["196"])
    items: list[SimilarItem] = Field(description="Most similar first.")
    model_version: str = Field(examples=["20250131-183000-5f2c"])


class Status(BaseModel):
    status: str = Field(examples=["ok"])
    model_version: str = Field(examples=["20250131-183000-5f2c"])


class Problem(BaseModel):
    code: str = Field(examples=["invalid_request"])
    message: str = Field(examples=["top: Input should be greater than or equal to 1"])


class ErrorBody(BaseModel):
    error: Problem
