"""The rows that a model is fitted on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Longs, Mask
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.negative_sampling import sample_negatives


class TrainingMatrix(NamedTuple):
    """A block of rows after negative sampling. Training keeps blocks apart, since joining them doubles their memory."""

    x: Floats
    labels: Floats  # The same as `bought`, or a teacher's probabilities.
    weights: Floats  # These undo the negative sampling.
    bought: Mask
    order_reorders: Floats  # The number of reorders in the row's target order.
    in_latest_order: Mask  # Whether the row's target order is its customer's latest.

    def only(self, kept: Mask | Longs) -> "TrainingMatrix":
        columns: list[Any] = [column[kept] for column in self]
        return TrainingMatrix(*columns)

    def sample(self, share: float) -> "TrainingMatrix":
        """Keeps about this share of the rows, and the same ones in every run."""
        if share >= 1:
            return self
        random = np.random.default_rng(len(self.x))
        return self.only(random.random(len(self.x)) < share)

    @staticmethod
    def empty(width: int) -> "TrainingMatrix":
        numbers, flags = np.zeros(0, np.float32), np.zeros(0, np.bool_)
        return TrainingMatrix(np.zeros((0, width), np.float32), numbers, numbers, flags, numbers, flags)

    @staticmethod
    def concatenate(blocks: Sequence["TrainingMatrix"]) -> "TrainingMatrix":
        return TrainingMatrix(*map(np.concatenate, zip(*blocks, strict=True)))


def training_rows(
    batch: CandidateBatch, bought: Mask, columns: Sequence[str] = REORDER_NAMES, keep_positives: bool = True
) -> tuple[CandidateBatch, TrainingMatrix]:
    """Applies negative sampling. Returns the remaining candidates both as a batch and as training rows."""
    kept, weights = sample_negatives(batch, bought if keep_positives else None)
    sampled = batch.only(kept)
    reorders_by_query = np.add.reduceat(bought, batch.bounds[:-1], dtype=np.float32)
    rows = TrainingMatrix(
        x=sampled.x.take([REORDER_NAMES.index(name) for name in columns], 1),
        labels=bought[kept].astype(np.float32),
        weights=weights,
        bought=bought[kept],
        order_reorders=np.repeat(reorders_by_query, np.diff(sampled.bounds)),
        in_latest_order=np.ones(len(kept), bool),  # A batch cannot tell, so `TrainingSet` corrects this.
    )
    return sampled, rows
