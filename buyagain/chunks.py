"""`itertools.batched` for things that can be sliced, such as arrays."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

Items = TypeVar("Items")


def in_chunks(items: Items, size: int) -> Iterator[Items]:
    whole = cast(Sequence[Any], items)
    return (cast(Items, whole[first : first + size]) for first in range(0, len(whole), size))
