"""Which rows make up one order."""

from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain.engine.history import DAY, HOUR
from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain.store.orders.identity import COUNTER_PATTERN
from buyagain.store.orders.versions import SAME_OCCASION, SAME_VISIT
from buyagain_training.ingest.parsing.columns import Column
from buyagain_training.ingest.parsing.dates import UNREADABLE

_SAME_RECEIPT = 3 * HOUR
_ORDER_FIELDS = ["customer", "date", "time", "zone", "sequence", "status", "payment", "fulfilment"]


def table_spans(tables: NDArray[np.uint16]) -> Iterator[tuple[int, int]]:
    """Where each table's rows start and end."""
    return pairwise([0, *(np.flatnonzero(tables[1:] != tables[:-1]) + 1).tolist(), len(tables)])


def fill_continuation_rows(columns: dict[str, Column], tables: NDArray[np.uint16]) -> None:
    """Some exports give an order's id, customer and date on its first row, and only a product on each of the next."""
    keys = [columns[role].codes for role in ("order", "date", "sequence") if role in columns]
    if not keys or "product" not in columns:
        return
    is_first = np.logical_or.reduce([codes > 0 for codes in keys])
    customers = columns["customer"].codes if "customer" in columns else np.zeros_like(keys[0])
    continues = ~is_first & (columns["product"].codes > 0)
    continues &= columns["quantity"].codes > 0 if "quantity" in columns else True
    for start, end in table_spans(tables) if continues.any() else ():
        firsts = start + np.maximum.accumulate(np.where(is_first[start:end], np.arange(end - start), 0))
        rows = start + np.flatnonzero(continues[start:end] & is_first[firsts])
        rows = rows[(customers[rows] == 0) | (customers[rows] == customers[firsts[rows - start]])]
        # In a table that repeats an order's fields on each row, a row without them is only a damaged one.
        repeats = np.logical_and.reduce([_same_as_previous(codes[start:end]) for codes in (*keys, customers)])
        if len(rows) > (repeats & is_first[start:end]).sum():
            for role in filter(columns.__contains__, ["order", *_ORDER_FIELDS, "cancelled"]):
                codes = columns[role].codes
                blank = rows[codes[rows] == 0]
                codes[blank] = codes[firsts[blank - start]]


def fill_customers_down(customers: Ints, times: Longs) -> None:
    """A pivot table names each customer once, and has their orders below that, each customer's from their first on."""
    named = np.flatnonzero(customers)
    if not (2 < len(named) <= len(customers) / 2 and named[0] == 0 and len(np.unique(customers[named])) == len(named)):
        return
    starts_again = np.append(False, times[1:] < times[:-1])
    if starts_again[named].sum() >= len(named) / 2 and starts_again.sum() == starts_again[named].sum():
        customers[:] = np.repeat(customers[named], np.diff(named, append=len(customers)))


def fill_order_fields(columns: dict[str, Column], tables: NDArray[np.uint16]) -> None:
    """Some exports give an order's fields on one of its rows, and leave them blank on the rest."""
    if "order" not in columns:
        return
    # A date of cancellation is the order's, but a flag may be meant for its own line.
    roles = [role for role in _ORDER_FIELDS if role in columns]
    if "cancelled" in columns and columns["cancelled"].holds(r"\d[-/.]\d").any():
        roles.append("cancelled")
    for rows in starmap(slice, table_spans(tables)):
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


def number_orders(
    customers: Ints, id_column: Column, times: Longs, dated: bool, exports: Ints | None = None
) -> tuple[Ints, Ints]:
    """Each row's order, and each order's earliest row. Orders are numbered by customer, and never span `exports`.

    Rows with one id stay together unless they are on different days and hours apart, as a till's receipts are.
    """
    ids = id_column.codes
    keys = customers.astype(np.int64) << 32 | ids
    by_time = np.lexsort((times, keys) if exports is None else (times, exports, keys)).astype(np.int32)
    same_id = _same_as_previous(keys[by_time])
    del keys
    if exports is not None:
        same_id &= _same_as_previous(exports[by_time])
    times = times[by_time]
    pauses = np.diff(times, prepend=times[:1])
    other_occasion = dated & (pauses > SAME_OCCASION) & ~_same_as_previous(times // DAY)
    # Two tills may each give one customer a receipt 17 on the same day.
    other_occasion |= dated & (pauses > _SAME_RECEIPT) & id_column.holds(COUNTER_PATTERN)[by_time]
    apart = np.where(ids[by_time] > 0, other_occasion, pauses > (SAME_VISIT if dated else 0))
    starts = ~same_id | (apart & (times != UNREADABLE))
    orders = np.empty(len(by_time), np.int32)
    orders[by_time] = np.cumsum(starts, dtype=np.int32) - 1
    return orders, by_time[starts]


def _same_as_previous(values: Ints | Longs) -> Mask:
    return np.append(False, values[1:] == values[:-1])


def order_ids(given: pl.Series, walls: Longs, dated: bool) -> pl.Series:
    """An order without an id is known by its time, so that next week's export finds it again."""
    missing = given.is_null().arg_true()
    times = pl.Series(np.where(walls == UNREADABLE, 0, walls)).gather(missing)
    if dated:
        times = times.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S").str.strip_suffix("T00:00:00")
    return given.clone().scatter(missing, times.cast(pl.String))
