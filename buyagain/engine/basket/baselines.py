"""Simple rules. A model is measured against them, and one is served where the model cannot beat it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from buyagain.engine.history import Orders
from buyagain.engine.kernel import Ints
from buyagain.engine.numbering import renumber


class BaselineRanking(NamedTuple):
    ranked: Ints  # every product in the history
    size: int

    @property
    def basket(self) -> Ints:
        return self.ranked[: self.size]


def _newest_first(past: Orders) -> tuple[Ints, Ints]:
    """`renumber`, from the last order back, each order in cart order."""
    ages = -np.repeat(np.arange(len(past.times)), np.diff(past.starts))
    return renumber(past.products[np.argsort(ages, kind="stable")])


def last_order(past: Orders) -> BaselineRanking:
    return BaselineRanking(_newest_first(past)[1], int(past.starts[-1] - past.starts[-2]))


def personal_top_n(past: Orders) -> BaselineRanking:
    """N is the mean size of an order. Of products bought equally often, the more recent goes first."""
    numbers, keys = _newest_first(past)
    return BaselineRanking(
        keys[np.argsort(-np.bincount(numbers), kind="stable")], round(len(numbers) / len(past.times))
    )


ALWAYS_NONE = "always None"
BASELINES: dict[str, Callable[[Orders], BaselineRanking]] = {"last order": last_order, "personal top-N": personal_top_n}
