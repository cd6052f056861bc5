"""Takes pandas and polars frames in, and gives the same kind back. pandas is imported only for those who use it."""

import os
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
import polars as pl

from buyagain.errors import InputError
from buyagain.ids import bytes_as_text, number_as_text
from buyagain_training.ingest.options import Input
from buyagain_training.ingest.readers.records import from_frame
from buyagain_training.ingest.readers.table import RAGGED, ROW, Table, check_width, type_that_rounds
from buyagain_training.ingest.readers.workbooks import cell_text
from buyagain_training.ingest.recognition.names import ORDER_ROLES

Frame = Any  # A pandas or polars DataFrame.
FrameKind = Literal["pandas", "polars"]


def kind_of(data: object) -> FrameKind:
    """Says which kind of frame to give back. For a path it is polars, since that is always installed."""
    pandas = sys.modules.get("pandas")
    return "pandas" if pandas and isinstance(data, pandas.DataFrame) else "polars"


def as_input(data: object, name: str) -> Input:
    """`name` is what messages call a frame."""
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return from_frame(name, _readable(data.lazy()), ORDER_ROLES.named_roles)
    if kind_of(data) == "pandas":
        return _from_pandas(name, data)
    raise InputError(f"{name} must be a pandas or polars DataFrame, or a path, and not a {type(data).__name__}")


def as_kind(frame: pl.DataFrame, kind: FrameKind) -> Frame:
    if kind == "polars":
        return frame
    import pandas as pd

    # This converts a column at a time, since polars' own conversion needs pyarrow.
    columns = {column.name: pd.Series(column.to_numpy(writable=True)) for column in frame}
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            columns[name] = columns[name].dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return pd.DataFrame(columns)


def _readable(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Converts the types that a database's ids come in, so that they read as the same ids would in a file."""
    return frame.with_columns(
        pl.col(pl.Binary).map_elements(bytes_as_text, pl.String),
        pl.col(pl.Decimal).cast(pl.String).str.replace(r"\.0+$", ""),
    )


def _with_index_as_columns(frame: Frame) -> Frame:
    """An index with a name counts as a column."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _from_pandas(name: str, frame: Frame) -> Table:
    """Only the columns that have a role are converted."""
    frame = _with_index_as_columns(frame)
    check_width(name, len(frame.columns))

    def batches(wanted: Sequence[int], limit: int | None = None) -> Iterator[pl.DataFrame]:
        cells = pl.DataFrame([_as_text(frame.iloc[:limit, position]).alias(str(position)) for position in wanted])
        yield cells.with_columns(pl.lit(False).alias(RAGGED)).with_row_index(ROW, 1)

    def rounded_type(position: int) -> str | None:
        if position >= len(frame.columns) or frame.dtypes.iloc[position].kind not in "fO":
            return None
        return type_that_rounds(np.asarray(frame.iloc[:, position].dropna().drop_duplicates()))

    return Table(name, list(map(str, frame.columns)), batches, typed=True, rounded_type=rounded_type)


def _as_text(column: Frame) -> pl.Series:
    """A column may mix types, as 12347.0 beside "C12" does. Each distinct value is converted once."""
    try:
        codes, values = column.factorize()
    except TypeError:
        # Lists and dicts cannot be hashed. As JSON they are read like any cell that packs an order's items.
        codes, values = column.map(_as_json, na_action="ignore").factorize()
    # A missing value has the code -1, which is sent to the None at the end.
    texts = pl.Series([*map(_cell_text, values.tolist()), None], dtype=pl.String)
    return texts.gather(np.where(codes < 0, len(values), codes))


def _cell_text(value: object) -> str:
    if isinstance(value, bytes):
        return bytes_as_text(value)
    return cell_text(number_as_text(value) if isinstance(value, Decimal) else value)


def _as_json(value: object) -> str:
    if isinstance(value, np.ndarray | set | tuple):
        value = value.tolist() if isinstance(value, np.ndarray) else list(value)
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(value, str, options).decode() if isinstance(value, list | dict) else cell_text(value)
