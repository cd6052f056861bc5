"""Each route, written once for both clients: a generator that yields requests and is sent their responses."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from datetime import date, datetime
from itertools import islice
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from buyagain import kaggle_csv, schemas
from buyagain.errors import InputError, UnavailableError
from buyagain.ids import as_id, as_ids
from buyagain.limits import MAX_BATCH, MAX_BODY_BYTES
from buyagain.schemas import (
    ActiveModel,
    Basket,
    BasketRequest,
    BoughtWith,
    CartSuggestions,
    Customer,
    Discoveries,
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
Answer = TypeVar("Answer", bound=BaseModel)
Call = Generator[Request, httpx.Response, Result]


class Options(TypedDict, total=False):
    top: int | None
    limit: int | None
    none: bool
    explain: bool
    curve: bool
    include_new: bool
    substitutes: bool


class ProductFields(TypedDict, total=False):
    name: str | None
    category: str | None
    department: str | None
    available: bool
    recommendable: bool


def next_basket(
    user_id: str, *, at: datetime | None = None, exclude: Sequence[str] = (), **options: Unpack[Options]
) -> Call[Basket]:
    """The basket if they order at `at`, or now."""
    return _read(Basket, (yield Request("GET", _path("users", user_id, "next-basket"), _query(at, exclude, **options))))


def discover(
    user_id: str, *, at: datetime | None = None, limit: int | None = None, exclude: Sequence[str] = ()
) -> Call[Discoveries]:
    """Products to try for the first time."""
    return _read(
        Discoveries, (yield Request("GET", _path("users", user_id, "discover"), _query(at, exclude, limit=limit)))
    )


def cart_next(
    user_id: str | None,
    items: Iterable[OrderItem | str],
    *,
    checkout: bool = False,
    at: datetime | None = None,
    limit: int | None = None,
    exclude: Sequence[str] = (),
) -> Call[CartSuggestions]:
    """What is added next, or was forgotten. `items` is in the order of adding. A `user_id` of None is a visitor."""
    path = "/cart/next" if user_id is None else _path("users", user_id, "cart", "next")
    query, body = (
        _query(at, exclude, limit=limit, checkout=checkout or None),
        _body(schemas.CartContents, {"items": as_items(items)}),
    )
    return _read(CartSuggestions, (yield Request("POST", path, query, body)))


def next_baskets(requests: Iterable[BasketRequest], **options: Unpack[Options]) -> Call[list[Basket]]:
    """In request order. Any number of requests: they are sent in batches."""
    baskets = []
    for body in _batches(requests):
        response = yield Request("POST", "/next-basket/batch", _query(None, (), **options), body)
        baskets += _read(schemas.BatchResults, response).results
    return baskets


def kaggle_file(requests: Iterable[BasketRequest]) -> Call[str]:
    """The text of Kaggle's submission file. Each request needs an `order_id`."""
    pieces = [kaggle_csv.HEADER]
    for body in _batches(requests):
        response = yield Request("POST", "/next-basket/batch", body=body, accept="text/csv")
        if not response.text.startswith(kaggle_csv.HEADER):
            raise foreign_answer(response)
        pieces.append(response.text.removeprefix(kaggle_csv.HEADER))
    return "".join(pieces)


def put_order(
    user_id: str,
    order_id: str,
    placed_at: datetime,
    items: Iterable[OrderItem | str],
    *,
    updated_at: datetime | None = None,
) -> Call[OrderReceipt]:
    """Stores or replaces an order. An item may be just a product id. Raises `DeletedError` for a deleted order."""
    body = _body(schemas.Order, {"placed_at": placed_at, "items": as_items(items), "updated_at": updated_at})
    return _read(OrderReceipt, (yield Request("PUT", _path("users", user_id, "orders", order_id), body=body)))


def delete_order(user_id: str, order_id: str) -> Call[None]:
    """For good: the id cannot be used again for this customer."""
    yield Request("DELETE", _path("users", user_id, "orders", order_id))


def orders(user_id: str) -> Call[list[StoredOrder]]:
    """The whole history, newest first."""
    found: dict[str, StoredOrder] = {}  # by id, since an order that arrives meanwhile shifts the pages
    offset: int | None = 0
    while offset is not None:
        page = _read(schemas.History, (yield Request("GET", _path("users", user_id, "orders"), {"offset": offset})))
        found.update((order.order_id, order) for order in page.orders)
        offset = page.next_offset
    return list(found.values())


def find_users(prefix: str = "", *, limit: int | None = None) -> Call[list[Customer]]:
    """Customers whose id starts with the prefix."""
    return _read(
        schemas.Customers, (yield Request("GET", "/users", _query(None, (), prefix=prefix, limit=limit)))
    ).users


def erase_user(user_id: str) -> Call[None]:
    """Deletes all the customer's orders, and refuses any that were placed before now."""
    yield Request("DELETE", _path("users", user_id))


def merge_users(user_id: str, other_user_id: str) -> Call[MergeReceipt]:
    """Folds the other customer into this one, for good. Both ids then answer with the joined history."""
    body = _body(schemas.Merge, {"user_id": other_user_id})
    return _read(MergeReceipt, (yield Request("POST", _path("users", user_id, "merge"), body=body)))


def put_product(product_id: str, **fields: Unpack[ProductFields]) -> Call[Product]:
    """Adds a product, or changes the fields given."""
    body = _body(schemas.ProductUpdate, {**fields})
    return _read(Product, (yield Request("PUT", _path("products", product_id), body=body)))


def product(product_id: str) -> Call[Product]:
    """Raises `NotFoundError` for an unknown product."""
    return _read(Product, (yield Request("GET", _path("products", product_id))))


def find_products(search: str = "", *, limit: int | None = None) -> Call[list[Product]]:
    """By id, or by words of the name."""
    request = Request("GET", "/products", _query(None, (), search=search, limit=limit))
    return _read(schemas.Products, (yield request)).items


def similar(product_id: str, *, limit: int | None = None, exclude: Sequence[str] = ()) -> Call[SimilarProducts]:
    """Products to buy instead. Raises `NotFoundError` for an unknown product."""
    request = Request("GET", _path("products", product_id, "similar"), _query(None, exclude, limit=limit))
    return _read(SimilarProducts, (yield request))


def bought_with(product_id: str, *, limit: int | None = None, exclude: Sequence[str] = ()) -> Call[BoughtWith]:
    """Association rules from the product. Raises `NotFoundError` for an unknown one."""
    request = Request("GET", _path("products", product_id, "bought-with"), _query(None, exclude, limit=limit))
    return _read(BoughtWith, (yield request))


def model() -> Call[ActiveModel]:
    """The model that is served, with its held-out scores."""
    return _read(ActiveModel, (yield Request("GET", "/model")))


def health() -> Call[Status]:
    """Answers as long as the process is alive."""
    return _read(Status, (yield Request("GET", "/healthz")))


def ready() -> Call[Status]:
    """Raises `UnavailableError` unless the service can read histories."""
    return _read(Status, (yield Request("GET", "/readyz")))


def metrics() -> Call[str]:
    """In Prometheus's text format."""
    return (yield Request("GET", "/metrics", accept="text/plain")).text


def foreign_answer(response: httpx.Response) -> UnavailableError:
    where, status = response.url.netloc.decode(), f"{response.status_code} {response.reason_phrase}"
    return UnavailableError(f"the answer from {where} ({status}) is not a buyagain service's")


def _read(kind: type[Answer], response: httpx.Response) -> Answer:
    try:
        return kind.model_validate_json(response.content)
    except ValidationError:
        raise foreign_answer(response) from None


def _body(kind: type[BaseModel], fields: dict[str, Any]) -> str:
    try:
        return kind.model_validate(fields).model_dump_json(exclude_unset=True)
    except ValidationError as error:
        raise InputError(schemas.first_mistake(error.errors())) from None


def _path(*parts: str) -> str:
    # Dots too, or httpx would read the ids . and .. as steps in the path.
    return "".join(f"/{quote(as_id(part), safe='')}" for part in parts).replace(".", "%2E")


def _query(at: datetime | None, exclude: Sequence[str], **others: object) -> dict[str, Any]:
    query = {**others, "at": at.isoformat() if isinstance(at, date) else at, "exclude": as_ids(exclude)}
    return {name: value for name, value in query.items() if value is not None}


def as_items(items: Iterable[object]) -> list[object]:
    """An item may be given as just its product's id."""
    if isinstance(items, str):
        raise InputError("items must be a list")
    return [item if isinstance(item, OrderItem | dict) else {"product_id": item} for item in items]


def _batches(requests: Iterable[BasketRequest]) -> Iterator[str]:
    remaining = iter(requests)
    while some := list(islice(remaining, MAX_BATCH)):
        yield from _bodies(some)


def _bodies(requests: list[BasketRequest]) -> list[str]:
    """Halved until each is within the limit on a body's size."""
    body, half = _body(schemas.Batch, {"requests": requests}), len(requests) // 2
    if half and len(body.encode()) > MAX_BODY_BYTES:
        return _bodies(requests[:half]) + _bodies(requests[half:])
    return [body]
