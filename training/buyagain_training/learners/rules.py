"""Rules as scorers. A rule only ranks, so a score is minus the log of the place, over the mean size of an order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.columns import Feature
from buyagain.engine.history import DAY, Orders, unpack
from buyagain.engine.kernel import Doubles
from buyagain.engine.numbering import renumber
from buyagain.engine.rules import Picks
from buyagain_training.sheets import Moment, Sheet

WEEK, YEAR = 7.0, 365.25  # days
_DECAY = 0.85  # for each older order

Merits = Callable[[Orders, Moment], Doubles]  # by candidate, in order of first purchase


class RuleScorer(NamedTuple):
    merits: Merits

    @property
    def outputs(self) -> tuple[str]:
        return ("rule",)

    def __call__(self, sheet: Sheet) -> NDArray[np.floating]:
        return by_place(sheet, [self.merits(unpack(one.history, one.at), one) for one in sheet.moments])


def by_place(sheet: Sheet, merits: list[Doubles]) -> NDArray[np.floating]:
    """`merits` holds, for each moment, those of all its candidates."""
    places = [np.argsort(np.argsort(-one, kind="stable")) for one in merits]
    own = np.concatenate([one[sheet.places[span]] for one, span in zip(places, sheet.spans(), strict=True)])
    return np.asarray(-np.log((own + 0.5) / sheet.x[:, Feature.mean_size]))[:, None]


def served_rule(rule: Callable[[Orders], Picks]) -> Merits:
    def merits(past: Orders, _: Moment) -> Doubles:
        ranked = rule(past).ranked
        numbers = renumber(np.concatenate([past.products, ranked]))[0][len(past.products) :]
        return -np.argsort(numbers).astype(np.float64)

    return merits


def weighted_top_n(period: float | None) -> Merits:
    """Later orders count for more and, with a period in days, so do those at a like point of it."""

    def merits(past: Orders, moment: Moment) -> Doubles:
        weights = _DECAY ** np.arange(len(past.times))[::-1]
        if period:
            weights *= 1 + np.cos(2 * np.pi * (moment.at - past.times) / DAY / period) / 2
        return np.asarray(np.bincount(renumber(past.products)[0], np.repeat(weights, np.diff(past.starts))), np.float64)

    return merits
