"""What every file format is read as: named columns of text, a batch of rows at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

from buyagain import clock
from buyagain.errors import InputError
from buyagain.ids import may_be_rounded
from buyagain.limits import MAX_COLUMNS

ROW, RAGGED = "\0row", "\0ragged"  # Each batch has these columns too. No header can have their names.
CELLS = 1_000_000  # In a batch.

# Takes the names in a row, and gives the roles that they could stand for. A reader finds the header by it.
NamedRoles = Callable[[Sequence[str]], set[str]]


class Batches(Protocol):
    def __call__(self, wanted: Sequence[int], limit: int | None = None) -> Iterator[pl.DataFrame]:
        """Gives the wanted columns, each named by its position. `limit` stops it after about that many rows."""


@dataclass
class Table:
    """It can be read any number of times."""

    name: str
    columns: list[str]
    batches: Batches
    typed: bool = False  # Numbers were stored as numbers, so a dot in one is a decimal point.
    item_prefix: str = ""  # The names of the columns that come from an order's list of items start with this.
    saved_at: int = field(default_factory=clock.now)
    part: str = ""  # The name of the sheet or of the archive's member, where a file has several tables.
    place: tuple[int, int] = (0, 0)  # Which of an import's files it is in, and which of that file's tables it is.
    # Takes a column's position. Gives the name of its type, if it holds floats too large to keep all their digits.
    rounded_type: Callable[[int], str | None] = lambda _: None

    @property
    def is_of_returns(self) -> bool:
        """Whether it is a sheet or an archive's member that is named so."""
        return bool(re.search("(?i)return|refund|credit.?(note|memo)|retoure|gutschrift", self.part))


def type_that_rounds(values: np.ndarray) -> str | None:
    """The name of the type of any float among them that is too large to keep all its digits."""
    if values.dtype.kind == "f":
        values = np.sort(np.abs(values))[-1:]  # Only the largest needs a look.
    floats = (value for value in values if isinstance(value, float | np.floating))
    return next((type(value).__name__ for value in floats if may_be_rounded(value)), None)


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
