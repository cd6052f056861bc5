"""How the tables that share a header are read: by flags, earlier answers, a known layout, or names and values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from buyagain.store.known_shop import KnownShop
from buyagain.vocabulary.customers import is_anonymous
from buyagain_training.ingest.answers import Answers, recall
from buyagain_training.ingest.parsing.columns import plain
from buyagain_training.ingest.questions import Question
from buyagain_training.ingest.readers.table import Table
from buyagain_training.ingest.recognition.choosing import choose_for_catalogue, choose_for_order_rows, choose_for_orders
from buyagain_training.ingest.recognition.choosing.chooser import Chooser, Doubt
from buyagain_training.ingest.recognition.layouts import Layout, Sources, known_layout
from buyagain_training.ingest.recognition.mapping import Columns, Mapping
from buyagain_training.ingest.recognition.names import ORDER_ROLES, RoleNames, concepts_of
from buyagain_training.ingest.recognition.sample import Sample, first_rows
from buyagain_training.ingest.reshaping.derived import Reshaping
from buyagain_training.ingest.reshaping.dittos import ditto_marks
from buyagain_training.ingest.reshaping.grid import HEADING, product_columns
from buyagain_training.ingest.reshaping.headings import headings
from buyagain_training.ingest.reshaping.numbered import numbered_columns
from buyagain_training.ingest.reshaping.packed import packed_items

# Once an import has chosen these, the next one keeps them, even if its own values would suggest others.
_LASTING_ROLES = "customer", "product", "name", "variant_id", "variant", "order", "quantity"
_REQUIRED = {"customer", "product", "date"}


@dataclass
class Reading:
    tables: list[Table]  # They have the same columns.
    names: RoleNames
    sample: Sample
    answers: Answers
    layout: Layout | None
    sources: Sources
    doubts: list[Doubt]
    remembered: list[str]  # The flags of an earlier import that hold for this one.

    @classmethod
    def of(
        cls, tables: list[Table], names: RoleNames, chosen: dict[str, str], known: KnownShop, has_lines: bool = True
    ) -> "Reading":
        """`chosen` names columns by role, and an empty name turns a role off. A name that is not there is ignored.

        A table that has a row for each order, and is joined to their lines, has no lines of its own.
        """
        answers, frame = recall(known, tables[0].columns), first_rows(tables)
        if names is ORDER_ROLES and has_lines:
            named = [*chosen.values(), *answers.columns.values()]
            tables, frame = _reshaped(tables, frame, named, answers.sources.get("product", []))
        columns, sample = Columns(tables[0].columns), Sample(tables[0].columns, frame)
        layout = known_layout(columns.names) if names is ORDER_ROLES else None
        remembered = answers.as_flags("--column" if names is ORDER_ROLES else "--catalogue-column", chosen)
        settled = _settled(columns, chosen, answers, layout)
        if layout:
            sources, doubts = (
                settled,
                [Doubt(role, "", []) for role in ("customer", "product") if not settled.get(role)],
            )
            if not settled.get("date") and not settled.get("sequence"):
                doubts.append(Doubt("date", "", []))
        else:
            chooser = Chooser(tables[0], settled, answers.columns.keys(), names, sample, known)
            choose = choose_for_orders if has_lines else choose_for_order_rows
            (choose if names is ORDER_ROLES else choose_for_catalogue)(chooser)
            sources, doubts = chooser.sources, chooser.doubts
        sources = {role: sources[role] for role in names.roles if sources.get(role)}
        answers.sources = {} if layout else {role: sources[role] for role in _LASTING_ROLES if role in sources}
        return cls(tables, names, sample, answers, layout, sources, doubts, remembered)

    @property
    def columns(self) -> Columns:
        return Columns(self.tables[0].columns)

    def is_sure_of(self, role: str) -> bool:
        return role in self.sources and not any(doubt.role == role and not doubt.reason for doubt in self.doubts)

    def column(self, role: str) -> str:
        """The name of the role's first column."""
        return self.columns.spelt(self.sources[role][0])[0]

    def spelling(self, role: str) -> list[str]:
        return list(map(plain, self.sources.get(role, [])[:1]))

    def mappings(self) -> list[Mapping]:
        customers = self.sources.get("customer", [])
        # A column that the user names as the customer is the shop's own id, whatever it holds.
        phones = [one for one in customers if "phone" in concepts_of(one) and "customer" not in self.answers.columns]
        is_as_chosen = "product" in self.answers.columns and not self.answers.columns.get("variant")
        return [Mapping(table, self.sources, self.layout, phones, is_as_chosen) for table in self.tables]

    def anonymous_ids(self) -> list[str]:
        """A till may give its walk-in customer an ordinary id, so that only the name shows what it is."""
        if "customer" not in self.sources:
            return []
        ids = self.sample.values(self.column("customer"))
        found: list[str] = []
        for column in self.columns.names:
            if concepts_of(column) in ({"customer", "name"}, {"user", "name"}, {"customer"}):
                for name in filter(is_anonymous, self.sample.distinct(column)):
                    theirs = ids.filter((self.sample.values(column) == name).fill_null(False)).drop_nulls()
                    # Guests who each have an id or address of their own are customers.
                    found += theirs[:1].to_list() if len(theirs) > 2 and theirs.n_unique() == 1 else []
        return found

    def questions(self) -> list[Question]:
        option = "--column" if self.names is ORDER_ROLES else "--catalogue-column"
        questions = [self._question(doubt, option) for doubt in self.doubts]
        if any(not doubt.reason for doubt in self.doubts):
            last = questions[-1]
            questions[-1] = last._replace(text=f"{last.text}\n   {self.columns.listing}{self._headless_note()}")
        return questions

    def _question(self, doubt: Doubt, option: str) -> Question:
        role, name = doubt.role, self.tables[0].name
        cause = f"{name}: {doubt.reason}." if doubt.reason else f"{name} has no column that I know as the {role}."
        flags = f"Name it with {option} {role}=NAME"
        if role == "date":
            flags += f", or an order's number with {option} sequence=NAME"
        elif role == "product" and option == "--column" and not doubt.reason:
            flags += f". If each product has a column of its own, give {option} 'product={HEADING}'"
        elif role not in _REQUIRED:
            flags += f", or say that there is none with {option} {role}="
        shown = doubt.candidates or ([] if doubt.reason else [one for one in self.columns.names if one])
        values = "".join(f"\n     {self.sample.described(column)}" for column in shown[:8])
        is_clear = len(doubt.candidates) == 1 or (doubt.candidates and doubt.reason and "both" not in doubt.reason)
        guess = doubt.candidates[0] if is_clear else "" if role not in _REQUIRED and not doubt.candidates else "NAME"
        return Question(f"{cause} {flags}.{values}", [option, f"{role}={guess}"])

    def _headless_note(self) -> str:
        numbers = sum(name[:1].isdigit() for name in self.columns.names)
        return " If that is a row of data, add a header above it." if numbers >= 2 else ""


def _reshaped(
    tables: list[Table], frame: pl.DataFrame, chosen: Sequence[str], products: Sequence[str]
) -> tuple[list[Table], pl.DataFrame]:
    """With the new sample. `chosen` are the columns that flags name, and `products` those that were taken before."""
    finders: list[Callable[[list[str], pl.DataFrame], Reshaping | None]] = [
        ditto_marks,
        headings,
        lambda columns, _: numbered_columns(columns, chosen),
        packed_items,
        partial(product_columns, chosen=[*chosen, *products]),
    ]
    for find in finders:
        if reshaping := find(tables[0].columns, frame):
            tables = list(map(reshaping.applied_to, tables))
            frame = first_rows(tables)
    return tables, frame


def _settled(columns: Columns, chosen: dict[str, str], answers: Answers, layout: Layout | None) -> Sources:
    """The flags come first, then the earlier ones, then what was chosen before. This updates `answers.columns`."""
    given = {role: name for role, name in chosen.items() if not name or columns.has(name)}
    taken = set(map(plain, filter(None, given.values())))
    earlier = {role: name for role, name in answers.columns.items() if not name or columns.has(name)}
    answers.columns = {role: name for role, name in earlier.items() if plain(name) not in taken} | given
    settled = {role: [name] if name else [] for role, name in answers.columns.items()}
    if layout:
        return {role: list(filter(columns.has, sources)) for role, sources in layout.sources.items()} | settled
    for role, sources in answers.sources.items():
        is_replaced = plain(sources[0]) in taken or (role.startswith("variant") and "product" in answers.columns)
        if not is_replaced and all(map(columns.has, sources)):
            settled.setdefault(role, sources)
    return settled
