"""Writes CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable
from typing import BinaryIO

import polars as pl


def write_frames(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Writes the frames one after another, under one header."""
    # A spreadsheet would run a cell that starts like a formula. A leading apostrophe keeps it as text.
    escape_formulas = pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")
    round_scores = pl.col(pl.Float64).exclude("^.*(quantity|price|spend_at_stake)$").round_sig_figs(4)
    for index, frame in enumerate(frames):
        cleaned = frame.with_columns(escape_formulas, round_scores)
        file.write(cleaned.write_csv(include_header=index == 0).encode())
