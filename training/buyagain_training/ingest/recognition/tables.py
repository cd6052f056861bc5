"""Which of the tables that an import is given hold the orders, and what the others are."""

from collections import Counter, defaultdict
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
from buyagain_training.ingest.recognition import joins
from buyagain_training.ingest.recognition.joins import RETURNS
from buyagain_training.ingest.recognition.mapping import Mapping
from buyagain_training.ingest.recognition.names import CATALOGUE_ROLES, ORDER_ROLES, RoleNames
from buyagain_training.ingest.recognition.readings import Reading

_TELLING_ROLES = {"customer", "product", "order", "date", "quantity", "price", "total"}


@dataclass
class Tables:
    lines: list[Reading]  # These have a row for each product in each order.
    orders: list[Reading] = field(default_factory=list)  # Where the lines lack their orders' fields, these have them.
    customers: list[Reading] = field(default_factory=list)  # Where one person has several ids, these say so.
    catalogue: list[Reading] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)

    @property
    def readings(self) -> list[Reading]:
        return [*self.lines, *self.orders, *self.customers, *self.catalogue]


def in_given_order(readings: Iterable[Reading]) -> list[Mapping]:
    return sorted((one for reading in readings for one in reading.mappings()), key=lambda one: one.table.place)


def recognise_tables(inputs: Sequence[Input], options: Options, known: KnownShop, archives: ExitStack) -> Tables:
    opened = _opened(inputs, ORDER_ROLES, options.columns, options.encoding, known, archives)
    readings = [Reading.of(tables, ORDER_ROLES, options.columns, known) for tables in _by_header(opened)]
    pair = joins.in_two_tables(readings, options, known)
    found = Tables([pair[0]], [pair[1]]) if pair else Tables(_main_tables(_without_companions(readings)))
    unused = [one for one in readings if not _is_used(one.tables[0], found)]
    with_customers = next((one for one in found.orders if "customer" in one.sources), found.lines[0])
    if customers := joins.table_of_customers(unused, with_customers):
        found.customers = [customers]
    _check_chosen(options.columns, found.readings)
    if options.catalogue:
        found.catalogue = read_catalogue(options, known, archives)
    elif found.orders or "name" not in found.lines[0].sources:
        others = [table for table in opened if not _is_used(table, found)]
        found.catalogue = list(filter(None, [joins.table_of_products(others, found.lines[0], known)]))
    found.passed_over = [table.name for table in opened if not _is_used(table, found)]
    for reading in found.readings:
        reading.answers.encoding = options.encoding or reading.answers.encoding
    return found


def _is_used(table: Table, found: Tables) -> bool:
    return any(table.place == one.place for reading in found.readings for one in reading.tables)


def read_catalogue(options: Options, known: KnownShop, archives: ExitStack) -> list[Reading]:
    assert options.catalogue
    chosen = options.catalogue_columns
    opened = _opened([options.catalogue], CATALOGUE_ROLES, chosen, options.encoding, known, archives)
    opened = [replace(table, place=(-1, table.place[1])) for table in opened]  # It is none of the order files.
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
        for part, table in enumerate(tables):
            opened.append(replace(table, columns=_told_apart(table.columns), place=(number, part)))
    return opened


def _told_apart(columns: list[str]) -> list[str]:
    """The second column of one name is "Estado (2)"."""
    seen: Counter[str] = Counter()
    names = []
    for name in columns:
        seen[name] += 1
        names.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
    return names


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


def _without_companions(readings: list[Reading]) -> list[Reading]:
    """A folder may hold a database's other tables beside the orders."""
    main = max(readings, key=lambda one: (joins.is_whole(one), len(one.sources)))
    if not joins.is_whole(main):
        return readings
    return [one for one in readings if not joins.is_companion(one, main)]


def _main_tables(readings: list[Reading]) -> list[Reading]:
    """Each file must hold orders. Its other tables may look a little like them: customers, returns or a pivot table."""
    by_file = defaultdict(list)
    for reading in readings:
        for table in reading.tables:
            by_file[table.place[0]].append((reading, table))

    def rank(entry: tuple[Reading, Table]) -> tuple[bool, int, bool]:
        reading, table = entry
        roles = {*filter(reading.is_sure_of, reading.sources), *ORDER_ROLES.named_roles(table.columns)}
        is_whole = joins.is_whole(reading)
        return not RETURNS.search(table.part), len(roles & _TELLING_ROLES) + is_whole, is_whole

    kept = set()
    for entries in by_file.values():
        main, main_table = max(entries, key=rank)
        for reading, table in entries:
            alike = all(reading.spelling(role) == main.spelling(role) for role in ("customer", "product", "date"))
            if table is main_table or (alike and (table.is_of_returns or not RETURNS.search(table.part))):
                kept.add(table.place)
    narrowed = (replace(one, tables=[table for table in one.tables if table.place in kept]) for one in readings)
    return [reading for reading in narrowed if reading.tables]
