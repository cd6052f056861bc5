"""The first rows of a layout's tables, and what their values show about each column."""

from collections.abc import Sequence
from functools import cache

import polars as pl

from buyagain.engine.history import DAY
from buyagain_training.ingest.parsing.amounts import as_numbers
from buyagain_training.ingest.parsing.columns import as_text, tidy
from buyagain_training.ingest.parsing.dates import are_dates, as_days
from buyagain_training.ingest.questions import examples
from buyagain_training.ingest.readers.table import RAGGED, Table

_MAX_ROWS, _MAX_CELLS = 10_000, 400_000
_ENOUGH_ROWS = 1_000  # Further tables are not opened.
_SEVERAL = 3
MOSTLY = 0.9  # Real files have a few odd rows, so a pattern need only hold for this share.


def first_rows(tables: Sequence[Table]) -> pl.DataFrame:
    """Of tables that have the same columns. Each column is named by its position, and is null where it is blank."""
    positions = range(len(tables[0].columns))
    frames = [pl.DataFrame(schema=dict.fromkeys(map(str, positions), pl.String))]
    for table in tables if positions else ():
        batches = table.batches(positions, min(_MAX_ROWS, _MAX_CELLS // len(positions)))
        frames += (batch.filter(~pl.col(RAGGED)).select(tidy(pl.col(list(map(str, positions))))) for batch in batches)
        if sum(map(len, frames)) >= _ENOUGH_ROWS:
            break
    frame = pl.concat(frames, rechunk=True)
    return frame.filter(pl.any_horizontal(pl.all().is_not_null())) if positions else frame


class Sample:
    """Columns go by their names. A `key` is one or more columns whose values together make a group of rows."""

    def __init__(self, columns: list[str], frame: pl.DataFrame) -> None:
        self._frame = frame
        self._positions = {name: str(position) for position, name in reversed(list(enumerate(columns)))}
        self.values, self.distinct, self.numbers = cache(self._values), cache(self._distinct), cache(self._numbers)
        self.has_dates = cache(self._has_dates)

    def __len__(self) -> int:
        return len(self._frame)

    def _values(self, column: str) -> pl.Series:
        return as_text(self._frame[self._positions[column]].str.head(300))

    def _distinct(self, column: str) -> list[str]:
        return self.values(column).drop_nulls().unique(maintain_order=True).to_list()

    def _numbers(self, column: str) -> pl.Series:
        return as_numbers(self.values(column))

    def described(self, column: str) -> str:
        return f"{column[:60]!r} ({examples(self.distinct(column))})"

    def _is_mostly(self, column: str, holds: pl.Series) -> bool:
        filled = self.values(column).count()
        return filled > 0 and holds.sum() >= MOSTLY * filled

    def matches(self, column: str, pattern: str) -> bool:
        return self._is_mostly(column, self.values(column).str.contains(pattern))

    def is_numeric(self, column: str) -> bool:
        return self._is_mostly(column, self.numbers(column).is_not_null())

    def _has_dates(self, column: str) -> bool:
        some = pl.Series(self.distinct(column)[:200], dtype=pl.String)
        # Reading dates takes long, so a column of short numbers or of words is passed over first.
        may_be_date = some.str.contains(
            r"^[0-9]{5}|[0-9][^0-9]+[0-9]+[^0-9]+[0-9]|[0-9][^0-9]+[0-9]{4}|[0-9][^0-9.]+[0-9]{2}"
        )
        return may_be_date.sum() > len(some) / 2 and are_dates(some).sum() >= MOSTLY * len(some)

    def has_written_dates(self, column: str) -> bool:
        """Any number could be a count of days or seconds, so only its name can make it a date."""
        return self.has_dates(column) and not self.is_numeric(column)

    def have_same_days(self, column: str, other: str) -> bool:
        """A day's difference may be that of their time zones, but not in most rows."""
        gaps = (as_days(self.values(column).head(200)) - as_days(self.values(other).head(200))).abs().drop_nulls()
        return len(gaps) > 0 and bool((gaps <= DAY).all()) and (gaps == 0).sum() > len(gaps) / 2

    def has_words(self, column: str) -> bool:
        """Such as "Oat milk" and "2 x tea", and not ids such as "Order 1001" and "x7Gtr9ab"."""
        values = self.values(column)
        is_id = values.str.contains(r"^\S*\d\S*$|^\S{16,}$|^(\pL+[ #:-]+)+[\w-]*\d{3}$")
        return self._is_mostly(column, values.str.contains(r"\p{Ll}{3}|\p{Lo}{2}") & ~is_id)

    def count(self, column: str) -> int:
        """Of the rows that have a value."""
        return self.values(column).count()

    def has_counts(self, column: str) -> bool:
        """Small whole numbers that are not all 1, as quantities are."""
        if not self.matches(column, r"^-?[1-9]\d{0,3}([.,]0+)?$"):
            return False
        numbers = self.numbers(column).drop_nulls()
        return bool((numbers > 1).any()) and (numbers <= 24).sum() >= len(numbers) / 2

    def _grouped(self, key: Sequence[str], value: pl.Series) -> pl.DataFrame:
        """The rows that have the key and the value, as `group` and `value`."""
        frame = pl.DataFrame({str(number): self.values(name) for number, name in enumerate(key)})
        keyed = frame.select(group=pl.when(pl.first().is_not_null()).then(pl.struct(pl.all()).hash()))
        return keyed.with_columns(value=value).drop_nulls()

    def count_groups(self, key: Sequence[str]) -> int:
        return self._grouped(key, self.values(key[0]))["group"].n_unique()

    def constancy(self, column: str, key: Sequence[str]) -> float | None:
        """Of the key's groups that have several rows, the share in which the column has one value. None if none has."""
        groups = self._grouped(key, self.values(column)).group_by("group").agg(pl.len(), pl.col("value").n_unique())
        several = groups.filter(pl.col("len") > 1)
        return int((several["value"] == 1).sum()) / len(several) if len(several) else None

    def follows(self, column: str, key: Sequence[str]) -> bool:
        """Whether the key's rows are seen to agree on the column."""
        return (self.constancy(column, key) or 0) >= MOSTLY

    def varies(self, column: str, key: Sequence[str]) -> bool:
        """Whether the key's rows are seen to differ in the column."""
        constancy = self.constancy(column, key)
        return constancy is not None and constancy < MOSTLY

    def mostly_varies(self, column: str, key: Sequence[str]) -> bool:
        constancy = self.constancy(column, key)
        return constancy is not None and constancy <= 0.5

    def are_one_to_one(self, column: str, other: str) -> bool:
        return self.count_groups([column]) == self.count_groups([other]) == self.count_groups([column, other])

    def are_two_ids_of_one(self, column: str, other: str) -> bool:
        """Such as a member's id and card number. Either then gives the same result."""
        return _SEVERAL <= len(self.distinct(column)) < self.count(column) and self.are_one_to_one(column, other)

    def is_unique(self, column: str) -> bool:
        return len(self.distinct(column)) == self.values(column).count()

    def is_coarser(self, column: str, other: str) -> bool:
        """Whether it has at most half as many values as the other, in the rows that have both."""
        both = pl.DataFrame({"own": self.values(column), "other": self.values(other)}).drop_nulls()
        both = both.filter(~pl.col("own").is_in(["0", "0.0"]))
        return len(both) > 0 and 2 * both["own"].n_unique() <= both["other"].n_unique()

    def count_positions(self, column: str, order: Sequence[str]) -> int:
        """If the column counts 1, 2, 3 or 10, 20, 30 through each order, how many orders of several rows show it."""
        if not self.matches(column, r"^\d{1,6}(\.0)?$"):
            return 0
        rows = self._grouped(order, self.numbers(column)).unique()
        first = rows["value"].min()
        step = first if first in (10, 100, 1_000, 10_000) else 1
        counts_up = (pl.col("value").min() == first) & (pl.col("value").max() == first + step * (pl.len() - 1))
        orders = rows.group_by("group").agg(pl.len(), counts_up=counts_up)
        is_position = first in (0, step) and orders["counts_up"].sum() >= MOSTLY * len(orders)
        return int((orders["len"] > 1).sum()) if is_position and not self.follows(column, order) else 0

    def multiply_to(self, quantity: str, price: str, total: str) -> bool:
        """Whether quantity times price is the total, in the rows where the quantity is over 1."""
        several = (self.numbers(quantity) > 1) & (self.numbers(total) > 0)
        error = (self.numbers(quantity) * self.numbers(price) / self.numbers(total) - 1).abs().filter(several)
        return len(error) > 0 and (error < 0.02).sum() >= 0.7 * len(error)

    def is_line_total(self, column: str, quantity: str, product: str) -> bool | None:
        """A product's price stays about the same, and its total grows with the quantity. None if that is not seen."""
        rows = pl.DataFrame(
            {"product": self.values(product), "quantity": self.numbers(quantity), "money": self.numbers(column)}
        ).filter(pl.col("product").is_not_null(), pl.col("quantity") > 0, pl.col("money") > 0)
        money_step, quantity_step = (pl.col(name).log().diff().over("product") for name in ("money", "quantity"))
        slopes = rows.select((money_step / quantity_step).filter(quantity_step.abs() > 0.2)).to_series()
        as_total, as_price = slopes.is_between(0.8, 1.2).sum(), slopes.is_between(-0.2, 0.2).sum()
        return as_total > as_price if max(as_total, as_price) > 0.6 * len(slopes) else None
