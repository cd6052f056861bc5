"""CSV for people: it will be opened in a spreadsheet."""

from collections.abc import Iterable
from typing import BinaryIO

import polars as pl


def write_frames(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    # A spreadsheet would run a cell that starts like a formula. The apostrophe keeps it text.
    as_text = pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")
    for number, frame in enumerate(frames):
        rounded = frame.with_columns(as_text, pl.col(pl.Float64).exclude("quantity").round_sig_figs(4))
        file.write(rounded.write_csv(include_header=number == 0).encode())
