"""Which of the tables that an import is given hold the orders, and what the others are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from buyagain.errors import InputError
from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.answers import recall
from buyagain_training.ingest.options import Input, Options
from buyagain_training.ingest.parsing.columns import plain
from buyagain_training.ingest.readers.files import FileReader
from buyagain_training.ingest.readers.table import Table
from buyagain_training.ingest.recognition.mapping import Mapping
from buyagain_training.ingest.recognition.names import CATALOGUE_ROLES, ORDER_ROLES, RoleNames, concepts_of
from buyagain_training.ingest.recognition.readings import Reading

ORDER_FIELDS = "customer", "date", "time", "zone", "sequence", "status", "payment", "fulfilment", "cancelled"
_TELLING_ROLES = {"customer", "product", "order", "date", "quantity", "price", "total"}
_RETURNS = re.compile("(?i)return|refund|cancel|credit")


@dataclass
class Tables:
    lines: list[Reading]  # These have a row for each product in each order.
    orders: list[Reading] = field(default_factory=list)  # Where the lines lack their orders' fields, these have them.
    catalogue: list[Reading] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)

    @property
    def readings(self) -> list[Reading]:
        return [*self.lines, *self.orders, *self.catalogue]


def in_given_order(readings: Iterable[Reading]) -> list[Mapping]:
    return sorted((one for reading in readings for one in reading.mappings()), key=lambda one: one.table.place)


def recognise_tables(inputs: Sequence[Input], options: Options, known: KnownShop, archives: ExitStack) -> Tables:
    opened = _opened(inputs, ORDER_ROLES, options.columns, options.encoding, known, archives)
    readings = [Reading.of(tables, ORDER_ROLES, options.columns, known) for tables in _by_header(opened)]
    found = _in_two_tables(readings, options, known) or Tables(_main_tables(readings))
    _check_chosen(options.columns, found.lines + found.orders)
    used = {table.place for reading in found.readings for table in reading.tables}
    others = [table for table in opened if table.place not in used]
    if options.catalogue:
        found.catalogue = read_catalogue(options, known, archives)
    elif found.orders and (products := _table_of_products(others, found.lines[0], known)):
        found.catalogue = [products]
        others = [table for table in others if table is not products.tables[0]]
    found.passed_over = [table.name for table in others]
    for reading in found.readings:
        reading.answers.encoding = options.encoding or reading.answers.encoding
    return found


def read_catalogue(options: Options, known: KnownShop, archives: ExitStack) -> list[Reading]:
    assert options.catalogue
    chosen = options.catalogue_columns
    opened = _opened([options.catalogue], CATALOGUE_ROLES, chosen, options.encoding, known, archives)
    readings = [Reading.of(tables, CATALOGUE_ROLES, chosen, known) for tables in _by_header(opened)]
    best = max(readings, key=lambda one: (not one.doubts, len(one.sources)))
    _check_chosen(chosen, [best])
    best.answers.encoding = options.encoding or best.answers.encoding
    return [one for one in readings if one.spelling("product") == best.spelling("product")]


def _opened(
    inputs: Sequence[Input],
    names: RoleNames,
    chosen: dict[str, str],
    encoding: str | None,
    known: KnownShop,
    archives: ExitStack,
) -> list[Table]:
    earlier = [name for layout in known.layouts for name in layout["columns"].items()]
    reader = FileReader(archives, partial(_named_roles, names, [*chosen.items(), *earlier]), encoding)
    opened = []
    for number, given in enumerate(inputs):
        tables = _tables_in(given, reader, known) if isinstance(given, Path) else [given]
        if not tables:
            raise InputError(f"{given.name} holds no table")
        if not any(name for table in tables for name in table.columns):
            raise InputError(f"{given.name} is empty, or has no header")
        opened += [replace(table, place=(number, part)) for part, table in enumerate(tables)]
    return opened


def _tables_in(path: Path, reader: FileReader, known: KnownShop) -> list[Table]:
    """An encoding that was named for a layout is needed to read its header, and so is tried before that is known."""
    for encoding in {layout["encoding"] for layout in known.layouts} - {None} if not reader.encoding else ():
        try:
            tables = replace(reader, legacy_encoding=encoding).tables(path)
        except InputError:
            continue
        if any(recall(known, table.columns).encoding == encoding for table in tables):
            return tables
    return reader.tables(path)


def _named_roles(names: RoleNames, chosen: list[tuple[str, str]], row: Sequence[str]) -> set[str]:
    cells = {plain(cell) for cell in row if len(cell) < 200} if chosen else set()
    return names.named_roles(row) | {role for role, name in chosen if name and plain(name) in cells}


def _by_header(tables: list[Table]) -> list[list[Table]]:
    groups = defaultdict(list)
    for table in tables:
        groups[tuple(table.columns)].append(table)
    return list(groups.values())


def _check_chosen(chosen: dict[str, str], readings: list[Reading]) -> None:
    for role, name in chosen.items():
        if name and not any(reading.sources.get(role) == [name] for reading in readings):
            raise InputError(f"{readings[0].tables[0].name} has no column {name!r}. {readings[0].columns.listing}")


def _main_tables(readings: list[Reading]) -> list[Reading]:
    """Each file must hold orders. Its other tables may look a little like them: customers, returns or a pivot table."""
    by_file = defaultdict(list)
    for reading in readings:
        for table in reading.tables:
            by_file[table.place[0]].append((reading, table))

    def rank(entry: tuple[Reading, Table]) -> tuple[bool, int, bool]:
        reading, table = entry
        roles = {*filter(reading.is_sure_of, reading.sources), *ORDER_ROLES.named_roles(table.columns)}
        is_whole = reading.is_sure_of("customer") and reading.is_sure_of("product")
        return not _RETURNS.search(table.part), len(roles & _TELLING_ROLES) + is_whole, is_whole

    kept = set()
    for entries in by_file.values():
        main, main_table = max(entries, key=rank)
        for reading, table in entries:
            alike = all(reading.spelling(role) == main.spelling(role) for role in ("customer", "product", "date"))
            if table is main_table or (alike and (table.is_of_returns or not _RETURNS.search(table.part))):
                kept.add(table.place)
    narrowed = (replace(one, tables=[table for table in one.tables if table.place in kept]) for one in readings)
    return [reading for reading in narrowed if reading.tables]


def _in_two_tables(readings: list[Reading], options: Options, known: KnownShop) -> Tables | None:
    """A database's orders and their lines, which are joined by the order's id."""
    if any(one.is_sure_of("customer") and _has_product_ids(one) and one.is_sure_of("order") for one in readings):
        return None
    with_lines = [one for one in readings if one.is_sure_of("order") and one.is_sure_of("product")]
    with_lines = [one for one in with_lines if not one.is_sure_of("customer")]
    if not with_lines:
        return None
    main = max(with_lines, key=lambda one: (not _RETURNS.search(one.tables[0].name), len(one.sources)))
    keys = [
        (one, _key_column(one, main)) for one in readings if one.is_sure_of("customer") and not _has_product_ids(one)
    ]
    keyed = [(one, key) for one, key in keys if key]
    if not keyed:
        return None
    first, key = max(keyed, key=lambda entry: (entry[0].is_sure_of("order"), "date" in entry[0].sources))
    orders = Reading.of(first.tables, ORDER_ROLES, options.columns | {"order": key}, known)
    orders.sources = {role: orders.sources[role] for role in ("order", *ORDER_FIELDS) if role in orders.sources}
    has_date = "date" in main.sources
    orders.doubts = [one for one in orders.doubts if one.role == "customer" or (one.role == "date" and not has_date)]
    if has_date:
        orders.sources.pop("sequence", None)
    main.doubts = [doubt for doubt in main.doubts if doubt.role not in ("customer", "date")]
    if "status" in main.sources and "status" in orders.sources:
        main.sources["line_status"] = main.sources["status"]
    main.sources = {
        role: sources
        for role, sources in main.sources.items()
        if role == "order" or role not in {*orders.sources, "customer", "sequence"}
    }
    return Tables([main], [orders])


def _has_product_ids(reading: Reading) -> bool:
    """An order may have a description, or a number of "items", but no product."""
    source = reading.sources["product"][0] if reading.is_sure_of("product") else ""
    return bool(reading.layout) or bool(concepts_of(source) & {"product", "article", "sku", "barcode", "id", "number"})


def _key_column(orders: Reading, lines: Reading) -> str | None:
    """The column of the orders that holds the ids which the lines give."""
    theirs = lines.columns.spelt(lines.sources["order"][0])[0]
    if same_name := orders.columns.positions(theirs):
        return orders.columns.names[same_name[0]]
    ids = set(lines.sample.distinct(theirs))
    claims = {name: ORDER_ROLES.claims(name).get("order") for name in orders.columns.names}
    is_of_orders = "order" in orders.sources or bool({"order", "receipt", "sale", "sales"} & _table_concepts(orders))
    candidates = [name for name, claim in claims.items() if claim and (is_of_orders or "date" in orders.sources)]
    return max(candidates, key=lambda name: len(ids.intersection(orders.sample.distinct(name))), default=None)


def _table_concepts(reading: Reading) -> frozenset[str]:
    return concepts_of(Path(reading.tables[0].name).stem)


def _table_of_products(tables: list[Table], lines: Reading, known: KnownShop) -> Reading | None:
    """A database's third table, with the names of the products that the lines have."""
    sold = set(lines.sample.distinct(lines.columns.spelt(lines.sources["product"][0])[0]))
    for table in tables:
        if not any("order" in concepts_of(name) for name in table.columns if "id" in concepts_of(name)):
            reading = Reading.of([table], CATALOGUE_ROLES, {}, known)
            if reading.doubts or len(reading.sources) < 2:
                continue
            ids = reading.sources["product"][0]
            is_of_products = {"product", "item", "article", "sku"} & (concepts_of(ids) | _table_concepts(reading))
            if is_of_products and reading.sample.is_unique(ids) and sold & set(reading.sample.distinct(ids)):
                return reading
    return None
