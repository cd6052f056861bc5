"""Reads all the tables' rows into one set of columns, by role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain.engine.kernel import Ints, Longs
from buyagain.errors import InputError
from buyagain_training.ingest.parsing.columns import Column, as_ids
from buyagain_training.ingest.readers.table import RAGGED, ROW
from buyagain_training.ingest.recognition.mapping import Mapping

_TABLE = "\0table"


@dataclass
class Rows:
    mappings: list[Mapping]
    tables: NDArray[np.uint16]  # By row, which of the mappings it came through.
    numbers: NDArray[np.uint32]  # By row, as a spreadsheet would number it.
    ragged: NDArray[np.bool_]  # By row, whether it has more cells than its header.
    columns: dict[str, Column]  # By role.
    orphans: NDArray[np.bool_] | None = None  # By row, whether the table of orders lacks its order.

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def saved_at(self) -> list[int]:
        """By table."""
        return [mapping.table.saved_at for mapping in self.mappings]

    def column(self, role: str) -> Column:
        """All blank where no table has the role."""
        return self.columns.get(role) or Column(np.zeros(len(self), np.int32), pl.Series([None], dtype=pl.String))

    def taken(self, rows: Ints | Longs) -> "Rows":
        columns = {role: Column(column.codes[rows], column.values) for role, column in self.columns.items()}
        orphans = None if self.orphans is None else self.orphans[rows]
        return Rows(self.mappings, self.tables[rows], self.numbers[rows], self.ragged[rows], columns, orphans)


def read_rows(mappings: Sequence[Mapping]) -> Rows:
    roles = {role for mapping in mappings for role in mapping.sources}
    kinds = {role: pl.Categorical(pl.Categories.random()) for role in roles}
    frames: list[pl.DataFrame] = []
    for number, mapping in enumerate(mappings):
        encoded = [pl.col(role).cast(kinds[role]) for role in mapping.sources]
        frames += (batch.with_columns(*encoded, pl.lit(number, pl.UInt16).alias(_TABLE)) for batch in mapping.batches())
    if not sum(map(len, frames)):
        raise InputError(f"{mappings[0].table.name} has no rows under its header")
    frame = pl.concat(frames, how="diagonal")
    frames.clear()
    tables, numbers, ragged = (frame.drop_in_place(name).to_numpy() for name in (_TABLE, ROW, RAGGED))
    columns = {role: Column.of(frame.drop_in_place(role)) for role in frame.columns}
    return Rows(list(mappings), tables, numbers, ragged, columns)


def joined(lines: Rows, orders: Rows) -> Rows:
    """The lines, with their orders' fields. Of several tables that have an order, the one saved last counts."""
    keys, theirs = (rows.columns["order"].changed(lambda ids: as_ids(ids, "order")) for rows in (lines, orders))
    _check_each_order_once(orders, theirs)
    by_age = np.argsort(np.array(orders.saved_at)[orders.tables], kind="stable")
    row_by_code = np.full(len(theirs.values), -1)
    row_by_code[theirs.codes[by_age]] = by_age  # Of repeated indices, NumPy assigns the last.
    row_by_code[0] = -1
    codes = keys.values.replace_strict(
        theirs.values[1:], range(1, len(theirs.values)), default=0, return_dtype=pl.Int32
    )
    found = row_by_code[codes.to_numpy()[keys.codes]]
    fields = {
        role: Column(np.where(found < 0, 0, column.codes[found]), column.values)
        for role, column in orders.columns.items()
        if role != "order"
    }
    ragged = lines.ragged | (orders.ragged[found] & (found >= 0))
    orphans = None if "customer" in lines.columns else found < 0
    return replace(lines, columns=lines.columns | fields, ragged=ragged, orphans=orphans)


def with_own_ids(rows: Rows, customers: Rows) -> Rows:
    """Each customer takes the id that the table of customers has for them. One whom it lacks keeps their id."""
    keys, ids = (customers.columns[role].changed(lambda ids: as_ids(ids, "customer")) for role in ("key", "customer"))
    pairs = pl.DataFrame({"key": keys.values.gather(keys.codes), "id": ids.values.gather(ids.codes)})
    pairs = pairs.drop_nulls().unique("key", keep="last")
    own = rows.columns["customer"].changed(lambda ids: as_ids(ids, "customer").replace(pairs["key"], pairs["id"]))
    return replace(rows, columns=rows.columns | {"customer": own})


def _check_each_order_once(orders: Rows, ids: Column) -> None:
    frame = pl.DataFrame({"table": orders.tables, "id": ids.codes, "customer": orders.column("customer").codes})
    distinct = frame.with_row_index().filter(pl.col("id") > 0, pl.col("customer") > 0)
    distinct = distinct.unique(["table", "id", "customer"], maintain_order=True)
    for row in distinct.filter(~pl.struct("table", "id").is_first_distinct())["index"][:1]:
        raise InputError(
            f"{orders.mappings[orders.tables[row]].table.name}, row {orders.numbers[row]:,}: the order "
            f"{ids.values[int(ids.codes[row])]!r} is there for two customers, so its lines cannot be given to one"
        )
