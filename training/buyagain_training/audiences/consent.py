"""Reads from a table of contacts who may be written to. In doubt it leaves a contact out, or stops."""

from pathlib import Path

import polars as pl

from buyagain.errors import InputError
from buyagain.vocabulary.lexicon import UNKNOWN, Lexicon, read_data, tokens

_DATA = read_data(Path(__file__).with_name("consent.toml"))
_NAMES = Lexicon(_DATA["names"])
_MEANINGS = {"".join(tokens(word)): key for key, words in _DATA["values"].items() for word in words.split(",")}


def lists_refusals(table_name: str) -> bool:
    """Whether a sheet or an archive's member is named like Mailchimp's `unsubscribed_members_export.csv`."""
    return "refusal" in _NAMES.read("_".join(tokens(table_name)[:3]))


def may_be_mailed(name: str, cells: pl.Series, source: str) -> pl.Series | None:
    """Returns what a column says of each row, or None if it is not about consent. `source` names the file."""
    concepts = _NAMES.read(name)
    if UNKNOWN in concepts:
        return None
    meanings = {cell: _meaning(cell) for cell in cells.drop_nulls().unique(maintain_order=True)}

    def means(*wanted: str | None) -> pl.Series:
        return cells.is_in([cell for cell, meaning in meanings.items() if meaning in wanted]).fill_null(False)

    if "refusal" in concepts or ("not" in concepts and concepts & {"consent", "mail"}):
        # Anything else that it holds is a date or a reason.
        return cells.is_null() | means("no", "subscribed", "")
    if "consent" in concepts and "time" not in concepts:
        if unclear := [cell for cell, meaning in meanings.items() if meaning is None]:
            raise InputError(
                f"{source}: cannot tell whether {unclear[0]!r} in the column {name!r} allows mail. "
                "Write yes or no there, or remove the column."
            )
        return means("yes", "subscribed")
    if "status" in concepts and (is_refused := means("unsubscribed")).any():
        # Beside a status of "subscribed", a blank is no yes.
        return ~is_refused & (cells.is_not_null() | (not means("subscribed").any()))
    return None


def _meaning(cell: str) -> str | None:
    """Returns a key of the file's `values`, "" for a cell without letters or digits, or None."""
    letters = "".join(tokens(cell))
    return _MEANINGS.get(letters) if letters else ""
