"""Any shop's export of order lines."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from buyagain import clock
from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain.engine.lines import merge_lines
from buyagain.errors import InputError
from buyagain.store.importing import Import
from buyagain.store.known_shop import KnownShop
from buyagain.store.orders.moves import Numbering
from buyagain.store.orders.versions import NEVER, State
from buyagain.store.records import Calendar
from buyagain_training.ingest import exports, grouping, screening
from buyagain_training.ingest.answers import together
from buyagain_training.ingest.options import Input, Options
from buyagain_training.ingest.parsed_rows import UNDATED_START, ParsedRows, parse_rows, remember
from buyagain_training.ingest.parsing.dates import NO_OFFSET, UNREADABLE, DateFormat, WallTimes, read_times
from buyagain_training.ingest.parsing.zones import place
from buyagain_training.ingest.product_ids import Sales, settle_product_ids
from buyagain_training.ingest.products import product_facts
from buyagain_training.ingest.questions import Questions
from buyagain_training.ingest.readers.files import by_name
from buyagain_training.ingest.recognition.tables import Tables, in_given_order, recognise_tables
from buyagain_training.ingest.rows import Rows, joined, read_rows
from buyagain_training.ingest.saving import ShopData
from buyagain_training.ingest.screening import Screen
from buyagain_training.runtime.progress import step

_STATES = [State.PLACED.value, State.UNPAID.value, State.CANCELLED.value]
_PLACED, _UNPAID, _CANCELLED, _NO_VERSION = range(4)


class _Screened(NamedTuple):
    """The rows that tell of an order, and the ones whose times tell when their export was made."""

    bought: Mask
    cancelled: Mask
    zero: Mask  # Their quantity is 0.
    timely: Mask


class OrderFiles:
    """Read and checked in full before the database is touched."""

    def __init__(
        self,
        inputs: Sequence[Input],
        options: Options,
        known: KnownShop | None = None,
        show: Callable[[Tables], None] = lambda _: None,
    ) -> None:
        """`show` gets the tables as they were recognised, before any value is judged."""
        self._options, self._known = options, known or KnownShop()
        self.paths = sorted((one for one in inputs if isinstance(one, Path)), key=by_name)
        inputs = [*self.paths, *(one for one in inputs if not isinstance(one, Path))]
        self.description = inputs[0].name if len(inputs) == 1 else f"{len(inputs)} files, from {inputs[0].name}"
        with step("Reading files"), ExitStack() as archives:
            self.tables = tables = recognise_tables(inputs, options, self._known, archives)
            questions = Questions(one for reading in tables.readings for one in reading.questions())
            if not all(reading.sources for reading in tables.readings) or not len(tables.lines[0].sample):
                questions.stop_if_any()
            rows = read_rows(in_given_order(tables.lines))
            rows = joined(rows, read_rows(in_given_order(tables.orders))) if tables.orders else rows
            catalogue = read_rows(in_given_order(tables.catalogue)) if tables.catalogue else None
        if not questions:
            show(tables)
            _check_one_calendar(tables)
        with step("Checking rows"):
            self._check(rows, catalogue, questions)

    def _check(self, rows: Rows, catalogue: Rows | None, questions: Questions) -> None:
        readings = self.tables.lines + self.tables.orders
        answers = together([reading.answers for reading in readings])
        anonymous = [one for reading in readings for one in reading.anonymous_ids()]
        parsed = parse_rows(rows, self._options, answers, anonymous, self._known, questions)
        rows, self._spellings = parsed.rows, parsed.spellings
        self.calendar: Calendar = "dates" if parsed.dated else "sequence"
        self.roles = set(rows.columns)
        self.screen, screened = _screen(rows, parsed)
        numbered = _number_orders(rows, parsed, screened.bought | screened.cancelled | screened.zero)
        sales = Sales(screened.bought, numbered.orders, parsed.walls.times, parsed.prices)
        self.product_ids = settle_product_ids(rows, sales, self._known, answers.shared_ids)
        answers.shared_ids = self.product_ids.shared
        self.answers = answers
        for reading in readings:
            remember(answers, reading.answers)
        self._assemble(rows, parsed, screened, numbered, catalogue)

    def _assemble(
        self, rows: Rows, parsed: ParsedRows, screened: _Screened, numbered: "_Numbered", catalogue: Rows | None
    ) -> None:
        """Makes a version of an order from each export that holds it."""
        telling, instants = screened.bought | screened.cancelled | screened.zero, exports.rough_instants(parsed.walls)
        states = _states(parsed, screened, numbered)
        if not (is_version := states != _NO_VERSION).any():
            reasons = ", ".join(f"{count:,} for {reason}" for reason, count in self.screen.counts().items())
            raise InputError(f"there is nothing to import, since every row was left out: {reasons}")
        latest = exports.latest_rows(instants, rows.tables, screened.timely)
        self._latest = _times(rows, parsed, latest).with_columns(export=numbered.exports[rows.tables[latest]])
        firsts = numbered.firsts[is_version]
        order_exports = numbered.exports[rows.tables[firsts]]
        export_times = np.full(len(numbered.exports), NEVER)
        np.maximum.at(export_times, numbered.exports[rows.tables[latest]], instants[latest])
        replaced = np.zeros(len(states), np.bool_)
        replaced[is_version] = exports.replaced_orders(
            numbered.across_exports[firsts], export_times[order_exports], states[is_version] != _PLACED, order_exports
        )
        self.screen.recount(replaced[numbered.orders] & telling, "replaced by a later file")
        self._orders = _orders(rows, parsed, firsts, order_exports).with_columns(
            state=pl.Series(_STATES, dtype=pl.Enum(_STATES)).gather(states[is_version]), replaced=replaced[is_version]
        )
        self._cancelled_at = _cancelled_at(rows, parsed, firsts, states[is_version] != _PLACED)
        self._numbering = _numbering(rows, numbered.exports)
        self._add_lines(rows, parsed, screened, numbered.orders, states, catalogue)

    def _add_lines(
        self, rows: Rows, parsed: ParsedRows, screened: _Screened, orders: Ints, states: Ints, catalogue: Rows | None
    ) -> None:
        """A cancelled order keeps its products too, by which it is told from other orders."""
        products = rows.columns["product"]
        called_off = (screened.cancelled | screened.zero) & np.isin(states, (_UNPAID, _CANCELLED))[orders]
        called_off &= (products.codes > 0) & ~screening.unfit_ids(products)
        parsed.quantities[called_off], parsed.prices[called_off] = 1, np.nan
        lines, kept = screened.bought | called_off, self.screen.kept
        self._products, positions = product_facts(
            rows.columns, _positions(kept), _positions(lines & ~kept), parsed.walls.times, catalogue
        )
        used = _positions(lines)
        renumbered: Ints = np.cumsum(states != _NO_VERSION, dtype=np.int32) - 1
        self._lines = merge_lines(
            renumbered[orders[used]], positions[products.codes[used]], parsed.quantities[used], parsed.prices[used]
        )

    def data(self, stored: Import | None) -> ShopData:
        orders, zone = place(self._orders, self._options.timezone, stored.timezone if stored else self._known.timezone)
        now, instant = clock.now(), pl.col("placed_at")
        cancelled_at = place(self._cancelled_at, zone, zone)[0].filter(instant <= now)
        # An export is as new as its latest order that is not in the future, or as a later cancellation.
        as_of = self._export_times(zone, now)
        if stored and not stored.is_first and stored.timezone != zone:
            # The same file with its zone corrected must not seem older than it did the first time.
            as_of = np.maximum.reduce([as_of, *(self._export_times(one, now) for one in (stored.timezone, None))])
        as_of = as_of[orders["export"].to_numpy()]
        np.maximum.at(as_of, cancelled_at["order"].to_numpy(), cancelled_at["placed_at"].to_numpy())
        orders = orders.with_columns(instant.fill_null(NEVER), pl.col("offset").fill_null(0), as_of=as_of)
        products = self._products.with_columns(
            former_id=pl.col("id").replace_strict(self.product_ids.former, default=None, return_dtype=pl.String)
        )
        return ShopData(
            zone,
            products,
            orders,
            self._lines,
            self._numbering,
            skipped=self.screen.counts(),
            answers={one.answers.key: one.answers.as_stored() for one in self.tables.readings},
            spellings=self._spellings,
        )

    def _export_times(self, zone: str | None, now: int) -> Longs:
        past = place(self._latest, zone, zone)[0].filter(pl.col("placed_at") <= now)
        latest = past.group_by("export").agg(pl.col("placed_at").max())
        times = np.full(len(self._numbering), now)
        times[latest["export"].to_numpy()] = latest["placed_at"].to_numpy()
        return times


def _numbering(rows: Rows, exports_by_table: Ints) -> list[Numbering]:
    """By export. A known platform never gives two orders one id. Only a till sells mostly to nobody."""
    anonymous = np.bincount(rows.tables, rows.columns["customer"].codes == 0, len(rows.mappings))
    sizes = np.bincount(rows.tables, minlength=len(rows.mappings))
    found = []
    for export in range(int(exports_by_table.max()) + 1):
        tables = np.flatnonzero(exports_by_table == export)
        if all(rows.mappings[table].layout for table in tables):
            found.append(Numbering.UNIQUE)
        else:
            found.append(Numbering.TILL if anonymous[tables].sum() > sizes[tables].sum() / 2 else Numbering.UNKNOWN)
    return found


def _positions(rows: Mask) -> Ints:
    return np.flatnonzero(rows).astype(np.int32)


def _screen(rows: Rows, parsed: ParsedRows) -> tuple[Screen, _Screened]:
    customers, products, ids, nothing = map(rows.column, ("customer", "product", "order", ""))
    screen, when = Screen(rows), "date" if parsed.dated else "sequence"
    returned, browsing = parsed.statuses.returned | (parsed.prices < 0), parsed.statuses.ignored
    unfit_keys = screening.unfit_ids(customers) | screening.unfit_ids(ids)
    unreadable = parsed.walls.times == UNREADABLE
    from_the_future = ~unreadable & (exports.rough_instants(parsed.walls) > clock.latest_possible())
    screen.leave_out(rows.ragged, "more cells than the header", nothing)
    if rows.orphans is not None:
        screen.leave_out(rows.orphans, "its order is not in the table of orders", ids)
    screen.leave_out(customers.codes == 0, "no customer")
    screen.leave_out(parsed.repeated, "the same line again")
    screen.leave_out(parsed.children, "part of another line")
    cancelled = screen.leave_out(parsed.statuses.cancelled, "cancelled or failed")
    zero = screen.leave_out(parsed.quantities <= 0, "quantity zero or less") & (parsed.quantities == 0)
    screen.leave_out(returned, "return or discount")
    screen.leave_out(browsing, "not a purchase")
    screen.leave_out((products.codes == 0) | products.holds(r"(?i)^(sub|grand )?totals?:?$"), "no product")
    screen.leave_out(unfit_keys | screening.unfit_ids(products), "id too long or with a line break", nothing)
    screen.leave_out(unreadable, f"unreadable {when}{' or time' * ('time' in rows.columns)}", rows.columns[when])
    screen.leave_out(np.isinf(parsed.quantities), "unreadable quantity", rows.column("quantity"))
    screen.leave_out(from_the_future, "dated in the future")
    screen.check()
    # A cancellation needs no date if it has an id.
    cancelled &= ~unfit_keys & ~(unreadable & (ids.codes == 0))
    zero &= ~unfit_keys & ~unreadable & ~returned & ~browsing
    return screen, _Screened(screen.kept, cancelled, zero, ~rows.ragged & ~unreadable & ~from_the_future)


class _Numbered(NamedTuple):
    exports: Ints  # by table
    orders: Ints  # by row. An order that several exports hold has a number in each.
    firsts: Ints  # by order: its earliest row
    across_exports: Ints  # by row. Here such an order has one number.


def _number_orders(rows: Rows, parsed: ParsedRows, telling: Mask) -> _Numbered:
    keys = rows.columns["customer"].codes, rows.column("order"), parsed.walls.times, parsed.dated
    orders, firsts = grouping.number_orders(*keys)
    if len(rows.mappings) == 1:
        return _Numbered(np.zeros(1, np.int32), orders, firsts, orders)
    by_table = exports.number_exports(orders, rows.columns["product"].codes, rows.tables, telling, rows.saved_at)
    return _Numbered(by_table, *grouping.number_orders(*keys, by_table[rows.tables]), orders)


def _states(parsed: ParsedRows, screened: _Screened, numbered: _Numbered) -> Ints:
    """By order. One whose every quantity is 0 is cancelled, and one that has only returns says nothing of itself."""
    states = np.full(len(numbered.firsts), _CANCELLED, np.int32)
    states[numbered.orders[~screened.zero]] = _NO_VERSION
    states[numbered.orders[screened.cancelled]] = _CANCELLED
    states[numbered.orders[screened.cancelled & parsed.statuses.unpaid]] = _UNPAID
    states[numbered.orders[screened.bought]] = _PLACED
    return states


def _times(rows: Rows, parsed: ParsedRows, some: Ints | Longs, walls: WallTimes | None = None) -> pl.DataFrame:
    """The times of some rows, as `place` takes them. `wall` is null where a time is unreadable."""
    walls, zones = walls or parsed.walls, rows.column("zone")
    return pl.DataFrame(
        {
            "wall": pl.Series(walls.times[some]).replace(UNREADABLE, None),
            "offset": pl.Series(walls.offsets[some], dtype=pl.Int64).replace(NO_OFFSET, None),
            "zone": zones.values.gather(zones.codes[some]),
        }
    )


def _orders(rows: Rows, parsed: ParsedRows, firsts: Ints, order_exports: Ints) -> pl.DataFrame:
    customers, ids = rows.columns["customer"], rows.column("order")
    walls = parsed.walls.times[firsts]
    return _times(rows, parsed, firsts).with_columns(
        customer_id=customers.values.gather(customers.codes[firsts]),
        order_id=grouping.order_ids(
            ids.values.gather(ids.codes[firsts]), walls - (0 if parsed.dated else UNDATED_START), parsed.dated
        ),
        has_id=ids.codes[firsts] > 0,
        sequence=_sequences(customers.codes[firsts].astype(np.int64) << 16 | order_exports, walls, firsts),
        export=order_exports,
    )


def _cancelled_at(rows: Rows, parsed: ParsedRows, firsts: Ints, called_off: Mask) -> pl.DataFrame:
    """The times of the cancellations that have one, each with the position of its `order`."""
    orders = np.flatnonzero(called_off)
    if parsed.dated and len(orders) and "cancelled" in rows.columns:
        # They only add to what the export's own time says, so dates that could be read two ways are passed over.
        with suppress(InputError):
            walls = read_times(rows.columns["cancelled"], None, parsed.date_format, DateFormat())[0]
            return _times(rows, parsed, firsts[orders], walls).with_columns(order=orders)
    return _times(rows, parsed, firsts[:0]).with_columns(order=orders[:0])


def _check_one_calendar(tables: Tables) -> None:
    if len({"date" in reading.sources for reading in tables.lines}) > 1:
        raise InputError(
            "some of the files have dates and some have none, so their orders cannot be put in one sequence"
        )


def _sequences(customers: Longs, walls: Longs, rows: Ints) -> Longs:
    """Numbers a customer's orders that have one time: as in the file, or in reverse if it runs newest first."""
    steps = np.diff(walls[np.argsort(rows)])
    newest_first = (steps < 0).sum() > 3 * (steps > 0).sum()
    order = np.lexsort((-rows if newest_first else rows, walls, customers))
    tied = np.append(False, (np.diff(customers[order]) == 0) & (np.diff(walls[order]) == 0))[: len(order)]
    sequences, positions = np.empty(len(order), np.int64), np.arange(len(order))
    sequences[order] = positions - np.maximum.accumulate(np.where(tied, 0, positions))
    return sequences
