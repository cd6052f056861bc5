"""What an import has settled about a layout, by a flag or from the values. The next such file starts from it."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.options import Formats
from buyagain_training.ingest.parsing.columns import plain
from buyagain_training.ingest.recognition.layouts import Sources

_MIN_SHARE_ALIKE = 0.8  # Of two headers' names. An export may gain or lose a few columns and be the same layout.


@dataclass
class Answers(Formats):
    header: list[str] = field(default_factory=list)  # As `header_of` gives it.
    columns: dict[str, str] = field(default_factory=dict)  # As the flags named them.
    sources: Sources = field(default_factory=dict)  # The columns that were chosen for the ids, which must not change.
    encoding: str | None = None
    shared_ids: list[str] = field(default_factory=list)  # The product ids that stand for several products.
    has_variants: bool = False  # Variants were told apart, so a name without one is a product of its own.
    zero_is_customer: bool | None = None
    # Webhooks read these two, to know customers as the export does. A catalogue has neither.
    platform: str | None = None
    has_customer_ids: bool | None = None

    @property
    def key(self) -> str:
        return hashlib.sha256("\0".join(self.header).encode()).hexdigest()

    def as_flags(self, option: str, given: Mapping[str, str]) -> list[str]:
        """Those about columns and words, apart from the roles that are `given` again."""
        flags = [(option, f"{role}={name}") for role, name in self.columns.items() if role not in given]
        flags += [("--status", f"{word}={meaning}") for word, meaning in self.statuses.items()]
        flags += [("--anonymous", one) for one in self.anonymous or ()]
        return [part for flag in flags for part in flag]

    def as_stored(self) -> dict[str, Any]:
        return asdict(self)


def header_of(columns: Sequence[str]) -> list[str]:
    """The names without their order, spelling or numbers, since line_item_9 is there only in some weeks."""
    return sorted({re.sub(r"\d+", "", plain(name))[:100] for name in columns} - {""})


def recall(known: KnownShop, columns: Sequence[str]) -> Answers:
    """The latest answers for this header, or else for one that is nearly the same. They are empty if there are none."""
    header = header_of(columns)

    def share_alike(stored: dict[str, Any]) -> float:
        return len({*header} & {*stored["header"]}) / max(len({*header, *stored["header"]}), 1)

    stored = max(known.layouts, key=share_alike, default=None)
    if stored is None or share_alike(stored) < _MIN_SHARE_ALIKE:
        return Answers(header=header)
    answers = Answers(**{one.name: stored[one.name] for one in fields(Answers) if one.name in stored})
    if answers.header != header:
        # A role that had no right column may have one now.
        answers.columns = {role: name for role, name in answers.columns.items() if name}
        answers.header = header
    return answers


def together(answers: Sequence[Answers]) -> Answers:
    """What holds for an import of several layouts: whatever none of them contradicts."""
    joined = Answers()
    for name in ("day_first", "year_first", "first_day", "decimal", "list_separator", "zero_is_customer"):
        values = {getattr(one, name) for one in answers} - {None}
        setattr(joined, name, values.pop() if len(values) == 1 else None)
    for one in answers:
        joined.statuses |= one.statuses
        joined.shared_ids += one.shared_ids
        joined.has_variants |= one.has_variants
        if one.anonymous is not None:
            joined.anonymous = [*(joined.anonymous or []), *one.anonymous]
    return joined
