"""Vector operations for the forest kernel, on a block of candidates at once.

They are written as LLVM vectors, which compile to whatever the processor has (AVX-512, AVX2, NEON).
Left to vectorise a plain loop, LLVM keeps the leaves in memory, not in registers.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 64  # candidates, at a byte each
FLOAT_LANES = 16
MAX_LEAVES = 32
BINS = 64
TREES_PER_GROUP = 8  # trees, since each split of one tree waits for the one before
FOUR_BYTES = 0x01010101  # `move` takes bins and leaves times this

_BYTE, _INT, _FLOAT = ir.IntType(8), ir.IntType(32), ir.FloatType()
_BYTES = ir.VectorType(_BYTE, LANES)
_GROUP = ir.ArrayType(_BYTES, TREES_PER_GROUP)


class _Leaves(types.Type):  # type: ignore[misc]
    """For each tree of a group and each candidate, the leaf that it is in so far."""


_LEAVES = _Leaves("Leaves")
register_model(_Leaves)(lambda manager, kind: models.PrimitiveModel(manager, kind, _GROUP))


def _operation(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(function))


def _element(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _vector_at(builder: Any, pointer: Any, kind: Any, offset: int = 0) -> Any:
    return builder.bitcast(builder.gep(pointer, [_INT(offset)]), kind.as_pointer())


def _repeat(builder: Any, word: Any) -> Any:
    """A word's four bytes, over and over. Spreading a word from memory is free, and spreading a byte is not."""
    words = ir.VectorType(_INT, LANES // 4)
    vector = builder.insert_element(words(None), word, _INT(0))
    return builder.bitcast(builder.shuffle_vector(vector, vector, words(None)), _BYTES)


def _register(context: Any, kind: Any) -> Any:
    """The widest vector of 32-bit values that one instruction can permute."""
    return ir.VectorType(kind, FLOAT_LANES if "+avx512f" in context.codegen().magic_tuple()[2] else FLOAT_LANES // 2)


def _look_up(builder: Any, table: Any, first: int, size: int, indices: Any) -> Any:
    """`table[first + indices[i]]`, in the form that LLVM turns into permutations."""
    ints, floats, width = indices.type, ir.VectorType(_FLOAT, indices.type.count), indices.type.count
    places, values = builder.and_(indices, ints([width - 1] * width)), floats(None)
    for start in range(0, size, width):
        part, found = builder.load(_vector_at(builder, table, floats, first + start), align=4), floats(None)
        for lane in map(_INT, range(width)):
            value = builder.extract_element(part, builder.extract_element(places, lane))
            found = builder.insert_element(found, value, lane)
        values = (
            builder.select(builder.icmp_signed(">=", indices, ints([start] * width)), found, values) if start else found
        )
    return values


@_operation
def find_bins(typing: Any, bins: Any, at: Any, values: Any, thresholds: Any, column: Any) -> Any:
    """`bins[at + i]` = how many of the column's thresholds its `i`th value exceeds. A binary search."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result, index, array, tables, number = arguments
        source = _element(context, builder, values, array, builder.mul(number, number.type(FLOAT_LANES)))
        table = _element(context, builder, thresholds, tables, builder.mul(number, number.type(BINS)))
        target, floats, ints = (
            _element(context, builder, bins, result, index),
            _register(context, _FLOAT),
            _register(context, _INT),
        )
        for lane in range(0, FLOAT_LANES, ints.count):
            own, found = builder.load(_vector_at(builder, source, floats, lane), align=4), ints(None)
            for level in range(BINS.bit_length() - 1):
                above = builder.fcmp_ordered(">", own, _look_up(builder, table, 1 << level, 1 << level, found))
                found = builder.add(builder.add(found, found), builder.zext(above, ints))
            narrow = builder.trunc(found, ir.VectorType(_BYTE, ints.count))
            builder.store(narrow, _vector_at(builder, target, narrow.type, lane), align=1)
        return context.get_dummy_value()

    return types.void(bins, types.intp, values, thresholds, types.intp), emit


@_operation
def first_leaves(typing: Any) -> Any:
    """Every candidate in leaf 0 of each tree."""
    return _LEAVES(), lambda *_: _GROUP(None)


@_operation
def move(typing: Any, leaves: Any, bins: Any, splits: Any, start: Any, new: Any) -> Any:
    """One split of each tree: to leaf `new` where a candidate is in the split's leaf and beyond its bin.

    From `start`, `splits` has three words for each tree: where its column begins in `bins`, the bin and the leaf.
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        group, columns, table, index, number = arguments
        words, target = _element(context, builder, splits, table, index), _repeat(builder, number)
        for tree in range(TREES_PER_GROUP):
            column, last_bin, leaf = (builder.load(builder.gep(words, [_INT(3 * tree + word)])) for word in range(3))
            own = builder.load(_vector_at(builder, _element(context, builder, bins, columns, column), _BYTES), align=1)
            now, beyond = builder.extract_value(group, tree), builder.icmp_signed(">", own, _repeat(builder, last_bin))
            moves = builder.and_(builder.icmp_signed("==", now, _repeat(builder, leaf)), beyond)
            group = builder.insert_value(group, builder.select(moves, target, now), tree)
        return group

    return _LEAVES(leaves, bins, splits, types.intp, types.int32), emit


@_operation
def add_leaves(typing: Any, totals: Any, leaves: Any, values: Any, start: Any) -> Any:
    """Adds the value of each candidate's leaf in each tree. From `start`, `values` has `MAX_LEAVES` for each."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        sums, group, array, index = arguments
        table, first = (
            _element(context, builder, values, array, index),
            _element(context, builder, totals, sums, _INT(0)),
        )
        floats, ints = _register(context, _FLOAT), _register(context, _INT)
        for lane in range(0, LANES, ints.count):
            target = _vector_at(builder, first, floats, lane)
            total = builder.load(target, align=4)
            for tree in range(TREES_PER_GROUP):
                reached = builder.extract_value(group, tree)
                some = builder.shuffle_vector(reached, reached, ints(list(range(lane, lane + ints.count))))
                total = builder.fadd(
                    total, _look_up(builder, table, tree * MAX_LEAVES, MAX_LEAVES, builder.zext(some, ints))
                )
            builder.store(total, target, align=4)
        return context.get_dummy_value()

    return types.void(totals, leaves, values, types.intp), emit
