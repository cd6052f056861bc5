"""What a column's name says about its role. columns.toml has the words and the patterns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from buyagain.vocabulary.lexicon import UNKNOWN, Lexicon, read_data

_DATA = read_data(Path(__file__).with_name("columns.toml"))
_WORDS = Lexicon(_DATA["words"])
_MAX_NAME = 200  # Any cell near the top of a file is tried as a name, and the next pattern is slow on a long one.
# A name that is not understood is tried again without a remark, as in "Qty (kg)", or a table's prefix, as in "l_qty".
_EXTRAS = re.compile(r"\s*[(\[（][^)\]）]*[)\]）]\s*$|^[A-Za-z]{1,2}_|__c$")  # noqa: RUF001


class Claim(NamedTuple):
    """That a name may stand for a role. Claims sort with the surest first."""

    rank: int
    is_hint: bool  # It counts only where the values bear it out.


@lru_cache(maxsize=10_000)
def concepts_of(name: str) -> frozenset[str]:
    concepts = _WORDS.read(name)
    if UNKNOWN in concepts and len(name) <= _MAX_NAME and (shorter := _EXTRAS.sub("", name, count=1)) != name:
        return found if UNKNOWN not in (found := concepts_of(shorter)) else concepts
    return concepts


class RoleNames:
    def __init__(self, patterns: Mapping[str, list[str]]) -> None:
        self.roles = list(patterns)
        self._claims: dict[frozenset[str], dict[str, Claim]] = defaultdict(dict)
        for role, tiers in patterns.items():
            for rank, tier in enumerate(tiers):
                for concepts in _concept_sets(tier.removeprefix("~")):
                    self._claims[concepts].setdefault(role, Claim(rank, tier.startswith("~")))

    def claims(self, name: str, item_prefix: str = "") -> dict[str, Claim]:
        """By role. Whatever an order's list of items is called, its fields are those of a line."""
        found = self._claims.get(concepts_of(name), {})
        if not found and item_prefix and name.startswith(item_prefix):
            return self._claims.get(concepts_of(name.removeprefix(item_prefix)) | {"line"}, {})
        return found

    def named_roles(self, names: Sequence[str]) -> set[str]:
        """Each name counts for its surest role alone."""
        claims = filter(None, map(self.claims, names))
        return {min(found, key=lambda role: (found[role].is_hint, role != "product")) for found in claims}


def _concept_sets(tier: str) -> Iterator[frozenset[str]]:
    for pattern in tier.split(","):
        choices = [[*term.removesuffix("?").split("|"), *[""] * term.endswith("?")] for term in pattern.split()]
        for concepts in product(*choices):
            yield frozenset(concepts) - {""}


ORDER_ROLES, CATALOGUE_ROLES = RoleNames(_DATA["orders"]), RoleNames(_DATA["catalogue"])
