"""What every file format is read as: named columns of text, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

ROW, RAGGED = "\0row", "\0ragged"  # columns that each batch has too; no header can have these names
CELLS = 1_000_000  # in a batch
Fit = Callable[[list[str]], int]  # how much a row looks like the header that is wanted


@dataclass
class Table:
    name: str
    columns: list[str]
    batches: Callable[[Sequence[int]], Iterator[pl.DataFrame]]  # of those columns, each named by its position
    typed: bool = False  # numbers were stored as numbers, so a dot in one is a decimal point
