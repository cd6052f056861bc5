"""`itertools.batched` for things that can be sliced, such as arrays."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

Items = TypeVar("Items")


def in_chunks(items: Items, size: int) -> Iterator[Items]:
    sequence = cast(Sequence[Any], items)
    return (cast(Items, sequence[start : start + size]) for start in range(0, len(sequence), size))
