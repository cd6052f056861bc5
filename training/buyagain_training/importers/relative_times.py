"""Real times for Instacart's orders, which give only a weekday, an hour and the days since the last."""

import polars as pl

from buyagain.engine.history import DAY, HOUR, SECOND
from buyagain.errors import InputError
from buyagain.store.importing import Import

WEEK = 7 * DAY
_CAPPED_GAP = 30
_FIRST_SUNDAY = 3  # days after 1 January 1970; Instacart's day 0 is taken to be Sunday


def with_times(orders: pl.DataFrame, writes: Import) -> pl.DataFrame:
    """Adds `placed_at` to orders that are sorted by customer and sequence.

    Each customer's orders move by whole weeks, to end in the week before the first import. Where the
    last of them is stored already it stays put, so that an older export fits a newer one.
    """
    orders = orders.with_columns(time=_from_first_week())
    last = orders.filter(pl.col("user_id").is_last_distinct())
    stored = _stored_times(last, writes)
    if len(answered := last.join(stored, ["user_id", "order_id"]).filter(pl.col("order").is_null())):
        raise InputError(
            f"order {answered['order_id'][0]!r} is marked test, but the database holds its products, so a model "
            "would learn the answer. Set BUYAGAIN_DATABASE_URL to a new database, or work in another folder."
        )
    shifts = last.join(stored, ["user_id", "order_id"], "left").select(
        "user_id",
        shift=(pl.coalesce("stored", writes.anchor) + HOUR * pl.col("stored").is_not_null() - pl.col("time"))
        // WEEK
        * WEEK,
    )
    return orders.join(shifts, "user_id", maintain_order="left").with_columns(
        placed_at=pl.col("time") + pl.col("shift")
    )


def _from_first_week() -> pl.Expr:
    weekday, gap = pl.col("order_dow").cast(pl.Int64), pl.col("days_since_prior_order").cast(pl.Int64)
    days = (
        pl.when(pl.col("user_id").is_first_distinct())
        .then(_FIRST_SUNDAY + weekday)
        # 30 means "30 or more": the weekday says how much more, at the least.
        .when(gap == _CAPPED_GAP)
        .then(gap + (weekday - weekday.shift() - gap) % 7)
        .otherwise(gap)
    )
    time = days.cum_sum() * DAY + pl.col("order_hour_of_day").cast(pl.Int64) * HOUR
    # An order in the same hour as the one before, or earlier, comes one second after it.
    seconds = pl.int_range(pl.len()) * SECOND
    return ((time - seconds).cum_max() + seconds).over("user_id")


def _stored_times(orders: pl.DataFrame, writes: Import) -> pl.DataFrame:
    schema = pl.Schema({"user_id": pl.String, "order_id": pl.String, "stored": pl.Int64})
    wanted = set(orders["order_id"])
    rows = [tuple(row) for part in writes.stored_times() for row in part if row[1] in wanted]
    return pl.DataFrame(rows, schema, orient="row")
