"""`backtest`, and how it calls a user's own methods."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Unpack

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from buyagain import schemas
from buyagain.bundle.manifest import Split
from buyagain.clock import to_datetime
from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES
from buyagain.engine.basket.metrics import Prediction
from buyagain.errors import InputError
from buyagain.ids import as_ids
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import choose_split
from buyagain_training.evaluation.backtest import backtest_at, cutoff_split
from buyagain_training.evaluation.scoring import MODEL, MODEL_ALONE, OtherMethod
from buyagain_training.library.frames import Frame, as_kind
from buyagain_training.library.shop import ImportOptions, Shop, as_time, import_orders, library_call, preset_named

UserMethod = Callable[..., Iterable[object]]

_TIME = TypeAdapter[datetime](schemas.Time)


def backtest(
    orders: object,
    cutoff: object = None,
    others: Mapping[str, UserMethod] | None = None,
    *,
    preset: str = "default",
    days: float | None = None,
    k: int = 10,
    progress: bool = False,
    **options: Unpack[ImportOptions],
) -> Frame:
    """Trains on the orders before `cutoff`, and scores every method on the same later orders.

    `cutoff` is a time, or a list of times. Without one, the orders that `fit` would hold out are scored. `days` scores
    only that many days after each cut-off.

    Each of `others` is called as `method(history)`, with a frame of one customer's earlier order lines, and returns the
    product ids of its basket, best first. It also gets `at`, `user_id` and `cutoff` if it has such parameters.
    """
    with library_call(progress):
        others = others or {}
        if taken := others.keys() & {MODEL, MODEL_ALONE, ALWAYS_NONE, *BASELINES}:
            raise InputError(f"others: {min(taken)!r} is the name of one of buyagain's own methods")
        if k < 1 or (days is not None and days <= 0):
            raise InputError("k and days must be above 0")
        cutoffs = _cutoffs(cutoff)
        settings = preset_named(preset)
        shop = import_orders(orders, options)
        dataset, settings = shop.dataset(settings)
        zone = shop.database.shop().zone
        splits = [cutoff_split(dataset, time, zone, days) for time in cutoffs] or [choose_split(dataset)]
        lines = _OrderLines(shop, dataset) if others else None
        rows = []
        for split in splits:
            methods = {name: _wrap_method(name, method, lines, split) for name, method in others.items() if lines}
            evaluation = backtest_at(dataset, split, settings, k, days, methods)
            counts = {"orders": evaluation.orders, "orders_with_a_reorder": evaluation.orders_with_a_reorder}
            for name, scores in evaluation.scores.items():
                rows.append({"method": name, "cutoff": split.time, **scores, **counts})
    table = pl.DataFrame(rows, schema_overrides={"cutoff": pl.Datetime("us", "UTC")})
    return as_kind(table.with_columns(pl.col("cutoff").dt.convert_time_zone(str(zone or "UTC"))), shop.kind)


def _cutoffs(cutoff: object) -> list[datetime]:
    if cutoff is None:
        return []
    given = list(cutoff) if isinstance(cutoff, Iterable) and not isinstance(cutoff, str) else [cutoff]
    try:
        return [_TIME.validate_python(as_time(time)) for time in given]
    except ValidationError as error:
        raise InputError(f"cutoff {schemas.describe_validation_error(error.errors())}") from None


class _OrderLines:
    """All the order lines as one frame of the user's kind, from which each history is sliced."""

    def __init__(self, shop: Shop, dataset: Dataset) -> None:
        self.dataset, self.kind = dataset, shop.kind
        self.zone = shop.database.shop().zone
        orders = dataset.orders
        order_of_line = np.repeat(np.arange(len(dataset.sizes)), dataset.sizes)
        order_numbers = np.arange(len(dataset.sizes)) - dataset.first_orders[dataset.customers] + 1
        times = pl.Series(orders.times[order_of_line]).cast(pl.Datetime("us", "UTC"))
        lines = pl.DataFrame(
            {
                "user_id": pl.Series(dataset.ids).gather(dataset.customers[order_of_line]),
                "order_number": order_numbers[order_of_line],
                "placed_at": times.dt.convert_time_zone(str(self.zone or "UTC")),
                "product_id": pl.Series([product.id for product in dataset.catalogue.products]).gather(orders.products),
                "quantity": orders.quantities,
                "price": pl.Series(orders.prices, nan_to_null=True),
            }
        )
        self._frame = as_kind(lines, self.kind)

    def before(self, order: int) -> Frame:
        """Returns the lines of the customer's strictly earlier orders."""
        orders = self.dataset.orders
        first = self.dataset.first_orders[self.dataset.customers[order]]
        end = first + np.searchsorted(orders.times[first:order], orders.times[order])
        history = self._frame[orders.starts[first] : orders.starts[end]]
        return history.reset_index(drop=True) if self.kind == "pandas" else history


def _wrap_method(name: str, method: UserMethod, lines: _OrderLines, split: Split) -> OtherMethod:
    """Gives a user's method the form that evaluation calls.

    An empty basket counts as predicting no reorder. A product that the shop never sold gets key 0, which is a miss.
    """
    dataset, catalogue = lines.dataset, lines.dataset.catalogue
    parameters = inspect.signature(method).parameters

    def predict(order: int) -> Prediction:
        at = to_datetime(int(dataset.orders.times[order])).astimezone(lines.zone or UTC)
        context: dict[str, Any] = {"at": at, "user_id": dataset.ids[dataset.customers[order]], "cutoff": split.time}
        returned = method(lines.before(order), **{key: value for key, value in context.items() if key in parameters})
        if returned is None or hasattr(returned, "columns"):
            raise InputError(f"others: {name!r} must return a list of product ids, and not a {type(returned).__name__}")
        keys = [catalogue.keys.get(product_id, 0) for product_id in dict.fromkeys(as_ids(returned))]
        basket = np.array([key for key in keys if key == 0 or catalogue.recommendable[key]], np.int32)
        return Prediction(basket, basket, len(basket) == 0, basket)

    return predict
