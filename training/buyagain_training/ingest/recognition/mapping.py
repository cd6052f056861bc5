"""A table's columns by role, and reading them so."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from buyagain.errors import InputError
from buyagain.ids import DIALLED, DUMMY_NUMBER, NOT_DIALLED
from buyagain_training.ingest.parsing.columns import NOBODY, is_blank, plain, tidy
from buyagain_training.ingest.readers.table import RAGGED, ROW, Table
from buyagain_training.ingest.recognition.layouts import Layout, Sources
from buyagain_training.ingest.recognition.names import concepts_of

_AMOUNTS = {"quantity", "returned_quantity", "price", "total"}
_IDS = "customer", "key", "product", "order"
_CURRENCY = "currency"
_JOIN, _EXTRACT = " + ", " ~ "


class Columns:
    """Finds a table's columns by name: as spelt, or else in any case and spacing."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._plain = list(map(plain, names))

    def positions(self, name: str) -> list[int]:
        exact = [position for position, one in enumerate(self.names) if one == name]
        return exact or [position for position, one in enumerate(self._plain) if one and one == plain(name)]

    def parts(self, source: str) -> list[str]:
        """The names of the columns that a source is made of."""
        return [source] if source in self.names else source.partition(_EXTRACT)[0].split(_JOIN)

    def has(self, source: str) -> bool:
        return all(map(self.positions, self.parts(source)))

    def spelt(self, source: str) -> list[str]:
        """The same as `parts`, in the table's own spelling."""
        return [self.names[self.positions(name)[0]] for name in self.parts(source)]

    @property
    def listing(self) -> str:
        shown = ", ".join(re.sub(r"[\x00-\x1f\x7f]", " ", name[:40]) for name in self.names[:60] if name)
        return f"Its columns are: {shown}." if shown else "It is empty."


@dataclass
class Mapping:
    table: Table
    sources: Sources
    layout: Layout | None = None
    phones: list[str] = field(default_factory=list)  # The customer's sources that hold phone numbers, to be hashed.
    is_product_chosen: bool = False  # The user has named the product's column, so its ids are taken as they are.

    @property
    def unused_columns(self) -> list[str]:
        columns = Columns(self.table.columns)
        used = {name for sources in self.sources.values() for source in sources for name in columns.spelt(source)}
        return [name for name in self.table.columns if name and name not in used]

    def has_concept(self, role: str, concept: str) -> bool:
        """Whether the name of the role's first column has it."""
        return any(concept in concepts_of(source) for source in self.sources.get(role, [])[:1])

    def batches(self) -> Iterator[pl.DataFrame]:
        """A column of text for each role, with `ROW` and `RAGGED`. Blank rows are left out."""
        columns = Columns(self.table.columns)
        names = {name for sources in self.sources.values() for source in sources for name in columns.parts(source)}
        if self.layout and self.layout.in_cents and columns.has(_CURRENCY):
            names.add(_CURRENCY)
        positions = {name: columns.positions(name) for name in sorted(names)}
        if twice := [name for name, found in positions.items() if len(found) > 1]:
            raise InputError(f"{self.table.name} has two columns named {twice[0]!r}. Rename one.")
        self._check_id_columns(columns)
        cells = {name: tidy(pl.col(str(found[0]))) for name, found in positions.items()}
        roles = [self._value(role, columns, cells).alias(role) for role in self.sources]
        for batch in self.table.batches(sorted({found[0] for found in positions.values()})):
            yield batch.select(ROW, RAGGED, *roles).filter(pl.any_horizontal(pl.col(self.sources).is_not_null()))

    def _check_id_columns(self, columns: Columns) -> None:
        """Refuses ids that their column's type has rounded, since different customers or products would become one."""
        for role in _IDS:
            for name in (part for source in self.sources.get(role, []) for part in columns.spelt(source)):
                if dtype := self.table.rounded_type(columns.positions(name)[0]):
                    raise InputError(
                        f"the column {name!r} of {self.table.name} holds {role} ids that are too large for {dtype}, so "
                        "different ids may have become the same. Read it from its source again, as text or integers."
                    )

    def _value(self, role: str, columns: Columns, cells: dict[str, pl.Expr]) -> pl.Expr:
        values = []
        for source in self.sources[role]:
            parts = [cells[name] for name in columns.parts(source)]
            value = tidy(pl.concat_str(parts, separator=" - ", ignore_nulls=True)) if len(parts) > 1 else parts[0]
            if _EXTRACT in source and source not in columns.names:
                value = tidy(value.str.extract(source.partition(_EXTRACT)[2]))
            if role == "customer" and source in self.phones:
                value = as_phone_number(value)
            # A word for nothing, or the id 0 of a guest or of no variant, must not hide the next source.
            if source != self.sources[role][-1]:
                is_zero_nothing = role == "customer" or bool(concepts_of(source) & {"variant"}) or "." in source
                nothing = ["", *(NOBODY if role == "customer" else []), *["0"] * is_zero_nothing]
                is_nothing = is_blank(value) | value.str.to_lowercase().str.strip_suffix(".0").is_in(nothing)
                value = pl.when(~is_nothing).then(value)
            values.append(value)
        value = pl.coalesce(values)
        if role in ("price", "total") and self.layout and self.layout.in_cents:
            currency = cells.get(_CURRENCY, pl.lit("")).str.to_lowercase()
            power = pl.lit("e-2")
            for decimals, currencies in self.layout.other_decimals.items():
                power = pl.when(currency.is_in(currencies)).then(pl.lit(f"e-{decimals}")).otherwise(power)
            return pl.when(value.str.contains(r"^-?\d+$")).then(value + power).otherwise(value)
        if role in _AMOUNTS and self.table.typed:
            return value.str.replace(r"^(-?\d+\.\d{3})$", "${1}0")  # Then it cannot be taken for thousands.
        return value


def as_phone_number(cell: pl.Expr) -> pl.Expr:
    """In the form that `stored_id` hashes. Null where it is no number, or a dummy such as 0000000000."""
    digits = cell.str.strip_suffix(".0").str.replace("(0)", "", literal=True).str.replace_all(NOT_DIALLED, "")
    is_number = digits.str.contains(DIALLED) & ~digits.str.contains(DUMMY_NUMBER)
    return pl.when(is_number).then("tel:" + digits)
