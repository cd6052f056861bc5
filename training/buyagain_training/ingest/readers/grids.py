"""Reads rows of cells, as CSV files and worksheets have them, where the header has to be found."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from io import TextIOWrapper
from itertools import chain, islice
from typing import NamedTuple

import polars as pl

from buyagain.errors import InputError
from buyagain.limits import MAX_COLUMNS, MAX_ROW_BYTES
from buyagain_training.ingest.readers.streams import RowTooLongError
from buyagain_training.ingest.readers.table import CELLS, RAGGED, ROW, NamedRoles, Table, check_width
from buyagain_training.runtime.collector import collector_paused

HEADER_WITHIN = 30  # Rows. Above the header there may be a title.
_SEPARATORS = ",;\t|"
_END = "\0end"  # This is put after the last line. A quote that is never closed swallows it with the rest of the file.

# Takes whether all of the text is going to be read.
OpenText = Callable[[bool], AbstractContextManager[TextIOWrapper]]


class Header(NamedTuple):
    position: int
    cells: list[str]


class _Dialect(NamedTuple):
    separator: str
    quoted_rows: bool  # A spreadsheet took some rows for one cell each, and saved them in quotes.

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        read = partial(csv.reader, delimiter=self.separator, skipinitialspace=True)
        if not self.quoted_rows:
            return read(lines)
        return (next(read(row[:1])) if row and not any(row[1:]) else row for row in read(lines))


def delimited(name: str, open_text: OpenText, named_roles: NamedRoles) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    top: list[str] = []
    with open_text(False) as text:
        try:
            top.extend(line.lstrip("\ufeff") for line in islice(text, HEADER_WITHIN))
        except RowTooLongError:
            raise _too_long(name, len(top) + 1) from None

    def rank(dialect: _Dialect) -> tuple[int, bool, int]:
        try:
            cells = find_header(list(dialect.rows(top)), named_roles).cells
        except csv.Error:
            return 0, False, 0
        return len(named_roles(cells[:MAX_COLUMNS])), not dialect.quoted_rows, sum(map(bool, cells))

    dialect = max((_Dialect(one, quoted) for quoted in (False, True) for one in _SEPARATORS), key=rank)
    header = find_header(list(dialect.rows(top)), named_roles)
    check_width(name, len(header.cells))

    def batches(wanted: Sequence[int], limit: int | None = None) -> Iterator[pl.DataFrame]:
        with open_text(limit is None) as text:
            if limit is not None:
                text.reconfigure(errors="replace")  # The encoding was judged on the start alone.
            rows = dialect.rows(chain([text.readline().lstrip("\ufeff")], text, ["\n", _END]))
            yield from _ahead(in_batches(name, islice(rows, limit and header.position + 1 + limit), header, wanted))

    return Table(name, [cell.strip() for cell in header.cells], batches)


def find_header(top: list[list[str]], named_roles: NamedRoles) -> Header:
    """The row that names the most roles or, if no row names two, the fullest. Of equals it is the first."""
    ranks = [len(named_roles(row[:MAX_COLUMNS])) for row in top]
    if max(ranks, default=0) < 2:
        ranks = [sum(map(bool, row)) for row in top]
    position = ranks.index(max(ranks)) if top else 0
    return Header(position, top[position] if top else [])


def in_batches(name: str, rows: Iterator[list[str]], header: Header, wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
    """`rows` start at the top of the file."""
    width, first = len(header.cells), header.position + 2
    body = islice(rows, header.position + 1, None)
    # Where two files were joined, the header comes again.
    is_header = pl.all_horizontal(pl.col(str(i)).str.strip_chars_start("\ufeff") == header.cells[i] for i in wanted)
    while some := _next_rows(name, body, first, CELLS // max(width, 8)):
        if set(map(len, some)) == {width}:
            ragged = pl.repeat(False, len(some), eager=True)
            cells = [[row[i] for row in some] for i in wanted]
        else:
            ragged = pl.Series([len(row) > width and any(map(str.strip, row[width:])) for row in some])
            cells = [[row[i] if i < len(row) else "" for row in some] for i in wanted]
        batch = pl.DataFrame([pl.Series(str(i), column, pl.String) for i, column in zip(wanted, cells, strict=True)])
        yield batch.with_columns(ragged.alias(RAGGED)).with_row_index(ROW, first).filter(~is_header)
        first += len(some)


def _next_rows(name: str, rows: Iterator[list[str]], first: int, count: int) -> list[list[str]]:
    some: list[list[str]] = []
    try:
        some.extend(islice(rows, count))
    except csv.Error as error:
        raise _too_long(name, first + len(some)) from error
    if some and some[-1] and some[-1][-1].endswith(_END):
        if some[-1] != [_END]:
            raise InputError(f"{name}, row {first + len(some) - 1:,}: a quote opens here and is never closed")
        some[-1] = []
    return some


def _too_long(name: str, row: int) -> InputError:
    problem = f"it is over the limit of {MAX_ROW_BYTES >> 20} MiB, or a quote opens here and is never closed"
    return InputError(f"{name}, row {row:,}: {problem}")


def _ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parses the next batch while polars, which needs no GIL, works on this one."""
    with collector_paused(), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
