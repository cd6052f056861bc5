"""TIFU-KNN (Hu, He, Gao and Zhang, 2020): a customer's decayed purchase counts, mixed with their neighbours'."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from buyagain.chunks import in_chunks
from buyagain.engine.history import Orders, unpack
from buyagain.engine.numbering import renumber
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.evaluation.comparison.baselines import rank_scores

_GROUPS = 3  # A history is divided into this many groups of consecutive orders.
_ORDER_DECAY, _GROUP_DECAY = 0.9, 0.7
_OWN_WEIGHT = 0.9  # The neighbours' mean gets the rest.
_NEIGHBOURS = 300
_MAX_CUSTOMERS = 10_000  # Neighbours are found in a sample of this size.
_BLOCK_QUERIES = 200


def _profiles(pasts: Sequence[Orders], product_count: int) -> sparse.csr_array:
    """Returns a customer by product matrix of purchase counts, in which both orders and groups decay with age."""
    line_weights = []
    for past in pasts:
        ages = np.arange(len(past.times))[::-1]
        groups = ages * min(_GROUPS, len(ages)) // len(ages)
        group_sizes, group_count = np.bincount(groups)[groups], groups[0] + 1
        order_weights = _ORDER_DECAY**ages * _GROUP_DECAY**groups / group_sizes / group_count
        line_weights.append(np.repeat(order_weights, np.diff(past.starts)))
    customers = np.repeat(np.arange(len(pasts)), list(map(len, line_weights)))
    products = np.concatenate([past.products for past in pasts])
    weights = np.concatenate(line_weights, dtype=np.float32)
    return sparse.csr_array((weights, (customers, products)), (len(pasts), product_count))


class TifuScorer:
    outputs = ("tifu",)

    def __init__(self, training_set: TrainingSet) -> None:
        dataset, known = training_set.dataset, training_set.known
        customers = np.random.default_rng(0).permutation(np.unique(dataset.customers[known]))[:_MAX_CUSTOMERS]
        last_known = np.maximum.reduceat(np.where(known, dataset.orders.times, -np.inf), dataset.first_orders[:-1])
        pasts = [unpack(dataset.histories[customer], int(last_known[customer]) + 1) for customer in customers]
        self._profiles = _profiles(pasts, len(dataset.catalogue.products))
        self._transposed = self._profiles.T.tocsr()
        self._squared_norms = self._profiles.power(2).sum(axis=1)

    def __call__(self, batch: CandidateBatch) -> NDArray[np.floating]:
        scores = []
        for queries in in_chunks(batch.queries, _BLOCK_QUERIES):
            pasts = [unpack(query.history, query.at) for query in queries]
            own = _profiles(pasts, self._profiles.shape[1])
            mixed = (self._neighbour_weights(own) @ self._profiles + _OWN_WEIGHT * own).toarray()
            for row, past in zip(mixed, pasts, strict=True):
                _, candidate_keys = renumber(past.products)
                scores.append(row[candidate_keys])
        return rank_scores(batch, scores)

    def _neighbour_weights(self, own: sparse.csr_array) -> sparse.csr_array:
        """Returns a row for each of these profiles, with an equal weight on each of its nearest neighbours."""
        count = min(_NEIGHBOURS, len(self._squared_norms))
        # These are squared Euclidean distances, less the query's own squared norm, which does not change their order.
        distances = self._squared_norms - 2 * (own @ self._transposed).toarray()
        nearest = np.argpartition(distances, count - 1)[:, :count]
        weights = np.full(nearest.size, (1 - _OWN_WEIGHT) / count, np.float32)
        row_starts = np.arange(len(nearest) + 1) * count
        return sparse.csr_array((weights, nearest.ravel(), row_starts), distances.shape)
