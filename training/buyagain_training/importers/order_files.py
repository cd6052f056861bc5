"""Any shop's export of order lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from buyagain.engine.history import DAY
from buyagain.engine.kernel import Floats, Ints, Longs, Mask
from buyagain.engine.lines import merge_lines
from buyagain.errors import InputError
from buyagain.store.importing import Import
from buyagain.store.records import Calendar
from buyagain_training.importers import grouping, screening
from buyagain_training.importers.amounts import read_amounts
from buyagain_training.importers.columns import NOBODY, Column, as_ids, as_stored, as_text
from buyagain_training.importers.dates import NO_OFFSET, UNREADABLE, WallTimes, read_times
from buyagain_training.importers.mapping import Mapping
from buyagain_training.importers.product_facts import product_facts
from buyagain_training.importers.profiles import USUAL, USUAL_IN_CATALOGUE
from buyagain_training.importers.rows import Rows, read_rows
from buyagain_training.importers.saving import ShopData, modified_at
from buyagain_training.importers.screening import Screen
from buyagain_training.importers.zones import place
from buyagain_training.progress import step

# Orders without dates are placed from the year 2000 on, a microsecond for each step of their number.
_UNDATED_START, _LARGEST_NUMBER = 10_957 * DAY, 5 * 10**14


@dataclass
class Options:
    columns: dict[str, str] = field(default_factory=dict)  # by role
    catalogue: Path | None = None
    catalogue_columns: dict[str, str] = field(default_factory=dict)
    day_first: bool | None = None
    year_first: bool = False
    decimal: str | None = None
    timezone: str | None = None
    encoding: str | None = None


class _Parsed(NamedTuple):
    dated: bool
    walls: WallTimes
    quantities: Floats
    prices: Floats
    orders: Ints  # by row, as are the above
    firsts: Ints  # by order: its earliest row
    reused: Mask  # by order: whether its id alone does not tell it from others


class OrderFiles:
    """Read and checked in full before the database is touched."""

    def __init__(
        self, paths: Sequence[Path], options: Options, show: Callable[[list[Mapping], list[str]], None]
    ) -> None:
        """`show` gets the mappings and the tables passed over, before any value is judged."""
        self._options, catalogue = options, None
        with step("Reading files"):
            rows = read_rows(paths, USUAL, options.columns, ["customer", "product"], options.encoding)
            if options.catalogue:
                catalogue = read_rows(
                    [options.catalogue], USUAL_IN_CATALOGUE, options.catalogue_columns, ["product"], options.encoding
                )
        show(rows.mappings + (catalogue.mappings if catalogue else []), rows.passed_over)
        self.calendar = _calendar(rows.mappings)
        with step("Checking rows"):
            parsed = _parse(rows, options, self.calendar == "dates")
            self.screen, cancelled = _screen(rows, parsed)
            self._assemble(rows, parsed, cancelled, catalogue)

    def _assemble(self, rows: Rows, parsed: _Parsed, cancelled: Mask, catalogue: Rows | None) -> None:
        kept, orders = np.flatnonzero(self.screen.kept).astype(np.int32), _orders(rows, parsed)
        bought, called_off = np.zeros(len(orders), np.bool_), np.zeros(len(orders), np.bool_)
        bought[parsed.orders[kept]], called_off[parsed.orders[cancelled]] = True, True
        self._cancelled = orders.filter(called_off & ~bought).select("customer_id", "order_id").rows()
        if not bought.any() and not self._cancelled:
            reasons = ", ".join(f"{count:,} for {reason}" for reason, count in self.screen.counts().items())
            raise InputError(f"there is nothing to import, since every row was left out: {reasons}")
        firsts, times = parsed.firsts[bought], parsed.walls.times
        turns = _turns(rows.columns["customer"].codes[firsts], times[firsts], firsts)
        self._orders = orders.filter(bought).with_columns(sequence=turns)
        listed_at = modified_at(self._options.catalogue) if self._options.catalogue else 0
        self._products, positions = product_facts(rows.columns, kept, times, catalogue, listed_at)
        renumbered: Ints = np.cumsum(bought, dtype=np.int32) - 1
        products = positions[rows.columns["product"].codes[kept]]
        self._lines = merge_lines(
            renumbered[parsed.orders[kept]], products, parsed.quantities[kept], parsed.prices[kept]
        )

    def data(self, stored: Import | None) -> ShopData:
        orders, zone = place(self._orders, self._options.timezone, stored.timezone if stored else None)
        return ShopData(
            zone, self._products, orders, self._lines, cancelled=self._cancelled, skipped=self.screen.counts()
        )


def _parse(rows: Rows, options: Options, dated: bool) -> _Parsed:
    _clean(rows.columns)
    grouping.fill_order_fields(rows.columns, rows.tables)
    if dated:
        walls = read_times(rows.columns["date"], rows.columns.get("time"), options.day_first, options.year_first)
    else:
        walls = _numbers(rows.columns["sequence"])
    customers, ids = rows.columns["customer"].codes, rows.column("order")
    orders, firsts, reused = grouping.number_orders(customers, ids.codes, walls.times, dated)
    reused |= dated and grouping.ids_start_again(customers, ids, firsts, walls.times)
    return _Parsed(dated, walls, *_amounts(rows, options.decimal), orders, firsts, reused)


def _screen(rows: Rows, parsed: _Parsed) -> tuple[Screen, Mask]:
    """Also gives the rows that are left out as cancelled."""
    customers, products, ids, nothing = map(rows.column, ("customer", "product", "order", ""))
    screen, cancelled, when = Screen(rows), screening.cancelled(rows), "date" if parsed.dated else "sequence"
    returned, browsing = screening.returned(rows) | (parsed.prices < 0), screening.browsing(rows)
    screen.leave_out(rows.ragged, "more cells than the header", nothing)
    screen.leave_out(customers.codes == 0, "no customer")
    counted = screen.kept & (cancelled | ((parsed.quantities > 0) & ~returned & ~browsing))
    replaced = grouping.superseded(parsed.orders, products.codes, rows.tables, counted)
    screen.leave_out(replaced, "replaced by a later file")
    cancelled &= screen.kept
    screen.leave_out(cancelled, "cancelled or failed")
    screen.leave_out(parsed.quantities <= 0, "quantity zero or less")
    screen.leave_out(returned, "return or discount")
    screen.leave_out(browsing, "not a purchase")
    screen.leave_out((products.codes == 0) | products.holds(r"(?i)^(sub|grand )?totals?:?$"), "no product")
    unfit = screening.unfit_ids(customers) | screening.unfit_ids(products) | screening.unfit_ids(ids)
    screen.leave_out(unfit, "id too long or with a line break", nothing)
    reason = f"unreadable {when}{' or time' * ('time' in rows.columns)}"
    screen.leave_out(parsed.walls.times == UNREADABLE, reason, rows.columns[when])
    screen.leave_out(np.isinf(parsed.quantities), "unreadable quantity", rows.column("quantity"))
    screen.check()
    return screen, cancelled


def _orders(rows: Rows, parsed: _Parsed) -> pl.DataFrame:
    columns = map(rows.column, ("customer", "order", "zone"))
    customers, ids, zones = (column.values.gather(column.codes[parsed.firsts]) for column in columns)
    walls = parsed.walls.times[parsed.firsts]
    return pl.DataFrame(
        {
            "customer_id": customers,
            "order_id": grouping.order_ids(ids, walls, parsed.reused, parsed.dated),
            "wall": walls + (0 if parsed.dated else _UNDATED_START),
            "offset": pl.Series(parsed.walls.offsets[parsed.firsts], dtype=pl.Int64).replace(NO_OFFSET, None),
            "zone": zones,
        }
    )


def _calendar(mappings: list[Mapping]) -> Calendar:
    for mapping in mappings:
        if not {"date", "sequence"} & set(mapping.sources):
            raise InputError(
                f"{mapping.table.name} has no column that I know as a date or an order number. "
                f"Name one with --column date=NAME or --column sequence=NAME. {mapping.listing}"
            )
    if len({"date" in mapping.sources for mapping in mappings}) > 1:
        raise InputError(
            "some of the files have dates and some have none, so their orders cannot be put in one sequence"
        )
    return "dates" if "date" in mappings[0].sources else "sequence"


def _clean(columns: dict[str, Column]) -> None:
    for role in list(columns):
        columns[role] = columns[role].changed(
            partial(as_ids, what=role) if role in ("customer", "product", "order", "sequence") else as_text
        )
    columns["customer"] = columns["customer"].changed(_customer_ids)
    if (lists := columns["product"].holds("^\\d+ ?\N{MULTIPLICATION SIGN} ")).mean() > 0.5:
        example = columns["product"].values[int(columns["product"].codes[lists.argmax()])]
        raise InputError(f"the product {example[:60]!r} is a list of items. Export a row for each item of an order.")


def _customer_ids(values: pl.Series) -> pl.Series:
    known = values.set(values.str.to_lowercase().is_in(NOBODY).fill_null(False), None)
    return as_stored(known)


def _numbers(sequence: Column) -> WallTimes:
    """The number in 17, #1017 or INV-17."""
    numbers = (
        sequence.values.str.extract(r"^\D{0,10}(\d+)$").cast(pl.Int64, strict=False).fill_null(UNREADABLE).to_numpy()
    )
    numbers = np.where(numbers <= _LARGEST_NUMBER, numbers, UNREADABLE)
    return WallTimes(numbers[sequence.codes], np.zeros(len(sequence.codes), np.int16))


def _amounts(rows: Rows, decimal: str | None) -> tuple[Floats, Floats]:
    """Quantities, 1 where blank, and prices of one, NaN where they are not known."""
    amounts = read_amounts(
        {role: rows.columns[role] for role in ("quantity", "price", "total") if role in rows.columns}, decimal
    )
    quantities, prices, totals = (
        amounts.get(role, np.full(len(rows.numbers), np.nan, np.float32)) for role in ("quantity", "price", "total")
    )
    quantities[np.isnan(quantities)] = 1
    with np.errstate(all="ignore"):
        prices = np.where(np.isfinite(prices), prices, totals / quantities)
        prices[~np.isfinite(prices)] = np.nan
    return quantities, prices


def _turns(customers: Ints, walls: Longs, rows: Ints) -> Longs:
    """Numbers a customer's orders that have one time: as in the file, or in reverse if it runs newest first."""
    steps = np.diff(walls[np.argsort(rows)])
    newest_first = (steps < 0).sum() > 3 * (steps > 0).sum()
    order = np.lexsort((-rows if newest_first else rows, walls, customers))
    tied = np.append(False, (np.diff(customers[order]) == 0) & (np.diff(walls[order]) == 0))[: len(order)]
    turns, positions = np.empty(len(order), np.int64), np.arange(len(order))
    turns[order] = positions - np.maximum.accumulate(np.where(tied, 0, positions))
    return turns
