"""The roles that have been given so far, and the columns that are left."""

from collections.abc import Callable, Collection
from itertools import chain
from typing import NamedTuple

from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.readers.table import Table
from buyagain_training.ingest.recognition.layouts import Sources
from buyagain_training.ingest.recognition.mapping import Columns
from buyagain_training.ingest.recognition.names import Claim, RoleNames, concepts_of
from buyagain_training.ingest.recognition.sample import Sample

EMAIL = r"^[^@\s]+@[^@\s]+\.[^@\s]+$"
ENOUGH_ORDERS = 5  # A pattern in this many is not there by chance.


class Doubt(NamedTuple):
    """A role that the names and values do not settle."""

    role: str
    reason: str
    candidates: list[str]  # The likeliest first.


class Chooser:
    """Fills in `sources`, which starts with the roles that are settled, and gathers `doubts`."""

    def __init__(
        self,
        table: Table,
        settled: Sources,
        flagged: Collection[str],
        names: RoleNames,
        sample: Sample,
        known: KnownShop,
    ) -> None:
        self.sources, self.doubts = dict(settled), list[Doubt]()
        self.settled, self.sample, self.known = set(settled), sample, known
        self.flagged = flagged  # Of the settled roles, those that the user named. The others were chosen before.
        self.columns, self.roles = Columns(table.columns), names.roles
        self.claims = {name: names.claims(name, table.item_prefix) for name in table.columns if name}

    def column(self, role: str) -> str | None:
        """The role's first column that has values."""
        columns = [self.columns.spelt(source)[0] for source in self.sources.get(role, [])]
        return next(chain(filter(self.sample.distinct, columns), columns), None)

    def free(self) -> list[str]:
        taken = {name for some in self.sources.values() for source in some for name in self.columns.spelt(source)}
        return [name for name in self.claims if name not in taken]

    def named(self, role: str, hints: bool = False) -> list[str]:
        """The free columns whose names claim the role, the surest first."""
        found = [one for one in self.free() if role in self.claims[one] and self.claim(one, role).is_hint == hints]
        return sorted(found, key=lambda one: self.claim(one, role))

    def claim(self, column: str, role: str) -> Claim:
        return self.claims[column][role]

    def unnamed(self, without: Collection[str] = ()) -> list[str]:
        """The free columns that have values, and whose names neither claim a role nor have any of these concepts."""
        free = (one for one in self.free() if all(claim.is_hint for claim in self.claims[one].values()))
        return [one for one in free if not concepts_of(one) & {"other", *without} and self.sample.distinct(one)]

    def neighbours(self, column: str, before: int, after: int) -> list[frozenset[str]]:
        """The concepts of the columns beside it. A "number" after a street is the house's, and a "state" no status."""
        names = self.columns.names
        position = names.index(column)
        beside = names[max(position - before, 0) : position] + names[position + 1 : position + 1 + after]
        return list(map(concepts_of, beside))

    def is_open(self, role: str) -> bool:
        return role not in self.settled and not self.sources.get(role)

    def choose(self, role: str, candidates: list[str]) -> None:
        if candidates and self.is_open(role):
            self.sources[role] = candidates[:1]

    def choose_clearly(self, role: str, candidates: list[str], agree: Callable[[str, str], bool] | None = None) -> None:
        """Two names that claim the role alike leave a doubt, unless their columns `agree` in what matters.

        Where the first column is empty, the next backs it up.
        """
        if not candidates or not self.is_open(role):
            return
        filled = [one for one in candidates if self.sample.distinct(one)]
        rivals = [one for one in filled if self.claim(one, role) == self.claim(filled[0], role)]
        differ = len({tuple(self.sample.distinct(one)) for one in rivals}) > 1
        if differ and not (agree and all(agree(rivals[0], one) for one in rivals[1:])):
            self.doubt(role, f"both {rivals[0]!r} and {rivals[1]!r} could be the {role}", rivals)
        self.sources[role] = list(dict.fromkeys(candidates[:1] + filled[:1]))

    def doubt(self, role: str, reason: str, candidates: list[str]) -> None:
        """The likeliest column stands in for now, so that the later steps can find their doubts too."""
        if role not in self.settled and not any(one.role == role for one in self.doubts):
            self.doubts.append(Doubt(role, reason, candidates))
            self.choose(role, candidates)

    def stored_first(self, candidates: list[str], count_stored: Callable[[list[str]], int]) -> list[str]:
        """An earlier import may have gone by another of the columns, and its ids must meet this one's."""
        if len(candidates) < 2 or count_stored(self.sample.distinct(candidates[0])[:500]):
            return candidates
        for column in candidates[1:]:
            values = self.sample.distinct(column)[:500]
            if count_stored(values) > len(values) / 4:
                return [column]
        return candidates

    @property
    def visit(self) -> list[str]:
        """The columns that say who bought and when."""
        return list(filter(None, map(self.column, ("customer", "date", "time"))))

    @property
    def order(self) -> list[str]:
        """The columns that tell one order from another."""
        order = self.column("order")
        return [order, *self.visit[:2]] if order else self.visit
