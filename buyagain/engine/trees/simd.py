"""The SIMD operations of the forest kernel, as Numba intrinsics that work on a block of candidates at once.

They are written with LLVM's vector types, which compile to whatever the processor has (AVX-512, AVX2 or NEON). When
LLVM is left to vectorise a plain loop, it keeps the leaves in memory and not in registers.

An intrinsic is called at compile time with the Numba types of its arguments. It returns its signature and an `emit`
function, which gets the arguments' LLVM values and generates the code.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

BLOCK_SIZE = 64  # At a byte each, this many candidates fill a 512-bit vector.
FLOAT_LANES = 16  # This many float32 values fill a 512-bit vector.
MAX_LEAVES = 32
BINS = 64
SEARCH_LEVELS = BINS.bit_length() - 1
# Each split of a tree must wait for the one before it, so this many trees are interleaved to keep the processor busy.
TREES_PER_GROUP = 8
WORDS_PER_SPLIT = 3
REPEAT_BYTE = 0x01010101  # Multiplying a byte by this copies it into all four bytes of a word.

_BYTE, _INT, _FLOAT = ir.IntType(8), ir.IntType(32), ir.FloatType()
_BYTE_VECTOR = ir.VectorType(_BYTE, BLOCK_SIZE)
_GROUP_OF_VECTORS = ir.ArrayType(_BYTE_VECTOR, TREES_PER_GROUP)


class _Leaves(types.Type):  # type: ignore[misc]
    """The Numba type of a value that holds each candidate's current leaf in each tree of a group."""


_LEAVES = _Leaves("Leaves")
register_model(_Leaves)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _GROUP_OF_VECTORS))


def _intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's decorator has no type annotations, so this gives it some."""
    return cast(Callable[..., Any], intrinsic(function))


def _element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Returns a pointer to `array.flat[index]`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [index])


def _vector_pointer(builder: Any, pointer: Any, vector_type: Any, offset: int = 0) -> Any:
    """Returns a pointer to the vector that starts `offset` elements after `pointer`."""
    return builder.bitcast(builder.gep(pointer, [_INT(offset)]), vector_type.as_pointer())


def _broadcast(builder: Any, word: Any) -> Any:
    """Fills a byte vector with copies of a word. A load can broadcast a word at no extra cost, but not a byte."""
    word_vector = ir.VectorType(_INT, BLOCK_SIZE // 4)
    zeros = word_vector(None)
    in_first_lane = builder.insert_element(zeros, word, _INT(0))
    in_every_lane = builder.shuffle_vector(in_first_lane, in_first_lane, zeros)
    return builder.bitcast(in_every_lane, _BYTE_VECTOR)


def _native_vector(context: Any, element_type: Any) -> Any:
    """Returns the widest vector type of 32-bit values that one instruction can permute."""
    _, _, cpu_features = context.codegen().magic_tuple()
    return ir.VectorType(element_type, FLOAT_LANES if "+avx512f" in cpu_features else FLOAT_LANES // 2)


def _gather(builder: Any, table: Any, first: int, size: int, indices: Any) -> Any:
    """Returns `table[first + indices[i]]` for indices below `size`, in a form that LLVM compiles to permutations.

    The table is loaded one vector at a time, and each lane keeps the result from the vector that its index falls in.
    """
    int_vector, width = indices.type, indices.type.count
    float_vector = ir.VectorType(_FLOAT, width)
    indices_in_chunk = builder.and_(indices, int_vector([width - 1] * width))
    result = float_vector(None)
    for start in range(0, size, width):
        chunk = builder.load(_vector_pointer(builder, table, float_vector, first + start), align=4)
        permuted = float_vector(None)
        for lane in map(_INT, range(width)):
            value = builder.extract_element(chunk, builder.extract_element(indices_in_chunk, lane))
            permuted = builder.insert_element(permuted, value, lane)
        if start == 0:
            result = permuted
        else:
            reaches_chunk = builder.icmp_signed(">=", indices, int_vector([start] * width))
            result = builder.select(reaches_chunk, permuted, result)
    return result


@_intrinsic
def find_bins(
    typing: Any, bins_type: Any, start_type: Any, values_type: Any, thresholds_type: Any, column_type: Any
) -> Any:
    """Sets `bins[start + i]` to the number of the column's thresholds that its `i`th value exceeds.

    It runs a binary search on `FLOAT_LANES` values at once.
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bins, start, values, thresholds, column = arguments
        first_value = builder.mul(column, column.type(FLOAT_LANES))
        first_threshold = builder.mul(column, column.type(BINS))
        source = _element_pointer(context, builder, values_type, values, first_value)
        table = _element_pointer(context, builder, thresholds_type, thresholds, first_threshold)
        target = _element_pointer(context, builder, bins_type, bins, start)
        float_vector, int_vector = _native_vector(context, _FLOAT), _native_vector(context, _INT)
        for lane in range(0, FLOAT_LANES, int_vector.count):
            lane_values = builder.load(_vector_pointer(builder, source, float_vector, lane), align=4)
            # Each level appends one bit to the node's index. After the last level, that index is the bin.
            nodes = int_vector(None)
            for level in range(SEARCH_LEVELS):
                level_start = level_size = 1 << level
                pivots = _gather(builder, table, level_start, level_size, nodes)
                above = builder.fcmp_ordered(">", lane_values, pivots)
                nodes = builder.add(builder.add(nodes, nodes), builder.zext(above, int_vector))
            lane_bins = builder.trunc(nodes, ir.VectorType(_BYTE, int_vector.count))
            builder.store(lane_bins, _vector_pointer(builder, target, lane_bins.type, lane), align=1)
        return context.get_dummy_value()

    return types.void(bins_type, types.intp, values_type, thresholds_type, types.intp), emit


@_intrinsic
def root_leaves(typing: Any) -> Any:
    """Returns leaves with every candidate in leaf 0 of each tree."""
    return _LEAVES(), lambda *_: _GROUP_OF_VECTORS(None)


@_intrinsic
def apply_splits(
    typing: Any, leaves_type: Any, bins_type: Any, splits_type: Any, start_type: Any, new_leaf_type: Any
) -> Any:
    """Applies one split in each tree of a group, and returns the new leaves.

    A candidate moves to `new_leaf` if it is in the split's leaf and above the split's bin. From `start` on, `splits`
    has three words for each tree: the offset of the split's column in `bins`, its bin, and its leaf. The bin, the leaf
    and `new_leaf` have been multiplied by `REPEAT_BYTE`.
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        leaves, bins, splits, start, new_leaf = arguments
        words = _element_pointer(context, builder, splits_type, splits, start)
        new_leaves = _broadcast(builder, new_leaf)
        for tree in range(TREES_PER_GROUP):
            pointers = [builder.gep(words, [_INT(WORDS_PER_SPLIT * tree + word)]) for word in range(WORDS_PER_SPLIT)]
            column_offset, split_bin, split_leaf = map(builder.load, pointers)
            column = _element_pointer(context, builder, bins_type, bins, column_offset)
            candidate_bins = builder.load(_vector_pointer(builder, column, _BYTE_VECTOR), align=1)
            current_leaves = builder.extract_value(leaves, tree)
            above = builder.icmp_signed(">", candidate_bins, _broadcast(builder, split_bin))
            in_leaf = builder.icmp_signed("==", current_leaves, _broadcast(builder, split_leaf))
            next_leaves = builder.select(builder.and_(in_leaf, above), new_leaves, current_leaves)
            leaves = builder.insert_value(leaves, next_leaves, tree)
        return leaves

    return _LEAVES(leaves_type, bins_type, splits_type, types.intp, types.int32), emit


@_intrinsic
def add_leaf_values(typing: Any, totals_type: Any, leaves_type: Any, values_type: Any, start_type: Any) -> Any:
    """Adds to each candidate's total the value of its leaf in each tree of a group.

    From `start` on, `values` has `MAX_LEAVES` entries for each tree.
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        totals, leaves, values, start = arguments
        table = _element_pointer(context, builder, values_type, values, start)
        first_total = _element_pointer(context, builder, totals_type, totals, _INT(0))
        float_vector, int_vector = _native_vector(context, _FLOAT), _native_vector(context, _INT)
        for lane in range(0, BLOCK_SIZE, int_vector.count):
            candidates = int_vector(list(range(lane, lane + int_vector.count)))
            target = _vector_pointer(builder, first_total, float_vector, lane)
            total = builder.load(target, align=4)
            for tree in range(TREES_PER_GROUP):
                tree_leaves = builder.extract_value(leaves, tree)
                leaf_bytes = builder.shuffle_vector(tree_leaves, tree_leaves, candidates)
                leaf_indices = builder.zext(leaf_bytes, int_vector)
                total = builder.fadd(total, _gather(builder, table, tree * MAX_LEAVES, MAX_LEAVES, leaf_indices))
            builder.store(total, target, align=4)
        return context.get_dummy_value()

    return types.void(totals_type, leaves_type, values_type, types.intp), emit
