"""Orders packed as bytes, the form that SQL, Redis and the feature functions all share.

A history is a customer's packed orders end to end, oldest first. Each order is a run of 32-bit words:

    time (two words) | descriptor | product keys | quantities, if any is not 1 | prices, if any is known

The descriptor holds the number of lines (bits 0 to 15), the UTC offset (bits 16 to 27), and two flags that say whether
quantities and prices follow.
"""

import struct
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Floats, Ints, Longs, Mask, kernel

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
END_OF_TIME = 2**63 - 1

_WORD_BYTES = 4
_TIME_BYTES = 2 * _WORD_BYTES
_HEADER_WORDS = 3
_HEADER_BYTES = _HEADER_WORDS * _WORD_BYTES

_LINE_COUNT_MASK = 0xFFFF
_OFFSET_SHIFT = 16
_OFFSET_MASK = 0xFFF
_OFFSET_BIAS = 2048  # This is added to the offset, so that the stored number is never negative.
_HAS_QUANTITIES = 1 << 28
_HAS_PRICES = 1 << 29

_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday.


class Orders(NamedTuple):
    """Orders as columns. Order `i` owns the lines `starts[i]:starts[i + 1]`, each for a different product."""

    times: Longs  # Microseconds since 1970, in UTC.
    offsets: Ints  # The minutes that the shop's clock was ahead of UTC.
    starts: Longs
    products: Ints  # Product keys, in the order in which they were added to the cart.
    quantities: Floats
    prices: Floats  # The unit price, or NaN where it is unknown.


def pack(orders: Orders) -> list[bytes]:
    """Returns the packed bytes of each order."""
    words, word_bounds = _pack(orders)
    packed = words.tobytes()
    byte_bounds = (_WORD_BYTES * word_bounds).tolist()
    return [packed[start:end] for start, end in pairwise(byte_bounds)]


def unpack(history: bytes, before: int = END_OF_TIME) -> Orders:
    """Returns the orders of a history that were placed strictly before a time."""
    return unpack_words(np.frombuffer(history, np.int32), before)


def without_products(history: bytes, dropped: Mask) -> bytes:
    """Returns a history without the products that are marked, by key. An order that is left empty goes too."""
    words = _without_products(np.frombuffer(history, np.int32), dropped)
    return history if words.nbytes == len(history) else words.tobytes()


def time_after_latest_order(history: bytes, now: int, leeway: int) -> int:
    """Returns `now`, moved on just far enough to include any order that is less than `leeway` ahead of it."""
    _, _, latest_time = _scan(np.frombuffer(history, np.int32), now + leeway)
    return max(now, latest_time + 1)


def offset_of(order: bytes) -> int:
    """Returns the minutes that the shop's clock was ahead of UTC when a packed order was placed."""
    return ((_read_descriptor(order) >> _OFFSET_SHIFT) & _OFFSET_MASK) - _OFFSET_BIAS


def products_of(order: bytes) -> tuple[int, ...]:
    """Returns the product keys of a packed order."""
    line_count = _read_descriptor(order) & _LINE_COUNT_MASK
    return struct.unpack_from(f"={line_count}i", order, _HEADER_BYTES)


def with_products(order: bytes, keys: list[int]) -> bytes:
    """Returns a packed order with its product keys replaced. There must be one key for each line."""
    products = struct.pack(f"={len(keys)}i", *keys)
    return order[:_HEADER_BYTES] + products + order[_HEADER_BYTES + len(products) :]


def with_time_of(order: bytes, other: bytes) -> bytes:
    """Returns a packed order with the time and UTC offset of another."""
    offset_bits = _OFFSET_MASK << _OFFSET_SHIFT
    descriptor = (_read_descriptor(order) & ~offset_bits) | (_read_descriptor(other) & offset_bits)
    return other[:_TIME_BYTES] + struct.pack("=i", descriptor) + order[_HEADER_BYTES:]


def without_amounts(order: bytes) -> bytes:
    """Returns a packed order with its quantities and prices removed."""
    descriptor = _read_descriptor(order) & ~(_HAS_QUANTITIES | _HAS_PRICES)
    products_end = _HEADER_BYTES + _WORD_BYTES * (descriptor & _LINE_COUNT_MASK)
    return order[:_TIME_BYTES] + struct.pack("=i", descriptor) + order[_HEADER_BYTES:products_end]


def _read_descriptor(order: bytes) -> int:
    descriptor: int = struct.unpack_from("=i", order, _TIME_BYTES)[0]
    return descriptor


@kernel
def weekday_and_hour(time: int, offset: int) -> tuple[int, float]:
    """Returns the weekday, where Monday is 0, and the fractional hour on the shop's clock."""
    local_time = time + offset * MINUTE
    weekday = (local_time // DAY + _EPOCH_WEEKDAY) % 7
    hour = (local_time % DAY) / HOUR
    return weekday, hour


@kernel
def local_day(time: int, offset: int) -> int:
    """Returns the date on the shop's calendar, as days since 1970."""
    return (time + offset * MINUTE) // DAY


@kernel
def _word_count(descriptor: int) -> int:
    """Returns the length of a packed order in words."""
    has_quantities = (descriptor & _HAS_QUANTITIES) != 0
    has_prices = (descriptor & _HAS_PRICES) != 0
    words_per_line = 1 + has_quantities + has_prices
    return _HEADER_WORDS + words_per_line * (descriptor & _LINE_COUNT_MASK)


@kernel
def _read_time(words: Ints, position: int) -> int:
    low = np.int64(words[position]) & 0xFFFFFFFF
    high = np.int64(words[position + 1])
    time: int = (high << 32) | low  # type: ignore[assignment]
    return time


@kernel
def _make_descriptor(orders: Orders, order: int) -> int:
    start, end = orders.starts[order], orders.starts[order + 1]
    offset_bits = (orders.offsets[order] + _OFFSET_BIAS) << _OFFSET_SHIFT
    descriptor: int = (end - start) | offset_bits
    for line in range(start, end):
        if orders.quantities[line] != 1:
            descriptor |= _HAS_QUANTITIES
        if not np.isnan(orders.prices[line]):
            descriptor |= _HAS_PRICES
    return descriptor


@kernel
def _pack(orders: Orders) -> tuple[Ints, Longs]:
    """Returns the words of all the orders, and the bounds of each order among them."""
    order_count = len(orders.times)
    bounds = np.zeros(order_count + 1, np.int64)
    for order in range(order_count):
        bounds[order + 1] = bounds[order] + _word_count(_make_descriptor(orders, order))

    words = np.empty(bounds[order_count], np.int32)
    floats = words.view(np.float32)
    for order in range(order_count):
        position, first_line = bounds[order], orders.starts[order]
        descriptor = _make_descriptor(orders, order)
        words[position] = orders.times[order] & 0xFFFFFFFF
        words[position + 1] = orders.times[order] >> 32
        words[position + 2] = descriptor

        line_count = descriptor & _LINE_COUNT_MASK
        products_at = position + _HEADER_WORDS
        quantities_at = products_at + line_count
        prices_at = bounds[order + 1] - line_count
        for line in range(line_count):
            words[products_at + line] = orders.products[first_line + line]
            if descriptor & _HAS_QUANTITIES:
                floats[quantities_at + line] = orders.quantities[first_line + line]
            if descriptor & _HAS_PRICES:
                floats[prices_at + line] = orders.prices[first_line + line]
    return words, bounds


@kernel
def _without_products(words: Ints, dropped: Mask) -> Ints:
    _scan(words, END_OF_TIME)  # This checks that no order is cut short.
    kept = np.empty(len(words), np.int32)
    position = end = 0
    while position < len(words):
        descriptor, products_at = words[position + 2], position + _HEADER_WORDS
        line_count, next_position = descriptor & _LINE_COUNT_MASK, position + _word_count(descriptor)
        # The products, the quantities and the prices are each a run of one word a line.
        order_end, runs = end + _HEADER_WORDS, 0
        for run in range(products_at, next_position, max(line_count, 1)):
            runs += 1
            for line in range(line_count):
                key = words[products_at + line]
                if key >= len(dropped) or not dropped[key]:
                    kept[order_end] = words[run + line]
                    order_end += 1
        if order_end > end + _HEADER_WORDS:
            kept[end : end + 2] = words[position : position + 2]
            kept[end + 2] = (descriptor & ~_LINE_COUNT_MASK) | (order_end - end - _HEADER_WORDS) // runs
            end = order_end
        position = next_position
    return kept[:end]


@kernel
def _scan(words: Ints, before: int) -> tuple[int, int, int]:
    """Counts the orders strictly before a time and their lines, and returns the time of the latest as well."""
    position = order_count = line_count = 0
    latest_time = -END_OF_TIME
    while position < len(words):
        if position + _HEADER_WORDS > len(words) or position + _word_count(words[position + 2]) > len(words):
            raise ValueError("a packed history ends in the middle of an order")
        time, descriptor = _read_time(words, position), words[position + 2]
        if time >= before:
            break
        latest_time = time
        order_count += 1
        line_count += descriptor & _LINE_COUNT_MASK
        position += _word_count(descriptor)
    return order_count, line_count, latest_time


@kernel
def unpack_words(words: Ints, before: int) -> Orders:
    """Does the work of `unpack` on an array of words, so that other kernels can call it."""
    order_count, total_lines, _ = _scan(words, before)
    times = np.empty(order_count, np.int64)
    offsets = np.empty(order_count, np.int32)
    starts = np.zeros(order_count + 1, np.int64)
    products = np.empty(total_lines, np.int32)
    quantities = np.empty(total_lines, np.float32)
    prices = np.empty(total_lines, np.float32)

    floats = words.view(np.float32)
    position = 0
    for order in range(order_count):
        descriptor, first_line = words[position + 2], starts[order]
        line_count = descriptor & _LINE_COUNT_MASK
        times[order] = _read_time(words, position)
        offsets[order] = ((descriptor >> _OFFSET_SHIFT) & _OFFSET_MASK) - _OFFSET_BIAS
        starts[order + 1] = first_line + line_count

        end = position + _word_count(descriptor)
        products_at = position + _HEADER_WORDS
        quantities_at = products_at + line_count
        prices_at = end - line_count
        for line in range(line_count):
            products[first_line + line] = words[products_at + line]
            quantities[first_line + line] = floats[quantities_at + line] if descriptor & _HAS_QUANTITIES else 1
            prices[first_line + line] = floats[prices_at + line] if descriptor & _HAS_PRICES else np.nan
        position = end
    return Orders(times, offsets, starts, products, quantities, prices)
