"""A sheet that is kept by hand may have a mark for "the same as above"."""

from collections.abc import Iterable, Iterator

import polars as pl

from buyagain_training.ingest.reshaping.derived import Reshaping

_DITTO = r"""(?i)^\s*(-? ?["“”„〃] ?-?|''|ditto|dito|do\.|dto\.|idem|same as above|同上)\s*$"""


def ditto_marks(columns: list[str], sample: pl.DataFrame) -> Reshaping | None:
    marked = [position for position in range(len(columns)) if sample[str(position)].str.contains(_DITTO).any()]

    def change(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        above = dict.fromkeys(map(str, marked), "")
        for batch in batches:
            cells = {name: pl.col(name).fill_null("") for name in above}
            own = {name: pl.when(~cell.str.contains(_DITTO)).then(cell) for name, cell in cells.items()}
            batch = batch.with_columns(own[name].forward_fill().fill_null(pl.lit(above[name])) for name in above)
            above = batch.select(*above).row(-1, named=True) if len(batch) else above
            yield batch

    return Reshaping(marked, [], [], change) if marked else None
