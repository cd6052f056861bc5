"""A report that groups its rows under headings, such as one for each customer, and ends each group with a total."""

from collections.abc import Iterable, Iterator

import polars as pl

from buyagain_training.ingest.parsing.columns import tidy
from buyagain_training.ingest.reshaping.derived import Reshaping

_TOTAL = r"(?i)^(sub|grand )?(total|totale|totaal|summe|gesamt)\b"
_MIN_COLUMNS = 3


def headings(columns: list[str], sample: pl.DataFrame) -> Reshaping | None:
    """The heading becomes a column. The rows of the headings and the totals are dropped."""
    if len(sample) < 2 or len(columns) < _MIN_COLUMNS:
        return None
    filled = [position for position, cell in enumerate(sample.row(0)) if cell is not None]
    if len(filled) != 1:
        return None
    position, first = filled[0], len(columns)
    cell = tidy(pl.col(str(position)))
    # Any columns that the other rows fill tell a heading from them.
    witnesses = sorted(set(range(first)) - {position}, key=lambda other: sample[str(other)].null_count())[:4]
    is_total = cell.str.contains(_TOTAL).fill_null(False)
    has_no_data = pl.all_horizontal(tidy(pl.col(str(i))).is_null() for i in witnesses)
    is_heading = cell.is_not_null() & ~is_total & has_no_data
    has_own_column = sample.filter(~is_heading, ~is_total, cell.is_not_null()).is_empty()
    if not has_own_column and sample.filter(is_total).is_empty():
        return None

    def change(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        latest = None
        for batch in batches:
            heading = pl.when(is_heading).then(cell).forward_fill().fill_null(pl.lit(latest, pl.String))
            batch = batch.with_columns(heading.alias(str(first)))
            latest = batch[str(first)][-1] if len(batch) else latest
            yield batch.filter(~has_no_data, ~is_total)

    name = columns[position] if has_own_column and columns[position] else "Heading"
    return Reshaping([position, *witnesses], [position] * has_own_column, [name], change)
