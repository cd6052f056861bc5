"""Reads CSV files and worksheets, where the header has to be found."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, time
from functools import partial
from itertools import chain, islice
from pathlib import Path

import polars as pl
from python_calamine import CalamineSheet, CalamineWorkbook

from buyagain.errors import InputError
from buyagain_training.ingest.readers.table import CELLS, RAGGED, ROW, Fit, Table
from buyagain_training.runtime.collector import collector_paused

_HEADER_WITHIN = 30  # rows; above the header there may be a title
_END = "\0end"  # put after the last line; a quote that is never closed swallows it with the rest of the file


def delimited(name: str, text: Iterable[str], fit: Fit) -> Table:
    lines = iter(text)
    top = [line.lstrip("\ufeff") for line in islice(lines, _HEADER_WITHIN)]
    read = partial(csv.reader, skipinitialspace=True)
    separator = max(",;\t|", key=lambda one: max(map(_header_rank(fit), read(top, delimiter=one)), default=(0, 0)))
    return _from_rows(name, read(chain(top, lines, ["\n", _END]), delimiter=separator), fit)


def sheets(path: Path, name: str, fit: Fit) -> Iterator[Table]:
    merges = path.suffix.lower() not in (".xlsb", ".ods")  # calamine cannot read theirs
    with CalamineWorkbook.from_path(path) as book:
        for title in book.sheet_names:
            if (sheet := book.get_sheet_by_name(title, load_merged_cells=merges)).height:
                rows = _sheet_rows(sheet)
                table = _from_rows(name if len(book.sheet_names) == 1 else f"{name}/{title}", rows, fit)
                table.typed = True
                yield table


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
        return str(int(value)) if abs(value) < 1e15 else f"{value:E}"  # Excel has lost its last digits
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _header_rank(fit: Fit) -> Callable[[list[str]], tuple[int, int]]:
    return lambda row: (fit(row), sum(map(bool, row)))


def _from_rows(name: str, rows: Iterator[list[str]], fit: Fit) -> Table:
    top = list(islice(rows, _HEADER_WITHIN)) or [[]]
    ranks = [fit(row) for row in top] if any(map(fit, top)) else [sum(map(bool, row)) for row in top]
    position = ranks.index(max(ranks)) if top[:2] != [[], [_END]] else 0
    header, body = top[position], chain(top[position + 1 :], rows)
    width = len(header)

    def batches(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        first = position + 2
        while some := list(islice(body, CELLS // max(width, 8))):
            if some[-1] and some[-1][-1].endswith(_END):
                if some[-1] != [_END]:
                    raise InputError(f"{name}, row {first + len(some) - 1:,}: a quote opens here and is never closed")
                some[-1] = []
            ragged = pl.repeat(False, len(some), eager=True)
            if set(map(len, some)) != {width}:
                ragged = pl.Series([any(map(str.strip, row[width:])) for row in some])
                some = [row + [""] * (width - len(row)) for row in some]
            cells = pl.DataFrame([pl.Series(str(i), [row[i] for row in some], pl.String) for i in wanted])
            # The header again is where two files were joined.
            again = pl.all_horizontal(pl.col(str(i)).str.strip_chars_start("\ufeff") == header[i] for i in wanted)
            yield cells.with_columns(ragged.alias(RAGGED)).with_row_index(ROW, first).filter(~again)
            first += len(some)

    return Table(name, [cell.strip() for cell in header], lambda wanted: _ahead(batches(wanted)))


def _ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parses the next batch while polars, which needs no GIL, works on this one."""
    with collector_paused(), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
