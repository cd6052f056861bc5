"""The rows that a learner is fitted on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Longs, Mask
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.negative_sampling import sample_negatives


class TrainingMatrix(NamedTuple):
    """A block of thinned rows. Blocks are not joined, which would double most of training's memory."""

    x: Floats
    labels: Floats  # `bought`, or a teacher's chances
    weights: Floats
    bought: Mask
    reorders: Floats  # in the row's order
    latest: Mask  # whether that order is the customer's latest cut

    def only(self, kept: Mask | Longs) -> "TrainingMatrix":
        columns: list[Any] = [column[kept] for column in self]
        return TrainingMatrix(*columns)

    def sample(self, share: float) -> "TrainingMatrix":
        return self if share >= 1 else self.only(np.random.default_rng(len(self.x)).random(len(self.x)) < share)

    @staticmethod
    def none(width: int) -> "TrainingMatrix":
        numbers, flags = np.zeros(0, np.float32), np.zeros(0, np.bool_)
        return TrainingMatrix(np.zeros((0, width), np.float32), numbers, numbers, flags, numbers, flags)

    @staticmethod
    def joined(blocks: Sequence["TrainingMatrix"]) -> "TrainingMatrix":
        return TrainingMatrix(*map(np.concatenate, zip(*blocks, strict=True)))


def training_rows(
    batch: CandidateBatch, bought: Mask, columns: Sequence[str] = REORDER_NAMES, keep_positives: bool = True
) -> tuple[CandidateBatch, TrainingMatrix]:
    """Also gives the sheet, thinned in the same way."""
    kept, weights = sample_negatives(batch, bought if keep_positives else None)
    some = batch.only(kept)
    orders = np.repeat(np.arange(len(batch.queries)), np.diff(some.bounds))
    reorders = np.add.reduceat(bought, batch.bounds[:-1], dtype=np.float32)[orders]
    return some, TrainingMatrix(
        some.x.take([REORDER_NAMES.index(name) for name in columns], 1),
        bought[kept].astype(np.float32),
        weights,
        bought[kept],
        reorders,
        np.ones(len(kept), bool),
    )
