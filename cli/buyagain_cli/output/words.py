"""Wording that several commands share."""

import textwrap

_LINE_WIDTH = 100


def counted(count: int, noun: str) -> str:
    """Returns a phrase such as "1 order" or "1,200 orders"."""
    plural = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural}"


def one_of(names: list[str]) -> str:
    """Returns a phrase such as "dates, quantities or prices"."""
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def percent(share: float) -> str:
    """For a share that someone chose, such as 0.125, which must not be rounded."""
    return f"{100 * share:g}%"


def print_paragraph(text: str) -> None:
    print(textwrap.fill(text, _LINE_WIDTH, break_on_hyphens=False), end="\n\n", flush=True)
