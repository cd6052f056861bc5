"""Reads records that may be nested, as in Parquet, JSON and data frames.

`{"customer": {"id": 1}}` is the column `customer.id`, and an order that holds a list of items becomes a row for each.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from buyagain.errors import InputError
from buyagain.limits import MAX_NESTING
from buyagain_training.ingest.readers.table import CELLS, RAGGED, ROW, NamedRoles, Table, check_width, type_that_rounds

Path = tuple[str | None, ...]  # The keys from a record down to a field. None steps into a list.
_FIRST = "\0first"  # This steps into a list too, but takes only its first entry.
# Takes the paths that are needed and a limit on the records, and gives frames that have those and `ROW`.
Frames = Callable[[list[Path], int | None], Iterator[pl.LazyFrame]]

_USUAL_LISTS = re.compile(  # Of orders or of their items.
    r"(?i)((line|order|cart)[_ ]?)?(items|lines|products|skus|articles|orders|basket|cart|data|results)"
)
_OTHER_LISTS = re.compile(r"(?i)refund|return|fulfil|ship|tax|discount|coupon|fee|payment|tender|meta|propert|tag")
_WRAPPERS = re.compile(r"^((orders|data|results|records|value)\.)+|(?<![^.])(edges|nodes?|elements)\.")
_ITEM_ROLES = {"product", "name", "quantity", "price", "total"}


class _Field(NamedTuple):
    path: Path
    kind: Any  # A polars data type.

    @property
    def name(self) -> str:
        return _name(self.path)


class _Level(NamedTuple):
    columns: list[_Field]
    lists: list[_Field]  # Those that the next level's rows come from. Several run side by side.


def from_frame(name: str, frame: pl.LazyFrame, named_roles: NamedRoles) -> Table:
    def frames(_: list[Path], limit: int | None) -> Iterator[pl.LazyFrame]:
        yield (frame if limit is None else frame.head(limit)).with_row_index(ROW, 1)

    return from_records(name, frame.collect_schema(), frames, named_roles)


def from_records(name: str, schema: Mapping[str, Any], frames: Frames, named_roles: NamedRoles) -> Table:
    fields = [field for key, kind in schema.items() for field in _fields(name, (key,), kind)]
    levels = _levels(name, fields, named_roles)
    first = _level_of_orders(levels, named_roles)
    wrapper = len(levels[first - 1].lists[0].path) if first else 0
    columns = [field for level in levels[first:] for field in level.columns]
    check_width(name, len(columns))

    def batches(wanted: Sequence[int], limit: int | None = None) -> Iterator[pl.DataFrame]:
        aliases = {columns[i].path: str(i) for i in wanted}
        for frame in frames([*aliases, *(level.columns[0].path for level in levels if level.columns)], limit):
            flat = _flattened(frame, levels, aliases).select(ROW, *aliases.values(), pl.lit(False).alias(RAGGED))
            yield from (flat if limit is None else flat.head(limit)).collect_batches(chunk_size=CELLS // 8)

    def rounded_type(position: int) -> str | None:
        if position >= len(columns) or not columns[position].kind.is_float():
            return None
        numbers = (batch[str(position)].cast(columns[position].kind) for batch in batches([position]))
        types = (type_that_rounds(some.drop_nulls().drop_nans().to_numpy()) for some in numbers)
        return next(filter(None, types), None)

    prefix = _name((*levels[-2].lists[0].path[wrapper:], "")) if len(levels) > first + 1 else ""
    names = [_name(field.path[wrapper:]) for field in columns]
    return Table(name, names, batches, typed=True, item_prefix=prefix, rounded_type=rounded_type)


def _level_of_orders(levels: list[_Level], named_roles: NamedRoles) -> int:
    """The first that names a customer. Whatever is above it only wraps the orders, and is no part of their names."""
    wrapper = 0
    for number, level in enumerate(levels):
        if "customer" in named_roles([_name(field.path[wrapper:]) for field in level.columns]):
            return number
        wrapper = len(level.lists[0].path) if level.lists else 0
    return 0


def _name(path: Path) -> str:
    return _WRAPPERS.sub("", ".".join(key for key in path if key not in (None, _FIRST)))


def too_deep(where: str) -> InputError:
    return InputError(f"{where}: a record is nested over {MAX_NESTING} levels deep, which is the limit")


def _fields(name: str, path: Path, kind: Any) -> Iterator[_Field]:
    """The plain values and the lists in a value, through any objects."""
    if len(path) > MAX_NESTING:
        raise too_deep(name)
    if isinstance(kind, pl.Struct):
        for field in kind.fields:
            yield from _fields(name, (*path, field.name), field.dtype)
    elif isinstance(kind, pl.List) or not (kind.is_nested() or kind in (pl.Binary, pl.Object)):
        yield _Field(path, kind)


def _levels(name: str, fields: list[_Field], named_roles: NamedRoles) -> list[_Level]:
    """Follows the lists that lead to the products. Of a list of the order's customers, the first counts."""
    columns = [field for field in fields if not isinstance(field.kind, pl.List)]
    lists = [field for field in fields if isinstance(field.kind, pl.List) and not _is_about_something_else(field)]
    has_product = "product" in named_roles([field.name for field in columns])
    best: tuple[tuple[bool, bool, int], list[_Field], list[_Level]] | None = None
    for field in lists:
        chosen = [field]
        if not field.kind.inner.is_nested():
            # Lists of plain values may run side by side, such as the products and their quantities.
            chosen += (one for one in lists if one is not field and _is_list_of_item_values(one, named_roles))
        entries = [entry for one in chosen for entry in _fields(name, (*one.path, None), one.kind.inner)]
        below = _levels(name, entries, named_roles)
        names = [entry.name for level in below for entry in level.columns]
        roles = named_roles([*names, *(one.rpartition(".")[2] for one in names)])
        is_usual = bool(_USUAL_LISTS.fullmatch(_list_name(field)))
        names_product = bool(named_roles([str(field.path[-1])]) & {"product", "name"})
        holds_items = "product" in roles or len(roles & _ITEM_ROLES) > 1 or names_product
        rank = holds_items, is_usual, len(roles)
        if (is_usual or (holds_items and not has_product)) and (best is None or rank > best[0]):
            best = rank, chosen, below
    for field in lists:
        if field.path not in [one.path for one in (best[1] if best else ())] and "customer" in named_roles(
            [_list_name(field)]
        ):
            of_first = _fields(name, (*field.path, _FIRST), field.kind.inner)
            columns += (entry for entry in of_first if not isinstance(entry.kind, pl.List))
    return [_Level(columns, best[1]), *best[2]] if best else [_Level(columns, [])]


def _list_name(field: _Field) -> str:
    """That of `lineItems.elements` is "lineItems"."""
    return _name((*field.path, "")).strip(".").rpartition(".")[2] or str(field.path[-1])


def _is_about_something_else(field: _Field) -> bool:
    """Refunds and shipments list products too."""
    return bool(_OTHER_LISTS.search(_list_name(field)))


def _is_list_of_item_values(field: _Field, named_roles: NamedRoles) -> bool:
    return not field.kind.inner.is_nested() and bool(named_roles([str(field.path[-1])]) & _ITEM_ROLES)


def _flattened(frame: pl.LazyFrame, levels: list[_Level], aliases: dict[Path, str]) -> pl.LazyFrame:
    """Takes only the fields that have an alias, and the lists that lead to them."""
    carried = [ROW]
    entries: dict[Path, str] = {}  # By the path of a list that has been exploded, the column that holds its entries.
    for level in levels:
        wanted = [field for field in level.columns if field.path in aliases]
        lists = {field.path: f"\0list{number}" for number, field in enumerate(level.lists)}
        frame = frame.select(
            *carried,
            *(_as_text(_value(field.path, entries), field.kind).alias(aliases[field.path]) for field in wanted),
            *(_value(path, entries).alias(column) for path, column in lists.items()),
        )
        if lists:
            frame = frame.explode(*lists.values(), empty_as_null=True)
        carried += (aliases[field.path] for field in wanted)
        entries = lists
    return frame


def _value(path: Path, entries: dict[Path, str]) -> pl.Expr:
    start = max((step for step, key in enumerate(path) if key is None), default=0)
    value = pl.col(entries[path[:start]] if start else str(path[0]))
    for key in path[start + 1 :]:
        value = value.list.first() if key == _FIRST else value.struct.field(str(key))
    return value


def _as_text(value: pl.Expr, kind: Any) -> pl.Expr:
    """A duration is a time of day."""
    return (value.dt.total_nanoseconds().cast(pl.Time, strict=False) if kind == pl.Duration else value).cast(pl.String)
