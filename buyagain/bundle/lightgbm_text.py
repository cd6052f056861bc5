"""Reads LightGBM's text format into the arrays that the forest kernel scores."""

import numpy as np

from buyagain.engine.forest import Forest
from buyagain.engine.kernel import frozen
from buyagain.engine.lanes import MAX_LEAVES
from buyagain.errors import BundleError

# Bits of a split's decision_type.
_CATEGORICAL, _ZERO_IS_MISSING = 1, 4
_ZERO = np.float32(1e-35)  # LightGBM reads a value of this size as 0, which is above a threshold of -_ZERO


def parse_forest(text: str, feature_names: list[str]) -> Forest:
    """For rows with those columns. Refuses a model that the kernel would not score as LightGBM does."""
    header, *trees = map(_fields, text.partition("end of trees")[0].split("\nTree="))
    _require(header.get("objective") in ("binary sigmoid:1", "cross_entropy"), "its objective is not plain binary")
    _require("average_output" not in header, "it averages its trees")
    _require(set(header["feature_names"].split()) <= set(feature_names), "it was trained on other features")
    columns = [feature_names.index(name) for name in header["feature_names"].split()]
    leaves = np.zeros((len(trees), MAX_LEAVES), np.float32)
    starts, features, thresholds, masks = [0], [], [], []
    for number, tree in enumerate(trees):
        values = _numbers(tree, "leaf_value")
        kinds = _integers(tree, "decision_type")
        _require(len(values) <= MAX_LEAVES, f"a tree has more than {MAX_LEAVES} leaves")
        _require(tree.get("is_linear", "0") == "0", "it has linear leaves")
        _require(not any(kind & _CATEGORICAL for kind in kinds), "it has categorical splits")
        _require(not any(kind & _ZERO_IS_MISSING for kind in kinds), "it treats zero as missing")
        order, tree_masks = _layout(_integers(tree, "left_child"), _integers(tree, "right_child"))
        leaves[number, : len(order)] = [values[leaf] for leaf in order]
        features += _integers(tree, "split_feature")
        thresholds += _numbers(tree, "threshold")
        masks += tree_masks
        starts.append(len(masks))
    _require(all(0 <= feature < len(columns) for feature in features), "a split has no such feature")
    # Rounded down, a float32 threshold divides float32 values exactly where the float64 one did.
    rounded = np.array(thresholds, np.float32)
    rounded = np.where((rounded > np.array(thresholds)) | (rounded == -_ZERO), np.nextafter(rounded, -np.inf), rounded)
    return Forest(
        starts=frozen(np.array(starts, np.int32)),
        features=frozen(np.array(columns, np.int32)[features]),
        thresholds=frozen(rounded),
        masks=frozen(np.array(masks, np.uint32).view(np.int32)),
        leaves=frozen(leaves.ravel()),
    )


def columns_of(text: str) -> list[str]:
    """The features that a model was trained on."""
    return _fields(text.partition("\nTree=")[0])["feature_names"].split()


def _layout(left: list[int], right: list[int]) -> tuple[list[int], list[int]]:
    """The tree's leaves from left to right, and each split's mask. A negative child is a leaf."""
    order: list[int] = []
    masks = [0] * len(left)

    def visit(node: int) -> None:
        if node < 0:
            order.append(~node)
            return
        first = len(order)
        visit(left[node])
        masks[node] = (1 << MAX_LEAVES) - 1 - ((1 << len(order)) - (1 << first))
        visit(right[node])

    visit(0 if left else -1)
    return order, masks


def _fields(section: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in section.splitlines())}


def _numbers(tree: dict[str, str], key: str) -> list[float]:
    return list(map(float, tree[key].split()))


def _integers(tree: dict[str, str], key: str) -> list[int]:
    return list(map(int, tree[key].split()))


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise BundleError(f"the forest cannot be served, because {otherwise}")
