"""A table that is worked out from another, as its batches are read."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from buyagain_training.ingest.readers.table import RAGGED, ROW, Table


class Reshaping(NamedTuple):
    """It is found once, and applied to each table that has the same columns."""

    inputs: list[int]  # The positions of the columns that it reads.
    replaced: Collection[int]  # Those of them that mean nothing afterwards.
    added: list[str]  # The names of the new columns, which follow the table's own.
    # Takes a table's batches, and gives them with the new columns, each named by its position.
    change: Callable[[Iterable[pl.DataFrame]], Iterator[pl.DataFrame]]
    item_prefix: str = ""

    def applied_to(self, table: Table) -> Table:
        def batches(wanted: Sequence[int], limit: int | None = None) -> Iterator[pl.DataFrame]:
            own = sorted({*self.inputs, *(position for position in wanted if position < len(table.columns))})
            for batch in self.change(table.batches(own, limit)):
                yield batch.select(ROW, RAGGED, *map(str, wanted))

        kept = ["" if position in self.replaced else name for position, name in enumerate(table.columns)]
        prefix = self.item_prefix or table.item_prefix
        return replace(table, columns=[*kept, *self.added], batches=batches, item_prefix=prefix)
