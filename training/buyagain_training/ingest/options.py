"""What a user can tell an import about their files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from buyagain.errors import InputError
from buyagain.vocabulary.statuses import Meaning
from buyagain_training.ingest.parsing.zones import zone_named
from buyagain_training.ingest.readers.table import Table
from buyagain_training.ingest.recognition.names import CATALOGUE_ROLES, ORDER_ROLES

Input = Path | Table  # The library gives a data frame as a table.
NO_SEPARATOR = "none"
MEANINGS = [one.value for one in Meaning if one is not Meaning.PENDING]


@dataclass
class Formats:
    """How a file writes its values. None means that it has not been said."""

    day_first: bool | None = None
    year_first: bool | None = None
    first_day: str | None = None  # The date of day 1, where days are numbered.
    decimal: str | None = None
    list_separator: str | None = None
    anonymous: list[str] | None = None  # The customer ids that stand for nobody, beside the usual words.
    statuses: dict[str, str] = field(default_factory=dict)  # Meanings, by word.


@dataclass
class Options(Formats):
    columns: dict[str, str] = field(default_factory=dict)  # The names of columns, by role.
    catalogue: Input | None = None
    catalogue_columns: dict[str, str] = field(default_factory=dict)
    timezone: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal takes . or ,")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding: there is no encoding {self.encoding!r}") from None
        try:
            self.first_day = self.first_day and date.fromisoformat(str(self.first_day)).isoformat()
        except ValueError:
            raise InputError("--first-day takes a date such as 2025-01-31") from None
        if self.list_separator == "":
            raise InputError(f"--list-separator takes what stands between two products, or {NO_SEPARATOR}")
        self.statuses = {str(word).strip(): str(meaning).strip().lower() for word, meaning in self.statuses.items()}
        if not set(self.statuses.values()) <= set(MEANINGS):
            raise InputError(f"--status takes WORD=MEANING, where MEANING is one of: {', '.join(MEANINGS)}")
        if self.anonymous is not None:
            given = [self.anonymous] if isinstance(self.anonymous, str | int) else self.anonymous
            self.anonymous = [text for one in given if (text := str(one).strip())]
        self.year_first = self.year_first or None
        self.columns = _by_role("--column", self.columns, ORDER_ROLES.roles)
        self.catalogue_columns = _by_role("--catalogue-column", self.catalogue_columns, CATALOGUE_ROLES.roles)
        self.timezone = self.timezone and zone_named(str(self.timezone))


def _by_role(option: str, given: Mapping[str, str | None], roles: list[str]) -> dict[str, str]:
    """An empty name, or None, turns a role off."""
    chosen = {str(role).strip().lower(): "" if name is None else str(name).strip() for role, name in given.items()}
    if not chosen.keys() <= set(roles):
        raise InputError(f"{option} takes ROLE=NAME, where ROLE is one of: {', '.join(roles)}")
    return chosen
