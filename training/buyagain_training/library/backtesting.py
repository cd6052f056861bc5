"""`backtest`, which scores buyagain and a user's own methods on the same later orders."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from numbers import Integral, Real
from typing import Unpack

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from buyagain import schemas
from buyagain.errors import InputError
from buyagain.limits import MAX_BASKET
from buyagain_training.data.splits import choose_split
from buyagain_training.evaluation.backtest import backtest_at, cutoff_split, scored_window
from buyagain_training.library.frames import Frame, as_kind
from buyagain_training.library.shop import ImportOptions, as_time, import_orders, library_call, preset_named
from buyagain_training.library.user_methods import MethodRunner, UserMethod, check_methods

_TIME = TypeAdapter[datetime](schemas.Time)


def backtest(
    orders: object,
    cutoff: object = None,
    others: Mapping[str, UserMethod] | None = None,
    *,
    preset: str = "default",
    days: float | timedelta | None = None,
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
        others = {} if others is None else others
        check_methods(others)
        if not isinstance(k, Integral) or not 1 <= k <= MAX_BASKET:
            raise InputError(f"k must be a whole number from 1 to {MAX_BASKET:,}")
        cutoffs, days = _cutoffs(cutoff), _as_days(days)
        settings = preset_named(preset)
        shop = import_orders(orders, options)
        dataset, settings = shop.dataset(settings)
        if days is not None and dataset.calendar != "dates":
            raise InputError("these orders have no real dates, so `days` cannot be counted")
        zone = shop.database.shop().zone
        splits = [cutoff_split(dataset, time, zone, days) for time in cutoffs] or [choose_split(dataset)]
        runner = MethodRunner(shop, dataset)
        rows = []
        for split in splits:
            # The user's methods run before the training, so that a mistake in one shows at once.
            targets = scored_window(dataset, split, days).targets.tolist()
            predictions = {name: runner.predictions(name, one, targets, split.time) for name, one in others.items()}
            methods = {name: by_order.__getitem__ for name, by_order in predictions.items()}
            evaluation = backtest_at(dataset, split, settings, int(k), days, methods)
            counts = {"orders": evaluation.orders, "orders_with_a_reorder": evaluation.orders_with_a_reorder}
            for name, scores in evaluation.scores.items():
                rows.append({"method": name, "cutoff": split.time, **scores, **counts})
    table = pl.DataFrame(rows, schema_overrides={"cutoff": pl.Datetime("us", "UTC")})
    return as_kind(table.with_columns(pl.col("cutoff").dt.convert_time_zone(str(zone or "UTC"))), shop.kind)


def _cutoffs(cutoff: object) -> list[datetime]:
    if cutoff is None:
        return []
    given = list(cutoff) if isinstance(cutoff, Iterable) and not isinstance(cutoff, str) else [cutoff]
    if not given:
        raise InputError("cutoff is an empty list. Give a time, or leave it out to score the latest orders.")
    try:
        return list(dict.fromkeys(_TIME.validate_python(as_time(time)) for time in given))
    except ValidationError as error:
        raise InputError(f"cutoff {schemas.describe_validation_error(error.errors())}") from None


def _as_days(days: object) -> float | None:
    if days is None:
        return None
    if isinstance(days, timedelta):
        days = days / timedelta(days=1)
    elif isinstance(days, np.timedelta64):
        days = days.astype("timedelta64[s]") / np.timedelta64(1, "D")
    if not isinstance(days, Real) or not float(days) > 0:
        raise InputError("days must be a number above 0, or a timedelta")
    return float(days)
