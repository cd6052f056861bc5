"""Baselines. A model is compared with them, and the best is served when the model does not beat it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from buyagain.engine.history import Orders
from buyagain.engine.kernel import Ints
from buyagain.engine.numbering import renumber


class BaselineRanking(NamedTuple):
    ranked: Ints  # The keys of every product in the history, best first.
    size: int

    @property
    def basket(self) -> Ints:
        return self.ranked[: self.size]


def _renumber_newest_first(past: Orders) -> tuple[Ints, Ints]:
    """Renumbers the products from the latest order back to the first. Each order's lines keep their cart order."""
    order_of_line = np.repeat(np.arange(len(past.times)), np.diff(past.starts))
    newest_first = np.argsort(-order_of_line, kind="stable")
    return renumber(past.products[newest_first])


def last_order(past: Orders) -> BaselineRanking:
    """Predicts that the customer repeats their last order."""
    _, keys = _renumber_newest_first(past)
    last_size = int(past.starts[-1] - past.starts[-2])
    return BaselineRanking(keys, last_size)


def personal_top_n(past: Orders) -> BaselineRanking:
    """Predicts the customer's N most bought products, where N is their mean order size. Ties go to the more recent."""
    numbers, keys = _renumber_newest_first(past)
    most_bought_first = np.argsort(-np.bincount(numbers), kind="stable")
    mean_size = len(numbers) / len(past.times)
    return BaselineRanking(keys[most_bought_first], round(mean_size))


ALWAYS_NONE = "always None"
BASELINES: dict[str, Callable[[Orders], BaselineRanking]] = {"last order": last_order, "personal top-N": personal_top_n}
