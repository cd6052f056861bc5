"""Any shop's export of order lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from buyagain.engine.history import DAY
from buyagain.engine.kernel import Floats, Ints, Longs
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
            self._assemble(rows, catalogue)

    def _assemble(self, rows: Rows, catalogue: Rows | None) -> None:
        columns, dated = rows.columns, self.calendar == "dates"
        _clean(columns)
        grouping.fill_order_fields(columns, rows.tables)
        blank = Column(np.zeros(len(rows.numbers), np.int32), pl.Series([None], dtype=pl.String))
        customers, products, ids = columns["customer"], columns["product"], columns.get("order", blank)
        walls = (
            read_times(columns["date"], columns.get("time"), self._options.day_first, self._options.year_first)
            if dated
            else _numbers(columns["sequence"])
        )
        quantities, prices = _amounts(rows, self._options.decimal)
        orders, firsts, reused = grouping.number_orders(customers.codes, ids.codes, walls.times, dated)
        reused |= dated and grouping.ids_start_again(customers.codes, ids, firsts, walls.times)

        self.screen, cancelled = screening.Screen(rows), screening.cancelled(rows)
        leave_out, when = self.screen.leave_out, "date" if dated else "sequence"
        leave_out(rows.ragged, "more cells than the header", blank)
        leave_out(customers.codes == 0, "no customer")
        returned, browsing = screening.returned(rows) | (prices < 0), screening.browsing(rows)
        counted = self.screen.kept & (cancelled | ((quantities > 0) & ~returned & ~browsing))
        leave_out(grouping.superseded(orders, products.codes, rows.tables, counted), "replaced by a later file")
        cancelled &= self.screen.kept
        leave_out(cancelled, "cancelled or failed")
        leave_out(quantities <= 0, "quantity zero or less")
        leave_out(returned, "return or discount")
        leave_out(browsing, "not a purchase")
        leave_out((products.codes == 0) | products.holds(r"(?i)^(sub|grand )?totals?:?$"), "no product")
        unfit = screening.unfit_ids(customers) | screening.unfit_ids(products) | screening.unfit_ids(ids)
        leave_out(unfit, "id too long or with a line break", blank)
        leave_out(walls.times == UNREADABLE, f"unreadable {when}{' or time' * ('time' in columns)}", columns[when])
        leave_out(np.isinf(quantities), "unreadable quantity", columns.get("quantity"))
        self.screen.check()

        kept = np.flatnonzero(self.screen.kept).astype(np.int32)
        bought, called_off = np.zeros(len(firsts), np.bool_), np.zeros(len(firsts), np.bool_)
        bought[orders[kept]], called_off[orders[cancelled]] = True, True
        all_orders = pl.DataFrame(
            {
                "customer_id": customers.values.gather(customers.codes[firsts]),
                "order_id": grouping.order_ids(
                    ids.values.gather(ids.codes[firsts]), walls.times[firsts], reused, dated
                ),
                "wall": walls.times[firsts] + (0 if dated else _UNDATED_START),
                "offset": pl.Series(walls.offsets[firsts], dtype=pl.Int64).replace(NO_OFFSET, None),
                "zone": (zones := columns.get("zone", blank)).values.gather(zones.codes[firsts]),
            }
        )
        self._cancelled = all_orders.filter(called_off & ~bought).select("customer_id", "order_id").rows()
        if not bought.any() and not self._cancelled:
            reasons = ", ".join(f"{count:,} for {reason}" for reason, count in self.screen.counts().items())
            raise InputError(f"there is nothing to import, since every row was left out: {reasons}")
        firsts = firsts[bought]
        turns = _turns(customers.codes[firsts], walls.times[firsts], firsts)
        self._orders = all_orders.filter(bought).with_columns(sequence=turns)
        listed_at = modified_at(self._options.catalogue) if self._options.catalogue else 0
        self._products, positions = product_facts(columns, kept, walls.times, catalogue, listed_at)
        renumbered: Ints = np.cumsum(bought, dtype=np.int32) - 1
        self._lines = merge_lines(
            renumbered[orders[kept]], positions[products.codes[kept]], quantities[kept], prices[kept]
        )

    def data(self, stored: Import | None) -> ShopData:
        orders, zone = place(self._orders, self._options.timezone, stored.timezone if stored else None)
        return ShopData(
            zone, self._products, orders, self._lines, cancelled=self._cancelled, skipped=self.screen.counts()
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
