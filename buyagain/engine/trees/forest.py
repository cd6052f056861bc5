"""Scores a forest of small trees on 64 candidates at once, with no branch that depends on a value.

Each value first becomes a byte: the number of the forest's thresholds that it exceeds. A tree is then replayed as it
grew. Every candidate starts in leaf 0, and split `s` moves those of one leaf that exceed its bin to leaf `s + 1`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.kernel import Doubles, Floats, Ints, frozen, kernel
from buyagain.engine.trees.simd import (
    BINS,
    FLOAT_LANES,
    FOUR_BYTES,
    LANES,
    MAX_LEAVES,
    TREES_PER_GROUP,
    add_leaves,
    find_bins,
    first_leaves,
    move,
)

_CACHE_LINE = 64
# The ranks of a column's thresholds as a binary search meets them: the middle one at 1, the quartiles at 2 and 3...
_SEARCH_ORDER = [0, *(rank for level in range(6) for rank in range((32 >> level) - 1, BINS - 1, BINS >> level))]


class Splits(NamedTuple):
    """[tree, split]. A tree with fewer splits is filled up with infinite thresholds."""

    features: Ints
    thresholds: Floats
    leaves: Ints  # that each split divides


class Forest(NamedTuple):
    features: Ints  # by column of bins; a feature with many thresholds has several
    thresholds: Floats  # `BINS` for each column
    splits: Ints  # [group of trees, split, 3 * tree]: the arguments of `move`
    values: Floats  # `MAX_LEAVES` for each tree


def forest_of(splits: Splits, values: Floats) -> Forest:
    """`values` is [tree, leaf]."""
    real = np.isfinite(splits.thresholds)
    pairs, numbers = np.unique(splits.features[real] + 1j * splits.thresholds[real], return_inverse=True)
    ranks = (np.arange(len(pairs)) - np.searchsorted(pairs.real, pairs.real)) % (BINS - 1)
    columns = np.cumsum(ranks == 0) - 1
    thresholds = np.full((columns.max(initial=0) + 1, BINS), np.inf, np.float32)
    thresholds[columns, ranks] = pairs.imag
    table = np.zeros((len(values) + -len(values) % TREES_PER_GROUP, real.shape[1], 3), np.int32)
    table[:, :, 1] = BINS * FOUR_BYTES
    table[: len(values)][real] = np.column_stack(
        [columns[numbers] * LANES, ranks[numbers] * FOUR_BYTES, splits.leaves[real] * FOUR_BYTES]
    )
    groups, width = len(table) // TREES_PER_GROUP, real.shape[1]
    arrays: tuple[NDArray[Any], ...] = (
        pairs.real[ranks == 0].astype(np.int32),
        thresholds[:, _SEARCH_ORDER].ravel(),
        table.reshape(groups, TREES_PER_GROUP, width, 3)
        .swapaxes(1, 2)
        .reshape(groups, width, 3 * TREES_PER_GROUP)
        .copy(),
        np.pad(values, [(0, len(table) - len(values)), (0, MAX_LEAVES - values.shape[1])]).ravel(),
    )
    return Forest(*map(frozen, arrays))


NO_TREES = forest_of(Splits(*(np.zeros((0, 0), kind) for kind in "ifi")), np.zeros((0, 1), np.float32))


@kernel
def _aligned_bytes(size: int) -> NDArray[np.int8]:
    """A vector load that straddles two cache lines costs double."""
    spare = np.zeros(size + _CACHE_LINE, np.int8)
    skip = _CACHE_LINE - np.int64(spare.ctypes.data) % _CACHE_LINE
    return spare[skip : skip + size]


@kernel
def _bin_block(forest: Forest, rows: Floats, scratch: Floats, bins: NDArray[np.int8]) -> None:
    features = forest.features
    for first in range(0, len(rows), FLOAT_LANES):
        # Unsigned, or Numba checks each index for a negative value.
        for lane in range(min(FLOAT_LANES, len(rows) - first)):
            for column in range(len(features)):
                scratch[np.uint64(column * FLOAT_LANES + lane)] = rows[
                    np.uint64(first + lane), np.uint32(features[column])
                ]
        for column in range(len(features)):
            find_bins(bins, column * LANES + first, scratch, forest.thresholds, column)


@kernel
def _score_block(forest: Forest, bins: NDArray[np.int8], totals: Floats) -> None:
    groups, splits, words = forest.splits.shape
    for group in range(groups):
        leaves = first_leaves()
        for split in range(splits):
            leaves = move(leaves, bins, forest.splits, (group * splits + split) * words, (split + 1) * FOUR_BYTES)
        add_leaves(totals, leaves, forest.values, group * TREES_PER_GROUP * MAX_LEAVES)


@kernel
def log_odds(forest: Forest, rows: Floats) -> Doubles:
    """The sum of the trees for each row of a [candidate, feature] matrix."""
    columns, scores = len(forest.thresholds) // BINS, np.empty(len(rows))
    bins, scratch = _aligned_bytes(columns * LANES), _aligned_bytes(4 * columns * FLOAT_LANES).view(np.float32)
    totals = _aligned_bytes(4 * LANES).view(np.float32)
    for first in range(0, len(rows), LANES):
        block = rows[first : first + LANES]
        _bin_block(forest, block, scratch, bins)
        totals[:] = 0
        _score_block(forest, bins, totals)
        for lane in range(len(block)):
            scores[first + lane] = totals[lane]
    return scores


@kernel
def sigmoid(scores: Doubles) -> Doubles:
    probabilities: Doubles = 1 / (1 + np.exp(-scores))
    return probabilities


@kernel
def probabilities(forest: Forest, rows: Floats) -> Doubles:
    """What LightGBM's `predict` gives for a binary model."""
    return sigmoid(log_odds(forest, rows))
