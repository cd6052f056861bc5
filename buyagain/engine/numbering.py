"""Gives sparse keys dense numbers, so that a customer's arrays are as small as their history."""

import numpy as np

from buyagain.engine.kernel import Doubles, Ints, Longs, kernel

_HASH_MULTIPLIER = 0x9E3779B1  # Fibonacci hashing uses this prime, which is near 2**32 over the golden ratio.


@kernel
def renumber(keys: Ints) -> tuple[Ints, Ints]:
    """Numbers the keys by first appearance, like `pandas.factorize`. Returns their numbers and the distinct keys.

    Kernels also use it as a join. In `renumber(concatenate((a, b)))`, where `a` has no repeats, a key of `b` gets its
    index in `a`, or a number from `len(a)` up if `a` lacks it.
    """
    bits = 1
    while (1 << bits) < 4 * len(keys):
        bits += 1
    # This hash table uses linear probing. A slot holds its key's number plus 1, so that 0 means empty.
    table = np.zeros(1 << bits, np.int32)
    numbers = np.empty(len(keys), np.int32)
    distinct = np.empty(len(keys), np.int32)
    count = 0
    # The indices are unsigned, because Numba checks every signed index for a negative value.
    shift = np.uint64(32 - bits)
    slot_mask = np.uint64(len(table) - 1)
    for i, key in enumerate(keys):
        slot = np.uint64((key * _HASH_MULTIPLIER) & 0xFFFFFFFF) >> shift
        while table[slot] and distinct[np.uint32(table[slot] - 1)] != key:
            slot = (slot + np.uint64(1)) & slot_mask
        if not table[slot]:
            distinct[count] = key
            count += 1
            table[slot] = count
        numbers[i] = table[slot] - 1
    return numbers, distinct[:count]


@kernel
def argsort_descending(values: Doubles) -> Longs:
    """Returns the indices from the highest value to the lowest. Equal values keep their order."""
    return np.argsort(-values, kind="mergesort")
