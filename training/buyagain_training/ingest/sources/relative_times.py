"""Real times for Instacart's orders, which give only a weekday, an hour and the days since the last."""

import polars as pl

from buyagain import clock
from buyagain.engine.history import DAY, HOUR, SECOND
from buyagain.store.importing import Import

WEEK = 7 * DAY
_FARTHEST_WEST = 12 * HOUR  # so that no order is in the future, whatever the shop's zone
_CAPPED_GAP = 30
_FIRST_SUNDAY = 3  # days after 1 January 1970; Instacart's day 0 is taken to be Sunday


def with_times(orders: pl.DataFrame, stored: Import | None) -> pl.DataFrame:
    """Adds `wall` to orders that are sorted by customer and sequence, and `stored` to each one's last, if it is.

    Each customer's orders move by whole weeks, to end in the week before the first import. Where the
    last of them is stored already it stays put, so that an older export fits a newer one.
    """
    orders = orders.with_columns(time=_from_first_week())
    last = orders.filter(pl.col("user_id").is_last_distinct())
    found = _stored_times(last, stored)
    latest_end = (stored.anchor if stored else clock.now()) - _FARTHEST_WEST
    end = pl.coalesce(pl.col("stored") + WEEK // 2, latest_end)
    shifts = last.join(found, ["user_id", "order_id"], "left").select(
        "user_id", shift=(end - pl.col("time")) // WEEK * WEEK
    )
    return (
        orders.join(shifts, "user_id", maintain_order="left")
        .join(found, ["user_id", "order_id"], "left", maintain_order="left")
        .with_columns(wall=pl.col("time") + pl.col("shift"))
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


def _stored_times(orders: pl.DataFrame, stored: Import | None) -> pl.DataFrame:
    schema = pl.Schema({"user_id": pl.String, "order_id": pl.String, "stored": pl.Int64})
    wanted = set(orders["order_id"])
    rows = [tuple(row) for part in (stored.stored_times() if stored else []) for row in part if row[1] in wanted]
    return pl.DataFrame(rows, schema, orient="row")
