"""Dense numbers for sparse keys, so that per-customer arrays are as small as the history."""

import numpy as np

from buyagain.engine.kernel import Doubles, Ints, Longs, kernel

_GOLDEN_RATIO = 0x9E3779B1


@kernel
def renumber(keys: Ints) -> tuple[Ints, Ints]:
    """Each key's number, counted by first appearance, and the distinct keys in that order."""
    bits = 1
    while 1 << bits < 4 * len(keys):
        bits += 1
    table = np.zeros(1 << bits, np.int32)  # open addressing; holds number + 1
    numbers, distinct = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    count = 0
    shift, last = np.uint64(32 - bits), np.uint64(len(table) - 1)  # unsigned, or Numba checks for a negative index
    for i, key in enumerate(keys):
        slot = np.uint64(key * _GOLDEN_RATIO & 0xFFFFFFFF) >> shift
        while table[slot] and distinct[np.uint32(table[slot] - 1)] != key:
            slot = slot + np.uint64(1) & last
        if not table[slot]:
            distinct[count] = key
            count += 1
            table[slot] = count
        numbers[i] = table[slot] - 1
    return numbers, distinct[:count]


@kernel
def descending(values: Doubles) -> Longs:
    """The positions from the highest value down. Equal ones keep their order."""
    return np.argsort(-values, kind="mergesort")
