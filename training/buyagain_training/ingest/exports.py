"""An import may hold several exports, each in one table or in parts. This finds them, and when each was made."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain import clock
from buyagain.engine.history import DAY, HOUR, MINUTE, SECOND
from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain_training.ingest.grouping import table_spans
from buyagain_training.ingest.parsing.dates import NO_OFFSET, UNREADABLE, WallTimes

_FARTHEST_EAST = 14 * HOUR
_SAVED_TOGETHER = 5 * SECOND  # Files that were copied or unpacked in one go are in no telling order.


def number_exports(
    orders: Ints, products: Ints, tables: NDArray[np.uint16], usable: Mask, saved_at: Sequence[int]
) -> Ints:
    """By table, the number of its export. They are numbered in the order of saving, which settles ties in time.

    Two tables are parts of one export, with orders divided between them, if most of the orders that they share
    have no product in both.
    """
    rows = pl.DataFrame({"order": orders[usable], "product": products[usable], "table": tables[usable]})
    shared = _neighbouring_tables(rows, ["order"])
    overlapping = shared.join(_neighbouring_tables(rows, ["order", "product"]), ["order", "previous", "table"], "semi")
    overlaps = Counter(overlapping["previous", "table"].rows())
    are_parts = {
        pair: 2 * overlaps[pair] < count for pair, count in Counter(shared["previous", "table"].rows()).items()
    }
    # Files that were saved on different days are different exports, whatever they hold.
    are_parts = {(a, b): parts and abs(saved_at[a] - saved_at[b]) < DAY for (a, b), parts in are_parts.items()}
    exports = np.arange(len(saved_at), dtype=np.int32)
    rivals = np.array([pair for pair, parts in are_parts.items() if not parts], np.int32).reshape(-1, 2)
    for first, second in sorted(
        (pair for pair, parts in are_parts.items() if parts), key=lambda pair: (pair[1] - pair[0], pair)
    ):
        joined = np.where(exports == exports[second], exports[first], exports)
        # A table is never part of the same export as one whose orders it repeats.
        if (joined[rivals[:, 0]] != joined[rivals[:, 1]]).all():
            exports = joined
    times = np.sort(saved_at)
    sittings = np.cumsum(np.diff(times, prepend=times[0]) > _SAVED_TOGETHER)[np.searchsorted(times, saved_at)]
    return np.unique(sittings[exports] * len(exports) + exports, return_inverse=True)[1].astype(np.int32)


def _neighbouring_tables(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """For each value of the keys, each table that holds it beside the `previous` table that does."""
    held = rows.select(*keys, "table").unique().sort(*keys, "table")
    same = pl.all_horizontal(pl.col(key) == pl.col(key).shift() for key in keys)
    return held.with_columns(previous=pl.col("table").shift()).filter(same)


def rough_instants(walls: WallTimes) -> Longs:
    """By row. A time without an offset is taken to be in UTC, since the shop's zone is not known yet."""
    instants = walls.times.copy()
    known = (walls.offsets != NO_OFFSET) & (instants != UNREADABLE)
    instants[known] -= walls.offsets[known].astype(np.int64) * MINUTE
    return instants


def latest_rows(instants: Longs, tables: NDArray[np.uint16], usable: Mask) -> Longs:
    """In each table, the rows that may be its latest that is not in the future, whatever the shop's zone."""
    surely_past, found = clock.now() - _FARTHEST_EAST, []
    for start, end in table_spans(tables):
        rows = start + np.flatnonzero(usable[start:end])
        past = rows[instants[rows] <= surely_past]
        found += [rows[instants[rows] > surely_past], past[[instants[past].argmax()]] if len(past) else past]
    return np.concatenate(found)


def replaced_orders(same_order: Ints, times: Longs, called_off: Mask, exports: Ints) -> Mask:
    """By order, whether a newer export of this import has it too. This is for the summary; the store decides."""
    by_rank = np.lexsort((exports, called_off, times, same_order))
    replaced = np.zeros(len(by_rank), np.bool_)
    replaced[by_rank[:-1]] = same_order[by_rank[:-1]] == same_order[by_rank[1:]]
    return replaced
