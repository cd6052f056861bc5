"""Scores a forest of small trees by the bit-vector method (QuickScorer; Lucchese et al., 2015 and 2016).

Leaves are numbered left to right. A split that sends a candidate right rules out the leaves on its left,
and once every split has had its say the leftmost live leaf is the one that a walk would have reached.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Doubles, Floats, Ints, frozen, kernel
from buyagain.engine.lanes import LANES, MAX_LEAVES, add_leaves, all_leaves, rule_out

_CACHE_LINE = 64


class Forest(NamedTuple):
    """Tree `t` owns splits `starts[t]:starts[t + 1]`, and `MAX_LEAVES` leaves from `t * MAX_LEAVES`."""

    starts: Ints
    features: Ints
    thresholds: Floats
    masks: Ints  # the leaves that stay live when the value exceeds the threshold
    leaves: Floats


@kernel
def _aligned_zeros(size: int) -> Floats:
    """A vector load that straddles two cache lines costs double."""
    spare = np.zeros(size + _CACHE_LINE // 4, np.float32)
    skip = (_CACHE_LINE - np.int64(spare.ctypes.data) % _CACHE_LINE) // 4
    return spare[skip : skip + size]


@kernel
def _score_block(forest: Forest, block: Floats, totals: Floats) -> None:
    starts, features, thresholds, masks, leaves = forest
    for tree in range(len(starts) - 1):
        live = all_leaves()
        # Unsigned, or Numba checks each index for a negative value.
        for split in range(np.uint64(starts[tree]), np.uint64(starts[tree + 1])):
            live = rule_out(live, block, features[split] * LANES, thresholds[split], masks[split])
        add_leaves(totals, live, leaves, tree * MAX_LEAVES)


@kernel
def log_odds(forest: Forest, rows: Floats) -> Doubles:
    """The sum of the trees for each row of a [candidate, feature] matrix."""
    count, width = rows.shape
    scores = np.empty(count)
    block = _aligned_zeros(width * LANES)
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        for lane in range(lanes):
            for feature in range(width):
                block[feature * LANES + lane] = rows[first + lane, feature]
        totals = np.zeros(LANES, np.float32)
        _score_block(forest, block, totals)
        for lane in range(lanes):
            scores[first + lane] = totals[lane]
    return scores


@kernel
def sigmoid(scores: Doubles) -> Doubles:
    chances: Doubles = 1 / (1 + np.exp(-scores))
    return chances


@kernel
def probabilities(forest: Forest, rows: Floats) -> Doubles:
    """What LightGBM's `predict` gives for a binary model."""
    return sigmoid(log_odds(forest, rows))


def mean_of(forests: Sequence[Forest]) -> Forest:
    """One forest whose log-odds are the mean of theirs."""
    starts = np.cumsum([0, *np.concatenate([np.diff(one.starts) for one in forests])], dtype=np.int32)
    features, thresholds, masks, leaves = (np.concatenate(column) for column in list(zip(*forests, strict=True))[1:])
    return Forest(*map(frozen, (starts, features, thresholds, masks, leaves / np.float32(len(forests)))))
