"""A column of text, held as small integers. Ten million rows fit in memory, and each value is parsed once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain.engine.kernel import Ints
from buyagain.errors import InputError
from buyagain.ids import stored_id

BLANKS = ["", "null", "nan", "n/a", "#n/a", "\\n", "<na>", "-"]
NOBODY = ["guest", "anonymous", "walk-in", "walk in", "walkin", "unknown", "none", "na"]  # as a customer
_WHOLE, _DECIMAL = r"^\d+[.,]0{1,2}$", r"^\d+[.,]\d*[1-9]\d*$"
_ROUNDED = r"^\d([.,]\d+)?[Ee]\+\d\d$"
_SLICE = 500_000


class Column(NamedTuple):
    codes: Ints  # by row; 0 where the cell is blank
    values: pl.Series  # by code; distinct, and null at 0

    @classmethod
    def of(cls, cells: pl.Series) -> "Column":
        """From a categorical series."""
        distinct = cells.drop_nulls().unique(maintain_order=True)
        physical = distinct.to_physical().to_numpy()
        recoded = np.zeros(int(physical.max(initial=0)) + 2, np.int32)
        recoded[physical] = np.arange(1, len(physical) + 1)
        codes = recoded[cells.to_physical().fill_null(len(recoded) - 1).to_numpy()]
        return cls(codes, pl.concat([pl.Series([None], dtype=pl.String), distinct.cast(pl.String).alias("")]))

    def changed(self, change: Callable[[pl.Series], pl.Series]) -> "Column":
        """Values that become the same get the same code."""
        new = Column.of(change(self.values).cast(pl.Categorical(pl.Categories.random())))
        return Column(new.codes[self.codes], new.values)

    def parsed(self, parse: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
        """By code. In slices, since parsing takes many times the memory of its result."""
        return pl.concat(parse(self.values[first : first + _SLICE]) for first in range(0, len(self.values), _SLICE))

    def holds(self, pattern: str) -> NDArray[np.bool_]:
        """By row: whether the value matches."""
        return np.asarray(self.values.str.contains(pattern).fill_null(False).to_numpy()[self.codes])


def tidy(cell: pl.Expr) -> pl.Expr:
    """Null where blank, and without the spaces around it."""
    text = cell.str.strip_chars(" \t\r\n\0\x1a\xa0\u200b\u202f\ufeff")
    return pl.when(text != "").then(text)


def as_text(values: pl.Series) -> pl.Series:
    """Null where a program has written its word for nothing."""
    text = pl.first().str.replace_all("\0", "").str.normalize("NFC").str.replace(r'^="(.*)"$', "$1")
    # A line break that cells follow stays, as the sign of a stray quote that has run rows together.
    text = (
        pl.when(text.str.contains(r"[\r\n].*[,;\t|]"))
        .then(text)
        .otherwise(text.str.replace_all(r"\s*[\r\n]\s*|\xa0", " "))
    )
    return values.to_frame().select(pl.when(~text.str.to_lowercase().is_in(BLANKS)).then(text)).to_series()


def as_ids(values: pl.Series, what: str) -> pl.Series:
    """Ids stay text, but a spreadsheet's or pandas's 1200.0 is 1200, unless other ids have decimals too."""
    ids = as_text(values)
    if len(rounded := ids.filter(ids.str.contains(_ROUNDED))):
        raise InputError(
            f"the {what} id {rounded[0]} has been rounded by a spreadsheet, so different ids may look the same. "
            "Export the file again, and do not save it from a spreadsheet."
        )
    whole = ids.str.contains(_WHOLE).fill_null(False)
    if not whole.any() or ids.str.contains(_DECIMAL).any():
        return ids
    return ids.str.replace(r"[.,]0+$", "").zip_with(whole, ids)


def as_stored(customer_ids: pl.Series) -> pl.Series:
    """With e-mail addresses hashed."""
    addresses = customer_ids.filter(customer_ids.str.contains("@", literal=True)).unique()
    return customer_ids.replace(addresses, pl.Series([stored_id(one) for one in addresses], dtype=pl.String))
