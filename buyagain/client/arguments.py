"""Reads the ids among a method's arguments. The clients and the library share this, as they share their methods.

An argument's name says what it holds, so a new method with a `user_id` or an `exclude` needs nothing here.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from functools import cache
from inspect import signature
from typing import Any, Literal

from pydantic import BaseModel

from buyagain.errors import InputError
from buyagain.ids import as_id, as_ids, is_missing

IdKind = Literal["customer", "product"]
Respell = Callable[[IdKind, str], str]  # It returns the id that a text stands for.

_SINGLE_IDS: dict[str, IdKind] = {"user_id": "customer", "other_user_id": "customer", "product_id": "product"}
_LISTS_OF_IDS: dict[str, IdKind] = {"users": "customer", "exclude": "product", "only": "product"}
# An entry of these lists may be given as just the value of this field.
_LISTS_OF_RECORDS = {"items": "product_id", "products": "product_id", "requests": "user_id"}
_SEARCH_TEXTS = {"prefix", "search"}

_signature = cache(signature)


def by_name(method: Callable[..., Any], positional: tuple[object, ...], keywords: dict[str, object]) -> dict[str, Any]:
    """Returns all the arguments of a call as keywords. Raises `TypeError` if the method does not take them."""
    accepted = _signature(method)
    try:
        accepted.bind(*positional, **keywords)
    except TypeError as error:
        raise TypeError(f"{method.__name__}(): {error}") from None
    return dict(zip(accepted.parameters, positional, strict=False)) | keywords


def with_ids(arguments: Mapping[str, Any], respell: Respell) -> dict[str, Any]:
    """Returns the arguments with each id as text, each missing id as None, and each record as a dict."""
    return {name: _read(name, value, respell) for name, value in arguments.items()}


def _read(name: str, value: Any, respell: Respell) -> object:
    if name in _SINGLE_IDS:
        return None if is_missing(value) else respell(_SINGLE_IDS[name], as_id(value))
    if name in _LISTS_OF_IDS and value is not None:
        return list(dict.fromkeys(respell(_LISTS_OF_IDS[name], one) for one in as_ids(value)))
    if name in _LISTS_OF_RECORDS:
        return [with_ids(record, respell) for record in _records(name, value)]
    if name in _SEARCH_TEXTS and not isinstance(value, str):
        return "" if is_missing(value) else as_id(value)
    if name == "at" and isinstance(value, date):
        return value.isoformat()
    # A frame gives NumPy's numbers and booleans, which the API's strict fields would refuse.
    is_numpy_scalar = getattr(value, "shape", None) == () and value.dtype.kind in "biuf"
    return value.item() if is_numpy_scalar and name != "order_id" else value


def _records(name: str, entries: object) -> Iterable[Mapping[str, Any]]:
    if hasattr(entries, "columns"):
        raise InputError(f"{name} must be a list, and not a frame. Give one of its columns, or its rows as dicts.")
    if isinstance(entries, str | bytes | Mapping | BaseModel) or not isinstance(entries, Iterable):
        raise InputError(f"{name} must be a list")
    for entry in entries:
        if isinstance(entry, BaseModel):
            yield entry.model_dump(exclude_unset=True)
        elif isinstance(entry, Mapping):
            # A frame's blank cell says nothing, as in an import, whereas None clears a product's field.
            yield {field: value for field, value in entry.items() if value is None or not is_missing(value)}
        else:
            yield {_LISTS_OF_RECORDS[name]: entry}
