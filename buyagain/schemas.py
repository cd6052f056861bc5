"""The API's requests and responses. The service and the client share these models."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from buyagain import limits
from buyagain.display import html_of
from buyagain.ids import number_as_text

_YEARS = range(1900, 2200)
_MAIN_METRICS = "f1", "f1_error", "precision", "recall", "kaggle_f1"
# An unescaped "+" in a query string arrives as a space. This finds such a space before a UTC offset.
_SPACE_BEFORE_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?) (?=\d\d:?\d\d$)")


def _iso_time(value: object) -> datetime:
    """Accepts only a datetime or ISO 8601 text. pydantic's own parser would read 20250131 as a Unix time in 1970."""
    try:
        text = _SPACE_BEFORE_OFFSET.sub(r"\1+", value) if isinstance(value, str) else ""
        time = value if isinstance(value, datetime) else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("must be an ISO 8601 time, such as 2025-01-31T18:30:00+01:00") from None
    if time.year not in _YEARS:
        raise ValueError(f"must be in the years {_YEARS[0]} to {_YEARS[-1]}")
    return time


def describe_validation_error(errors: Sequence[Any]) -> str:
    """Describes the first of pydantic's or FastAPI's validation errors. It names the field, but never its value."""
    error = errors[0]
    if error["type"] == "json_invalid":
        return f"the body is not JSON: {error['ctx']['error']}"
    path = [str(part) for part in error["loc"]]
    if len(path) > 1 and path[0] in ("query", "body"):
        path = path[1:]
    field = ".".join(path)[:100]
    is_unknown_field = error["type"] == "extra_forbidden"
    reason = "is not a known field" if is_unknown_field else error["msg"].removeprefix("Value error, ")
    message = f"{field}: {reason}".removeprefix(": ")  # An error about the whole model has no field.
    # The message may hold lone surrogates from the caller's input, which cannot be encoded in a response.
    return message.encode(errors="replace").decode()


Time = Annotated[datetime, BeforeValidator(_iso_time)]
Id = Annotated[
    str,
    StringConstraints(min_length=1, max_length=limits.MAX_ID_LENGTH, pattern=r"^[^\x00]*$"),
    BeforeValidator(number_as_text),
]
Name = Annotated[str, StringConstraints(max_length=limits.MAX_NAME_LENGTH, pattern=r"^[^\x00]*$")]
# A web address, or a path on the shop's own site. A script's address would run in the page that shows it.
URL_PATTERN = r"^([hH][tT][tT][pP][sS]?://|/)[^\x00-\x20\x7f]*$"
Url = Annotated[str, StringConstraints(max_length=limits.MAX_URL_LENGTH, pattern=URL_PATTERN)]
HeldBack = Literal["not recommendable", "not goods", "unavailable", "silent"]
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
        description="When the predicted order is placed. Only orders strictly before it count. "
        "Defaults to now; without an offset it is the shop's local time.",
        examples=["2025-01-31T18:30:00"],
    ),
]
ModelVersion = Annotated[str, Field(examples=["20250131-183000-5f2c"])]
Degraded = Annotated[bool, Field(description="Present only when the database is down and the history may be stale.")]
Group = Literal["treatment", "control"]
Control = Literal["nothing", "most-bought"]
InGroup = Annotated[
    Group | None,
    Field(description="Only while an experiment runs, for a customer who has ordered. `control` is held back."),
]


class Strict(BaseModel):
    """Rejects unknown fields, because ignoring a misspelt one would give a wrong answer."""

    model_config = ConfigDict(extra="forbid")


class _WithItems(BaseModel):
    def _repr_html_(self) -> str:
        """Jupyter calls this to display the model."""
        fields = self.model_dump(exclude={"curve"})
        items = fields.pop("items")
        return html_of(fields, items)


class Filters(Strict):
    category: list[Name] = Field(
        [], max_length=limits.MAX_SUGGESTIONS, description="Only products of these categories or departments."
    )
    only: list[Annotated[str, BeforeValidator(number_as_text)]] = Field(
        [], max_length=limits.MAX_EXCLUDED, description="Only these products. A basket is sized within them."
    )


class BasketOptions(Filters):
    top: int | None = Field(
        None, ge=1, le=limits.MAX_BASKET, description="The k likeliest products, in place of the best basket."
    )
    limit: int | None = Field(None, ge=1, le=limits.MAX_BASKET, description="At most this many products.")
    none: bool = Field(False, description="Treat 'no reorder' as an item. The basket may then be empty.")
    explain: bool = Field(False, description="Give each item the facts from the customer's history.")
    curve: bool = Field(False, description="Give the expected F1 of each size of basket.")
    include_new: bool = Field(False, description="Rank products that the customer has never bought among the others.")
    substitutes: bool = Field(True, description="Offer a substitute for a usual product that is unavailable.")
    replay: bool = Field(False, description="For a past `at`: ignore today's stock, and any running experiment.")

    @model_validator(mode="after")
    def _reject_none_with_include_new(self) -> Self:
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
    price: float | None = Field(None, description="The shop's present price of one.", examples=[1.5])
    url: str | None = Field(None, examples=["https://shop.example/soda"])
    image_url: str | None = Field(None, examples=["https://shop.example/soda.jpg"])
    cart_id: str | None = Field(None, description="The id that the shop's cart takes.", examples=["44051"])


class Explanation(BaseModel):
    text: str = Field(examples=["in 7 of the last 10 orders, about every 9 days, last 11 days ago"])
    purchases: int = Field(description="How many of all the customer's orders contained the product.", examples=[15])
    recent_orders: int = Field(description="How many orders count as recent: 10, or all if fewer.", examples=[10])
    in_recent_orders: int = Field(examples=[7])
    every_days: int | None = Field(description="The mean number of days between its purchase dates.", examples=[9])
    days_since_last: int | None = Field(
        description="Null if the orders have no dates. `every_days` is then null too.", examples=[11]
    )


class Item(_NamedProduct):
    probability: float = Field(description="The probability that the order contains this product.", examples=[0.81])
    quantity: float = Field(description="What the customer usually buys, or else what others do.", examples=[2])
    new: bool | None = Field(None, description="Only with `include_new`: whether the customer has never bought it.")
    substitute_for: str | None = Field(
        None,
        description="Only on a substitute: the unavailable product that it replaces. "
        "The probability is that product's. The quantity and explanation are the substitute's own.",
    )
    explanation: Explanation | None = Field(None, description="Only with `explain`.")


class Basket(_WithItems):
    user_id: str = Field(examples=["1"])
    order_id: str | None = Field(None, description="Only in a batch, where the request gave one.")
    items: list[Item] = Field(description="Likeliest first.")
    none_probability: float = Field(description="The probability that the order has no reorder.", examples=[0.04])
    include_none: bool = Field(description="Whether None is one of the items.", examples=[False])
    expected_f1: float = Field(
        description="The basket's expected F1. Unless `none` is true, it assumes that something is reordered.",
        examples=[0.62],
    )
    model_version: ModelVersion
    curve: list[float] | None = Field(
        None, description="Only with `curve`: the expected F1 of a basket of 1 product, of 2, and so on."
    )
    rule: str | None = Field(
        None, description="Only if a baseline chose the items in the model's place: that baseline's name."
    )
    group: InGroup = None
    degraded: Degraded = False


class BatchResults(BaseModel):
    results: list[Basket] = Field(description="In request order.")


class SimilarItem(_NamedProduct):
    similarity: float = Field(
        description="From 0 to 1, based on name, category, embedding and how customers switch between the two.",
        examples=[0.93],
    )


class SimilarProducts(_WithItems):
    product_id: str = Field(examples=["196"])
    items: list[SimilarItem] = Field(description="Most similar first.")
    model_version: ModelVersion


class Rule(_NamedProduct):
    support: float = Field(description="The share of orders with both, each customer counting once.", examples=[0.0011])
    confidence: float = Field(
        description="The share of the requested product's orders with this one, each buyer counting once.",
        examples=[0.1],
    )
    lift: float = Field(
        description="The confidence, divided by the share of all orders that contain this product.", examples=[10.4]
    )


class BoughtWith(_WithItems):
    product_id: str = Field(examples=["196"])
    items: list[Rule] = Field(description="Ranked by how far the confidence is above what chance alone would give.")
    model_version: ModelVersion


class ListQuery(Filters):
    limit: int | None = Field(None, ge=1, le=limits.MAX_SUGGESTIONS, description="How many products; 10 by default.")
    top: int | None = Field(None, ge=1, le=limits.MAX_SUGGESTIONS, description="The same as `limit`.")
    exclude: Excluded = []

    @property
    def count(self) -> int:
        """How many products to return: the smaller of `limit` and `top`, or 10 if neither is given."""
        return min(self.limit or self.top or 10, self.top or limits.MAX_SUGGESTIONS)


class SuggestionQuery(ListQuery):
    at: At = None


class CartQuery(SuggestionQuery):
    checkout: bool = Field(False, description="Treat the cart as complete, and suggest what has been forgotten.")


class Discovery(_NamedProduct):
    probability: float = Field(description="The probability that the next order contains it.", examples=[0.03])


class Discoveries(_WithItems):
    user_id: str = Field(examples=["1"])
    items: list[Discovery] = Field(description="Likeliest first.")
    model_version: ModelVersion
    group: InGroup = None
    degraded: Degraded = False


class CartSuggestion(Discovery):
    probability: float = Field(
        description="The probability that it is still to be added, given that something is. "
        "With `checkout`, the probability that it is the forgotten product.",
        examples=[0.31],
    )
    new: bool = Field(description="Whether the customer has never bought it.")
    quantity: float | None = Field(None, description="Only with `checkout`: what they usually buy, or else others do.")


class CartSuggestions(_WithItems):
    user_id: str | None = Field(examples=["1"])
    items: list[CartSuggestion] = Field(
        description="Likeliest first. Without a history, those that go with the cart come before mere best sellers."
    )
    model_version: ModelVersion
    group: InGroup = None
    degraded: Degraded = False


class DueQuery(ListQuery):
    within: int = Field(7, ge=1, le=limits.MAX_WINDOW_DAYS, description="The length of the window, in days.")
    at: Time | None = Field(
        None,
        description="When the window starts. Only orders strictly before it count. "
        "Defaults to now; without an offset it is the shop's local time.",
        examples=["2025-01-31T18:30:00"],
    )


Day = Annotated[date, Field(examples=["2025-02-03"])]
DueStatus = Literal["new", "on track", "due", "late", "quiet"]


class NextOrder(BaseModel):
    """On the shop's calendar. Of the next orders that come within 180 days, 80% fall from `earliest` to `latest`."""

    date: Day = Field(description="The order is as likely to come before this day as after it.")
    earliest: Day
    latest: Day


class DueItem(_NamedProduct):
    probability: float = Field(description="The probability that they buy it in the window.", examples=[0.42])
    quantity: float = Field(description="What the customer usually buys in one order.", examples=[2])
    reason: str = Field(examples=["in 7 of the last 10 orders, about every 9 days, last 11 days ago"])


class Due(_WithItems):
    user_id: str = Field(examples=["1"])
    within: int = Field(examples=[7])
    order_probability: float = Field(
        description="The probability of an order in the window. It is 0 without a history.", examples=[0.64]
    )
    next_order: NextOrder | None = Field(description="Null unless an order within 180 days is more likely than not.")
    status: DueStatus = Field(description="Where they are in their own rhythm. `due` is meant for this window.")
    days_since_last: int | None = Field(description="Whole days since their last order.", examples=[8])
    usual_gap_days: int | None = Field(description="Null until they have ordered on two days.", examples=[9])
    items: list[DueItem] = Field(description="Likeliest first.")
    model_version: ModelVersion
    group: InGroup = None
    degraded: Degraded = False


AudienceName = Literal["due", "quiet"]


class AudienceOptions(Filters):
    within: int = Field(7, ge=1, le=limits.MAX_WINDOW_DAYS, description="The length of the window, in days.")
    limit: int = Field(5, ge=1, le=limits.MAX_SUGGESTIONS, description="At most this many products for each customer.")
    at: Time | None = Field(None, description="When the window starts. Defaults to now.")


class AudienceQuery(AudienceOptions):
    """What an export asks for."""

    audience: AudienceName
    customers: int | None = Field(None, ge=1)


class AudiencePreviewQuery(AudienceOptions):
    customers: int = Field(20, ge=1, le=limits.MAX_SUGGESTIONS, description="At most this many customers.")


class AudienceMember(_WithItems):
    """`Due` describes the fields that it shares."""

    user_id: str = Field(examples=["1"])
    order_probability: float
    next_order: NextOrder | None
    status: DueStatus
    days_since_last: int
    usual_gap_days: int | None
    spend_at_stake: float | None = Field(description="What they spent in the year up to their last order.")
    items: list[DueItem] = Field(description="Likeliest first.")
    group: InGroup = None


class AudiencePreview(BaseModel):
    total: int = Field(description="How many customers the whole list has.")
    users: list[AudienceMember] = Field(description="The first of them, in the order of an export.")
    model_version: ModelVersion


class ProductUpdate(Strict):
    """A field that is left out keeps its value. Null clears it, and leaves a flag for buyagain to infer again."""

    name: Name | None = Field(None, examples=["Soda"])
    category: Name | None = Field(None, examples=["soft drinks"])
    department: Name | None = Field(None, description="A group of categories.", examples=["beverages"])
    price: float | None = Field(None, strict=True, ge=0, le=limits.MAX_AMOUNT, description="Of one.", examples=[1.5])
    url: Url | None = Field(None, examples=["https://shop.example/soda"])
    image_url: Url | None = Field(None, examples=["https://shop.example/soda.jpg"])
    cart_id: Id | None = Field(
        None, description="Shopify's variant id, or WooCommerce's product or variation id.", examples=["44051"]
    )
    available: bool | None = Field(
        None, strict=True, description="False while it cannot be bought. True offers it even if it has stopped selling."
    )
    recommendable: bool | None = Field(
        None, strict=True, description="False for what must never be offered. True for goods that look like postage."
    )


class IdentifiedUpdate(ProductUpdate):
    product_id: Id = Field(examples=["196"])

    def stored_fields(self) -> dict[str, object]:
        """The fields that were given, under the database's names."""
        return {"id": self.product_id, **self.model_dump(exclude_unset=True, exclude={"product_id"})}


class ProductUpdates(Strict):
    """The list may also be sent bare, or as `products`."""

    items: list[IdentifiedUpdate] = Field(max_length=limits.MAX_BATCH)

    @model_validator(mode="before")
    @classmethod
    def _find_the_list(cls, body: object) -> object:
        if isinstance(body, dict) and body.keys() == {"products"}:
            return {"items": body["products"]}
        return {"items": body} if isinstance(body, list) else body


class Product(_NamedProduct):
    category: str | None = Field(examples=["soft drinks"])
    department: str | None = Field(examples=["beverages"])
    available: bool = Field(description="False only if the shop has said so.")
    recommendable: bool = Field(description="As the shop has said, or else whether its name is that of goods.")
    held_back: HeldBack | None = Field(None, description="Why it is not offered now, if it is not.")

    def _repr_html_(self) -> str:
        return html_of({}, [self.model_dump()])


class OrderItem(Strict):
    product_id: Id = Field(examples=["196"])
    quantity: float = Field(1, strict=True, ge=1 / limits.MAX_AMOUNT, le=limits.MAX_AMOUNT, examples=[2])
    price: float | None = Field(None, strict=True, ge=0, le=limits.MAX_AMOUNT, description="Per unit.", examples=[1.5])
    name: Name | None = Field(
        None, description="This and the next two fill in what the product lacks.", examples=["Soda"]
    )
    category: Name | None = Field(None, examples=["soft drinks"])
    department: Name | None = Field(None, examples=["beverages"])


class CartItem(OrderItem):
    cart_id: Id | None = Field(None, description="If a product has this `cart_id`, it is the one that is meant.")


class CartContents(Strict):
    items: list[CartItem] = Field(max_length=limits.MAX_ORDER_LINES, description="In the order they were added.")


class Order(Strict):
    placed_at: Time = Field(
        description=f"Without an offset it is the shop's local time. At most {limits.MAX_HOURS_AHEAD} hours from now.",
        examples=["2025-01-31T18:30:00+01:00"],
    )
    items: list[OrderItem] = Field(
        min_length=1,
        max_length=limits.MAX_ORDER_LINES,
        description="In the order they were added to the cart. The quantities of a repeated product add up.",
    )
    updated_at: Time | None = Field(
        None, description="When the shop last edited the order. An older version never replaces a newer one."
    )


class EventReceipt(BaseModel):
    status: Literal["applied", "unchanged", "outdated", "ignored", "logged"]


class OrderReceipt(BaseModel):
    user_id: str = Field(examples=["1"])
    order_id: str = Field(examples=["2254736"])
    status: Literal["created", "replaced", "unchanged", "outdated"]


class Merge(Strict):
    user_id: Id = Field(description="The customer to merge into this one.", examples=["guest@example.com"])


class MergeReceipt(BaseModel):
    user_id: str = Field(examples=["1"])
    merged_user_id: str = Field(examples=["guest@example.com"])
    stored_as: str = Field(description="The id that exports give for the merged customer.", examples=["1"])


class HistoryQuery(Strict):
    limit: int = Field(limits.MAX_PAGE, ge=1, le=limits.MAX_PAGE, description="At most this many orders.")
    offset: int = Field(0, ge=0, lt=2**31, description="Orders to skip.")


class StoredItem(_NamedProduct):
    quantity: float = Field(description="Less any that was returned.")
    price: float | None = Field(None, description="What was paid for one.")
    recommendable: bool = Field(True, description="False for postage and whatever else is never offered.")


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


class ProductQuery(Filters):
    search: Search = Field("", description="An id, or words that must each start a word of the name.")
    held_back: HeldBack | None = Field(None, description="Only the products that are held back for this reason.")
    limit: int = Field(20, ge=1, le=limits.MAX_SUGGESTIONS)
    offset: int = Field(0, ge=0, lt=2**31, description="Products to skip.")


class Products(BaseModel):
    items: list[Product] = Field(description="Best sellers first.")


class ProductPage(Products):
    next_offset: int | None = Field(None, description="The `offset` of the next page; null on the last.")


class ActiveModel(BaseModel):
    model_version: ModelVersion
    preset: str = Field(examples=["default"])
    trained_at: datetime
    customers: int = Field(description="How many customers the training data had. `orders` counts its orders.")
    orders: int
    clock: Literal["sequence", "days", "hours"] = Field(description="The resolution of time that the model uses.")
    rule: str | None = Field(description="The baseline that chooses the default basket, if one does.")
    scores: dict[str, dict[str, float | None]] = Field(description="On held-out orders, by method and metric.")

    def _repr_html_(self) -> str:
        rows = [
            {"on held-out orders": method, **{metric: scores.get(metric) for metric in _MAIN_METRICS}}
            for method, scores in self.scores.items()
        ]
        return html_of(self.model_dump(exclude={"scores"}), rows)


class Status(BaseModel):
    status: str = Field(examples=["ok"])
    model_version: ModelVersion


# A model is `not_activated` if it was clearly worse than the active one, after a rollback, or on request.
# `no_new_orders` only ever takes the place of `failed`, where the next attempt found nothing to do.
Outcome = Literal["activated", "not_activated", "no_new_orders", "failed"]


class LastTraining(BaseModel):
    outcome: Outcome
    ended_at: AwareDatetime


class Activity(BaseModel):
    now: datetime = Field(description="On the shop's clock, like `last_order_at`.")
    database_up: bool = Field(description="Whether the database answers and takes writes.")
    has_dates: bool = Field(description="Whether the imported orders have real dates.")
    has_intervals: bool = Field(description="Whether they have at least the days between a customer's orders.")
    last_order_at: datetime | None
    last_training: LastTraining | None
    rolled_back: bool = Field(description="Whether a rollback keeps new models from being activated.")
    held_back: dict[HeldBack, int] = Field(description="How many products are not offered now, by reason.")
    model_version: ModelVersion


class Problem(BaseModel):
    code: str = Field(examples=["invalid_request"])
    message: str = Field(examples=["top: Input should be greater than or equal to 1"])


class ErrorBody(BaseModel):
    error: Problem
