"""The API's calls, written once for both the sync and the async client.

Each call is a generator that does no I/O. It yields a `Request`, is sent the response, and returns the parsed result.
The clients pass the arguments through `lookups.py` first, so ids arrive here as text and records as dicts.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from buyagain import kaggle_csv, schemas
from buyagain.display import Results
from buyagain.errors import InputError, UnavailableError
from buyagain.experiment_schemas import ExperimentReport
from buyagain.ids import as_id, as_ids
from buyagain.limits import MAX_BATCH, MAX_BODY_BYTES
from buyagain.schemas import (
    ActiveModel,
    Activity,
    AudiencePreview,
    Basket,
    BasketRequest,
    BoughtWith,
    CartSuggestions,
    Customer,
    Discoveries,
    Due,
    MergeReceipt,
    OrderItem,
    OrderReceipt,
    Product,
    SimilarProducts,
    Status,
    StoredOrder,
)


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, Any] | None = None
    body: str | None = None
    accept: str = "application/json"


Result = TypeVar("Result")
Model = TypeVar("Model", bound=BaseModel)
Call = Generator[Request, httpx.Response, Result]


class Filters(TypedDict, total=False):
    category: str | Sequence[str] | None
    only: Sequence[str] | None


class Options(Filters, total=False):
    top: int | None
    limit: int | None
    none: bool
    explain: bool
    curve: bool
    include_new: bool
    substitutes: bool
    replay: bool


class ProductFields(TypedDict, total=False):
    name: str | None
    category: str | None
    department: str | None
    price: float | None
    url: str | None
    image_url: str | None
    cart_id: str | None
    available: bool | None
    recommendable: bool | None


def next_basket(
    user_id: str, *, at: datetime | None = None, exclude: Sequence[str] = (), **options: Unpack[Options]
) -> Call[Basket]:
    """Predicts the customer's basket for an order placed at `at`, which defaults to now."""
    response = yield Request("GET", _path("users", user_id, "next-basket"), _query(at, exclude, **options))
    return _parse(Basket, response)


def due(
    user_id: str,
    *,
    within: int | None = None,
    at: datetime | None = None,
    limit: int | None = None,
    exclude: Sequence[str] = (),
    **filters: Unpack[Filters],
) -> Call[Due]:
    """Says whether the customer will order in the next `within` days, 7 by default, and what they will buy."""
    query = _query(at, exclude, within=within, limit=limit, **filters)
    response = yield Request("GET", _path("users", user_id, "due"), query)
    return _parse(Due, response)


def audience(
    audience: schemas.AudienceName,
    *,
    within: int | None = None,
    at: datetime | None = None,
    customers: int | None = None,
    limit: int | None = None,
    **filters: Unpack[Filters],
) -> Call[AudiencePreview]:
    """Counts the customers who are "due" or "quiet", and returns the first. In a large shop it takes minutes."""
    query = _query(at, within=within, customers=customers, limit=limit, **filters)
    response = yield from _when_ready(Request("GET", _path("audiences", audience), query))
    return _parse(AudiencePreview, response)


def experiment() -> Call[ExperimentReport]:
    """Reports on the latest experiment. Raises `NotFoundError` if there has been none."""
    response = yield from _when_ready(Request("GET", "/experiment"))
    return _parse(ExperimentReport, response)


def discover(
    user_id: str,
    *,
    at: datetime | None = None,
    limit: int | None = None,
    exclude: Sequence[str] = (),
    **filters: Unpack[Filters],
) -> Call[Discoveries]:
    """Suggests products that the customer has never bought."""
    response = yield Request("GET", _path("users", user_id, "discover"), _query(at, exclude, limit=limit, **filters))
    return _parse(Discoveries, response)


def cart_next(
    user_id: str | None,
    items: Iterable[OrderItem | str],
    *,
    checkout: bool = False,
    at: datetime | None = None,
    limit: int | None = None,
    exclude: Sequence[str] = (),
    **filters: Unpack[Filters],
) -> Call[CartSuggestions]:
    """Suggests what the customer will add to the cart next or, with `checkout`, what they have forgotten.

    Give `items` in the order in which they were added. A `user_id` of None means an anonymous visitor.
    """
    path = "/cart/next" if user_id is None else _path("users", user_id, "cart", "next")
    query = _query(at, exclude, limit=limit, checkout=checkout or None, **filters)
    body = _body(schemas.CartContents, {"items": items})
    response = yield Request("POST", path, query, body)
    return _parse(CartSuggestions, response)


def next_baskets(requests: Iterable[BasketRequest | str], **options: Unpack[Options]) -> Call[list[Basket]]:
    """Returns a basket for each request or customer id, in order. Any number may be given, as they go in batches."""
    baskets = Results[Basket]()
    for body in _bodies(schemas.Batch, "requests", requests):
        response = yield Request("POST", "/next-basket/batch", _query(**options), body)
        baskets += _parse(schemas.BatchResults, response).results
    return baskets


def kaggle_file(requests: Iterable[BasketRequest]) -> Call[str]:
    """Returns the text of Kaggle's submission file. Each request needs an `order_id`."""
    parts = [kaggle_csv.HEADER]
    for body in _bodies(schemas.Batch, "requests", requests):
        response = yield Request("POST", "/next-basket/batch", body=body, accept="text/csv")
        if not response.text.startswith(kaggle_csv.HEADER):
            raise unexpected_response_error(response)
        parts.append(response.text.removeprefix(kaggle_csv.HEADER))
    return "".join(parts)


def put_order(
    user_id: str,
    order_id: str,
    placed_at: datetime,
    items: Iterable[OrderItem | str],
    *,
    updated_at: datetime | None = None,
) -> Call[OrderReceipt]:
    """Stores or replaces an order. An item may be just a product id. Raises `DeletedError` for a deleted order."""
    body = _body(schemas.Order, {"placed_at": placed_at, "items": items, "updated_at": updated_at})
    response = yield Request("PUT", _path("users", user_id, "orders", order_id), body=body)
    return _parse(OrderReceipt, response)


def delete_order(user_id: str, order_id: str) -> Call[None]:
    """Deletes an order permanently. Its id cannot be used again for this customer."""
    yield Request("DELETE", _path("users", user_id, "orders", order_id))


def orders(user_id: str) -> Call[list[StoredOrder]]:
    """Returns all the customer's orders, newest first."""
    # An order that arrives meanwhile shifts the pages, so the same order may come twice.
    orders_by_id: dict[str, StoredOrder] = {}
    offset: int | None = 0
    while offset is not None:
        response = yield Request("GET", _path("users", user_id, "orders"), {"offset": offset})
        page = _parse(schemas.History, response)
        orders_by_id.update((order.order_id, order) for order in page.orders)
        offset = page.next_offset
    return Results(orders_by_id.values())


def has_orders(user_id: str) -> Call[bool]:
    response = yield Request("GET", _path("users", user_id, "orders"), {"limit": 1})
    return bool(_parse(schemas.History, response).orders)


def find_users(prefix: str = "", *, limit: int | None = None) -> Call[list[Customer]]:
    """Finds the customers whose id starts with the prefix."""
    response = yield Request("GET", "/users", _query(prefix=prefix, limit=limit))
    return Results(_parse(schemas.Customers, response).users)


def erase_user(user_id: str) -> Call[None]:
    """Deletes all the customer's orders. Orders that they placed before now cannot be stored again."""
    yield Request("DELETE", _path("users", user_id))


def merge_users(user_id: str, other_user_id: str) -> Call[MergeReceipt]:
    """Permanently merges the other customer into this one. Both ids then refer to the combined history."""
    body = _body(schemas.Merge, {"user_id": other_user_id})
    response = yield Request("POST", _path("users", user_id, "merge"), body=body)
    return _parse(MergeReceipt, response)


def put_product(product_id: str, **fields: Unpack[ProductFields]) -> Call[Product]:
    """Adds a product, or changes the given fields."""
    body = _body(schemas.ProductUpdate, {**fields})
    response = yield Request("PUT", _path("products", product_id), body=body)
    return _parse(Product, response)


def put_products(products: Iterable[Mapping[str, Any]]) -> Call[list[Product]]:
    """Adds or changes any number of products. Each has a `product_id`, and any of the fields of `put_product`."""
    stored = Results[Product]()
    for body in _bodies(schemas.ProductUpdates, "items", products):
        response = yield Request("PUT", "/products", body=body)
        stored += _parse(schemas.Products, response).items
    return stored


def product(product_id: str) -> Call[Product]:
    """Returns the stored product. Raises `NotFoundError` for an unknown one."""
    response = yield Request("GET", _path("products", product_id))
    return _parse(Product, response)


def find_products(
    search: str = "", *, limit: int | None = None, held_back: schemas.HeldBack | None = None, **filters: Unpack[Filters]
) -> Call[list[Product]]:
    """Finds products by id, or by the starts of words in their name."""
    response = yield Request("GET", "/products", _query(search=search, limit=limit, held_back=held_back, **filters))
    return Results(_parse(schemas.Products, response).items)


def similar(
    product_id: str, *, limit: int | None = None, exclude: Sequence[str] = (), **filters: Unpack[Filters]
) -> Call[SimilarProducts]:
    """Suggests products to buy instead of this one. Raises `NotFoundError` for an unknown product."""
    response = yield Request(
        "GET", _path("products", product_id, "similar"), _query(exclude=exclude, limit=limit, **filters)
    )
    return _parse(SimilarProducts, response)


def bought_with(
    product_id: str, *, limit: int | None = None, exclude: Sequence[str] = (), **filters: Unpack[Filters]
) -> Call[BoughtWith]:
    """Returns the association rules from this product to others. Raises `NotFoundError` for an unknown product."""
    response = yield Request(
        "GET", _path("products", product_id, "bought-with"), _query(exclude=exclude, limit=limit, **filters)
    )
    return _parse(BoughtWith, response)


def model() -> Call[ActiveModel]:
    """Describes the model that is being served, with its held-out scores."""
    response = yield Request("GET", "/model")
    return _parse(ActiveModel, response)


def activity() -> Call[Activity]:
    """Says whether orders and trainings are arriving, and how many products are held back."""
    response = yield Request("GET", "/activity")
    return _parse(Activity, response)


def health() -> Call[Status]:
    """Succeeds as long as the service's process is alive."""
    response = yield Request("GET", "/healthz")
    return _parse(Status, response)


def ready() -> Call[Status]:
    """Raises `UnavailableError` unless the service can read histories."""
    response = yield Request("GET", "/readyz")
    return _parse(Status, response)


def metrics() -> Call[str]:
    """Returns the service's metrics in Prometheus's text format."""
    response = yield Request("GET", "/metrics", accept="text/plain")
    return response.text


def unexpected_response_error(response: httpx.Response) -> UnavailableError:
    """The error for a response that is not in the API's format, such as a proxy's error page."""
    host = response.url.netloc.decode()
    status = f"{response.status_code} {response.reason_phrase}"
    return UnavailableError(f"the answer from {host} ({status}) is not a buyagain service's")


def _when_ready(request: Request) -> Call[httpx.Response]:
    """The service holds a request for two seconds before it answers 202, so this needs no pause of its own."""
    while (response := (yield request)).status_code == httpx.codes.ACCEPTED:
        pass
    return response


def _parse(schema: type[Model], response: httpx.Response) -> Model:
    try:
        return schema.model_validate_json(response.content)
    except ValidationError:
        raise unexpected_response_error(response) from None


def _body(schema: type[BaseModel], fields: dict[str, Any]) -> str:
    try:
        return schema.model_validate(fields).model_dump_json(exclude_unset=True)
    except ValidationError as error:
        raise InputError(schemas.describe_validation_error(error.errors())) from None


def _path(*segments: str) -> str:
    path = "".join(f"/{quote(as_id(segment), safe='')}" for segment in segments)
    # Escape dots too, or httpx would treat the ids "." and ".." as relative path segments.
    return path.replace(".", "%2E")


def _query(at: datetime | None = None, exclude: Sequence[str] = (), **others: object) -> dict[str, Any]:
    """Builds the query parameters, leaving out those that are None."""
    query = {
        **with_filter_lists(others),
        "at": at,
        "exclude": as_ids(exclude),
    }
    return {name: value for name, value in query.items() if value is not None}


def with_filter_lists(options: Mapping[str, Any]) -> dict[str, Any]:
    """One category is a list of one. An empty `only` lets nothing through, so it is sent as an id that nothing has."""
    listed = {
        name: value for name, value in options.items() if value is not None or name not in Filters.__annotations__
    }
    if "category" in listed:  # A numbered category is imported as text, as an id is.
        listed["category"] = sorted(set(as_ids(listed["category"])))
    if "only" in listed:
        listed["only"] = as_ids(listed["only"]) or [""]
    return listed


def _bodies(schema: type[BaseModel], field: str, entries: Iterable[object]) -> Iterator[str]:
    """Encodes a list of any length as JSON bodies that are each within the limits."""
    remaining = iter(entries)
    while batch := list(islice(remaining, MAX_BATCH)):
        yield from _split_to_fit(schema, field, batch)


def _split_to_fit(schema: type[BaseModel], field: str, entries: list[object]) -> list[str]:
    body = _body(schema, {field: entries})
    half = len(entries) // 2
    if half and len(body.encode()) > MAX_BODY_BYTES:
        return _split_to_fit(schema, field, entries[:half]) + _split_to_fit(schema, field, entries[half:])
    return [body]
