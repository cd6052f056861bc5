"""A table with fixed column names, in which any wrong value stops the import and is named with its row."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from buyagain.errors import InputError
from buyagain.limits import MAX_ID_LENGTH
from buyagain_training.ingest.parsing.columns import plain, tidy
from buyagain_training.ingest.readers.files import FileReader
from buyagain_training.ingest.readers.table import RAGGED, ROW


@dataclass
class StrictTable:
    """Text, without surrounding spaces, and null where empty. `row` is the row number in the file."""

    name: str
    frame: pl.DataFrame
    whole: bool = True  # or a part of the file

    def refuse(self, wrong: pl.Expr | pl.Series, column: str, problem: str) -> None:
        """Raises for the first row where `wrong` holds."""
        found = (
            self.frame.select("row", column).filter(wrong) if isinstance(wrong, pl.Series) else self.frame.filter(wrong)
        )
        if len(found):
            value = found[column][0]
            shown = "is empty" if value is None else f"{str(value)[:60]!r} {problem}"
            others = f" ({'' if self.whole else 'at least '}{len(found):,} rows like it)" if len(found) > 1 else ""
            raise InputError(f"{self.name}, row {found['row'][0]:,}: {column} {shown}{others}")

    def check_ids(self, *columns: str, unique: str | None = None) -> None:
        for column in columns:
            text = pl.col(column)
            self.refuse(text.is_null(), column, "")
            self.refuse(text.str.len_chars() > MAX_ID_LENGTH, column, f"is over {MAX_ID_LENGTH} characters")
        if unique:
            self.refuse(~pl.col(unique).is_first_distinct(), unique, "is there twice")

    def parse_whole(self, column: str, highest: int, required: pl.Expr | None = None) -> None:
        """Turns a column into integers from 0 up. It may be empty only where `required` is false."""
        number = pl.col(column).cast(pl.Int32, strict=False)
        missing = pl.col(column).is_null() & (pl.lit(True) if required is None else required)
        wrong = pl.col(column).is_not_null() & ~number.is_between(0, highest).fill_null(False)
        self.refuse(missing | wrong, column, f"is not a whole number from 0 to {highest:,}")
        self.frame = self.frame.with_columns(number)


def read_table(path: Path, columns: list[str], encoding: str | None) -> StrictTable:
    with read_in_parts(path, columns, encoding) as parts:
        return StrictTable(path.name, pl.concat([part.frame for part in parts], rechunk=True))


@contextmanager
def read_in_parts(path: Path, columns: list[str], encoding: str | None) -> Iterator[Iterator[StrictTable]]:
    """At least one part."""
    wanted = set(map(plain, columns))
    with ExitStack() as archives:
        reader = FileReader(archives, lambda row: wanted & set(map(plain, row)), encoding)
        table = next(iter(reader.tables(path)), None)
        names = list(map(plain, table.columns)) if table else []
        for column in columns:
            if (count := names.count(plain(column))) != 1:
                raise InputError(f"{path.name} has {'more than one' if count else 'no'} column {column}")
        assert table
        positions = [names.index(plain(column)) for column in columns]
        cells = [_cell(position, column) for position, column in zip(positions, columns, strict=True)]
        empty = pl.DataFrame(schema={"row": pl.UInt32, RAGGED: pl.Boolean} | dict.fromkeys(columns, pl.String))
        batches = (batch.select(pl.col(ROW).alias("row"), RAGGED, *cells) for batch in table.batches(positions))
        yield (_part(path.name, frame, columns) for frame in chain([empty], batches))


def _part(name: str, frame: pl.DataFrame, columns: list[str]) -> StrictTable:
    part = StrictTable(name, frame.filter(pl.any_horizontal(pl.col(columns).is_not_null())), whole=False)
    part.refuse(pl.col(RAGGED), columns[0], "is in a row with more cells than the header")
    part.frame = part.frame.drop(RAGGED)
    return part


def _cell(position: int, column: str) -> pl.Expr:
    text = tidy(pl.col(str(position)).str.replace_all("\0", "", literal=True))
    # Spreadsheets and pandas write the number 12 as 12.0 or 12,0.
    return (text if column.endswith("_name") else text.str.replace(r"^(\d+)[.,]00?$", "$1")).alias(column)
