"""The tables of a database: which hold the lines, which their orders, and which only describe customers or products."""

import re
from pathlib import Path

from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.options import Options
from buyagain_training.ingest.readers.table import Table
from buyagain_training.ingest.recognition.names import CATALOGUE_ROLES, ORDER_ROLES, concepts_of
from buyagain_training.ingest.recognition.readings import Reading

RETURNS = re.compile("(?i)return|refund|cancel|credit")
_STATUS_ROLES = {"status", "payment", "fulfilment", "cancelled"}
_ORDER_FIELDS = {"order", "customer", "date", "time", "zone", "sequence", *_STATUS_ROLES}
_OF_ORDERS = {"order", "receipt", "sale", "sales"}
_OF_OTHER_THINGS = {"product", "article", "variant", "stock", "category", "department", "customer", "user", "address"}
_OF_OTHER_THINGS |= {"payment", "fulfilment", "event", "other"}


def is_whole(reading: Reading) -> bool:
    return reading.is_sure_of("customer") and reading.is_sure_of("product")


def is_companion(reading: Reading, main: Reading) -> bool:
    """Whether a file is about something else than the orders in `main`, and not more orders in an unknown layout."""
    has_sales = reading.is_sure_of("product") and {"date", "quantity"} <= reading.sources.keys()
    if is_whole(reading) or (has_sales and "stock" not in _table_concepts(reading)):
        return False
    concepts = _table_concepts(reading)
    is_named_so = bool(concepts & _OF_OTHER_THINGS) and not concepts & {*_OF_ORDERS, "line"}
    has_dates = "date" in reading.sources or any(map(reading.sample.has_dates, filter(None, reading.columns.names)))
    return is_named_so or ("date" in main.sources and not has_dates) or _has_a_row_for_each_order_of(reading, main)


def in_two_tables(readings: list[Reading], options: Options, known: KnownShop) -> tuple[Reading, Reading] | None:
    """The lines and their orders, which are joined by the order's id. Each keeps only the roles that it supplies."""
    wholes = [one for one in readings if is_whole(one) and _has_product_ids(one) and one.is_sure_of("order")]
    pair = _with_statuses_apart(wholes, readings) if wholes else _with_customers_apart(readings, options, known)
    if not pair:
        return None
    lines, orders = pair
    chosen = options.columns | {"order": _key_column(orders, lines) or ""}
    orders = Reading.of(orders.tables, ORDER_ROLES, chosen, known, has_lines=False)
    supplied = _ORDER_FIELDS - {"customer"} if wholes else set(_ORDER_FIELDS)
    supplied -= {"sequence"} if "date" in lines.sources else set()
    if "status" not in orders.sources and "line_status" in orders.sources:
        orders.sources["status"] = orders.sources["line_status"]
    orders.sources = {role: sources for role, sources in orders.sources.items() if role in supplied}
    asked = (supplied & {"customer", "status"}) | (set() if "date" in lines.sources else {"date"})
    orders.doubts = [one for one in orders.doubts if one.role in asked]
    lines.doubts = [one for one in lines.doubts if one.role not in supplied & {"customer", "date"}]
    if "status" in lines.sources and "status" in orders.sources:
        lines.sources["line_status"] = lines.sources["status"]
    taken = {*orders.sources, *(supplied & {"customer"}), "sequence"} - {"order"}
    lines.sources = {role: sources for role, sources in lines.sources.items() if role not in taken}
    return lines, orders


def _with_statuses_apart(wholes: list[Reading], readings: list[Reading]) -> tuple[Reading, Reading] | None:
    """The lines name their customers, but the table of orders says when they were placed or what became of them."""
    lines = wholes[0]
    others = [one for one in readings if one is not lines]
    if lines.layout or not all(is_companion(one, lines) for one in others):
        return None
    wanted = _STATUS_ROLES | ({"date"} - lines.sources.keys())
    for one in others:
        is_of_orders = one.is_sure_of("customer") or _table_concepts(one) == {"order"}
        if is_of_orders and wanted & one.sources.keys() and _has_a_row_for_each_order_of(one, lines):
            return lines, one
    return None


def _with_customers_apart(
    readings: list[Reading], options: Options, known: KnownShop
) -> tuple[Reading, Reading] | None:
    lines = max((one for one in readings if not one.is_sure_of("customer")), key=_rank_as_lines, default=None)
    if not lines:
        return None
    others = [one for one in readings if one is not lines]
    if not lines.is_sure_of("order"):
        if not (key := next(filter(None, (_shared_key(one, lines) for one in others)), None)):
            return None
        lines = Reading.of(lines.tables, ORDER_ROLES, options.columns | {"order": key}, known)
    orders = max((one for one in others if _holds_orders_of(one, lines)), key=_rank_as_orders, default=None)
    return (lines, orders) if orders else None


def _rank_as_lines(reading: Reading) -> tuple[bool, bool, bool, int]:
    is_of_sales = not RETURNS.search(reading.tables[0].name)
    has_keys = reading.is_sure_of("order") and reading.is_sure_of("product")
    return is_of_sales, has_keys, "quantity" in reading.sources, len(reading.sources)


def _rank_as_orders(reading: Reading) -> tuple[bool, bool, bool, bool]:
    is_named_so = _table_concepts(reading) == {"order"}
    return reading.is_sure_of("customer"), reading.is_sure_of("order"), "date" in reading.sources, is_named_so


def _holds_orders_of(orders: Reading, lines: Reading) -> bool:
    if not _key_column(orders, lines) or _has_product_ids(orders):
        return False
    if orders.is_sure_of("product"):
        # An order's row may sum up its products. Then the other table must be of lines, not of payments or returns.
        has_items = lines.is_sure_of("product") and "quantity" in lines.sources
        if not has_items or RETURNS.search(lines.tables[0].name):
            return False
    elif orders.is_sure_of("customer") and lines.is_sure_of("product"):
        return True
    has_fields = orders.is_sure_of("customer") or any(map(orders.sample.has_dates, filter(None, orders.columns.names)))
    return has_fields and _has_a_row_for_each_order_of(orders, lines)


def _has_product_ids(reading: Reading) -> bool:
    """An order may have a description, or a number of "items", but no product's id."""
    concepts = concepts_of(reading.sources["product"][0]) if reading.is_sure_of("product") else frozenset()
    is_text = bool(concepts & {"title", "name"})
    is_id = bool(concepts & {"product", "article", "sku", "barcode", "id", "number"})
    return bool(reading.layout) or (is_id and not is_text)


def _has_a_row_for_each_order_of(orders: Reading, lines: Reading) -> bool:
    key = _key_column(orders, lines) if lines.is_sure_of("order") else None
    return key is not None and _looks_up(orders, key, lines, lines.column("order"))


def _looks_up(table: Reading, key: str, user: Reading, column: str) -> bool:
    """Whether the table has one row for each value of its key, and the other table's column holds such values."""
    return table.sample.is_unique(key) and not set(table.sample.distinct(key)).isdisjoint(user.sample.distinct(column))


def _shared_key(orders: Reading, lines: Reading) -> str | None:
    """A column that both have under a name that is not known, where the other table has dates."""
    shared = [name for name in lines.columns.names if name and name in orders.columns.names]
    keys = [name for name in shared if not lines.sample.is_unique(name) and _looks_up(orders, name, lines, name)]
    keys = [name for name in keys if not ORDER_ROLES.claims(name) and not orders.sample.has_written_dates(name)]
    return keys[0] if len(keys) == 1 and "date" in orders.sources else None


def _key_column(orders: Reading, lines: Reading) -> str | None:
    """The column of the orders that holds the ids which the lines give."""
    theirs = lines.column("order")
    if same_name := orders.columns.positions(theirs):
        return orders.columns.names[same_name[0]]
    ids = set(lines.sample.distinct(theirs))
    concepts = _table_concepts(orders)
    is_of_orders = bool(concepts & _OF_ORDERS) or ("date" in orders.sources and not concepts & _OF_OTHER_THINGS)
    if not is_of_orders and "order" not in orders.sources:
        return None
    candidates = [name for name in orders.columns.names if "order" in ORDER_ROLES.claims(name)]
    return max(candidates, key=lambda name: len(ids.intersection(orders.sample.distinct(name))), default=None)


def _table_concepts(reading: Reading) -> frozenset[str]:
    return concepts_of(Path(reading.tables[0].name).stem)


def table_of_customers(others: list[Reading], orders: Reading) -> Reading | None:
    """One that gives each of the orders' customer ids the person's own. Its roles are that `customer` and the `key`."""
    if not orders.is_sure_of("customer") or "unique" in concepts_of(theirs := orders.column("customer")):
        return None
    for reading in others:
        own = reading.column("customer") if reading.is_sure_of("customer") else ""
        is_wanted = own and ("unique" in concepts_of(own) or "customer" in reading.answers.columns)
        keys = [
            name for name in reading.columns.names if name != own and (name == theirs or concepts_of(name) == {"id"})
        ]
        if is_wanted and own != theirs and keys and _looks_up(reading, keys[0], orders, theirs):
            reading.sources, reading.doubts = {"customer": reading.sources["customer"][:1], "key": keys[:1]}, []
            return reading
    return None


def table_of_products(tables: list[Table], lines: Reading, known: KnownShop) -> Reading | None:
    """One with the names of the products that the lines have."""
    if not lines.is_sure_of("product"):
        return None
    found = []
    for table in tables:
        if any("order" in concepts_of(name) for name in table.columns if "id" in concepts_of(name)):
            continue
        # Its plain "id" is what the lines call the product's id, although it may have a SKU too.
        own_ids = [name for name in table.columns if concepts_of(name) == {"id"}]
        for chosen in [{}, *({"product": name} for name in own_ids)]:
            reading = Reading.of([table], CATALOGUE_ROLES, chosen, known)
            if not reading.doubts and len(reading.sources) > 1 and _lists_products(reading, lines):
                found.append(reading)
    return max(found, key=lambda one: ("name" in one.sources, "stock" not in _table_concepts(one)), default=None)


def _lists_products(reading: Reading, lines: Reading) -> bool:
    ids, nouns = reading.column("product"), {"product", "item", "article", "sku", "variant"}
    concepts, sold = _table_concepts(reading), lines.column("product")
    is_of_products = bool(nouns & concepts_of(ids)) or (bool(nouns & concepts) and "stock" not in concepts)
    # Products and their variants are numbered apart, so their ids meet by chance.
    is_same_kind = ("variant" in concepts_of(sold)) == ("variant" in concepts | concepts_of(ids))
    return is_of_products and is_same_kind and _looks_up(reading, ids, lines, sold)
