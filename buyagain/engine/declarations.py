"""How a feature is declared. One line gives its name, column number, title, group and the data that it needs."""

from collections.abc import Collection, Iterable
from enum import IntEnum, StrEnum
from typing import Any, Self


class Group(StrEnum):
    """A family of related features. The ablations of `evaluate --compare` leave out one group at a time."""

    CUSTOMER = "the customer's orders"
    RATES = "purchase rates"
    TIMING = "purchase timing"
    PRODUCT = "product statistics"
    LAST_FIVE = "last five orders"
    STREAKS = "streaks"
    GAPS = "longest and median gap"
    CART_POSITION = "cart position"
    CLOCK = "weekday and hour"
    COOCCURRENCE = "co-occurrence"
    REPLACEMENT = "replacement"
    NONE_HISTORY = "None-order history"
    CATEGORY = "aisle and department"
    EMBEDDINGS = "embeddings"
    NAMES = "product names"
    PRODUCT_TIMING = "product timing"
    CONSUMPTION = "consumption"
    LATEST_SALES = "latest sales"
    AMOUNTS = "quantities and prices"
    # The reorder model has no features in the remaining groups.
    PROBABILITIES = "the reorder model's probabilities"
    LINKS = "links between products"
    CART = "the cart"


class Need(IntEnum):
    """What it takes to compute a feature."""

    HISTORY = 0  # It needs only the customer's own orders and the catalogue's categories.
    TABLES = 1  # It also needs the product tables, which are learned from all customers.
    # Each of these is an optional step of `candidate_features`, which is skipped unless a model uses its features.
    MEDIAN_GAP = 2
    COOCCURRENCE = 3
    REPLACEMENT = 4
    EMBEDDINGS = 5


def feature(title: str, group: Group, needs: Need = Need.HISTORY, released: bool = True) -> Any:
    """Declares a member of a `Features` enum. Its `title` is shown to a shop's staff, so it should avoid jargon.

    Give a new feature `released=False`. Bundles from version 0.1.0 do not list their tables' columns, so they are
    assumed to hold exactly the released ones.
    """
    return title, group, needs, released


class Features(IntEnum):
    """A member's value is its column number, so kernels can index with it. Bundles refer to a feature by name."""

    title: str
    group: Group
    needs: Need
    released: bool

    def __new__(cls, title: str, group: Group, needs: Need, released: bool) -> Self:
        column = len(cls.__members__)
        member = int.__new__(cls, column)
        member._value_ = column
        member.title = title
        member.group = group
        member.needs = needs
        member.released = released
        return member

    @classmethod
    def names(cls) -> list[str]:
        return list(cls.__members__)


def needs_mask(features: Iterable[Features], names: Collection[str]) -> int:
    """Returns a bit mask in which bit `need` is set for each `Need` of the named features."""
    needs = {member.needs for member in features if member.name in names}
    return sum(1 << need for need in needs)
