"""Reads all the files' rows into one set of columns, by role."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain.errors import InputError
from buyagain_training.importers.columns import Column
from buyagain_training.importers.mapping import Mapping, header_fit
from buyagain_training.importers.tables import RAGGED, ROW, open_tables

_TABLE = "\0table"


@dataclass
class Rows:
    mappings: list[Mapping]
    tables: NDArray[np.uint16]  # by row: which of the mappings it came through
    numbers: NDArray[np.uint32]  # by row: as a spreadsheet would number it
    ragged: NDArray[np.bool_]  # by row: whether it has more cells than its header
    columns: dict[str, Column]  # by role
    passed_over: list[str]  # sheets and members of a zip that hold something else


def read_rows(
    paths: Sequence[Path], usual: dict[str, list[str]], chosen: dict[str, str], needs: list[str], encoding: str | None
) -> Rows:
    """Each file must have a table with a column for each role in `needs`."""
    mappings: list[Mapping] = []
    frames, passed_over = [], []
    kinds = {role: pl.Categorical(pl.Categories.random()) for role in usual}
    option = "--column" if "customer" in needs else "--catalogue-column"
    for path in paths:
        before, problem = len(mappings), f"{path.name} holds no table"
        with open_tables(path, partial(header_fit, usual, chosen), encoding) as tables:
            for table in tables:
                mapping = Mapping.of(table, chosen, usual)
                if missing := [role for role in needs if role not in mapping.sources]:
                    problem = (
                        f"{table.name} has no column that I know as the {missing[0]}. "
                        f"Name it with {option} {missing[0]}=NAME. {mapping.listing}"
                    )
                    passed_over.append(table.name)
                    continue
                encoded = [pl.col(role).cast(kinds[role]) for role in mapping.sources]
                frames += [
                    batch.with_columns(*encoded, pl.lit(len(mappings), pl.UInt16).alias(_TABLE))
                    for batch in mapping.batches()
                ]
                mappings.append(mapping)
        if len(mappings) == before:
            raise InputError(problem)
    if not sum(map(len, frames)):
        raise InputError(f"{paths[0].name} has no rows under its header")
    frame = pl.concat(frames, how="diagonal")
    frames.clear()
    tables_of_rows, numbers, ragged = (frame.drop_in_place(name).to_numpy() for name in (_TABLE, ROW, RAGGED))
    columns = {role: Column.of(frame.drop_in_place(role)) for role in frame.columns}
    return Rows(mappings, tables_of_rows, numbers, ragged, columns, passed_over)
