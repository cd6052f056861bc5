"""Vector operations for the forest kernel, on a block of candidates at once.

They are written as LLVM vectors, which compile to whatever the processor has (AVX-512, AVX2, NEON).
Left to vectorise a plain loop, LLVM keeps the masks in memory, not in registers.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32
MAX_LEAVES = 32

_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_MASKS, _VALUES = ir.VectorType(_INT, LANES), ir.VectorType(_FLOAT, LANES)


class _LeafMasks(types.Type):  # type: ignore[misc]
    """For each candidate, one bit per leaf that it can still reach."""


_LEAF_MASKS = _LeafMasks("LeafMasks")
register_model(_LeafMasks)(lambda manager, kind: models.PrimitiveModel(manager, kind, _MASKS))


def _operation(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(function))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, to: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), to.as_pointer())


def _repeat(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
    return builder.shuffle_vector(vector, vector, _MASKS(None))


@_operation
def all_leaves(typing: Any) -> Any:
    """Masks in which every leaf is live."""
    return _LEAF_MASKS(), lambda *_: _MASKS([-1] * LANES)


@_operation
def rule_out(typing: Any, live: Any, block: Any, start: Any, threshold: Any, mask: Any) -> Any:
    """`live[i] & mask` where `block[start + i] > threshold`, else `live[i]`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        masks, array, index, limit, kept = arguments
        values = builder.load(_pointer(context, builder, block, array, index, _VALUES), align=4)
        right = builder.fcmp_ordered(">", values, _repeat(builder, limit))
        return builder.select(right, builder.and_(masks, _repeat(builder, kept)), masks)

    return _LEAF_MASKS(live, block, types.intp, types.float32, types.int32), emit


@_operation
def add_leaves(typing: Any, totals: Any, live: Any, leaves: Any, start: Any) -> Any:
    """`totals[i] += leaves[start + lowest bit of live[i]]`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        sums, masks, array, index = arguments
        signature = ir.FunctionType(_MASKS, [_MASKS, ir.IntType(1)])
        lowest_bit = cgutils.get_or_insert_function(builder.module, signature, f"llvm.cttz.v{LANES}i32")
        reached = builder.call(lowest_bit, [masks, cgutils.true_bit])
        first = _pointer(context, builder, leaves, array, index, _FLOAT)
        values = _VALUES(None)
        for lane in map(_INT, range(LANES)):
            value = builder.load(builder.gep(first, [builder.extract_element(reached, lane)]))
            values = builder.insert_element(values, value, lane)
        target = _pointer(context, builder, totals, sums, _INT(0), _VALUES)
        builder.store(builder.fadd(builder.load(target, align=4), values), target, align=4)
        return context.get_dummy_value()

    return types.void(totals, live, leaves, types.intp), emit
