"""Writes CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable
from typing import BinaryIO

import polars as pl


def write_frames(frames: Iterable[pl.DataFrame], file: BinaryIO, plain_numbers: bool = False) -> None:
    """Writes the frames one after another, under one header. Plain numbers are fit for a letter: 2 and not 2.0."""
    # A spreadsheet would run a cell that starts like a formula. A leading apostrophe keeps it as text.
    escape_formulas = pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")
    round_scores = pl.col(pl.Float64).exclude("^.*(quantity|price|spend_at_stake)$").round_sig_figs(4)
    scientific = False if plain_numbers else None
    for index, frame in enumerate(frames):
        cleaned = frame.with_columns(escape_formulas, round_scores)
        file.write(cleaned.write_csv(include_header=index == 0, float_scientific=scientific).encode())
