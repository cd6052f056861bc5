"""Reads named columns from a CSV file or its zip, and says which row is wrong."""

import csv
import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from buyagain.errors import InputError
from buyagain.limits import MAX_ID_LENGTH

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 20  # rows; above the header there may be a title


@dataclass
class Table:
    """Text, without surrounding spaces, and null where empty. `row` is the row number in the file."""

    name: str
    frame: pl.DataFrame

    def refuse(self, wrong: pl.Expr | pl.Series, column: str, problem: str) -> None:
        """Raises for the first row where `wrong` holds."""
        found = (
            self.frame.select("row", column).filter(wrong) if isinstance(wrong, pl.Series) else self.frame.filter(wrong)
        )
        if len(found):
            value = found[column][0]
            shown = "is empty" if value is None else f"{str(value)[:60]!r} {problem}"
            others = f" ({len(found):,} rows like it)" if len(found) > 1 else ""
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


def read_table(path: Path, columns: list[str]) -> Table:
    try:
        content = _content(path)
        content.decode()  # polars would not say what to do about it
        header_row, separator, names = _find_header(path, content, columns)
        frame = pl.read_csv(content, separator=separator, skip_lines=header_row, infer_schema=False, new_columns=names)
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (zipfile.BadZipFile, zlib.error, csv.Error, RuntimeError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot read {path.name}: {reason}") from error
    frame = (
        frame.lazy()
        .select(_tidy(column) for column in columns)
        .with_row_index("row", offset=header_row + 2)
        .filter(pl.any_horizontal(pl.col(columns).is_not_null()))
    ).collect()
    table = Table(path.name, frame)
    if b"\0" in content:
        for column in columns:
            table.refuse(pl.col(column).str.contains("\0", literal=True), column, "holds a NUL byte")
    return table


def _tidy(column: str) -> pl.Expr:
    text = pl.col(column).str.strip_chars()
    if not column.endswith("_name"):
        # Spreadsheets and pandas write the number 12 as 12.0 or 12,0.
        decimal = text.str.ends_with("0") & text.str.contains(r"^\d+[.,]0{1,2}$")
        text = pl.when(decimal).then(text.str.strip_chars_end("0").str.head(-1)).otherwise(text)
    return pl.when(text != "").then(text).alias(column)


def _content(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        # Kaggle's zips also hold macOS's ._ files.
        members = [name for name in archive.namelist() if re.search(r"(^|/)[^./][^/]*\.csv$", name, re.I)]
        if len(members) != 1:
            raise InputError(f"{path.name} must hold one CSV file, and holds {len(members)}")
        return archive.read(members[0])


def _find_header(path: Path, content: bytes, columns: list[str]) -> tuple[int, str, list[str]]:
    """The first row that names all the columns, its separator, and its names as we spell them."""
    closest: list[str] = []
    for number, line in zip(range(_HEADER_WITHIN), io.BytesIO(content), strict=False):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line.decode("utf-8-sig")], delimiter=separator, skipinitialspace=True), [])
            names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if twice := [column for column in columns if names.count(column) > 1]:
                raise InputError(f"{path.name} has two columns named {twice[0]}")
            if set(columns) <= set(names):
                return (
                    number,
                    separator,
                    [name if name in columns else f"_{i}" for i, name in enumerate(names)],
                )
            closest = max(closest, names, key=lambda some: len(set(some) & set(columns)))
    missing = ", ".join(column for column in columns if column not in closest)
    raise InputError(f"{path.name} has no column {missing}")
