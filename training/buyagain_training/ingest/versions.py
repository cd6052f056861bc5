"""Groups the rows into versions: one for each order, and each return, in each export that holds it."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain.engine.lines import Lines, merge_lines
from buyagain.errors import InputError
from buyagain.store.orders.moves import Numbering
from buyagain.store.orders.versions import NEVER, State
from buyagain_training.ingest import exports, grouping
from buyagain_training.ingest.parsed_rows import UNDATED_START, ParsedRows
from buyagain_training.ingest.parsing.dates import NO_OFFSET, UNREADABLE, DateFormat, WallTimes, read_times
from buyagain_training.ingest.row_kinds import RowKinds
from buyagain_training.ingest.rows import Rows
from buyagain_training.ingest.screening import Screen, unfit_ids

_STATES = [State.PLACED.value, State.UNPAID.value, State.CANCELLED.value, State.RETURN.value]
_PLACED, _UNPAID, _CANCELLED, _RETURN, _NO_VERSION = range(5)


class Groups(NamedTuple):
    exports: Ints  # By table.
    orders: Ints  # By row. An order that several exports hold has a number in each.
    firsts: Ints  # By order, its earliest row.
    across_exports: Ints  # By row. Here such an order has one number.


def group_rows(parsed: ParsedRows, kinds: RowKinds) -> Groups:
    """The returns on an order's own receipt are a group apart from its purchases."""
    rows = parsed.rows
    keys = rows.columns["customer"].codes, rows.column("order"), parsed.times.times, parsed.dated
    is_return = kinds.returned.astype(np.int32)
    orders, firsts = grouping.number_orders(*keys, is_return if is_return.any() else None)
    if len(rows.mappings) == 1:
        return Groups(np.zeros(1, np.int32), orders, firsts, orders)
    products = rows.columns["product"].codes
    by_table = exports.number_exports(orders, products, rows.tables, kinds.describes_order, rows.saved_at)
    return Groups(by_table, *grouping.number_orders(*keys, 2 * by_table[rows.tables] + is_return), orders)


class Versions:
    """Its frames have times as the files give them, in the columns that `place` takes."""

    def __init__(self, parsed: ParsedRows, kinds: RowKinds, groups: Groups, screen: Screen) -> None:
        rows, states = parsed.rows, _states(parsed, kinds, groups)
        if not (is_version := states != _NO_VERSION).any():
            reasons = ", ".join(f"{count:,} for {reason}" for reason, count in screen.counts().items())
            raise InputError(f"there is nothing to import, since every row was left out: {reasons}")
        instants = exports.rough_instants(parsed.times)
        latest = exports.latest_rows(instants, rows.tables, kinds.has_valid_time)
        export_times = np.full(len(groups.exports), NEVER)
        np.maximum.at(export_times, groups.exports[rows.tables[latest]], instants[latest])

        firsts, is_cancelled = groups.firsts[is_version], np.isin(states, (_UNPAID, _CANCELLED))
        order_exports = groups.exports[rows.tables[firsts]]
        replaced = np.zeros(len(states), np.bool_)
        replaced[is_version] = exports.replaced_orders(
            groups.across_exports[firsts], export_times[order_exports], is_cancelled[is_version], order_exports
        )
        screen.recount(replaced[groups.orders] & kinds.describes_order, "replaced by a later file")

        self.latest_rows = _times(parsed, latest).with_columns(export=groups.exports[rows.tables[latest]])
        self.orders = _orders(parsed, firsts, order_exports, states[is_version] == _RETURN).with_columns(
            state=pl.Series(_STATES, dtype=pl.Enum(_STATES)).gather(states[is_version]), replaced=replaced[is_version]
        )
        self.cancellation_times = _cancellation_times(parsed, firsts, is_cancelled[is_version])
        self.numbering = _numbering(rows, groups.exports)

        # A cancelled order keeps its products too, by which it is told from other orders.
        products = rows.columns["product"]
        self._cancelled_lines = (kinds.cancelled | kinds.emptied) & is_cancelled[groups.orders]
        self._cancelled_lines &= (products.codes > 0) & ~unfit_ids(products)
        self.is_line: Mask = kinds.bought | kinds.returned | self._cancelled_lines
        self._version_of_row = (np.cumsum(is_version, dtype=np.int32) - 1)[groups.orders]

    def lines(self, parsed: ParsedRows, product_positions: Ints) -> Lines:
        """`product_positions` gives the number that each code of the product column is to have."""
        rows = np.flatnonzero(self.is_line).astype(np.int32)
        quantities, prices = np.abs(parsed.quantities[rows]), np.abs(parsed.prices[rows])
        is_cancelled = self._cancelled_lines[rows]
        quantities[is_cancelled], prices[is_cancelled] = 1, np.nan
        products = product_positions[parsed.rows.columns["product"].codes[rows]]
        return merge_lines(self._version_of_row[rows], products, quantities, prices)


def _states(parsed: ParsedRows, kinds: RowKinds, groups: Groups) -> Ints:
    """By order. One that has nothing left of any line is cancelled."""
    states = np.full(len(groups.firsts), _CANCELLED, np.int32)
    states[groups.orders[~kinds.emptied]] = _NO_VERSION
    states[groups.orders[kinds.cancelled]] = _CANCELLED
    states[groups.orders[kinds.cancelled & parsed.statuses.unpaid]] = _UNPAID
    states[groups.orders[kinds.bought]] = _PLACED
    states[groups.orders[kinds.returned]] = _RETURN
    return states


def _numbering(rows: Rows, exports_by_table: Ints) -> list[Numbering]:
    """By export. A known platform never gives two orders one id. Only a till sells mostly to nobody."""
    anonymous = np.bincount(rows.tables, rows.columns["customer"].codes == 0, len(rows.mappings))
    sizes = np.bincount(rows.tables, minlength=len(rows.mappings))
    found = []
    for export in range(int(exports_by_table.max()) + 1):
        tables = np.flatnonzero(exports_by_table == export)
        if all(rows.mappings[table].layout for table in tables):
            found.append(Numbering.UNIQUE)
        else:
            found.append(Numbering.TILL if anonymous[tables].sum() > sizes[tables].sum() / 2 else Numbering.UNKNOWN)
    return found


def _times(parsed: ParsedRows, some: Ints | Longs, times: WallTimes | None = None) -> pl.DataFrame:
    """Of some rows. `wall` is null where a time is unreadable."""
    times, zones = times or parsed.times, parsed.rows.column("zone")
    return pl.DataFrame(
        {
            "wall": pl.Series(times.times[some]).replace(UNREADABLE, None),
            "offset": pl.Series(times.offsets[some], dtype=pl.Int64).replace(NO_OFFSET, None),
            "zone": zones.values.gather(zones.codes[some]),
        }
    )


def _orders(parsed: ParsedRows, firsts: Ints, order_exports: Ints, is_return: Mask) -> pl.DataFrame:
    customers, ids, times = parsed.rows.columns["customer"], parsed.rows.column("order"), parsed.times.times[firsts]
    given_ids = ids.values.gather(ids.codes[firsts])
    # Ties in time are numbered apart for each customer and export, and apart for the returns.
    tie_groups = customers.codes[firsts].astype(np.int64) << 17 | order_exports << 1 | is_return
    return _times(parsed, firsts).with_columns(
        customer_id=customers.values.gather(customers.codes[firsts]),
        order_id=grouping.order_ids(given_ids, times - (0 if parsed.dated else UNDATED_START), parsed.dated),
        has_id=ids.codes[firsts] > 0,
        sequence=_sequences(tie_groups, times, firsts),
        export=order_exports,
    )


def _sequences(groups: Longs, times: Longs, rows: Ints) -> Longs:
    """Numbers a group's orders that have one time: as in the file, or in reverse if it runs newest first."""
    steps = np.diff(times[np.argsort(rows)])
    newest_first = (steps < 0).sum() > 3 * (steps > 0).sum()
    order = np.lexsort((-rows if newest_first else rows, times, groups))
    tied = np.append(False, (np.diff(groups[order]) == 0) & (np.diff(times[order]) == 0))[: len(order)]
    sequences, positions = np.empty(len(order), np.int64), np.arange(len(order))
    sequences[order] = positions - np.maximum.accumulate(np.where(tied, 0, positions))
    return sequences


def _cancellation_times(parsed: ParsedRows, firsts: Ints, is_cancelled: Mask) -> pl.DataFrame:
    """The times of the cancellations that have one, each with the position of its `order`."""
    orders = np.flatnonzero(is_cancelled)
    if parsed.dated and len(orders) and "cancelled" in parsed.rows.columns:
        # They only add to what the export's own time says, so dates that could be read two ways are passed over.
        with suppress(InputError):
            times, _ = read_times(parsed.rows.columns["cancelled"], None, parsed.date_format, DateFormat())
            return _times(parsed, firsts[orders], times).with_columns(order=orders)
    return _times(parsed, firsts[:0]).with_columns(order=orders[:0])
