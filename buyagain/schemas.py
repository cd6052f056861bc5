"""What the API takes and gives. The service and the client share these."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from buyagain import limits
from buyagain.display import html_of
from buyagain.ids import number_as_text

_YEARS = range(1900, 2200)
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (?=\d\d:?\d\d$)")


def _iso_time(value: object) -> datetime:
    """Stricter than pydantic, which would read 20250131 as a Unix time in 1970."""
    try:
        # An offset's + that was not escaped in a query string arrives as a space.
        text = _LOST_PLUS.sub(r"\1+", value) if isinstance(value, str) else ""
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("must be an ISO 8601 time, such as 2025-01-31T18:30:00+01:00") from None
    if moment.year not in _YEARS:
        raise ValueError(f"must be in the years {_YEARS[0]} to {_YEARS[-1]}")
    return moment


def first_mistake(errors: Sequence[Any]) -> str:
    """One line from pydantic's or FastAPI's list. It names the field, and never quotes the value."""
    first = errors[0]
    if first["type"] == "json_invalid":
        return f"the body is not JSON: {first['ctx']['error']}"
    path = [str(step) for step in first["loc"]]
    where = ".".join(path[1:] if path[1:] and path[0] in ("query", "body") else path)
    what = "is not a known field" if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
    return f"{where[:100]}: {what}".removeprefix(": ").encode(errors="replace").decode()


Time = Annotated[datetime, BeforeValidator(_iso_time)]
Id = Annotated[
    str,
    StringConstraints(min_length=1, max_length=limits.MAX_ID_LENGTH, pattern=r"^[^\x00]*$"),
    BeforeValidator(number_as_text),
]
Name = Annotated[str, StringConstraints(max_length=limits.MAX_NAME_LENGTH, pattern=r"^[^\x00]*$")]
Search = Annotated[str, StringConstraints(max_length=limits.MAX_ID_LENGTH, pattern=r"^[^\x00]*$")]
Excluded = Annotated[
    list[Annotated[str, BeforeValidator(number_as_text)]],
    Field(
        max_length=limits.MAX_EXCLUDED,
        description="Products to leave out, such as those in the cart. A basket is sized without them.",
    ),
]
At = Annotated[
    Time | None,
    Field(
        description="If they order then. Only orders strictly before it count. "
        "Defaults to now; without an offset it is the shop's local time.",
        examples=["2025-01-31T18:30:00"],
    ),
]
ModelVersion = Annotated[str, Field(examples=["20250131-183000-5f2c"])]
Degraded = Annotated[bool, Field(description="Only when the database is down and the history may be stale.")]


class Strict(BaseModel):
    """A misspelt field is an error, where ignoring it would give a wrong answer."""

    model_config = ConfigDict(extra="forbid")


class _WithItems(BaseModel):
    def _repr_html_(self) -> str:
        """A notebook shows this."""
        return html_of(self.model_dump(exclude={"curve"}))


class BasketOptions(Strict):
    top: int | None = Field(
        None, ge=1, le=limits.MAX_BASKET, description="The k likeliest products, in place of the best basket."
    )
    limit: int | None = Field(None, ge=1, le=limits.MAX_BASKET, description="At most this many products.")
    none: bool = Field(False, description="Treat 'no reorder' as an item. The basket may then be empty.")
    explain: bool = Field(False, description="Give each item the facts from the customer's history.")
    curve: bool = Field(False, description="Give the expected F1 of each size of basket.")
    include_new: bool = Field(False, description="Rank products that the customer has never bought among the others.")
    substitutes: bool = Field(True, description="Offer a substitute for a usual product that is unavailable.")

    @model_validator(mode="after")
    def _none_is_about_reorders(self) -> Self:
        if self.none and self.include_new:
            raise ValueError("none and include_new cannot go together: an order is never empty")
        return self


class BasketQuery(BasketOptions):
    at: At = None
    exclude: Excluded = []


class BasketRequest(Strict):
    user_id: Id
    order_id: Id | None = Field(None, description="Echoed in the result. The Kaggle file needs it.")
    at: At = None
    exclude: Excluded = []


class Batch(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"requests": [{"user_id": "1", "order_id": "2254736"}]}]})

    requests: list[BasketRequest] = Field(max_length=limits.MAX_BATCH)


class _NamedProduct(BaseModel):
    product_id: str = Field(examples=["196"])
    name: str | None = Field(examples=["Soda"])


class Explanation(BaseModel):
    text: str = Field(examples=["in 7 of the last 10 orders, about every 9 days, last 11 days ago"])
    purchases: int = Field(description="Orders that held it, in the whole history.", examples=[15])
    recent_orders: int = Field(description="10, or all the orders if there are fewer.", examples=[10])
    in_recent_orders: int = Field(examples=[7])
    every_days: int | None = Field(description="Mean days between the dates it was bought on.", examples=[9])
    days_since_last: int | None = Field(
        description="Null, as is `every_days`, where orders have no dates.", examples=[11]
    )


class Item(_NamedProduct):
    probability: float = Field(description="That the order holds this product.", examples=[0.81])
    quantity: float = Field(description="What the customer usually takes.", examples=[2])
    new: bool | None = Field(None, description="Only with `include_new`: whether the customer has never bought it.")
    substitute_for: str | None = Field(
        None, description="Only on a substitute: the usual product that is unavailable. The figures are that one's."
    )
    explanation: Explanation | None = Field(None, description="Only with `explain`.")


class Basket(_WithItems):
    user_id: str = Field(examples=["1"])
    order_id: str | None = Field(None, description="Only in a batch, where the request gave one.")
    items: list[Item] = Field(description="Likeliest first.")
    none_probability: float = Field(description="That the order holds no reorder at all.", examples=[0.04])
    include_none: bool = Field(description="Whether None is one of the items.", examples=[False])
    expected_f1: float = Field(
        description="Of this basket. Unless `none` is true, given that something is reordered.",
        examples=[0.62],
    )
    model_version: ModelVersion
    curve: list[float] | None = Field(None, description="Only with `curve`: expected F1 for 1 product, for 2...")
    rule: str | None = Field(None, description="Only where this simple rule chose the items, as it beat the model.")
    degraded: Degraded = False


class BatchResults(BaseModel):
    results: list[Basket] = Field(description="In request order.")


class SimilarItem(_NamedProduct):
    similarity: float = Field(description="From 0 to 1: by name, category, vector and switching.", examples=[0.93])


class SimilarProducts(_WithItems):
    product_id: str = Field(examples=["196"])
    items: list[SimilarItem] = Field(description="Most similar first.")
    model_version: ModelVersion


class Rule(_NamedProduct):
    support: float = Field(description="The share of orders that hold both.", examples=[0.0011])
    confidence: float = Field(description="The share of the first product's orders that hold this.", examples=[0.1])
    lift: float = Field(description="That, over the share of all orders that hold this.", examples=[10.4])


class BoughtWith(_WithItems):
    product_id: str = Field(examples=["196"])
    items: list[Rule] = Field(description="By how far the confidence is above chance.")
    model_version: ModelVersion


class ListQuery(Strict):
    limit: int | None = Field(None, ge=1, le=limits.MAX_SUGGESTIONS, description="How many products; 10 by default.")
    top: int | None = Field(None, ge=1, le=limits.MAX_SUGGESTIONS, description="The same as `limit`.")
    exclude: Excluded = []

    @property
    def count(self) -> int:
        return min(self.limit or self.top or 10, self.top or limits.MAX_SUGGESTIONS)


class SuggestionQuery(ListQuery):
    at: At = None


class CartQuery(SuggestionQuery):
    checkout: bool = Field(False, description="The cart is meant to be complete: what has been forgotten?")


class Discovery(_NamedProduct):
    probability: float = Field(description="That the next order holds it.", examples=[0.03])


class Discoveries(_WithItems):
    user_id: str = Field(examples=["1"])
    items: list[Discovery] = Field(description="Likeliest first.")
    model_version: ModelVersion
    degraded: Degraded = False


class CartSuggestion(Discovery):
    probability: float = Field(
        description="That it is still to be added, if anything is. At checkout: that it is the forgotten one.",
        examples=[0.31],
    )
    new: bool = Field(description="Whether the customer has never bought it.")


class CartSuggestions(_WithItems):
    user_id: str | None = Field(examples=["1"])
    items: list[CartSuggestion] = Field(description="Likeliest first.")
    model_version: ModelVersion
    degraded: Degraded = False


class ProductUpdate(Strict):
    """A field that is left out keeps its value. Null clears a text."""

    name: Name | None = Field(None, examples=["Soda"])
    category: Name | None = Field(None, examples=["soft drinks"])
    department: Name | None = Field(None, description="A group of categories.", examples=["beverages"])
    available: bool = Field(True, strict=True, description="False while it cannot be bought.")
    recommendable: bool = Field(True, strict=True, description="False for postage, bags, fuel and the like.")


class Product(_NamedProduct):
    category: str | None = Field(examples=["soft drinks"])
    department: str | None = Field(examples=["beverages"])
    available: bool
    recommendable: bool


class OrderItem(Strict):
    product_id: Id = Field(examples=["196"])
    quantity: float = Field(1, strict=True, ge=1 / limits.MAX_AMOUNT, le=limits.MAX_AMOUNT)
    price: float | None = Field(None, strict=True, ge=0, le=limits.MAX_AMOUNT, description="Per unit.")


class CartContents(Strict):
    items: list[OrderItem] = Field(max_length=limits.MAX_ORDER_LINES, description="In the order of adding.")


class Order(Strict):
    placed_at: Time = Field(
        description=f"Without an offset it is the shop's local time. At most {limits.MAX_HOURS_AHEAD} hours from now.",
        examples=["2025-01-31T18:30:00+01:00"],
    )
    items: list[OrderItem] = Field(
        min_length=1,
        max_length=limits.MAX_ORDER_LINES,
        description="In cart order. A repeated product adds up.",
    )
    updated_at: Time | None = Field(
        None, description="When the shop last edited the order. An older version never replaces a newer one."
    )


class OrderReceipt(BaseModel):
    user_id: str = Field(examples=["1"])
    order_id: str = Field(examples=["2254736"])
    status: Literal["created", "replaced", "unchanged", "outdated"]


class Merge(Strict):
    user_id: Id = Field(description="The customer to fold into this one.", examples=["guest@example.com"])


class MergeReceipt(BaseModel):
    user_id: str = Field(examples=["1"])
    merged_user_id: str = Field(examples=["guest@example.com"])
    stored_as: str = Field(description="The id that exports give for the joined customer.", examples=["1"])


class HistoryQuery(Strict):
    limit: int = Field(limits.MAX_PAGE, ge=1, le=limits.MAX_PAGE, description="At most this many orders.")
    offset: int = Field(0, ge=0, lt=2**31, description="Orders to skip.")


class StoredItem(_NamedProduct):
    quantity: float
    price: float | None


class StoredOrder(_WithItems):
    order_id: str = Field(examples=["2254736"])
    placed_at: datetime
    items: list[StoredItem]


class History(BaseModel):
    user_id: str = Field(examples=["1"])
    orders: list[StoredOrder] = Field(description="Newest first.")
    next_offset: int | None = Field(description="The `offset` of the next page; null on the last.")


class CustomerQuery(Strict):
    prefix: Search = Field("", description="The start of an id, or a whole e-mail address.")
    limit: int = Field(20, ge=1, le=limits.MAX_SUGGESTIONS)


class Customer(BaseModel):
    user_id: str = Field(examples=["1"])
    orders: int


class Customers(BaseModel):
    users: list[Customer] = Field(description="In order of id, as text.")


class ProductQuery(Strict):
    search: Search = Field("", description="An id, or words that the name must all hold.")
    limit: int = Field(20, ge=1, le=limits.MAX_SUGGESTIONS)


class Products(BaseModel):
    items: list[Product] = Field(description="Best sellers first.")


class ActiveModel(BaseModel):
    model_version: ModelVersion
    preset: str = Field(examples=["default"])
    trained_at: datetime
    customers: int = Field(description="That it was trained with, as are `orders`.")
    orders: int
    clock: Literal["sequence", "days", "hours"] = Field(description="How much it knows of time.")
    rule: str | None = Field(description="The simple rule that chooses the default basket, if one does.")
    scores: dict[str, dict[str, float | None]] = Field(description="On held-out orders, by method and measure.")


class Status(BaseModel):
    status: str = Field(examples=["ok"])
    model_version: ModelVersion


class Problem(BaseModel):
    code: str = Field(examples=["invalid_request"])
    message: str = Field(examples=["top: Input should be greater than or equal to 1"])


class ErrorBody(BaseModel):
    error: Problem
