"""From ranked candidates to the basket that is served."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.basket import best_basket, f1_by_size
from buyagain.engine.kernel import Doubles, Ints, kernel
from buyagain.engine.model import Ranking
from buyagain.engine.numbering import descending
from buyagain.limits import MAX_BASKET


class Choice(NamedTuple):
    keys: Ints
    chances: Doubles
    include_none: bool
    expected_f1: float
    sized_from: tuple[Doubles, float, bool]  # the first arguments of `best_basket`

    def curve(self) -> Doubles:
        """The expected F1 of the first product, of the first two, and so on."""
        return np.asarray(f1_by_size(*self.sized_from, len(self.keys)).max(axis=0)[1:])


def among(keys: Ints, others: Ints) -> NDArray[np.bool_]:
    """`np.isin`, which is slow to start on arrays as small as most orders."""
    if len(keys) * len(others) > 20_000:
        return np.isin(keys, others)
    return np.asarray((others[:, None] == keys).any(axis=0))


def choose(ranking: Ranking, with_none: bool = False, top: int | None = None, limit: int | None = None) -> Choice:
    """The basket with the highest expected F1, or the `top` likeliest."""
    return Choice(*_choose(*ranking, with_none, top is not None, min(top or MAX_BASKET, limit or MAX_BASKET)))


@kernel
def _choose(
    keys: Ints, chances: Doubles, none_chance: float, merits: Doubles, with_none: bool, fixed: bool, largest: int
) -> tuple[Ints, Doubles, bool, float, tuple[Doubles, float, bool]]:
    order, sized_from = np.arange(len(keys)), (chances, none_chance, with_none)
    if len(merits) and not with_none:
        order = order if fixed else descending(merits)
        sized_from = merits[order], 0.0, with_none
    size, include_none, expected_f1 = best_basket(sized_from[0], sized_from[1], with_none, largest * fixed, largest)
    chosen = np.zeros(len(keys), np.bool_)
    chosen[order[:size]] = True
    return keys[chosen], chances[chosen], include_none, expected_f1, sized_from


def _choose_by_rule(ranking: Ranking, picks: Ints, limit: int | None) -> Choice:
    """Those of a rule's picks that are candidates, likeliest first. If none is, the likeliest candidate."""
    picked = among(ranking.keys, picks)
    order = np.argsort(~picked, kind="stable")
    reordered = Ranking(ranking.keys[order], ranking.chances[order], ranking.none_chance)
    return choose(reordered, top=max(int(picked.sum()), 1), limit=limit)


def choose_as_served(
    ranking: Ranking, with_none: bool, picks: Ints | None, always_none: bool, limit: int | None = None
) -> Choice:
    """A rule that has beaten the model chooses: by its `picks`, or with None by `always_none`."""
    keys, chances, none_chance, _ = ranking
    if with_none and always_none:
        return Choice(keys[:0], chances[:0], True, none_chance, (chances, none_chance, True))
    return (
        choose(ranking, with_none, None, limit)
        if with_none or picks is None
        else _choose_by_rule(ranking, picks, limit)
    )
