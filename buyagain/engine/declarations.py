"""How a feature is declared. Its name, place, title, group and needs all stand in that one declaration."""

from collections.abc import Collection, Iterable
from enum import IntEnum, StrEnum
from typing import Any, Self


class Group(StrEnum):
    """The idea that a feature comes from. `evaluate --compare` leaves out one group at a time."""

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
    CONSUMPTION = "pace"
    LATEST_SALES = "latest sales"
    AMOUNTS = "quantities and prices"
    # The reorder model has none of the rest.
    PROBABILITIES = "the reorder model's probabilities"
    LINKS = "links between products"
    CART = "the cart"


class Need(IntEnum):
    """What it takes to compute a feature."""

    HISTORY = 0  # The customer's own orders, and the catalogue's categories.
    TABLES = 1  # The product tables too, which are learned from all customers.
    # Each of the rest is a step of the feature function that is skipped unless a model reads one of its features.
    MEDIAN_GAP = 2
    COOCCURRENCE = 3
    REPLACEMENT = 4
    EMBEDDINGS = 5


def feature(title: str, group: Group, needs: Need = Need.HISTORY, released: bool = True) -> Any:
    """`title` says what it is to a shop's staff. Give a new feature `released=False`: version 0.1.0 lacks it."""
    return title, group, needs, released


class Features(IntEnum):
    """A member is the feature's column number, which kernels can use. Bundles know a feature by its name."""

    title: str
    group: Group
    needs: Need
    released: bool

    def __new__(cls, title: str, group: Group, needs: Need, released: bool) -> Self:
        member = int.__new__(cls, len(cls.__members__))
        member._value_ = len(cls.__members__)
        member.title, member.group, member.needs, member.released = title, group, needs, released
        return member

    @classmethod
    def names(cls) -> list[str]:
        return list(cls.__members__)


def needs_mask(features: Iterable[Features], names: Collection[str]) -> int:
    """A bit for each `Need` of the features that have one of these names."""
    return sum(1 << need for need in {one.needs for one in features if one.name in names})
