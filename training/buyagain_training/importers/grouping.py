"""Which rows make up one order."""

from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain.engine.history import DAY, HOUR
from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain_training.importers.columns import Column
from buyagain_training.importers.dates import UNREADABLE

_VISIT = HOUR // 2  # without an order id, a longer pause between two lines starts another order
_ORDER_FIELDS = ["customer", "date", "time", "zone", "sequence", "status", "payment"]


def _spans(tables: NDArray[np.uint16]) -> Iterator[tuple[int, int]]:
    """Where each table's rows start and end."""
    return pairwise([0, *(np.flatnonzero(tables[1:] != tables[:-1]) + 1).tolist(), len(tables)])


def fill_order_fields(columns: dict[str, Column], tables: NDArray[np.uint16]) -> None:
    """Some exports give an order's fields on one of its rows, and leave them blank on the rest."""
    if "order" not in columns:
        return
    # A date of cancellation is the order's, but a flag may be meant for its own line.
    roles = [role for role in _ORDER_FIELDS if role in columns]
    if "cancelled" in columns and columns["cancelled"].holds(r"\d[-/.]\d").any():
        roles.append("cancelled")
    for rows in starmap(slice, _spans(tables)):
        order, whose = columns["order"].codes[rows], columns["customer"].codes[rows]
        # An id that several customers share, as a till's receipt numbers may be, does not mean one order.
        single = np.ones(len(columns["order"].values), np.bool_)
        single[0] = single[order[(whose > 0) & (whose != whose[_first_filled(order, whose)[order]])]] = False
        dates = columns["date"].codes[rows].copy() if "date" in columns else np.zeros_like(order)
        for codes in (columns[role].codes[rows] for role in roles):
            blank = np.flatnonzero((codes == 0) & single[order])
            donors = _first_filled(order, codes)[order[blank]]
            fits = (donors >= 0) & ((dates[blank] == 0) | (dates[blank] == dates[donors]))
            codes[blank[fits]] = codes[donors[fits]]


def _first_filled(orders: Ints, codes: Ints) -> Ints:
    """By order id: its first row that has a value, or -1."""
    filled, first = np.flatnonzero(codes)[::-1], np.full(int(orders.max()) + 1, -1, np.int32)
    first[orders[filled]] = filled
    return first


def ids_start_again(customers: Ints, ids: Column, firsts: Ints, times: Longs) -> bool:
    """Whether order ids are a till's counter: customers share them, and they do not grow with time."""
    numbers = ids.values.str.extract(r"(\d+)\D*$").cast(pl.Float64).to_numpy()[ids.codes[firsts]]
    by_time = np.lexsort((numbers, times[firsts], customers[firsts]))
    steps = np.diff(numbers[by_time])[np.diff(customers[firsts][by_time]) == 0]
    shared = np.count_nonzero(ids.codes[firsts]) - np.count_nonzero(np.bincount(ids.codes[firsts])[1:])
    return bool(shared > len(firsts) / 10 and (steps <= 0).sum() > len(steps) / 10)


def number_orders(customers: Ints, ids: Ints, times: Longs, dated: bool) -> tuple[Ints, Ints, Mask]:
    """Each row's order; and for each order its earliest row, and whether an earlier order has the same id.

    Orders are numbered by customer. Rows with one id stay together unless they are over a day apart.
    """
    keys = customers.astype(np.int64) << 32 | ids
    by_time = np.lexsort((times, keys)).astype(np.int32)
    keys = keys[by_time]
    same_id = np.append(False, keys[1:] == keys[:-1])
    del keys
    times = times[by_time]
    pauses = np.diff(times, prepend=times[:1])
    apart = np.where(ids[by_time] > 0, dated & (pauses > DAY), pauses > (_VISIT if dated else 0))
    starts = ~same_id | (apart & (times != UNREADABLE))
    orders = np.empty(len(by_time), np.int32)
    orders[by_time] = np.cumsum(starts, dtype=np.int32) - 1
    return orders, by_time[starts], same_id[starts]


def order_ids(given: pl.Series, walls: Longs, reused: Mask, dated: bool) -> pl.Series:
    """An order without an id is known by its time, so that next week's export finds it again."""
    wall = pl.col("wall")
    stamp = (
        wall.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S").str.strip_suffix("T00:00:00")
        if dated
        else wall.cast(pl.String)
    )
    frame = pl.DataFrame({"id": given, "wall": np.where(walls == UNREADABLE, 0, walls), "reused": reused})
    made_up = frame.with_row_index().filter(pl.col("id").is_null() | pl.col("reused"))
    return given.clone().scatter(
        made_up["index"],
        made_up.select(pl.concat_str(pl.col("id").str.head(170), stamp, separator=" ", ignore_nulls=True)).to_series(),
    )


def superseded(orders: Ints, products: Ints, tables: NDArray[np.uint16], usable: Mask) -> Mask:
    """Rows of orders that a later file has again.

    Two files can also be parts of one export, with an order's lines divided between them. They are, if most
    of the orders that they share have no product in both.
    """
    gone = np.zeros(len(orders), np.bool_)
    seen = np.zeros(int(orders.max()) + 1, np.bool_)
    for start, end in _spans(tables):
        later = start + np.flatnonzero(usable[start:end])
        again = later[seen[orders[later]]]
        seen[orders[later]] = True
        if len(again):
            shared = np.zeros_like(seen)
            shared[orders[again]] = True
            earlier = np.flatnonzero(shared[orders[:start]] & usable[:start])
            lines, old_lines = (orders[rows].astype(np.int64) << 32 | products[rows] for rows in (again, earlier))
            if 2 * len(np.unique(orders[again[np.isin(lines, old_lines)]])) >= shared.sum():
                gone[earlier] = True
    return gone
