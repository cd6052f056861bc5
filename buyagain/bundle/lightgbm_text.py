"""Reads LightGBM's text format into the arrays that the forest kernel scores."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, Mask
from buyagain.engine.trees.forest import Forest, Splits, build_forest
from buyagain.engine.trees.simd import MAX_LEAVES
from buyagain.errors import BundleError

_BINARY_OBJECTIVES = ("binary sigmoid:1", "cross_entropy")
# These are bits of a split's `decision_type`.
_CATEGORICAL = 1
_ZERO_IS_MISSING = 4
_ZERO_THRESHOLD = np.float32(1e-35)  # LightGBM reads any value of this magnitude or less as 0.


def parse_forest(text: str, feature_names: list[str]) -> Forest:
    """Returns a forest that scores rows whose columns are `feature_names`.

    It raises `BundleError` for a model that the kernel would not score as LightGBM does.
    """
    return parse_bag([text], feature_names)


def parse_bag(texts: Sequence[str], feature_names: list[str]) -> Forest:
    """Joins bagged models into one forest whose log-odds are the mean of theirs. They must have the same features."""
    for text in texts:
        header = _header(text)
        objective = _field_values(header, "objective")[0]
        _require(objective in _BINARY_OBJECTIVES, "its objective is not plain binary")
        _require("\naverage_output" not in header, "it averages its trees")
    trained_names = columns_of(texts[0])
    _require(set(trained_names) <= set(feature_names), "it was trained on other features")

    all_trees = "".join(text.partition("end of trees")[0] for text in texts)
    splits, values = _parse_trees(all_trees)
    is_known_feature = (splits.features >= 0) & (splits.features < len(trained_names))
    _require(is_known_feature.all(), "a split has no such feature")

    columns = np.array([feature_names.index(name) for name in trained_names], np.int32)
    return build_forest(splits._replace(features=columns[splits.features]), values / np.float32(len(texts)))


def columns_of(text: str) -> list[str]:
    """Returns the names of the features that a model was trained on."""
    return _field_values(_header(text), "feature_names")[0].split()


def _header(text: str) -> str:
    return text.partition("\nTree=")[0]


def _parse_trees(text: str) -> tuple[Splits, Floats]:
    """Returns the trees' splits, and their leaf values by [tree, leaf]."""
    leaf_counts = _field_numbers(text, "num_leaves", np.int64)
    _require(leaf_counts.max() <= MAX_LEAVES, f"a tree has more than {MAX_LEAVES} leaves")
    _require(not _field_numbers(text, "is_linear", np.int64).any(), "it has linear leaves")
    decision_types = _field_numbers(text, "decision_type", np.int64)
    _require(not (decision_types & _CATEGORICAL).any(), "it has categorical splits")
    _require(not (decision_types & _ZERO_IS_MISSING).any(), "it treats zero as missing")

    has_leaf = np.arange(leaf_counts.max()) < leaf_counts[:, None]
    has_split = has_leaf[:, 1:]  # A tree has one split fewer than it has leaves.
    features = _pad_by_tree(_field_numbers(text, "split_feature", np.int32), has_split, 0)
    left = _pad_by_tree(_field_numbers(text, "left_child", np.int32), has_split, 0)
    right = _pad_by_tree(_field_numbers(text, "right_child", np.int32), has_split, 0)
    thresholds = _pad_by_tree(_round_down(_field_numbers(text, "threshold", np.float64)), has_split, np.inf)
    values = _pad_by_tree(_field_numbers(text, "leaf_value", np.float32), has_leaf, 0)
    return Splits(features, thresholds, _divided_leaves(left, right, leaf_counts)), values


def _divided_leaves(left: Ints, right: Ints, leaf_counts: Longs) -> Ints:
    """Returns the leaf that each split divided while the tree grew, by [tree, split].

    When split `s` divides a leaf, the left side keeps that leaf's number and the right side becomes leaf `s + 1`. The
    divided leaf is therefore the leftmost leaf below the split.
    """
    trees = np.arange(len(left))
    leaves = np.zeros_like(left)

    def leftmost_leaf(children: Ints) -> Ints:
        # A negative child is the leaf `~child`. Any other is a later split, which the loop has already visited.
        return np.where(children < 0, ~children, leaves[trees, np.maximum(children, 0)])

    for split in reversed(range(left.shape[1])):
        leaves[:, split] = leftmost_leaf(left[:, split])
        is_in_growth_order = (leftmost_leaf(right[:, split]) == split + 1) & (leaves[:, split] <= split)
        has_split = leaf_counts > split + 1
        _require(is_in_growth_order[has_split].all(), "its leaves are not numbered as they grew")
    return leaves


def _round_down(thresholds: Doubles) -> Floats:
    """Returns float32 thresholds that send every float32 value the same way as LightGBM's float64 ones do."""
    rounded = thresholds.astype(np.float32)
    # LightGBM reads `-_ZERO_THRESHOLD` as 0, so that value must also be above a threshold that equals it.
    too_high = (rounded > thresholds) | (rounded == -_ZERO_THRESHOLD)
    return np.where(too_high, np.nextafter(rounded, -np.inf), rounded)


def _pad_by_tree(numbers: NDArray[Any], present: Mask, padding: float) -> NDArray[Any]:
    """Spreads the numbers of all trees over a table with a row for each tree, at the places that are `present`."""
    table = np.full(present.shape, padding, numbers.dtype)
    table[present] = numbers
    return table


def _field_values(text: str, field: str) -> list[str]:
    """Returns the value of every line of the form `field=value`."""
    return re.findall(f"\n{field}=(.*)", text)


def _field_numbers(text: str, field: str, dtype: type[np.number]) -> NDArray[Any]:
    """Returns a field's numbers from all the trees, end to end."""
    return np.array(" ".join(_field_values(text, field)).split(), dtype)


def _require(condition: bool | np.bool_, reason: str) -> None:
    if not condition:
        raise BundleError(f"the forest cannot be served, because {reason}")
