"""Finds out what an id such as "12347.0" or " 12347 " stands for, before a call uses it.

An import reads both as "12347". The API stores any text as it is, though, so the text is respelt only where the service
holds the import's spelling and not the text itself. Only an id that an import would change costs requests.
"""

from collections.abc import Callable
from typing import Any, ParamSpec

from buyagain.chunks import in_chunks
from buyagain.client import calls
from buyagain.client.arguments import IdKind, by_name, with_ids
from buyagain.client.calls import Call, Result
from buyagain.ids import as_id, as_imported
from buyagain.limits import MAX_SUGGESTIONS

Arguments = ParamSpec("Arguments")


def with_stored_ids(call: Callable[Arguments, Call[Result]]) -> Callable[Arguments, Call[Result]]:
    """Wraps a call, so that an id also finds what an import has made of it."""
    call_by_name: Callable[..., Call[Result]] = call

    def wrapped(*positional: Arguments.args, **keywords: Arguments.kwargs) -> Call[Result]:
        arguments = yield from _look_up(by_name(call, positional, keywords))
        if "order_id" in arguments:
            arguments["order_id"] = yield from _order_id(arguments["user_id"], as_id(arguments["order_id"]))
        return (yield from call_by_name(**arguments))

    return wrapped


def _look_up(arguments: dict[str, Any]) -> Call[dict[str, Any]]:
    doubtful: dict[IdKind, set[str]] = {"customer": set(), "product": set()}

    def note_if_doubtful(kind: IdKind, text: str) -> str:
        if as_imported(text) != text:
            doubtful[kind] |= {text, as_imported(text)}
        return text

    arguments = with_ids(arguments, note_if_doubtful)
    if not any(doubtful.values()):
        return arguments
    stored: dict[IdKind, set[str]] = {"customer": set(), "product": set()}
    for user_id in doubtful["customer"]:
        if (yield from calls.has_orders(user_id)):
            stored["customer"].add(user_id)
    for product_ids in in_chunks(list(doubtful["product"]), MAX_SUGGESTIONS // 2):
        found = yield from calls.find_products(only=product_ids, limit=MAX_SUGGESTIONS)
        stored["product"].update(product.product_id for product in found)
    return with_ids(arguments, lambda kind, text: _spelling_among(stored[kind], text))


def _order_id(user_id: str, order_id: str) -> Call[str]:
    if as_imported(order_id) == order_id:
        return order_id
    orders = yield from calls.orders(user_id)
    return _spelling_among({order.order_id for order in orders}, order_id)


def _spelling_among(stored: set[str], text: str) -> str:
    return as_imported(text) if text not in stored and as_imported(text) in stored else text
