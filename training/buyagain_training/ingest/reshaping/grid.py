"""An order form with a column for each product, whose cells are the quantities."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from buyagain.vocabulary.lexicon import UNKNOWN
from buyagain.vocabulary.statuses import as_flag
from buyagain_training.ingest.parsing.columns import plain, tidy
from buyagain_training.ingest.readers.table import ROW
from buyagain_training.ingest.recognition.names import ORDER_ROLES, concepts_of
from buyagain_training.ingest.reshaping.derived import Reshaping

HEADING = "Product columns"  # The new column, which holds the headings. Naming it in a flag asks for this shape.
_COUNT, _NONE = r"^\d{1,4}([.,]\d{1,3})?$", r"^(0+([.,]0+)?|-)$"
_MIN_PRODUCTS, _MIN_SHARE_EMPTY = 3, 0.25


def product_columns(columns: list[str], sample: pl.DataFrame, chosen: Collection[str]) -> Reshaping | None:
    named = set(map(plain, chosen))
    is_asked_for = plain(HEADING) in named
    if HEADING in columns or (not is_asked_for and ORDER_ROLES.named_roles(columns) & {"product", "quantity"}):
        return None
    unknown = [i for i, name in enumerate(columns) if UNKNOWN in concepts_of(name) and plain(name) not in named]
    positions = [i for i in unknown if _holds_quantities(sample[str(i)])]
    if not positions or not (is_asked_for or (positions == unknown and _is_evident(columns, sample, positions))):
        return None
    first, names = len(columns), {str(position): columns[position] for position in positions}
    ticks = {word: "1" if as_flag(word) else "0" for name in names for word in _words(sample[name])}

    def change(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            batch = batch.with_row_index("\0index")
            cells = batch.unpivot(list(names), index="\0index", variable_name=str(first), value_name=str(first + 1))
            cells = cells.with_columns(pl.col(str(first)).replace(names), tidy(pl.col(str(first + 1))).replace(ticks))
            bought = cells.filter(~pl.col(str(first + 1)).str.contains(_NONE))
            yield batch.join(bought, "\0index", "left", maintain_order="left_right").sort(ROW, maintain_order=True)

    return Reshaping(positions, positions, [HEADING, "Quantity"], change)


def _words(cells: pl.Series) -> pl.Series:
    return cells.filter(~cells.str.contains(f"{_COUNT}|{_NONE}")).unique()


def _holds_quantities(cells: pl.Series) -> bool:
    """Numbers, or ticks."""
    return all(as_flag(word) is not None for word in _words(cells))


def _is_evident(columns: list[str], sample: pl.DataFrame, positions: list[int]) -> bool:
    """Each row has something, and none has most things. A database's flags have names such as "is_gift"."""
    if (
        len(positions) < _MIN_PRODUCTS
        or not len(sample)
        or any("_" in columns[i] or "." in columns[i] for i in positions)
    ):
        return False
    is_bought = [(~pl.col(str(i)).str.contains(f"(?i){_NONE}|^(no|false)$")).fill_null(False) for i in positions]
    counts = sample.select(pl.sum_horizontal(is_bought)).to_series()
    is_sparse = counts.sum() <= (1 - _MIN_SHARE_EMPTY) * len(positions) * len(sample)
    return is_sparse and (counts > 0).sum() >= 0.9 * len(sample)
