"""Reads JSON and Parquet, whose records may be nested."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import orjson
import polars as pl
import polars.selectors as cs

from buyagain.errors import InputError
from buyagain_training.ingest.readers.table import CELLS, RAGGED, ROW, Table

_LISTS = (  # of orders or of their items
    r"(?i)((line|order|cart)[_ ]?)?"
    r"(items|lines|products|skus|articles|orders|basket|cart|data|results|(product|item)_?ids)"
)
_NOT_FINITE = re.compile(r'(?<=":) ?(NaN|-?Infinity)(?=\s*[,}])')  # as Python writes them in JSON


def from_json(name: str, text: io.TextIOWrapper, scratch: Path) -> Table:
    """A line for each record, or one document. Copied, since polars takes only strict UTF-8 and names no line."""
    top = [text.readline().lstrip("\ufeff")]
    while top[-1].isspace():
        top.append(text.readline())
    document = top[-1].lstrip().startswith("[") or top[-1].rstrip().endswith(("{", "[", ","))
    scratch.mkdir(parents=True, exist_ok=True)
    with (copy := scratch / "records").open("w", encoding="utf-8") as file:
        for number, line in enumerate(["".join(top) + text.read()] if document else chain(top, text), 1):
            record = _NOT_FINITE.sub("null", line) if "NaN" in line or "Infinity" in line else line
            record = record.rstrip() or "{}"
            try:
                orjson.loads(record)
            except orjson.JSONDecodeError as error:
                raise InputError(f"{name}, line {number + error.lineno - 1:,}: not JSON ({error.msg})") from None
            file.write(f"{record}\n")
    if document:
        return from_frame(name, pl.read_json(copy, infer_schema_length=None).lazy())
    return from_frame(name, pl.scan_ndjson(copy, infer_schema_length=None))


def from_frame(name: str, frame: pl.LazyFrame) -> Table:
    frame = _flattened(frame.with_row_index(ROW, 1))
    schema = frame.collect_schema()
    columns = [column for column in schema if column != ROW]

    def batches(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        cells = [pl.col(columns[i]).cast(pl.String).alias(str(i)) for i in wanted]
        yield from frame.select(ROW, *cells, pl.lit(False).alias(RAGGED)).collect_batches(chunk_size=CELLS // 8)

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
