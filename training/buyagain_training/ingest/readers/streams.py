"""A file's bytes, also from inside an archive. Nothing is unpacked to disk, and limits hold as the bytes are read."""

import csv
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import polars as pl
from python_calamine import CalamineError

from buyagain.errors import InputError
from buyagain.limits import ANY_COMPRESSION_BYTES, MAX_COMPRESSION, MAX_ROW_BYTES, MAX_WHOLE_BYTES

_BUFFER = 2**18
_ANY_ROWS, _MAX_ROWS_A_BYTE = 1_000_000, 10  # Past the first, a file may hold only so many rows for its size.
_UNREADABLE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, csv.Error, CalamineError, RuntimeError, pl.exceptions.PolarsError
)  # fmt: skip


@dataclass
class Stream:
    name: str
    open_raw: Callable[[], AbstractContextManager[IO[bytes]]]
    packed_size: int  # Of the file on disk that holds it.

    @contextmanager
    def open(self, in_rows: bool = False) -> Iterator[IO[bytes]]:
        with self.open_raw() as raw, io.BufferedReader(_Limited(self, raw, in_rows), _BUFFER) as file:
            yield file

    def read_whole(self) -> bytes:
        with self.open() as file:
            content = b"".join(file.read(2**24) for _ in range(MAX_WHOLE_BYTES // 2**24))
            if file.read(1):
                raise too_large(self.name)
        return content


class _Limited(io.RawIOBase):
    def __init__(self, stream: Stream, raw: IO[bytes], in_rows: bool) -> None:
        self._stream, self._raw, self._in_rows = stream, raw, in_rows
        self._size = self._row_size = self._lines = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._raw.read(min(len(buffer), _BUFFER))
        buffer[: len(chunk)] = chunk
        self._size += len(chunk)
        check_compression(self._stream.name, self._size, self._stream.packed_size)
        self._lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
        check_rows(self._stream.name, self._lines, self._stream.packed_size)
        self._row_size = 0 if b"\n" in chunk or b"\r" in chunk else self._row_size + len(chunk)
        if self._in_rows and self._row_size > MAX_ROW_BYTES:
            raise RowTooLongError
        return len(chunk)


class RowTooLongError(csv.Error):
    """The reader of the rows knows which it is, and tells the user."""


def check_compression(name: str, size: int, packed_size: int) -> None:
    if size > max(ANY_COMPRESSION_BYTES, MAX_COMPRESSION * packed_size):
        raise InputError(f"{name} unpacks to over {MAX_COMPRESSION} times its size, which is the limit")


def check_rows(name: str, rows: int, packed_size: int) -> None:
    """Rows that are empty or all alike pack into next to nothing, and take as long to read as any others."""
    if rows > max(_ANY_ROWS, _MAX_ROWS_A_BYTE * packed_size):
        raise InputError(f"{name} unpacks to over {_MAX_ROWS_A_BYTE} rows for each of its bytes, which is the limit")


def too_large(name: str) -> InputError:
    return InputError(
        f"{name} has to be read whole, and is over the limit of {MAX_WHOLE_BYTES >> 30} GiB for that. "
        "Export it as CSV or JSON Lines, or in parts."
    )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns the libraries' failures into ours."""
    try:
        yield
    except UnicodeError:
        raise InputError(f"{name} is not in one encoding that I know. Name it with --encoding.") from None
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {name}: {cause}") from error
