"""The exports that are known as they come. layouts.toml declares them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from buyagain.platforms.events import Platform
from buyagain.vocabulary.lexicon import read_data
from buyagain_training.ingest.parsing.columns import plain
from buyagain_training.ingest.recognition.names import ORDER_ROLES

Sources = dict[str, list[str]]  # By role, the columns that it takes its value from, as layouts.toml writes them.


@dataclass(frozen=True)
class Layout:
    name: str
    marks: list[str]
    sources: Sources
    platform: Platform | None = None  # Where the same orders may also come by webhook.
    day_first: bool | None = None  # It counts where the dates themselves do not tell.
    in_cents: bool = False  # Its sums of money are in hundredths.
    other_decimals: dict[str, list[str]] = field(default_factory=dict)  # The exceptions, by their number of decimals.
    statuses: dict[str, str] = field(default_factory=dict)  # The words that mean something else here than usual.


def _layout(name: str, declared: dict[str, Any]) -> Layout:
    sources = {role: declared.pop(role) for role in ORDER_ROLES.roles if role in declared}
    return Layout(name, sources=sources, **declared)


LAYOUTS = [_layout(*entry) for entry in read_data(Path(__file__).with_suffix(".toml")).items()]


def known_layout(columns: Sequence[str]) -> Layout | None:
    names = set(map(plain, columns))
    return next((layout for layout in LAYOUTS if set(map(plain, layout.marks)) <= names), None)
