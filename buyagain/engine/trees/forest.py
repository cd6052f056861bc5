"""Scores a forest of small trees on 64 candidates at once, with no branch that depends on a feature's value.

Each value is first replaced by its bin, a byte that counts how many of the feature's thresholds it exceeds. A tree is
then replayed in the order in which it grew. Every candidate starts in leaf 0, and split `s` takes the candidates of one
leaf and moves those above its threshold to leaf `s + 1`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.kernel import Doubles, Floats, Ints, frozen, kernel
from buyagain.engine.trees.simd import (
    BINS,
    BLOCK_SIZE,
    FLOAT_LANES,
    MAX_LEAVES,
    REPEAT_BYTE,
    SEARCH_LEVELS,
    TREES_PER_GROUP,
    WORDS_PER_SPLIT,
    add_leaf_values,
    apply_splits,
    find_bins,
    root_leaves,
)

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4
_THRESHOLDS_PER_COLUMN = BINS - 1


class Splits(NamedTuple):
    """Each array is indexed by [tree, split]. A tree with fewer splits is padded with infinite thresholds."""

    features: Ints
    thresholds: Floats
    leaves: Ints  # The leaf that the split divides.


class Forest(NamedTuple):
    """A forest in the layout that the kernel reads.

    A bin column covers up to 63 thresholds of one feature, so a feature with more thresholds has several columns.
    """

    features: Ints  # The feature that each bin column reads.
    thresholds: Floats  # `BINS` entries for each bin column, in the order of `_binary_search_order`.
    splits: Ints  # Indexed by [group of trees, split, word]. `apply_splits` describes the words.
    values: Floats  # `MAX_LEAVES` leaf values for each tree.


def build_forest(splits: Splits, values: Floats) -> Forest:
    """Lays out trees for the kernel. `values` is indexed by [tree, leaf]."""
    tree_count, split_count = splits.thresholds.shape
    is_split = np.isfinite(splits.thresholds)

    # As complex numbers, the (feature, threshold) pairs can be sorted and deduplicated in one call.
    pairs, pair_of_split = np.unique(splits.features[is_split] + 1j * splits.thresholds[is_split], return_inverse=True)
    pair_features, pair_thresholds = pairs.real, pairs.imag
    ranks_in_feature = np.arange(len(pairs)) - np.searchsorted(pair_features, pair_features)
    ranks_in_column = ranks_in_feature % _THRESHOLDS_PER_COLUMN
    starts_column = ranks_in_column == 0
    columns = np.cumsum(starts_column) - 1
    thresholds = np.full((columns.max(initial=0) + 1, BINS), np.inf, np.float32)
    thresholds[columns, ranks_in_column] = pair_thresholds

    # The last group is filled with empty trees. A padding split compares with a bin that no value exceeds.
    padding_trees = -tree_count % TREES_PER_GROUP
    words = np.zeros((tree_count + padding_trees, split_count, WORDS_PER_SPLIT), np.int32)
    words[:, :, 1] = BINS * REPEAT_BYTE
    column_offsets = columns[pair_of_split] * BLOCK_SIZE
    split_bins = ranks_in_column[pair_of_split] * REPEAT_BYTE
    split_leaves = splits.leaves[is_split] * REPEAT_BYTE
    words[:tree_count][is_split] = np.column_stack([column_offsets, split_bins, split_leaves])

    # The kernel applies one split to all the trees of a group at once, so those words must be adjacent.
    group_count = len(words) // TREES_PER_GROUP
    by_tree = words.reshape(group_count, TREES_PER_GROUP, split_count, WORDS_PER_SPLIT)
    by_split = by_tree.swapaxes(1, 2).reshape(group_count, split_count, TREES_PER_GROUP * WORDS_PER_SPLIT)

    padded_values = np.pad(values, [(0, padding_trees), (0, MAX_LEAVES - values.shape[1])])
    return Forest(
        features=frozen(pair_features[starts_column].astype(np.int32)),
        thresholds=frozen(thresholds[:, _binary_search_order()].ravel()),
        splits=frozen(by_split.copy()),
        values=frozen(padded_values.ravel()),
    )


def _binary_search_order() -> list[int]:
    """Returns the ranks of a column's thresholds, level by level of a binary search (the Eytzinger layout).

    The median is at index 1, the quartiles are at 2 and 3, and so on. Index 0 is not used.
    """
    ranks = [0]
    for level in range(SEARCH_LEVELS):
        step = BINS >> level
        ranks.extend(range(step // 2 - 1, _THRESHOLDS_PER_COLUMN, step))
    return ranks


_NO_SPLITS = Splits(np.zeros((0, 0), np.int32), np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32))
NO_TREES = build_forest(_NO_SPLITS, np.zeros((0, 1), np.float32))


@kernel
def _aligned_bytes(size: int) -> NDArray[np.int8]:
    """Returns zeros that start on a cache line, because a vector load that straddles two lines costs twice as much."""
    buffer = np.zeros(size + _CACHE_LINE_BYTES, np.int8)
    start = _CACHE_LINE_BYTES - np.int64(buffer.ctypes.data) % _CACHE_LINE_BYTES
    return buffer[start : start + size]


@kernel
def _bin_block(forest: Forest, rows: Floats, scratch: Floats, bins: NDArray[np.int8]) -> None:
    """Fills `bins`, which is laid out as [bin column, candidate], for a block of rows."""
    features = forest.features
    for first in range(0, len(rows), FLOAT_LANES):
        # The rows are transposed into `scratch`, so that one vector load reads a feature of many candidates. The
        # indices are unsigned, because Numba checks every signed index for a negative value.
        for lane in range(min(FLOAT_LANES, len(rows) - first)):
            for column in range(len(features)):
                value = rows[np.uint64(first + lane), np.uint32(features[column])]
                scratch[np.uint64(column * FLOAT_LANES + lane)] = value
        for column in range(len(features)):
            find_bins(bins, column * BLOCK_SIZE + first, scratch, forest.thresholds, column)


@kernel
def _score_block(forest: Forest, bins: NDArray[np.int8], totals: Floats) -> None:
    """Adds the output of every tree to each candidate's total."""
    group_count, split_count, word_count = forest.splits.shape
    for group in range(group_count):
        leaves = root_leaves()
        for split in range(split_count):
            first_word = (group * split_count + split) * word_count
            new_leaf = (split + 1) * REPEAT_BYTE
            leaves = apply_splits(leaves, bins, forest.splits, first_word, new_leaf)
        add_leaf_values(totals, leaves, forest.values, group * TREES_PER_GROUP * MAX_LEAVES)


@kernel
def log_odds(forest: Forest, rows: Floats) -> Doubles:
    """Returns the sum of the trees' outputs for each row of a [candidate, feature] matrix."""
    column_count = len(forest.thresholds) // BINS
    bins = _aligned_bytes(column_count * BLOCK_SIZE)
    scratch = _aligned_bytes(_FLOAT_BYTES * column_count * FLOAT_LANES).view(np.float32)
    totals = _aligned_bytes(_FLOAT_BYTES * BLOCK_SIZE).view(np.float32)
    scores = np.empty(len(rows))
    for first in range(0, len(rows), BLOCK_SIZE):
        block = rows[first : first + BLOCK_SIZE]
        _bin_block(forest, block, scratch, bins)
        totals[:] = 0
        _score_block(forest, bins, totals)
        for candidate in range(len(block)):
            scores[first + candidate] = totals[candidate]
    return scores


@kernel
def sigmoid(scores: Doubles) -> Doubles:
    probabilities: Doubles = 1 / (1 + np.exp(-scores))
    return probabilities


@kernel
def probabilities(forest: Forest, rows: Floats) -> Doubles:
    """Returns what LightGBM's `predict` does for a binary model."""
    return sigmoid(log_odds(forest, rows))
