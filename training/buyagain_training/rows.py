"""The rows that a learner is fitted on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from buyagain.engine.columns import REORDER_NAMES
from buyagain.engine.kernel import Floats, Longs, Mask
from buyagain_training.sheets import Sheet
from buyagain_training.thinning import thin


class Rows(NamedTuple):
    """A block of thinned rows. Blocks are not joined, which would double most of training's memory."""

    x: Floats
    targets: Floats  # `bought`, or a teacher's chances
    weights: Floats
    bought: Mask
    reorders: Floats  # in the row's order
    latest: Mask  # whether that order is the customer's latest cut

    def only(self, kept: Mask | Longs) -> "Rows":
        columns: list[Any] = [column[kept] for column in self]
        return Rows(*columns)

    def sample(self, share: float) -> "Rows":
        return self if share >= 1 else self.only(np.random.default_rng(len(self.x)).random(len(self.x)) < share)

    @staticmethod
    def none(width: int) -> "Rows":
        numbers, flags = np.zeros(0, np.float32), np.zeros(0, np.bool_)
        return Rows(np.zeros((0, width), np.float32), numbers, numbers, flags, numbers, flags)

    @staticmethod
    def joined(blocks: Sequence["Rows"]) -> "Rows":
        return Rows(*map(np.concatenate, zip(*blocks, strict=True)))


def training_rows(
    sheet: Sheet, bought: Mask, columns: Sequence[str] = REORDER_NAMES, spare_bought: bool = True
) -> tuple[Sheet, Rows]:
    """Also gives the sheet, thinned in the same way."""
    kept, weights = thin(sheet, bought if spare_bought else None)
    some = sheet.only(kept)
    orders = np.repeat(np.arange(len(sheet.moments)), np.diff(some.bounds))
    reorders = np.add.reduceat(bought, sheet.bounds[:-1], dtype=np.float32)[orders]
    return some, Rows(
        some.x.take([REORDER_NAMES.index(name) for name in columns], 1),
        bought[kept].astype(np.float32),
        weights,
        bought[kept],
        reorders,
        np.ones(len(kept), bool),
    )
