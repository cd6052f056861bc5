"""From the rows' text to their values. Every question about a value is asked here, so an import stops only once."""

from dataclasses import fields
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from buyagain.engine.history import DAY
from buyagain.engine.kernel import Floats, Mask
from buyagain.ids import stored_id
from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest import customers, grouping
from buyagain_training.ingest.answers import Answers
from buyagain_training.ingest.options import NO_SEPARATOR, Formats
from buyagain_training.ingest.parsing.amounts import read_amounts
from buyagain_training.ingest.parsing.columns import Column, as_ids, as_text
from buyagain_training.ingest.parsing.dates import UNREADABLE, DateFormat, WallTimes, read_times
from buyagain_training.ingest.questions import Questions
from buyagain_training.ingest.reshaping.lines import fold_children, fold_repeats
from buyagain_training.ingest.reshaping.lists import find_separator, split_lists, tidy_receipts
from buyagain_training.ingest.rows import Rows
from buyagain_training.ingest.statuses import Statuses, read_statuses

# Orders without dates are placed from the year 2000 on, a microsecond for each step of their number.
UNDATED_START, _LARGEST_NUMBER = 10_957 * DAY, 5 * 10**14
_IDS = "customer", "product", "order", "sequence"


class ParsedRows(NamedTuple):
    """The arrays are by row."""

    rows: Rows
    dated: bool
    times: WallTimes
    date_format: DateFormat
    quantities: Floats
    prices: Floats
    statuses: Statuses
    repeated: Mask
    children: Mask
    spellings: dict[str, list[str]]  # By a customer's id, the other ways in which it is written.


def parse_rows(
    rows: Rows, given: Formats, answers: Answers, anonymous: list[str], known: KnownShop, questions: Questions
) -> ParsedRows:
    """`answers` come as they were remembered, and leave as they now stand. The tables call some ids `anonymous`."""
    answers.statuses |= given.statuses
    if given.anonymous is not None:
        answers.anonymous = list(map(stored_id, given.anonymous))
    tidy_receipts(rows)
    with questions.gathering():
        separator = given.list_separator or find_separator(rows, answers.list_separator, known.product_names)
        answers.list_separator = separator
        if separator not in (None, NO_SEPARATOR) and "product" in rows.columns:
            rows = split_lists(rows, str(separator).replace("\\n", "\n"))
    _clean(rows.columns)
    grouping.fill_continuation_rows(rows.columns, rows.tables)
    is_named = rows.column("customer").codes > 0
    customers.drop_anonymous(rows, answers, anonymous)
    names = customers.spell_names_alike(rows, known)
    grouping.fill_order_fields(rows.columns, rows.tables)
    repeated, children = fold_repeats(rows), fold_children(rows)
    statuses = read_statuses(rows, answers.statuses, questions)
    with questions.gathering():
        quantities, prices = _amounts(rows, given, answers)
    with questions.gathering():
        times, date_format = _times(rows, given, answers)
        if np.array_equal(is_named, rows.columns["customer"].codes > 0):
            grouping.fill_customers_down(rows.columns["customer"].codes, times.times)
        if answers.anonymous is None and "date" in rows.columns:
            customers.check_largest_customer(rows, times.times // DAY)
    questions.stop_if_any()
    rows.columns["customer"], spellings = customers.hash_contacts(rows.columns["customer"])
    dated = "date" in rows.columns
    return ParsedRows(
        rows, dated, times, date_format, quantities, prices, statuses, repeated, children, spellings | names
    )


def remember(settled: Answers, answers: Answers) -> None:
    """Copies what an import has settled about the values into one layout's answers."""
    for name in (*(one.name for one in fields(Formats)), "shared_ids", "has_variants", "zero_is_customer"):
        setattr(answers, name, getattr(settled, name))


def _clean(columns: dict[str, Column]) -> None:
    for role, column in columns.items():
        if role in _IDS:
            columns[role] = column.changed(partial(as_ids, what=role))
        elif role in ("line", "parent", "variant_id"):
            columns[role] = column.changed(_as_minor_ids)
        else:
            columns[role] = column.changed(_as_group if role in ("category", "department") else as_text)


def _as_minor_ids(values: pl.Series) -> pl.Series:
    """One that a spreadsheet has rounded is dropped, since the import can do without it."""
    ids = as_text(values).str.replace(r"^(\d+)\.0$", "$1")
    return ids.set(ids.str.contains(r"^\d([.,]\d+)?[Ee]\+\d\d$").fill_null(False), None)


def _as_group(values: pl.Series) -> pl.Series:
    texts = as_text(values)
    return texts.set(texts.str.contains(r"(?i)^(none|uncategori[sz]ed)$").fill_null(False), None)


def _times(rows: Rows, given: Formats, answers: Answers) -> tuple[WallTimes, DateFormat]:
    if "date" not in rows.columns:
        return _numbers(rows.column("sequence")), DateFormat()
    declared = next((one.layout.day_first for one in rows.mappings if one.layout), None)
    remembered = DateFormat(answers.day_first, answers.year_first, answers.first_day)
    times, used = read_times(
        rows.columns["date"],
        rows.columns.get("time"),
        DateFormat(given.day_first, given.year_first, given.first_day),
        remembered._replace(day_first=declared) if remembered.day_first is None else remembered,
    )
    answers.day_first, answers.year_first, answers.first_day = used
    return times, used


def _numbers(sequence: Column) -> WallTimes:
    """Made-up times, from the number in 17, #1017 or INV-17."""
    digits = sequence.values.str.extract(r"^\D{0,10}(\d+)$")
    numbers = digits.cast(pl.Int64, strict=False).fill_null(UNREADABLE).to_numpy()
    times = np.where(numbers <= _LARGEST_NUMBER, numbers + UNDATED_START, UNREADABLE)
    return WallTimes(times[sequence.codes], np.zeros(len(sequence.codes), np.int16))


def _amounts(rows: Rows, given: Formats, answers: Answers) -> tuple[Floats, Floats]:
    """Quantities, 1 where blank, and prices of one, NaN where they are not known."""
    roles = "quantity", "price", "total"
    columns = {role: rows.columns[role] for role in (*roles, "returned_quantity") if role in rows.columns}
    amounts, answers.decimal = read_amounts(columns, given.decimal, answers.decimal)
    quantities, prices, totals = (amounts.get(role, np.full(len(rows), np.nan, np.float32)) for role in roles)
    quantities[np.isnan(quantities)] = 1
    with np.errstate(all="ignore"):
        prices = np.where(np.isfinite(prices), prices, totals / quantities)
        prices[~np.isfinite(prices)] = np.nan
    if "returned_quantity" in amounts:
        # The line itself says how much of it came back, so each newer export has the whole of that.
        returned = np.abs(np.nan_to_num(amounts["returned_quantity"], posinf=0))
        quantities = np.where(quantities > 0, np.maximum(quantities - returned, 0), quantities)
    return quantities, prices
