"""Quantities and prices, however their country writes them."""

import numpy as np
import polars as pl

from buyagain.engine.kernel import Floats
from buyagain.limits import MAX_AMOUNT
from buyagain_training.ingest.parsing.columns import Column
from buyagain_training.ingest.questions import OpenQuestionsError, Question

# A sign or bracket, a currency or unit on either side, and the digits between.
_AMOUNT = (
    r"^(?P<before>[-+( ]*(?:[A-Za-z]{1,3}\.?)?\p{Sc}?[-( ]*)(?P<digits>[.,]?\d[\d.,' ]*?)(?P<power>[eE][+-]?\d+)?"
    r"(?P<after>[-) ]*[\p{L}\p{Sc}]*\.?\)?)$"
)
_TYPESET = {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
_WITH_POINT, _WITH_COMMA = r"^([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?$", r"^([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?$"


def read_amounts(
    columns: dict[str, Column], given: str | None, remembered: str | None
) -> tuple[dict[str, Floats], str | None]:
    """By row. NaN where the cell is blank, and infinite where it holds no amount. Also gives the decimal mark.

    Whether 1.234 is about one or about a thousand is decided from all the other values, or else as it was before.
    """
    readings = {role: column.parsed(_readings) for role, column in columns.items()}
    amounts, evident = {}, _evident(list(readings.values()))
    for role, both in readings.items():
        unclear = (both["."] != both[","]).fill_null(False)
        mark = given or _evident([both]) or evident or remembered or _fixed_decimals(both)
        if unclear.any() and not mark:
            shown = columns[role].values.filter(unclear)[0]
            text = (
                f"the {role} {shown} could have a decimal point or a thousands separator. "
                "Give the file's decimal mark, as --decimal . or --decimal ,"
            )
            raise OpenQuestionsError(Question(text, ["--decimal", "MARK"]))
        values = both[mark or "."].fill_null(both[","]).fill_null(both["."]).fill_null(np.inf).to_numpy()
        values = np.where(np.abs(values) <= MAX_AMOUNT, values, np.inf).astype(np.float32)
        values[0] = np.nan
        amounts[role] = values[columns[role].codes]
    return amounts, given or evident or remembered


def as_numbers(values: pl.Series) -> pl.Series:
    """A quick reading, to judge a column by. Null where a value is no amount."""
    both = _readings(values)
    mark = _evident([both]) or "."
    return both[mark].fill_null(both[","]).fill_null(both["."])


def _readings(values: pl.Series) -> pl.DataFrame:
    """Each value with a point as the decimal mark, and with a comma; null where it cannot be read so."""
    digits, power = pl.col("digits").str.replace_all("[' ]", ""), pl.col("power").fill_null("")
    negative = pl.col("before").str.contains("[-(]") | pl.col("after").str.contains("^ ?-$")

    def reading(pattern: str, number: pl.Expr) -> pl.Expr:
        return pl.when(digits.str.contains(pattern)).then(
            (number + power).cast(pl.Float64, strict=False) * (1 - 2 * negative.cast(pl.Int8))
        )

    return (
        values.str.normalize("NFKC")
        .str.replace_many(_TYPESET)
        .str.extract_groups(_AMOUNT)
        .struct.unnest()
        .select(
            reading(_WITH_POINT, digits.str.replace_all(",", "")).alias("."),
            reading(_WITH_COMMA, digits.str.replace_all(r"\.", "").str.replace(",", ".")).alias(","),
        )
    )


def _evident(readings: list[pl.DataFrame]) -> str | None:
    """The mark that some values need, if none needs the other."""
    needed = [a for a, b in (".,", ",.") if any((both[a].is_not_null() & both[b].is_null()).any() for both in readings)]
    return needed[0] if len(needed) == 1 else None


def _fixed_decimals(both: pl.DataFrame) -> str | None:
    """A column of nothing but 1.000, 2.000 and 1.250 has three decimals: no shop sells only thousands."""
    known = both.drop_nulls()
    return next((a for a, b in (".,", ",.") if len(known) and (known[a].abs() < known[b].abs()).all()), None)
