"""Reads all the files' rows into one set of columns, by role."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain import clock
from buyagain.errors import InputError
from buyagain_training.ingest.mapping import Mapping, header_fit, plain
from buyagain_training.ingest.options import Input
from buyagain_training.ingest.parsing.columns import Column
from buyagain_training.ingest.readers.files import modified_at, open_tables
from buyagain_training.ingest.readers.table import RAGGED, ROW, Fit, Table

_TABLE = "\0table"


@dataclass
class Rows:
    mappings: list[Mapping]
    tables: NDArray[np.uint16]  # by row: which of the mappings it came through
    numbers: NDArray[np.uint32]  # by row: as a spreadsheet would number it
    ragged: NDArray[np.bool_]  # by row: whether it has more cells than its header
    columns: dict[str, Column]  # by role
    saved_at: list[int]  # by table: when its file was saved
    passed_over: list[str]  # sheets and members of a zip that hold something else

    def column(self, role: str) -> Column:
        """All blank where no table has the role."""
        return self.columns.get(role) or Column(
            np.zeros(len(self.numbers), np.int32), pl.Series([None], dtype=pl.String)
        )


def read_rows(
    paths: Sequence[Input], usual: dict[str, list[str]], chosen: dict[str, str], needs: list[str], encoding: str | None
) -> Rows:
    """Each file must have a table with a column for each role in `needs`."""
    mappings: list[Mapping] = []
    frames, saved_at, passed_over = [], [], []
    kinds = {role: pl.Categorical(pl.Categories.random()) for role in usual}
    for path in paths:
        read, problems = [], []
        with _open(path, partial(header_fit, usual, chosen), encoding) as tables:
            for table in tables:
                try:
                    mapping = _complete_mapping(table, usual, chosen, needs)
                except InputError as error:
                    problems.append((header_fit(usual, chosen, table.columns), error))
                    passed_over.append(table.name)
                    continue
                encoded = [pl.col(role).cast(kinds[role]) for role in mapping.sources]
                read.append((mapping, [batch.with_columns(encoded) for batch in mapping.batches()]))
        # A workbook's other sheets may look a little like orders: its customers, returns or a pivot table.
        main = max(
            (mapping for mapping, _ in read),
            key=lambda one: (not _of_returns(one, path), len(one.sources)),
            default=None,
        )
        fit, problem = max(problems, key=itemgetter(0), default=(0, InputError(f"{path.name} holds no table")))
        if main is None or fit > header_fit(usual, chosen, main.table.columns):
            raise problem
        for mapping, batches in read:
            alike = all(_spelling(mapping, role) == _spelling(main, role) for role in ("customer", "product", "date"))
            if alike and (mapping is main or not _of_returns(mapping, path)):
                frames += [batch.with_columns(pl.lit(len(mappings), pl.UInt16).alias(_TABLE)) for batch in batches]
                mappings.append(mapping)
                saved_at.append(modified_at(path) if isinstance(path, Path) else clock.now())
            else:
                passed_over.append(mapping.table.name)
            batches.clear()
    if not sum(map(len, frames)):
        raise InputError(f"{paths[0].name} has no rows under its header")
    frame = pl.concat(frames, how="diagonal")
    frames.clear()
    tables_of_rows, numbers, ragged = (frame.drop_in_place(name).to_numpy() for name in (_TABLE, ROW, RAGGED))
    columns = {role: Column.of(frame.drop_in_place(role)) for role in frame.columns}
    return Rows(mappings, tables_of_rows, numbers, ragged, columns, saved_at, passed_over)


def _open(given: Input, fit: Fit, encoding: str | None) -> AbstractContextManager[Iterator[Table]]:
    return open_tables(given, fit, encoding) if isinstance(given, Path) else nullcontext(iter([given]))


def _complete_mapping(table: Table, usual: dict[str, list[str]], chosen: dict[str, str], needs: list[str]) -> Mapping:
    mapping, option = Mapping.of(table, chosen, usual), "--column" if "customer" in needs else "--catalogue-column"
    if missing := [role for role in needs if role not in mapping.sources]:
        raise InputError(
            f"{table.name} has no column that I know as the {missing[0]}. "
            f"Name it with {option} {missing[0]}=NAME. {mapping.listing}"
        )
    return mapping


def _of_returns(mapping: Mapping, path: Input) -> bool:
    return bool(re.search("(?i)return|refund|cancel|credit", mapping.table.name.removeprefix(path.name)))


def _spelling(mapping: Mapping, role: str) -> list[str]:
    return list(map(plain, mapping.sources.get(role, [])[:1]))
