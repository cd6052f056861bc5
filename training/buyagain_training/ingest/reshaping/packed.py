"""Items that are packed into a cell with their fields, as in "sku:A|quantity:2", or as a list of JSON objects."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import polars as pl

from buyagain_training.ingest.recognition.layouts import LAYOUTS
from buyagain_training.ingest.recognition.names import ORDER_ROLES
from buyagain_training.ingest.reshaping.derived import Reshaping

_KEY = r"[\p{L}_][\p{L}\d_ -]{0,39}"
_BETWEEN = r"[|,;\n]"
_BREAK = "\x1f"  # This is put between items, to split them by.
_MAX_KEYS = 60
_ITEM = "\0item"


def packed_items(columns: list[str], sample: pl.DataFrame) -> Reshaping | None:
    """Where no column of its own names the product, the first whose cells have fields for one."""
    for position, name in enumerate(columns):
        others = [one for one in columns if one != name and "product" in ORDER_ROLES.claims(one)]
        cells = sample[str(position)].drop_nulls().head(2_000)
        if not name or not len(cells) or any(map(_is_surely_a_product, others)):
            continue
        if cells.str.contains(r"^\[?\s*\{\s*[\"']").mean() > 0.5:  # type: ignore[operator]
            found = _objects(name, position, len(columns), cells)
        elif cells.str.contains(rf"(?s)^{_KEY}:.*{_BETWEEN} *{_KEY}:").mean() > 0.5:  # type: ignore[operator]
            found = _pairs(name, position, len(columns), cells)
        else:
            continue
        roles = ORDER_ROLES.named_roles([one.removeprefix(f"{name}.") for one in found.added])
        is_about_items = ORDER_ROLES.claims(name).keys() & {"product", "line"} and {"name", "quantity"} <= roles
        if (is_about_items or "product" in roles) and not re.search("(?i)refund|return|ship", name):
            return found
    return None


def _is_surely_a_product(name: str) -> bool:
    return ORDER_ROLES.claims(name)["product"].rank < 4


def _pairs(name: str, position: int, first: int, cells: pl.Series) -> Reshaping:
    """Each item starts with the same key. A value may itself hold a comma or a bar, so it ends only at a key."""
    first_key = cells.str.extract(rf"^({_KEY}):").drop_nulls().mode().sort()[0]
    separator = cells.str.extract(rf"(?s)^{_KEY}:.*?({_BETWEEN}) *{_KEY}:").drop_nulls().mode().sort()[0]
    between = pl.escape_regex(separator)
    found = cells.str.extract_all(rf"(?:^|{between}) *{_KEY}:").explode(empty_as_null=False)
    counts = Counter(found.str.strip_chars(f"{separator} :").str.strip_prefix("_"))
    # A layout may know of a key that the sample happens to lack.
    declared = (one for layout in LAYOUTS for sources in layout.sources.values() for one in sources)
    expected = [one.removeprefix(f"{name}.") for one in declared if one.startswith(f"{name}.")]
    keys = list(dict.fromkeys([*(key for key, _ in counts.most_common(_MAX_KEYS)), *expected]))
    # With bars between the fields, any key ends a value. Commas are common in names, so there it must be a known key.
    next_key = _KEY if separator == "|" else "|".join(map(pl.escape_regex, keys))
    starts_item = rf"{_BETWEEN} *({pl.escape_regex(first_key)}:)"
    items = pl.col(str(position)).str.replace_all(starts_item, f"{_BREAK}$1").str.split(_BREAK)
    fields = [
        pl.col(_ITEM)
        .str.extract(rf"(?s)(?:^|{between}) *_?{pl.escape_regex(key)}:(.*?)(?:{between} *_?(?:{next_key}):|$)")
        .alias(str(first + i))
        for i, key in enumerate(keys)
    ]

    def change(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            yield batch.with_columns(items.alias(_ITEM)).explode(_ITEM, empty_as_null=True).with_columns(fields)

    return Reshaping([position], [position], [f"{name}.{key}" for key in keys], change, f"{name}.")


def _objects(name: str, position: int, first: int, cells: pl.Series) -> Reshaping:
    counts = Counter(key for cell in cells for item in _items_in(cell) for key in item)
    keys = [key for key, _ in counts.most_common(_MAX_KEYS)]

    def change(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            # A cell that cannot be read becomes one item with no fields, which is counted as having no product.
            items = [(row, item) for row, cell in enumerate(batch[str(position)]) for item in _items_in(cell) or [{}]]
            fields = (
                pl.Series(str(first + i), [item.get(key) for _, item in items], pl.String) for i, key in enumerate(keys)
            )
            yield batch[[row for row, _ in items]].with_columns(fields)

    return Reshaping([position], [position], [f"{name}.{key}" for key in keys], change, f"{name}.")


def literal(cell: str) -> Any:
    """JSON, or a list as Python prints it, which is how pandas saves one. None if it is neither."""
    try:
        return orjson.loads(cell)
    except orjson.JSONDecodeError:
        try:
            return ast.literal_eval(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None


def _items_in(cell: str | None) -> list[dict[str, str]]:
    value = literal(cell.strip()) if cell else None
    return [dict(_texts(item)) for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _texts(item: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in item.items():
        if isinstance(value, dict) and not prefix:
            yield from _texts(value, f"{key}.")
        elif isinstance(value, str | int | float):
            yield f"{prefix}{key}", str(value)
