"""Opens a file of any format, or an archive of them, as tables."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, cast

import charset_normalizer
import polars as pl

from buyagain import clock
from buyagain.errors import InputError
from buyagain.limits import MAX_ARCHIVE_DEPTH
from buyagain_training.ingest.readers.grids import delimited
from buyagain_training.ingest.readers.json_records import from_json
from buyagain_training.ingest.readers.records import from_frame
from buyagain_training.ingest.readers.streams import Stream, check_compression, check_rows, reading
from buyagain_training.ingest.readers.table import NamedRoles, Table
from buyagain_training.ingest.readers.workbooks import sheets

_WORKBOOKS, _JSON = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}, {".jsonl", ".ndjson", ".json"}
SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq", ".gz", ".zip", *_WORKBOOKS, *_JSON}
_SMALL_ARCHIVE = 2**23  # It is kept in memory, so that a folder of daily archives needs few open files.
_STRETCH = 2**18
_EAST_ASIAN = ["cp932", "gb18030", "big5"]


def files_in(folder: Path) -> list[Path]:
    """By name, and without the hidden files that macOS and Office leave."""
    found = (path for path in folder.rglob("*") if path.is_file() and _may_be_a_table(path.relative_to(folder)))
    return sorted(found, key=by_name)


def _may_be_a_table(path: PurePath) -> bool:
    return path.suffix.lower() in SUFFIXES and not any(part.startswith((".", "~$")) for part in path.parts)


def by_name(path: PurePath) -> str:
    """A key that sorts week9 before week10, and orders.csv before a browser's orders (1).csv."""
    whole = path.absolute() if isinstance(path, Path) else path
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(whole)).replace(".", "\0")


def modified_at(path: Path) -> int:
    """When a file was exported, as near as can be told."""
    return min(path.stat().st_mtime_ns // 1000, clock.now())


@dataclass
class FileReader:
    """Its tables can be read until `archives` is closed."""

    archives: ExitStack
    named_roles: NamedRoles
    encoding: str | None = None
    legacy_encoding: str = "cp1252"  # Of text that is not Unicode, where no `encoding` is given.

    def tables(self, path: Path) -> list[Table]:
        """The file's table, or one for each sheet of a workbook or member of a zip."""
        if not path.exists():
            raise InputError(f"{path} does not exist")
        with reading(path.name):
            tables = list(self._tables(Stream(path.name, lambda: path.open("rb"), path.stat().st_size), path, 0))
        saved_at = modified_at(path)
        return [
            replace(one, batches=partial(_batches, one), saved_at=saved_at, part=one.name.removeprefix(path.name))
            for one in tables
        ]

    def _tables(self, stream: Stream, path: PurePath, depth: int) -> Iterator[Table]:
        """`path` tells the format. It is a `Path` only where the stream is a file on disk."""
        suffix = path.suffix.lower()
        if suffix in (".zip", ".gz") and depth == MAX_ARCHIVE_DEPTH:
            raise InputError(f"{stream.name} is in {depth} archives already, which is the limit")
        if suffix == ".zip":
            yield from self._members(stream, path, depth)
        elif suffix == ".gz":
            unpacked = replace(stream, open_raw=partial(_gunzipped, stream))
            yield from self._tables(unpacked, PurePosixPath(path.stem), depth + 1)
        elif suffix in _WORKBOOKS:
            yield from sheets(stream, suffix, self.named_roles)
        elif suffix in (".parquet", ".pq"):
            source = path if isinstance(path, Path) else stream.read_whole()
            frame = pl.scan_parquet(source, glob=False)
            check_rows(stream.name, frame.select(pl.len()).collect().item(), stream.packed_size)
            table = from_frame(stream.name, frame, self.named_roles)
            yield replace(table, batches=partial(_limited_batches, table, stream.packed_size))
        elif suffix in _JSON:
            yield from_json(stream.name, partial(self._text, stream, False, True), self.named_roles)
        else:
            yield delimited(stream.name, partial(self._text, stream, True), self.named_roles)

    def _members(self, stream: Stream, path: PurePath, depth: int) -> Iterator[Table]:
        stays_on_disk = isinstance(path, Path) and stream.packed_size > _SMALL_ARCHIVE
        source = str(path) if stays_on_disk else io.BytesIO(stream.read_whole())
        archive = self.archives.enter_context(zipfile.ZipFile(source))
        members = {PurePosixPath(one.filename): one for one in archive.infolist() if not one.is_dir()}
        size = 0
        for name in sorted(filter(_may_be_a_table, members), key=by_name):
            member = Stream(f"{stream.name}/{name.name}", partial(archive.open, members[name]), stream.packed_size)
            for table in self._tables(member, name, depth + 1):
                size += members[name].file_size if self.named_roles(table.columns) else 0
                check_compression(stream.name, size, stream.packed_size)
                yield table

    @contextmanager
    def _text(self, stream: Stream, in_rows: bool, whole: bool) -> Iterator[io.TextIOWrapper]:
        """Unless the `whole` text is going to be read, its encoding is judged on its start alone."""
        encoding = self.encoding or self._encoding(stream, whole)
        with stream.open(in_rows) as file:
            yield io.TextIOWrapper(file, encoding, newline="")

    def _encoding(self, stream: Stream, whole: bool) -> str:
        """Judged on the first stretch that is not plain ASCII."""
        with stream.open() as file:
            stretches = iter(lambda: file.read(_STRETCH) + file.readline(_STRETCH), b"")
            sample = next((one for one in stretches if not (whole and one.isascii())), b"")
        candidates = ["utf_8", "utf_16", self.legacy_encoding]
        matches = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=1)
        # Other text is hardly ever valid UTF-8, however odd its characters are. UTF-16 may be, but it has zero bytes.
        as_utf_8 = (one for one in matches if one.encoding == "utf_8" and b"\0" not in sample)
        guess = next(as_utf_8, matches.best())
        # A header in Japanese or Chinese tells its own encoding, since in any other it names no columns.
        return max([guess.encoding if guess else "utf_16", *_EAST_ASIAN], key=partial(self._count_roles, sample))

    def _count_roles(self, sample: bytes, encoding: str) -> int:
        start = sample[:2_000].decode(encoding, "replace").splitlines()[:3]
        return len(self.named_roles(re.split(r'[,;\t|"]', ",".join(start))))


@contextmanager
def _gunzipped(stream: Stream) -> Iterator[IO[bytes]]:
    with stream.open_raw() as packed, gzip.open(packed) as unpacked:
        yield cast(IO[bytes], unpacked)


def _limited_batches(
    table: Table, packed_size: int, wanted: Sequence[int], limit: int | None = None
) -> Iterator[pl.DataFrame]:
    """Parquet stores a repeated value once, so only its rows show how large it is."""
    rows = size = 0
    for batch in table.batches(wanted, limit):
        rows += len(batch)
        size += sum(int(batch[str(position)].str.len_bytes().cast(pl.Int64).sum()) for position in wanted)
        check_rows(table.name, rows, packed_size)
        check_compression(table.name, size, packed_size)
        yield batch


def _batches(table: Table, wanted: Sequence[int], limit: int | None = None) -> Iterator[pl.DataFrame]:
    with reading(table.name):
        yield from table.batches(wanted, limit)
