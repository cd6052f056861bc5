"""Any shop's export of order lines."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from buyagain import clock
from buyagain.engine.kernel import Longs
from buyagain.errors import InputError
from buyagain.store.importing import Import
from buyagain.store.known_shop import KnownShop
from buyagain.store.orders.versions import NEVER
from buyagain.store.records import Calendar
from buyagain_training.ingest.answers import together
from buyagain_training.ingest.catalogues import listed_products
from buyagain_training.ingest.options import Input, Options
from buyagain_training.ingest.parsed_rows import parse_rows, remember
from buyagain_training.ingest.parsing.zones import place
from buyagain_training.ingest.platform_ids import (
    follow_cart_ids,
    note_conventions,
    platform_ids,
    platform_of,
    with_cart_ids,
)
from buyagain_training.ingest.product_ids import Sales, settle_product_ids
from buyagain_training.ingest.products import product_facts
from buyagain_training.ingest.questions import Questions
from buyagain_training.ingest.readers.files import by_name
from buyagain_training.ingest.recognition.tables import Tables, in_given_order, recognise_tables
from buyagain_training.ingest.row_kinds import sort_rows
from buyagain_training.ingest.rows import Rows, joined, read_rows, with_own_ids
from buyagain_training.ingest.saving import ShopData
from buyagain_training.ingest.versions import Versions, group_rows
from buyagain_training.runtime.progress import step


class OrderFiles:
    """Read and checked in full before anything is written."""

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
            rows = with_own_ids(rows, read_rows(in_given_order(tables.customers))) if tables.customers else rows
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
        listed = None
        if catalogue and "product" in catalogue.columns:
            with questions.gathering():
                listed = listed_products(catalogue, self._options.decimal)
        parsed = parse_rows(rows, self._options, answers, anonymous, self._known, questions)
        self.calendar: Calendar = "dates" if parsed.dated else "sequence"
        self.roles, self._spellings = set(parsed.rows.columns), parsed.spellings

        self.screen, kinds = sort_rows(parsed)
        groups = group_rows(parsed, kinds)
        sales = Sales(kinds.bought, kinds.describes_order, groups.orders, parsed.times.times, parsed.prices)
        self.product_ids = settle_product_ids(parsed.rows, sales, self._known, answers)
        follow_cart_ids(parsed.rows, self._known, self.product_ids.former)
        for reading in readings:
            remember(answers, reading.answers)
            note_conventions(reading, parsed.rows)
        self._platform = platform_of(readings)
        self._platform_ids = platform_ids(parsed.rows, self._platform)

        self._versions = versions = Versions(parsed, kinds, groups, self.screen)
        self._products, positions = product_facts(
            parsed.rows.columns, self.screen.kept, versions.is_line, parsed.times.times, listed
        )
        self._products = with_cart_ids(self._products, parsed.rows, versions.is_line, parsed.times.times, self._known)
        self._lines = versions.lines(parsed, positions)

    def data(self, stored: Import | None) -> ShopData:
        versions, now, instant = self._versions, clock.now(), pl.col("placed_at")
        orders, zone = place(versions.orders, self._options.timezone, (stored or self._known).timezone)
        cancellations = place(versions.cancellation_times, zone, zone)[0].filter(instant <= now)
        # An export is as new as its latest order that is not in the future, or as a later cancellation.
        as_of = self._export_times(zone, now)
        if stored and not stored.is_first and stored.timezone != zone:
            # The same file with its zone corrected must not seem older than it did the first time.
            as_of = np.maximum.reduce([as_of, *(self._export_times(one, now) for one in (stored.timezone, None))])
        as_of = as_of[orders["export"].to_numpy()]
        np.maximum.at(as_of, cancellations["order"].to_numpy(), cancellations["placed_at"].to_numpy())
        former_ids = pl.col("id").replace_strict(self.product_ids.former, default=None, return_dtype=pl.String)
        return ShopData(
            zone,
            self._products.with_columns(former_id=former_ids),
            orders.with_columns(instant.fill_null(NEVER), pl.col("offset").fill_null(0), as_of=as_of),
            self._lines,
            versions.numbering,
            skipped=self.screen.counts(),
            answers={one.answers.key: one.answers.as_stored() for one in self.tables.readings},
            spellings=self._spellings,
            platform=self._platform,
            platform_ids=self._platform_ids,
        )

    def _export_times(self, zone: str | None, now: int) -> Longs:
        past = place(self._versions.latest_rows, zone, zone)[0].filter(pl.col("placed_at") <= now)
        latest = past.group_by("export").agg(pl.col("placed_at").max())
        times = np.full(len(self._versions.numbering), now)
        times[latest["export"].to_numpy()] = latest["placed_at"].to_numpy()
        return times


def _check_one_calendar(tables: Tables) -> None:
    if len({"date" in reading.sources for reading in tables.lines}) > 1:
        raise InputError(
            "some of the files have dates and some have none, so their orders cannot be put in one sequence"
        )
