"""Every file format as the same thing: named columns of text, a batch of rows at a time."""

import csv
import gc
import gzip
import io
import re
import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, time
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import charset_normalizer
import orjson
import polars as pl
import polars.selectors as cs
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from buyagain.errors import InputError

ROW, RAGGED = "\0row", "\0ragged"  # columns that each batch has too; no header can have these names

_WORKBOOKS, _JSON = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}, {".jsonl", ".ndjson", ".json"}
SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq", ".gz", ".zip", *_WORKBOOKS, *_JSON}

_CELLS = 1_000_000  # in a batch
_LISTS = (  # of orders or of their items
    r"(?i)((line|order|cart)[_ ]?)?"
    r"(items|lines|products|skus|articles|orders|basket|cart|data|results|(product|item)_?ids)"
)
_NOT_FINITE = re.compile(r'(?<=":) ?(NaN|-?Infinity)(?=\s*[,}])')  # as Python writes them in JSON
_HEADER_WITHIN = 30  # rows; above the header there may be a title
_END = "\0end"  # put after the last line; a quote that is never closed swallows it with the rest of the file
_UNREADABLE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, csv.Error, CalamineError, RuntimeError)

Fit = Callable[[list[str]], int]  # how much a row looks like the header that is wanted


@dataclass
class Table:
    name: str
    columns: list[str]
    batches: Callable[[Sequence[int]], Iterator[pl.DataFrame]]  # of those columns, each named by its position
    typed: bool = False  # numbers were stored as numbers, so a dot in one is a decimal point


def files_in(folder: Path) -> list[Path]:
    """By name, with week9 before week10, and without the hidden files that macOS and Office leave."""
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix.lower() in SUFFIXES)
    shown = (path for path in found if not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts))
    return sorted(shown, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


@contextmanager
def open_tables(path: Path, fit: Fit, encoding: str | None = None) -> Iterator[Iterator[Table]]:
    """The file's table, or one for each sheet of a workbook or member of a zip. Read each before the next."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with TemporaryDirectory() as scratch:
        try:
            yield _tables(path, path.name, Path(scratch), fit, encoding)
        except UnicodeError:
            raise InputError(f"{path.name} is not in one encoding that I know. Name it with --encoding.") from None
        except (*_UNREADABLE, pl.exceptions.PolarsError) as error:
            raise InputError(f"cannot read {path.name}: {str(error).partition(chr(10))[0]}") from error


def _tables(path: Path, name: str, scratch: Path, fit: Fit, encoding: str | None) -> Iterator[Table]:
    suffix, unpacked = path.suffix.lower(), scratch / "unpacked"
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            archive.extractall(unpacked)
        for member in files_in(unpacked):
            yield from _tables(member, f"{name}/{member.name}", scratch / "inner", fit, encoding)
        shutil.rmtree(unpacked, ignore_errors=True)
    elif suffix == ".gz":
        unpacked.mkdir(parents=True, exist_ok=True)
        with gzip.open(path) as packed, (unpacked / path.stem).open("wb") as plain:
            shutil.copyfileobj(packed, plain)
        yield from _tables(unpacked / path.stem, name, scratch / "inner", fit, encoding)
    elif suffix in _WORKBOOKS:
        yield from _sheets(path, name, fit)
    elif suffix in (".parquet", ".pq"):
        yield _from_frame(name, pl.scan_parquet(path, glob=False))
    else:
        with path.open(encoding=encoding or _encoding(path), newline="") as text:
            yield _from_json(name, text, scratch) if suffix in _JSON else _delimited(name, text, fit)


def _encoding(path: Path) -> str:
    """Judged on the first stretch that is not plain ASCII."""
    with path.open("rb") as file:
        stretches = iter(lambda: file.read(2**18) + file.readline(2**18), b"")
        sample = next((one for one in stretches if not one.isascii()), b"")
    guess = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    return guess.encoding if guess else "utf_16"


def _delimited(name: str, text: Iterable[str], fit: Fit) -> Table:
    lines = iter(text)
    top = [line.lstrip("\ufeff") for line in islice(lines, _HEADER_WITHIN)]
    read = partial(csv.reader, skipinitialspace=True)
    separator = max(",;\t|", key=lambda one: max(map(_header_rank(fit), read(top, delimiter=one)), default=(0, 0)))
    return _from_rows(name, read(chain(top, lines, ["\n", _END]), delimiter=separator), fit)


def _sheets(path: Path, name: str, fit: Fit) -> Iterator[Table]:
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
        row = list(map(_cell_text, cells))
        for column in merged.get(number, ()):
            if 0 <= column < len(row):
                row[column] = above[column]
        yield (above := row)


def _cell_text(value: object) -> str:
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
        while some := list(islice(body, _CELLS // max(width, 8))):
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
    gc.disable()  # millions of short-lived lists would set off the cycle collector all the time
    try:
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = pool.submit(next, batches, None)
                yield batch
    finally:
        gc.enable()


def _from_json(name: str, text: io.TextIOWrapper, scratch: Path) -> Table:
    """A line for each record, or one document. Copied, since polars takes only strict UTF-8 and names no line."""
    first = text.readline().lstrip("\ufeff")
    document = first.lstrip().startswith("[") or first.strip() == "{"
    scratch.mkdir(parents=True, exist_ok=True)
    with (copy := scratch / "records").open("w", encoding="utf-8") as file:
        for number, line in enumerate([first + text.read()] if document else chain([first], text), 1):
            record = _NOT_FINITE.sub("null", line) if "NaN" in line or "Infinity" in line else line
            record = record.strip() or "{}"
            try:
                orjson.loads(record)
            except orjson.JSONDecodeError as error:
                raise InputError(f"{name}, line {number + error.lineno - 1:,}: not JSON ({error.msg})") from None
            file.write(f"{record}\n")
    if document:
        return _from_frame(name, pl.read_json(copy, infer_schema_length=None).lazy())
    return _from_frame(name, pl.scan_ndjson(copy, infer_schema_length=None))


def _from_frame(name: str, frame: pl.LazyFrame) -> Table:
    frame = _flattened(frame.with_row_index(ROW, 1))
    schema = frame.collect_schema()
    columns = [column for column in schema if column != ROW]

    def batches(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        cells = [pl.col(columns[i]).cast(pl.String).alias(str(i)) for i in wanted]
        yield from frame.select(ROW, *cells, pl.lit(False).alias(RAGGED)).collect_batches(chunk_size=_CELLS // 8)

    # A list that only wraps all the records is no part of their names.
    return Table(name, [re.sub(r"^(orders|data|results)\.", "", one) for one in columns], batches, typed=True)


def _flattened(frame: pl.LazyFrame) -> pl.LazyFrame:
    """An order that holds a list of items becomes a row for each, and `{"a": {"b": 1}}` the column `a.b`."""
    while True:
        while any(isinstance(kind, pl.Struct) for kind in frame.collect_schema().values()):
            frame = frame.unnest(cs.struct(), separator=".")
        lists = [name for name, kind in frame.collect_schema().items() if isinstance(kind, pl.List)]
        if not (chosen := next((name for name in lists if re.fullmatch(_LISTS, name.rpartition(".")[2])), None)):
            return frame.drop(cs.nested() | cs.binary()).with_columns(
                cs.duration().dt.total_nanoseconds().cast(pl.Time)
            )
        frame = frame.drop(set(lists) - {chosen}).explode(chosen)
