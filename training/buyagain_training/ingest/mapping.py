"""Which of a table's columns plays which role."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from buyagain.errors import InputError
from buyagain_training.ingest.parsing.columns import BLANKS, NOBODY, tidy
from buyagain_training.ingest.profiles import EMAIL, ITEM_FIELDS, LINE_ID, PROFILES, USUAL, Profile, Sources
from buyagain_training.ingest.readers.table import RAGGED, ROW, Table

_MUST_BE_CLEAR = {"customer", "product", "order", "date", "quantity"}
_AMOUNTS = {"quantity", "price", "total"}
_NAMES = {"item", "product", "article"}  # as a column, these mostly hold names
_ANY_EXPORT = Profile("", [], {}, unique_ids=False)


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def header_fit(usual: dict[str, list[str]], chosen: dict[str, str], row: list[str]) -> int:
    """How many roles a row could name."""
    names = set(map(plain, row))
    patterns = ["|".join(tiers) for tiers in usual.values()] + [
        re.escape(plain(name)) for name in chosen.values() if name
    ]
    return sum(any(re.fullmatch(pattern, name) for name in names) for pattern in patterns)


@dataclass
class Mapping:
    table: Table
    profile: Profile
    sources: Sources  # as the file spells them

    @classmethod
    def of(cls, table: Table, chosen: dict[str, str], usual: dict[str, list[str]] = USUAL) -> "Mapping":
        """`chosen` names columns by role, and an empty name turns a role off."""
        names = set(map(plain, table.columns))
        known = (one for one in PROFILES if usual is USUAL and set(map(plain, one.marks)) <= names)
        self = cls(table, next(known, _ANY_EXPORT), {})
        for role, name in chosen.items():
            if name and not self._present(name):
                raise InputError(f"{table.name} has no column {name!r}. {self.listing}")
            self.sources[role] = [name] if name else []
        for role, sources in self.profile.sources.items():
            self.sources.setdefault(role, [source for source in sources if self._present(source)])
        if self.profile is _ANY_EXPORT:
            self._recognise(usual, set(chosen))
        self.sources = {role: self.sources[role] for role in usual if self.sources.get(role)}
        return self

    @property
    def listing(self) -> str:
        shown = ", ".join(name[:40] for name in self.table.columns[:30] if name)
        return f"Its columns are: {shown}." if shown else "It is empty."

    def _recognise(self, usual: dict[str, list[str]], chosen: set[str]) -> None:
        for role, patterns in usual.items():
            if role in chosen or (role == "sequence" and self.sources.get("date")):
                continue
            taken = {
                plain(name)
                for other, names in self.sources.items()
                if (role, other) != ("sequence", "order")
                for name in names
            }
            if role == "product":
                taken |= {name for name in map(plain, self.table.columns) if re.fullmatch(LINE_ID, name)}
            for pattern in patterns:
                found = [
                    one for one in self.table.columns if plain(one) not in taken and re.fullmatch(pattern, plain(one))
                ]
                if len(found) > 1 and role in _MUST_BE_CLEAR:
                    raise InputError(
                        f"{self.table.name}: both {found[0]!r} and {found[1]!r} could be the {role}. "
                        f"Choose with --column {role}=NAME."
                    )
                if found:
                    self.sources[role] = found[:1]
                    break
        # A guest is known by e-mail, a product without an id by its name, and undated orders go by their ids.
        if "customer" in self.sources and "customer" not in chosen:
            others = [one for one in self.table.columns if one not in self.sources["customer"]]
            self.sources["customer"] += [one for one in others if re.fullmatch(EMAIL, plain(one))][:1]
        if "product" not in chosen:
            self.sources["product"] = self.sources.get("product", []) + self.sources.get("name", [])
        if not self.sources.get("name") and (product := self.sources["product"]) and plain(product[0]) in _NAMES:
            self.sources.setdefault("name", product[:1])
        if not self.sources.get("date") and not any(
            re.search(r"(?i)date|time|[_ ](at|ts|dt|on)$", one) for one in self.table.columns
        ):
            self.sources.setdefault("sequence", self.sources.get("order", []))

    def _parts(self, source: str) -> list[str]:
        whole = source in self.table.columns
        return [source] if whole else source.split(" + ")

    def _positions(self, name: str) -> list[int]:
        """Of a column, or of all the columns that pack an item's field."""
        exact = [i for i, one in enumerate(self.table.columns) if one == name]
        packed = self.profile.item_columns and name.removeprefix("line_item.") in ITEM_FIELDS and "." in name
        pattern = self.profile.item_columns if packed else re.escape(plain(name))
        names = list(map(plain, self.table.columns))
        alike = (i for i, one in enumerate(names) if re.fullmatch(pattern or "", one))
        return exact or sorted(alike, key=lambda i: (len(names[i]), names[i]))

    def _present(self, source: str) -> bool:
        return all(self._positions(name) for name in self._parts(source))

    def batches(self) -> Iterator[pl.DataFrame]:
        """A column of text for each role, with `ROW` and `RAGGED`. Blank rows are left out."""
        names = {name for sources in self.sources.values() for source in sources for name in self._parts(source)}
        fields = {name for name in names if self.profile.item_columns and name.startswith("line_item.")}
        positions = {name: self._positions(name) for name in names}
        if twice := [name for name in names - fields if len(positions[name]) > 1]:
            raise InputError(f"{self.table.name} has two columns named {twice[0]!r}. Rename one.")
        cells = {name: _field(name) if name in fields else tidy(pl.col(str(positions[name][0]))) for name in names}
        roles = [self._value(role, cells).alias(role) for role in self.sources]
        for batch in self.table.batches(sorted({i for some in positions.values() for i in some})):
            if fields:
                items = pl.concat_list(tidy(pl.col(str(i))) for i in positions[min(fields)]).list.drop_nulls()
                batch = batch.with_columns(item=items).explode("item", empty_as_null=True)
            yield batch.select(ROW, RAGGED, *roles).filter(pl.any_horizontal(pl.col(self.sources).is_not_null()))

    def _value(self, role: str, cells: dict[str, pl.Expr]) -> pl.Expr:
        values = [
            tidy(pl.concat_str(parts, separator=" - ", ignore_nulls=True)) if len(parts) > 1 else parts[0]
            for parts in ([cells[name] for name in self._parts(source)] for source in self.sources[role])
        ]
        # A word for nothing, or a guest's customer 0, must not hide the next source.
        nothing = [*BLANKS, *([*NOBODY, "0"] if role == "customer" else [])]
        value = pl.coalesce(*(_unless(one, nothing) for one in values[:-1]), values[-1])
        if role in _AMOUNTS and self.table.typed:
            return value.str.replace(r"^(-?\d+\.\d{3})$", "${1}0")  # so that it cannot be taken for thousands
        return value


def _unless(value: pl.Expr, words: list[str]) -> pl.Expr:
    return pl.when(~value.str.to_lowercase().str.strip_suffix(".0").is_in(words)).then(value)


def _field(name: str) -> pl.Expr:
    """One field of an item that is packed as key:value|key:value. A name may itself hold a bar."""
    key = name.removeprefix("line_item.")
    value = tidy(pl.col("item").str.extract(rf"(?s)(?:^|\|){key}:(.*?)(?:\|[a-z_]+:|$)"))
    return _unless(value, ["0"]) if key.endswith("_id") else value
