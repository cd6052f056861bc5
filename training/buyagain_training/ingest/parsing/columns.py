"""A column of text, held as small integers. Ten million rows fit in memory, and each value is parsed once."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from buyagain.engine.kernel import Ints, Mask
from buyagain.errors import InputError
from buyagain.ids import stored_id
from buyagain.vocabulary.blanks import A_NAME, BLANKS

NOBODY = ["guest", "anonymous", "walk-in", "walk in", "walkin", "unknown", "none", "na"]  # as a customer
PHONE_START = r"^(\+|\(|tel:)"  # Only such ids can be phone numbers to `stored_id`.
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

    @classmethod
    def of_texts(cls, cells: pl.Series) -> "Column":
        return cls.of(cells.cast(pl.Categorical(pl.Categories.random())))

    def changed(self, change: Callable[[pl.Series], pl.Series]) -> "Column":
        """Values that become the same get the same code."""
        new = Column.of_texts(change(self.values))
        return Column(new.codes[self.codes], new.values)

    def _on_one_scale(self, other: "Column") -> tuple[Ints, Ints, pl.Series]:
        """Both columns' codes for the values of both, and those values."""
        both = Column.of_texts(pl.concat([self.values, other.values]))
        return both.codes[self.codes], both.codes[other.codes + len(self.values)], both.values

    def equals(self, other: "Column") -> Mask:
        own, theirs, _ = self._on_one_scale(other)
        return np.asarray(own == theirs)

    def where(self, condition: Mask, other: "Column") -> "Column":
        """This column in the rows where the condition holds, and the other in the rest."""
        own, theirs, values = self._on_one_scale(other)
        return Column(np.where(condition, own, theirs), values)

    def combined(self, other: "Column", combine: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> "Column":
        """A value from both cells of each row. It is worked out once for each pair of values."""
        pairs, codes = np.unique(self.codes.astype(np.int64) << 32 | other.codes, return_inverse=True)
        frame = pl.DataFrame({"own": self.values.gather(pairs >> 32), "other": other.values.gather(pairs & 0xFFFFFFFF)})
        new = Column.of_texts(frame.select(combine(pl.col("own"), pl.col("other"))).to_series())
        return Column(new.codes[codes], new.values)

    def parsed(self, parse: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
        """By code. In slices, since parsing takes many times the memory of its result."""
        return pl.concat(parse(self.values[first : first + _SLICE]) for first in range(0, len(self.values), _SLICE))

    def holds(self, pattern: str) -> Mask:
        """By row: whether the value matches."""
        return np.asarray(self.values.str.contains(pattern).fill_null(False).to_numpy()[self.codes])


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def tidy(cell: pl.Expr) -> pl.Expr:
    """Null where blank, and without the spaces around it."""
    text = cell.str.strip_chars(" \t\r\n\0\x1a\xa0\u200b\u202f\ufeff")
    return pl.when(text != "").then(text)


def is_blank(text: pl.Expr) -> pl.Expr:
    """Whether it is a program's word for nothing."""
    return text.str.to_lowercase().is_in(BLANKS) & (text != A_NAME)


def as_text(values: pl.Series) -> pl.Series:
    """Null where a program has written its word for nothing."""
    text = pl.first().str.replace_all("\0", "").str.normalize("NFC").str.replace(r'^="(.*)"$', "$1")
    # A line break that cells follow stays, as the sign of a stray quote that has run rows together.
    text = (
        pl.when(text.str.contains(r"[\r\n].*[,;\t|]"))
        .then(text)
        .otherwise(text.str.replace_all(r"\s*[\r\n]\s*|\xa0", " "))
    )
    return values.to_frame().select(pl.when(~is_blank(text)).then(text)).to_series()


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
    """With e-mail addresses and phone numbers hashed."""
    addresses = customer_ids.filter(customer_ids.str.contains(f"@|{PHONE_START}")).unique()
    return customer_ids.replace(addresses, pl.Series([stored_id(one) for one in addresses], dtype=pl.String))
