"""Reads JSON Lines, or one JSON document. A first pass finds the fields, and the second reads only those in use."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from io import TextIOWrapper
from itertools import chain, islice
from typing import Any

import orjson
import polars as pl

from buyagain.errors import InputError
from buyagain.limits import MAX_COLUMNS, MAX_NESTING, MAX_WHOLE_BYTES
from buyagain_training.ingest.readers.records import Path, from_records, too_deep
from buyagain_training.ingest.readers.streams import too_large
from buyagain_training.ingest.readers.table import ROW, NamedRoles, Table
from buyagain_training.runtime.collector import collector_paused

_NOT_FINITE = re.compile(r'(?<=":) ?(NaN|-?Infinity)(?=\s*[,}])')  # As Python writes them in JSON.
_RECORDS = 20_000  # In a batch.
_FEW_KEYS = 50


class _Shape:
    """What has been seen at one place in the records."""

    __slots__ = "entries", "inner", "keys", "lists", "most_keys", "objects"

    def __init__(self) -> None:
        self.objects = self.lists = self.most_keys = 0
        self.keys: Counter[str] = Counter()
        self.inner: dict[str, _Shape] = {}  # By the keys that have held an object or a list.
        self.entries: _Shape | None = None

    def note(self, value: Any, depth: int) -> None:
        """`value` is an object or a list."""
        if depth > MAX_NESTING:
            raise RecursionError
        if type(value) is dict:
            self.objects += 1
            self.most_keys = max(self.most_keys, len(value))
            self.keys.update(iter(value))
            for key, inner in value.items():
                if type(inner) in (dict, list):
                    (self.inner.get(key) or self.inner.setdefault(key, _Shape())).note(inner, depth + 1)
            return
        self.lists += bool(value)  # PHP writes an empty object as an empty list.
        self.entries = self.entries or _Shape()
        for entry in value:
            if type(entry) in (dict, list):
                self.entries.note(entry, depth + 1)

    def kind(self, named_roles: NamedRoles) -> Any:
        """Every plain value is read as text."""
        if self.lists and self.entries:
            return pl.List(self.entries.kind(named_roles))
        if not self.objects:
            return pl.String
        keys = self._columns(named_roles)
        return pl.Struct({key: self.inner[key].kind(named_roles) if key in self.inner else pl.String for key in keys})

    def _columns(self, named_roles: NamedRoles) -> list[str]:
        """An object whose keys vary from record to record is a map, and only its regular or telling keys count."""
        if len(self.keys) <= min(max(_FEW_KEYS, 4 * self.most_keys), MAX_COLUMNS):
            return list(self.keys)
        commonest = self.keys.most_common(2 * MAX_COLUMNS)
        return [key for key, count in commonest if count > max(1, self.objects / 20) or named_roles([key])]


def from_json(
    name: str, open_text: Callable[[], AbstractContextManager[TextIOWrapper]], named_roles: NamedRoles
) -> Table:
    shape = _Shape()
    with open_text() as text, collector_paused():
        for number, record in _records(name, text):
            try:
                shape.note(record, 1)
            except RecursionError:
                raise too_deep(f"{name}, record {number:,}") from None
    kind = shape.kind(named_roles)
    schema = kind.to_schema() if shape.objects else {}

    def frames(paths: list[Path], limit: int | None) -> Iterator[pl.LazyFrame]:
        needed = _pruned(kind, paths)
        with open_text() as text, collector_paused():
            records = islice(_records(name, text), limit)
            while some := list(islice(records, _RECORDS)):
                numbers = pl.Series(ROW, [number for number, _ in some], pl.UInt32)
                yield _as_frame([record for _, record in some], needed).with_columns(numbers).lazy()

    return from_records(name, schema, frames, named_roles)


def _records(name: str, text: TextIOWrapper) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with its line's number, or its place in the document's list."""
    top = [text.readline(MAX_WHOLE_BYTES).lstrip("\ufeff")]
    while top[-1].isspace():
        top.append(text.readline(MAX_WHOLE_BYTES))
    records: Iterator[tuple[int, Any]]
    if top[-1].lstrip().startswith("[") or top[-1].rstrip().endswith(("{", "[", ",")):
        content = "".join(chain(top, islice(iter(lambda: text.read(2**24), ""), MAX_WHOLE_BYTES // 2**24)))
        if len(content) >= MAX_WHOLE_BYTES:
            raise too_large(name)
        document = _parsed(name, 1, content)
        records = enumerate(document if isinstance(document, list) else [document], 1)
    else:
        lines = enumerate(chain(top, text), 1)
        records = ((number, _parsed(name, number, line)) for number, line in lines if line.strip())
    for number, record in records:
        if type(record) is not dict:
            raise InputError(f"{name}, record {number:,}: it must be an object with named fields")
        yield number, record


def _parsed(name: str, number: int, text: str) -> Any:
    try:
        return orjson.loads(_NOT_FINITE.sub("null", text) if "NaN" in text or "Infinity" in text else text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise too_deep(f"{name}, line {number:,}") from None
        line = number + min(error.lineno, text.rstrip().count("\n") + 1) - 1
        raise InputError(f"{name}, line {line:,}: not JSON ({error.msg})") from None


def _pruned(kind: Any, paths: list[Path]) -> Any:
    """The part of a type that holds these paths."""
    if isinstance(kind, pl.List):
        return pl.List(_pruned(kind.inner, [path[1:] for path in paths]))
    if not isinstance(kind, pl.Struct):
        return kind
    rests = {field.name: [path[1:] for path in paths if path[0] == field.name] for field in kind.fields}
    return pl.Struct({one.name: _pruned(one.dtype, rests[one.name]) for one in kind.fields if rests[one.name]})


def _as_frame(records: list[Any], kind: pl.Struct) -> pl.DataFrame:
    try:
        return pl.read_ndjson(b"\n".join(map(orjson.dumps, records)), schema=kind.to_schema())
    except pl.exceptions.ComputeError:
        conformed = (orjson.dumps(_conformed(record, kind)) for record in records)
        return pl.read_ndjson(b"\n".join(conformed), schema=kind.to_schema())


def _conformed(value: Any, kind: Any) -> Any:
    """Some programs write a list of one item as that item, and a missing object as false or an empty list."""
    if isinstance(kind, pl.List):
        entries = value if isinstance(value, list) else [value] if value else []
        return [_conformed(entry, kind.inner) for entry in entries]
    if isinstance(kind, pl.Struct):
        fields = value if isinstance(value, dict) else {}
        return {field.name: _conformed(fields.get(field.name), field.dtype) for field in kind.fields}
    return value
