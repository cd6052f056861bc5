"""Calls a user's own methods on the orders of a backtest, and reads the baskets that they return."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import polars as pl

from buyagain.clock import to_datetime
from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES
from buyagain.engine.basket.metrics import Prediction
from buyagain.errors import InputError
from buyagain.ids import as_id, as_imported, is_missing
from buyagain_training.data.dataset import Dataset
from buyagain_training.evaluation.scoring import MODEL, MODEL_ALONE
from buyagain_training.library.frames import Frame, as_kind
from buyagain_training.library.shop import Shop
from buyagain_training.runtime.progress import step

UserMethod = Callable[..., object]

_UNKNOWN = 0  # No product has this key, so it is always a miss.


def check_methods(others: object) -> None:
    if not isinstance(others, Mapping):
        raise InputError(f'others must be a dict such as {{"mine": my_function}}, and not a {type(others).__name__}')
    for name, method in others.items():
        if not isinstance(name, str) or not callable(method):
            raise InputError(f"others: {name!r} must be a name with a function that takes a customer's history")
        if name in {MODEL, MODEL_ALONE, ALWAYS_NONE, *BASELINES}:
            raise InputError(f"others: {name!r} is the name of one of buyagain's own methods")


class MethodRunner:
    """Holds all the order lines as one frame of the user's kind, from which each history is sliced."""

    def __init__(self, shop: Shop, dataset: Dataset) -> None:
        self._dataset, self._kind = dataset, shop.kind
        self._zone = shop.database.shop().zone or UTC

    def predictions(
        self, name: str, method: UserMethod, targets: list[int], cutoff: datetime | None
    ) -> dict[int, Prediction]:
        """Returns the method's prediction for each target order. An empty basket predicts that nothing is reordered."""
        dataset, taken = self._dataset, _context_taken_by(method)
        predictions: dict[int, Prediction] = {}
        unknown: list[str] = []
        returned_count = 0
        with step(f"Method {name!r}", len(targets)) as advance:
            for order in targets:
                at = to_datetime(int(dataset.orders.times[order])).astimezone(self._zone)
                context = {"at": at, "user_id": dataset.ids[dataset.customers[order]], "cutoff": cutoff}
                wanted = {key: context[key] for key in taken}
                try:
                    keys = {text: self._key_of(text) for text in _ids_in(method(self._history(order), **wanted))}
                except _UnclearError as error:
                    raise InputError(f"others: {name!r} returned {error}. Return a list of product ids.") from None
                except Exception as error:
                    raise InputError(
                        f"others: {name!r} failed for customer {context['user_id']!r}: {type(error).__name__}: {error}"
                    ) from error
                unknown += [text for text, key in keys.items() if key == _UNKNOWN]
                returned_count += len(keys)
                predictions[order] = self._prediction(list(keys.values()))
                advance(1)
        # A few unknown products are misses. So many can only be counts, row numbers or another system's ids.
        if len(unknown) > returned_count / 2:
            raise InputError(
                f"others: most of what {name!r} returned, such as {unknown[0]!r}, is not a product id of these orders"
            )
        return predictions

    def _prediction(self, keys: list[int]) -> Prediction:
        recommendable = self._dataset.catalogue.recommendable
        basket: list[int] = []
        for key in keys:
            # Each unknown product is a miss of its own, but two spellings of a known one count once.
            if key == _UNKNOWN or (recommendable[key] and key not in basket):
                basket.append(key)
        as_array = np.array(basket, np.int32)
        return Prediction(as_array, as_array, not basket, as_array)

    def _key_of(self, text: str) -> int:
        """The text is a product's id, or else a name that only one product has."""
        keys = self._dataset.catalogue.keys
        if key := keys.get(text) or keys.get(as_imported(text)):
            return key
        named = self._keys_by_name.get(" ".join(text.split()), [_UNKNOWN])
        if len(named) > 1:
            raise _UnclearError(f"the name {text!r}, which {len(named)} products have")
        return named[0]

    @cached_property
    def _keys_by_name(self) -> dict[str | None, list[int]]:
        keys = defaultdict(list)
        for key, product in enumerate(self._dataset.catalogue.products):
            keys[product.name].append(key)
        return dict(keys)

    def _history(self, order: int) -> Frame:
        """Returns the lines of the customer's strictly earlier orders."""
        orders = self._dataset.orders
        first = self._dataset.first_orders[self._dataset.customers[order]]
        end = first + np.searchsorted(orders.times[first:order], orders.times[order])
        history = self._lines[orders.starts[first] : orders.starts[end]]
        return history.reset_index(drop=True) if self._kind == "pandas" else history

    @cached_property
    def _lines(self) -> Frame:
        dataset, orders = self._dataset, self._dataset.orders
        order_of_line = np.repeat(np.arange(len(dataset.sizes)), dataset.sizes)
        order_numbers = np.arange(len(dataset.sizes)) - dataset.first_orders[dataset.customers] + 1
        times = pl.Series(orders.times[order_of_line]).cast(pl.Datetime("us", "UTC"))
        lines = pl.DataFrame(
            {
                "user_id": pl.Series(dataset.ids).gather(dataset.customers[order_of_line]),
                "order_number": order_numbers[order_of_line],
                "placed_at": times.dt.convert_time_zone(str(self._zone)),
                "product_id": pl.Series([product.id for product in dataset.catalogue.products]).gather(orders.products),
                "quantity": orders.quantities,
                "price": pl.Series(orders.prices, nan_to_null=True),
            }
        )
        return as_kind(lines, self._kind)


class _UnclearError(Exception):
    """What a method returned could be read in several ways, or in none. The message says what it was."""


def _context_taken_by(method: UserMethod) -> set[str]:
    try:
        parameters = inspect.signature(method).parameters
    except ValueError:  # Some built-in callables have no signature.
        return set()
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return {name for name in ("at", "user_id", "cutoff") if takes_any or name in parameters}


def _ids_in(returned: Any) -> list[str]:
    """Returns the products in whatever a method returned, in its order."""
    if hasattr(returned, "columns"):
        returned = _product_column(returned)
    elif isinstance(getattr(returned, "items", None), list):
        returned = returned.items  # It is a `Basket`, or another of the API's answers.
    elif isinstance(returned, Mapping) or _is_scores_by_product(returned):
        if any(isinstance(score, bool | np.bool_) for _, score in returned.items()):
            raise _UnclearError("true or false for each product")
        returned = returned.keys()
    elif isinstance(returned, set | frozenset):
        returned = sorted(returned, key=str)  # A set's own order differs from run to run.
    if returned is None:
        raise _UnclearError("None")
    is_single = isinstance(returned, str | bytes) or not isinstance(returned, Iterable)
    return [_id_of(entry) for entry in ([returned] if is_single else returned) if not is_missing(entry)]


def _product_column(frame: Frame) -> Iterable[object]:
    if "product_id" in frame.columns:
        return list(frame["product_id"])
    if hasattr(frame, "index") and frame.index.name == "product_id":
        return list(frame.index)
    raise _UnclearError("a frame with no product_id column")


def _is_scores_by_product(returned: Any) -> bool:
    """Says whether it is a pandas Series with the products in its index, as `value_counts` gives."""
    if not hasattr(returned, "iloc"):
        return False
    # A history's ids are text, so an index of text with numbers beside it can only be read one way.
    return returned.index.name == "product_id" or (returned.dtype.kind in "biuf" and returned.index.dtype.kind == "O")


def _id_of(entry: Any) -> str:
    """An entry is an id, a record with a `product_id`, or a pair of an id and its score in either order."""
    if isinstance(entry, Mapping) and "product_id" in entry:
        entry = entry["product_id"]
    elif hasattr(entry, "product_id"):
        entry = entry.product_id
    elif isinstance(entry, tuple | list):
        not_numbers = [part for part in entry if not isinstance(part, Number)]
        candidates = not_numbers or entry
        if len(candidates) != 1:
            raise _UnclearError(f"{entry!r}, in which it is not clear which is the product")
        entry = candidates[0]
    if isinstance(entry, bool | np.bool_) or (isinstance(entry, Iterable) and not isinstance(entry, str | bytes)):
        raise _UnclearError(f"a {type(entry).__name__} in place of a product")
    return as_id(entry)
