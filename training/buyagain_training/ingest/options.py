"""What a user can tell an import about their files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from buyagain.errors import InputError
from buyagain_training.ingest.parsing.zones import zone_named
from buyagain_training.ingest.profiles import USUAL, USUAL_IN_CATALOGUE
from buyagain_training.ingest.readers.table import Table

Input = Path | Table  # The library gives a data frame as a table.


@dataclass
class Options:
    columns: dict[str, str] = field(default_factory=dict)  # The names of columns, by role.
    catalogue: Input | None = None
    catalogue_columns: dict[str, str] = field(default_factory=dict)
    day_first: bool | None = None
    year_first: bool = False
    decimal: str | None = None
    timezone: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal takes . or ,")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding: there is no encoding {self.encoding!r}") from None
        self.columns = _by_role("--column", self.columns, list(USUAL))
        self.catalogue_columns = _by_role("--catalogue-column", self.catalogue_columns, list(USUAL_IN_CATALOGUE))
        self.timezone = self.timezone and zone_named(str(self.timezone))


def _by_role(option: str, given: Mapping[str, str | None], roles: list[str]) -> dict[str, str]:
    """An empty name, or None, turns a role off."""
    chosen = {str(role).strip().lower(): "" if name is None else str(name).strip() for role, name in given.items()}
    if not chosen.keys() <= set(roles):
        raise InputError(f"{option} takes ROLE=NAME, where ROLE is one of: {', '.join(roles)}")
    return chosen
