"""Reads LightGBM's text format into the arrays that the forest kernel scores."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask
from buyagain.engine.trees.forest import Forest, Splits, forest_of
from buyagain.engine.trees.simd import MAX_LEAVES
from buyagain.errors import BundleError

# Bits of a split's decision_type.
_CATEGORICAL, _ZERO_IS_MISSING = 1, 4
_ZERO = np.float32(1e-35)  # LightGBM reads a value of this size as 0, which is above a threshold of -_ZERO


def parse_forest(text: str, feature_names: list[str]) -> Forest:
    """For rows with those columns. Refuses a model that the kernel would not score as LightGBM does."""
    return parse_bag([text], feature_names)


def parse_bag(texts: Sequence[str], feature_names: list[str]) -> Forest:
    """One forest whose log-odds are the mean of theirs. They have the same features."""
    for text in texts:
        header = text.partition("\nTree=")[0]
        _require(
            _lines(header, "objective")[0] in ("binary sigmoid:1", "cross_entropy"), "its objective is not plain binary"
        )
        _require("\naverage_output" not in header, "it averages its trees")
    _require(set(names := columns_of(texts[0])) <= set(feature_names), "it was trained on other features")
    splits, values = _trees("".join(text.partition("end of trees")[0] for text in texts))
    _require(((splits.features >= 0) & (splits.features < len(names))).all(), "a split has no such feature")
    columns = np.array([feature_names.index(name) for name in names], np.int32)
    return forest_of(splits._replace(features=columns[splits.features]), values / np.float32(len(texts)))


def columns_of(text: str) -> list[str]:
    """The features that a model was trained on."""
    return _lines(text.partition("\nTree=")[0], "feature_names")[0].split()


def _trees(text: str) -> tuple[Splits, Floats]:
    sizes = _numbers(text, "num_leaves", np.int64)
    _require(sizes.max() <= MAX_LEAVES, f"a tree has more than {MAX_LEAVES} leaves")
    _require(not _numbers(text, "is_linear", np.int64).any(), "it has linear leaves")
    kinds = _numbers(text, "decision_type", np.int64)
    _require(not (kinds & _CATEGORICAL).any(), "it has categorical splits")
    _require(not (kinds & _ZERO_IS_MISSING).any(), "it treats zero as missing")
    is_leaf = np.arange(sizes.max()) < sizes[:, None]
    features, left, right = (
        _by_tree(_numbers(text, key, np.int32), is_leaf[:, 1:], 0)
        for key in ("split_feature", "left_child", "right_child")
    )
    thresholds = _by_tree(_rounded_down(_numbers(text, "threshold", np.float64)), is_leaf[:, 1:], np.inf)
    values = _by_tree(_numbers(text, "leaf_value", np.float32), is_leaf, 0)
    return Splits(features, thresholds, _divided_leaves(left, right, sizes)), values


def _divided_leaves(left: Ints, right: Ints, sizes: Longs) -> Ints:
    """A split's left side keeps the number of the leaf that it divided. A negative child is a leaf."""
    trees, leaves = np.arange(len(left)), np.zeros_like(left)

    def leftmost(children: Ints) -> Ints:
        return np.where(children < 0, ~children, leaves[trees, np.maximum(children, 0)])

    for split in reversed(range(left.shape[1])):
        leaves[:, split] = leftmost(left[:, split])
        as_grown = (leftmost(right[:, split]) == split + 1) & (leaves[:, split] <= split)
        _require(as_grown[sizes > split + 1].all(), "its leaves are not numbered as they grew")
    return leaves


def _rounded_down(thresholds: Doubles) -> Floats:
    """A float32 threshold then divides float32 values exactly where the float64 one did."""
    rounded = thresholds.astype(np.float32)
    return np.where((rounded > thresholds) | (rounded == -_ZERO), np.nextafter(rounded, -np.inf), rounded)


def _by_tree(numbers: NDArray[Any], places: Mask, elsewhere: float) -> NDArray[Any]:
    table = np.full(places.shape, elsewhere, numbers.dtype)
    table[places] = numbers
    return table


def _lines(text: str, key: str) -> list[str]:
    return re.findall(f"\n{key}=(.*)", text)


def _numbers(text: str, key: str, kind: type[np.number]) -> NDArray[Any]:
    """Those of all the trees, end to end."""
    return np.array(" ".join(_lines(text, key)).split(), kind)


def _require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise BundleError(f"the forest cannot be served, because {otherwise}")
