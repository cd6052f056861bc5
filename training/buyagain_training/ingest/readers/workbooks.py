"""Reads the sheets of Excel and ODS files."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, time
from functools import reduce
from itertools import chain, islice
from typing import IO

import polars as pl
from python_calamine import CalamineSheet, CalamineWorkbook

from buyagain.errors import InputError
from buyagain.limits import MAX_SHEET_CELLS
from buyagain_training.ingest.readers.grids import HEADER_WITHIN, find_header, in_batches
from buyagain_training.ingest.readers.streams import Stream, check_compression
from buyagain_training.ingest.readers.table import RAGGED, ROW, NamedRoles, Table, check_width

_CELL_ADDRESS = re.compile(rb"""r=["']([A-Z]{1,3})(\d{1,7})["']""")
_FILLED_CELL = re.compile(_CELL_ADDRESS.pattern + rb"[^<>/]{0,100}>")  # One that has only a format ends with "/>".
_FAR_COLUMN = re.compile(rb"""r=["']([A-Z]{2,3})\d""")
_ANY_CELLS, _MAX_CELLS_A_BYTE = 2_000_000, 20  # Past the first, a sheet may span only so many for its file's size.


def sheets(stream: Stream, suffix: str, named_roles: NamedRoles) -> Iterator[Table]:
    content = io.BytesIO(stream.read_whole())
    if zipfile.is_zipfile(content):
        _check_size(stream, content)
    content.seek(0)
    merges = suffix not in (".xlsb", ".ods")  # Calamine cannot read their merged cells.
    with CalamineWorkbook.from_filelike(content) as book:
        for title in book.sheet_names:
            if (sheet := book.get_sheet_by_name(title, load_merged_cells=merges)).height:
                _check_span(stream, sheet.total_height + 1, sheet.width)
                name = stream.name if len(book.sheet_names) == 1 else f"{stream.name}/{title}"
                yield _as_table(name, _sheet_rows(sheet), named_roles)


def _check_size(stream: Stream, content: IO[bytes]) -> None:
    """Calamine takes memory for every cell up to the last, so a single far cell could use up all there is."""
    with zipfile.ZipFile(content) as archive:
        check_compression(stream.name, sum(one.file_size for one in archive.infolist()), stream.packed_size)
        for member in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(member) as xml:
                rows, columns = _rough_span(xml)
                if rows * columns > _most_cells(stream):
                    xml.seek(0)
                    _check_span(stream, *_filled_span(xml))


def _rough_span(xml: IO[bytes]) -> tuple[int, int]:
    """It is quick, and may be too large."""
    rows, letters = 0, {b"Z"}
    while chunk := xml.read(2**22):
        letters.update(_FAR_COLUMN.findall(chunk))
        last_cell = _CELL_ADDRESS.search(chunk, max(chunk.rfind(b"<c ", 0, -20), 0))
        rows = max(rows, int(last_cell[2]) if last_cell else 0)
    return rows, max(map(_column_number, letters))


def _filled_span(xml: IO[bytes]) -> tuple[int, int]:
    rows, letters = 0, {b"A"}
    while chunk := xml.read(2**22):
        cells = _FILLED_CELL.findall(chunk)
        letters.update(column for column, _ in cells)
        rows = max([rows, *(int(row) for _, row in cells)])
    return rows, max(map(_column_number, letters))


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - 64, letters, 0)


def _most_cells(stream: Stream) -> int:
    return min(max(_ANY_CELLS, _MAX_CELLS_A_BYTE * stream.packed_size), MAX_SHEET_CELLS)


def _check_span(stream: Stream, rows: int, columns: int) -> None:
    if rows * columns > _most_cells(stream):
        raise InputError(
            f"{stream.name} has a sheet that spans {rows:,} rows and {columns:,} columns; the limit for a file of its "
            f"size is {_most_cells(stream):,} cells. Delete any stray cell far from the orders, or save them as CSV."
        )


def _as_table(name: str, rows: Iterator[list[str]], named_roles: NamedRoles) -> Table:
    """The text is kept, since it takes less memory than the sheet and a second reading takes long."""
    top = list(islice(rows, HEADER_WITHIN))
    header = find_header(top, named_roles)
    check_width(name, len(header.cells))
    frames = list(in_batches(name, chain(top, rows), header, range(len(header.cells))))

    def batches(wanted: Sequence[int], limit: int | None = None) -> Iterator[pl.DataFrame]:
        some = frames if limit is None else [frame.head(limit) for frame in frames[:1]]
        return (frame.select(ROW, RAGGED, *map(str, wanted)) for frame in some)

    return Table(name, [cell.strip() for cell in header.cells], batches, typed=True)


def _sheet_rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    """A cell that is merged down several rows, such as an order's customer, counts in each of them."""
    margin, merged = (sheet.start or (0, 0))[1], defaultdict(list)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
        for number in range(top + 1, min(bottom, sheet.total_height) + 1):
            merged[number].append(column - margin)
    above: list[str] = []
    for number, cells in enumerate(sheet.iter_rows()):
        row = list(map(cell_text, cells))
        for column in merged.get(number, ()):
            if 0 <= column < len(row):
                row[column] = above[column]
        yield (above := row)


def cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < 1e15 else f"{value:E}"  # Excel has lost its last digits.
    return value.isoformat() if isinstance(value, date | time) else str(value)
