"""Opens a file of any format, or an archive of them, as tables."""

import csv
import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import charset_normalizer
import polars as pl
from python_calamine import CalamineError

from buyagain import clock
from buyagain.errors import InputError
from buyagain_training.ingest.readers.grids import delimited, sheets
from buyagain_training.ingest.readers.records import from_frame, from_json
from buyagain_training.ingest.readers.table import Fit, Table

_WORKBOOKS, _JSON = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}, {".jsonl", ".ndjson", ".json"}
SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq", ".gz", ".zip", *_WORKBOOKS, *_JSON}

_UNREADABLE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, csv.Error, CalamineError, RuntimeError)


def files_in(folder: Path) -> list[Path]:
    """By name, and without the hidden files that macOS and Office leave."""
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix.lower() in SUFFIXES)
    shown = (path for path in found if not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts))
    return sorted(shown, key=by_name)


def by_name(path: Path) -> str:
    """A key that sorts week9 before week10, and orders.csv before a browser's orders (1).csv."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path.absolute())).replace(".", "\0")


def modified_at(path: Path) -> int:
    """When a file was exported, as near as can be told."""
    return min(path.stat().st_mtime_ns // 1000, clock.now())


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
        yield from sheets(path, name, fit)
    elif suffix in (".parquet", ".pq"):
        yield from_frame(name, pl.scan_parquet(path, glob=False))
    else:
        with path.open(encoding=encoding or _encoding(path), newline="") as text:
            yield from_json(name, text, scratch) if suffix in _JSON else delimited(name, text, fit)


def _encoding(path: Path) -> str:
    """Judged on the first stretch that is not plain ASCII."""
    with path.open("rb") as file:
        stretches = iter(lambda: file.read(2**18) + file.readline(2**18), b"")
        sample = next((one for one in stretches if not one.isascii()), b"")
    guess = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    return guess.encoding if guess else "utf_16"
