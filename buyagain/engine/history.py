"""Orders packed as bytes, the form that SQL, Redis and the feature function all share.

An order is a run of 32-bit words, and a history is a customer's orders end to end, oldest first:

    time (two words) | lines, UTC offset, flags | products | quantities, if any is not 1 | prices, if any
"""

import struct
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Ints, Longs, kernel

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
END_OF_TIME = 2**63 - 1

_HEADER = 3
_LINES_MASK = 0xFFFF
_OFFSET_SHIFT, _OFFSET_MASK, _OFFSET_BIAS = 16, 0xFFF, 2048
_HAS_QUANTITIES, _HAS_PRICES = 1 << 28, 1 << 29


class Orders(NamedTuple):
    """Orders as columns. Order `i` owns lines `starts[i]:starts[i + 1]`, each a different product."""

    times: Longs  # microseconds since 1970, UTC
    offsets: Ints  # minutes that the shop's clock was ahead of UTC
    starts: Longs
    products: Ints  # product keys, in cart order
    quantities: Floats
    prices: Floats  # per unit; NaN where unknown


def pack(orders: Orders) -> list[bytes]:
    """Each order's bytes."""
    words, bounds = _pack(orders)
    packed = words.tobytes()
    return [packed[start:end] for start, end in pairwise((4 * bounds).tolist())]


def unpack(history: bytes, before: int = END_OF_TIME) -> Orders:
    """The orders of a history that were placed strictly before a time."""
    return unpack_words(np.frombuffer(history, np.int32), before)


def just_after(history: bytes, now: int, leeway: int) -> int:
    """Now, or just after an order that is ahead of now by no more than the leeway."""
    return max(now, _count(np.frombuffer(history, np.int32), now + leeway)[2] + 1)


def offset_of(order: bytes) -> int:
    """The minutes that the shop's clock was ahead of UTC when one packed order was placed."""
    return (_shape_of(order) >> _OFFSET_SHIFT & _OFFSET_MASK) - _OFFSET_BIAS


def products_of(order: bytes) -> tuple[int, ...]:
    """The product keys of one packed order."""
    return struct.unpack_from(f"={_shape_of(order) & _LINES_MASK}i", order, 4 * _HEADER)


def with_products(order: bytes, keys: list[int]) -> bytes:
    """One packed order with a new key for each of its products."""
    return order[: 4 * _HEADER] + struct.pack(f"={len(keys)}i", *keys) + order[4 * (_HEADER + len(keys)) :]


def with_time_of(order: bytes, other: bytes) -> bytes:
    """One packed order with the time and UTC offset of another."""
    offset_bits = _OFFSET_MASK << _OFFSET_SHIFT
    shape = _shape_of(order) & ~offset_bits | _shape_of(other) & offset_bits
    return other[:8] + struct.pack("=i", shape) + order[4 * _HEADER :]


def without_amounts(order: bytes) -> bytes:
    """One packed order with its time and products, and no quantities or prices."""
    shape = _shape_of(order) & ~(_HAS_QUANTITIES | _HAS_PRICES)
    return order[:8] + struct.pack("=i", shape) + order[4 * _HEADER : 4 * (_HEADER + (shape & _LINES_MASK))]


def _shape_of(order: bytes) -> int:
    shape: int = struct.unpack_from("=i", order, 8)[0]
    return shape


@kernel
def weekday_and_hour(time: int, offset: int) -> tuple[int, float]:
    """On the shop's clock. Monday is 0."""
    local = time + offset * 60 * SECOND
    return (local // DAY + 3) % 7, local % DAY / HOUR


@kernel
def local_day(time: int, offset: int) -> int:
    return (time + offset * 60 * SECOND) // DAY


@kernel
def _length(shape: int) -> int:
    columns = 1 + (shape & _HAS_QUANTITIES != 0) + (shape & _HAS_PRICES != 0)
    return _HEADER + columns * (shape & _LINES_MASK)


@kernel
def _time(words: Ints, position: int) -> int:
    time: int = np.int64(words[position + 1]) << 32 | np.int64(words[position]) & 0xFFFFFFFF  # type: ignore[assignment]
    return time


@kernel
def _shape(orders: Orders, order: int) -> int:
    start, end = orders.starts[order], orders.starts[order + 1]
    shape: int = end - start | (orders.offsets[order] + _OFFSET_BIAS) << _OFFSET_SHIFT
    for line in range(start, end):
        if orders.quantities[line] != 1:
            shape |= _HAS_QUANTITIES
        if not np.isnan(orders.prices[line]):
            shape |= _HAS_PRICES
    return shape


@kernel
def _pack(orders: Orders) -> tuple[Ints, Longs]:
    count = len(orders.times)
    bounds = np.zeros(count + 1, np.int64)
    for order in range(count):
        bounds[order + 1] = bounds[order] + _length(_shape(orders, order))
    words = np.empty(bounds[count], np.int32)
    reals = words.view(np.float32)
    for order in range(count):
        position, start, shape = bounds[order], orders.starts[order], _shape(orders, order)
        lines = shape & _LINES_MASK
        words[position] = orders.times[order] & 0xFFFFFFFF
        words[position + 1] = orders.times[order] >> 32
        words[position + 2] = shape
        for line in range(lines):
            words[position + _HEADER + line] = orders.products[start + line]
            if shape & _HAS_QUANTITIES:
                reals[position + _HEADER + lines + line] = orders.quantities[start + line]
            if shape & _HAS_PRICES:
                reals[bounds[order + 1] - lines + line] = orders.prices[start + line]
    return words, bounds


@kernel
def _count(words: Ints, before: int) -> tuple[int, int, int]:
    """Orders, lines, and the time of the last."""
    position = orders = lines = 0
    last = -END_OF_TIME
    while position < len(words):
        if position + _HEADER > len(words) or position + _length(words[position + 2]) > len(words):
            raise ValueError("a packed history ends in the middle of an order")
        if _time(words, position) >= before:
            break
        orders, last = orders + 1, _time(words, position)
        lines += words[position + 2] & _LINES_MASK
        position += _length(words[position + 2])
    return orders, lines, last


@kernel
def unpack_words(words: Ints, before: int) -> Orders:
    """`unpack`, for other kernels."""
    count, total, _ = _count(words, before)
    times, offsets = np.empty(count, np.int64), np.empty(count, np.int32)
    starts, products = np.zeros(count + 1, np.int64), np.empty(total, np.int32)
    quantities, prices = np.empty(total, np.float32), np.empty(total, np.float32)
    reals = words.view(np.float32)
    position = 0
    for order in range(count):
        shape, start = words[position + 2], starts[order]
        lines, end = shape & _LINES_MASK, position + _length(shape)
        times[order] = _time(words, position)
        offsets[order] = (shape >> _OFFSET_SHIFT & _OFFSET_MASK) - _OFFSET_BIAS
        starts[order + 1] = start + lines
        for line in range(lines):
            word = position + _HEADER + line
            products[start + line] = words[word]
            quantities[start + line] = reals[word + lines] if shape & _HAS_QUANTITIES else 1
            prices[start + line] = reals[end - lines + line] if shape & _HAS_PRICES else np.nan
        position = end
    return Orders(times, offsets, starts, products, quantities, prices)
