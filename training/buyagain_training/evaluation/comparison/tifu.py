"""TIFU-KNN (Hu, He, Gao and Zhang, 2020): a customer's decayed purchase counts, mixed with their neighbours'."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from buyagain.engine.history import Orders, unpack
from buyagain.engine.numbering import renumber
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.evaluation.comparison.baselines import by_place

_GROUPS, _ORDER_DECAY, _GROUP_DECAY, _OWN_SHARE = 3, 0.9, 0.7, 0.9
_NEIGHBOURS, _MAX_CUSTOMERS = 300, 10_000
_BLOCK = 200  # moments


def _profiles(pasts: Sequence[Orders], products: int) -> sparse.csr_array:
    """[customer, product key]. The orders fall into groups, and both lose weight with age."""
    values = []
    for past in pasts:
        ages = np.arange(len(past.times))[::-1]
        groups = ages * min(_GROUPS, len(ages)) // len(ages)
        weights = _ORDER_DECAY**ages * _GROUP_DECAY**groups / np.bincount(groups)[groups] / (groups[0] + 1)
        values.append(np.repeat(weights, np.diff(past.starts)))
    cells = np.repeat(np.arange(len(pasts)), list(map(len, values))), np.concatenate([one.products for one in pasts])
    return sparse.csr_array((np.concatenate(values, dtype=np.float32), cells), (len(pasts), products))


class TifuScorer:
    outputs = ("tifu",)

    def __init__(self, training_set: TrainingSet) -> None:
        dataset, known = training_set.dataset, training_set.known
        customers = np.random.default_rng(0).permutation(np.unique(dataset.customers[known]))[:_MAX_CUSTOMERS]
        lasts = np.maximum.reduceat(np.where(known, dataset.orders.times, -np.inf), dataset.first_orders[:-1])
        pasts = [unpack(dataset.histories[one], int(lasts[one]) + 1) for one in customers]
        self._others = _profiles(pasts, len(dataset.catalogue.products))
        self._by_product, self._squares = self._others.T.tocsr(), self._others.power(2).sum(axis=1)

    def __call__(self, batch: CandidateBatch) -> NDArray[np.floating]:
        scores, count = [], min(_NEIGHBOURS, len(self._squares))
        for first in range(0, len(batch.queries), _BLOCK):
            pasts = [unpack(one.history, one.at) for one in batch.queries[first : first + _BLOCK]]
            own = _profiles(pasts, self._others.shape[1])
            distances = self._squares - 2 * (own @ self._by_product).toarray()
            nearest = np.argpartition(distances, count - 1)[:, :count]
            shares = np.full(nearest.size, (1 - _OWN_SHARE) / count, np.float32)
            chosen = sparse.csr_array((shares, nearest.ravel(), np.arange(len(pasts) + 1) * count), distances.shape)
            mixed = (chosen @ self._others + _OWN_SHARE * own).toarray()
            scores += [row[renumber(past.products)[1]] for row, past in zip(mixed, pasts, strict=True)]
        return by_place(batch, scores)
