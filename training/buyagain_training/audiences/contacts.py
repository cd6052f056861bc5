"""Joins the shop's own file of addresses to its customers, since the database holds only hashes of addresses."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import polars as pl

from buyagain.errors import InputError
from buyagain.store.database import Database
from buyagain.store.orders.aliases import Aliases
from buyagain.vocabulary.lexicon import UNKNOWN, tokens
from buyagain_training.audiences.consent import lists_refusals, may_be_mailed
from buyagain_training.ingest.parsing.columns import as_ids, as_stored, as_text, tidy
from buyagain_training.ingest.readers.files import FileReader
from buyagain_training.ingest.readers.table import RAGGED, Table
from buyagain_training.ingest.recognition.mapping import as_phone_number
from buyagain_training.ingest.recognition.names import ORDER_ROLES, concepts_of

_OWNER, _ALLOWED, _ROW = "\0owner", "\0allowed", "\0position"  # No header can have these names.
_ADDRESS = r"^[^@\s]+@[^@\s]+\.[^@\s]+$"
# Under any other name, such as "id" or "Contact ID", a column may hold a mailing tool's own numbers.
_CUSTOMER_WORDS = ("customer", "user", "client", "kund", "klant", "email", "phone")


class Contacts(NamedTuple):
    rows: pl.DataFrame  # One for each customer who may be written to, with the file's columns and `_OWNER`.
    refused: int  # How many of the shop's customers in the file may not.
    id_columns: list[str]
    consent_columns: list[str]

    def customer_ids(self) -> list[str]:
        return sorted(self.rows[_OWNER])

    def joined_to(self, table: pl.DataFrame) -> pl.DataFrame:
        """Puts the file's columns after `user_id`. One with a name that the table has gets the prefix `contact_`."""
        rows = self.rows.rename(lambda name: f"contact_{name}" if name in table.columns else name)
        own = table.select("user_id").join(rows, left_on="user_id", right_on=_OWNER, how="left", maintain_order="left")
        return own.hstack(table.drop("user_id"))


class _Part(NamedTuple):
    cells: pl.DataFrame  # With `_ALLOWED`.
    ids: dict[str, pl.Series]  # By column, the ids as the database would store them.
    consent_columns: list[str]


def read_contacts(path: Path, database: Database, encoding: str | None = None) -> Contacts:
    """A row is a customer's if any of its ids is theirs. One row that refuses mail outweighs all their others."""
    with ExitStack() as archives:
        parts = [_read_part(table) for table in FileReader(archives, _named_roles, encoding).tables(path)]
    parts = [part for part in parts if part.ids]
    if not parts:
        raise InputError(f"{path} has no column of customer ids, e-mail addresses or phone numbers")
    cells = pl.concat([part.cells for part in parts], how="diagonal").with_row_index(_ROW)
    links, first_row = [], 0
    for part in parts:
        positions = pl.int_range(first_row, first_row + len(part.cells), dtype=pl.get_index_type(), eager=True)
        links += [pl.DataFrame({_ROW: positions, "id": ids, "column": name}) for name, ids in part.ids.items()]
        first_row += len(part.cells)
    linked = pl.concat(links).drop_nulls().join(cells.select(_ROW, _ALLOWED), _ROW)
    # A refusal holds for the address, so it also counts for another row that has the address and the customer's id.
    linked = linked.with_columns(pl.col(_ALLOWED).all().over("id")).with_columns(pl.col(_ALLOWED).all().over(_ROW))
    linked = linked.join(_owners(database, linked["id"].unique().to_list()), "id")

    id_columns = list(dict.fromkeys(name for part in parts for name in part.ids))
    if not len(linked):
        raise InputError(
            f"no customer of the shop is in {path}, by {' or '.join(map(repr, id_columns))}. "
            "It needs a column with the ids that the orders have, named such as customer_id or email."
        )
    if sure := [name for name in id_columns if name in linked["column"] and _is_surely_an_id(name, cells[name])]:
        id_columns, linked = sure, linked.filter(pl.col("column").is_in(sure))
    by_owner = linked.group_by(_OWNER).agg(pl.col(_ROW).min(), pl.col(_ALLOWED).all())
    # Where one row stands for several customers, such as an account and a guest, each of them keeps it.
    rows = by_owner.filter(_ALLOWED).drop(_ALLOWED).join(cells.drop(_ALLOWED), _ROW).drop(_ROW)
    consent_columns = list(dict.fromkeys(name for part in parts for name in part.consent_columns))
    return Contacts(rows, len(by_owner) - len(rows), id_columns, consent_columns)


def _is_surely_an_id(name: str, cells: pl.Series) -> bool:
    is_named_so = any(word in name.casefold() for word in _CUSTOMER_WORDS) or "phone" in concepts_of(name)
    return is_named_so or _holds_addresses(cells, is_named=True)


def _named_roles(names: Sequence[str]) -> set[str]:
    """The readers take the row with the most roles for the header. Here that is the fullest that names a customer."""
    if not any("customer" in ORDER_ROLES.claims(name) for name in names):
        return set()
    return {"customer", *(str(position) for position, name in enumerate(names) if name)}


def _read_part(table: Table) -> _Part:
    names = _distinct_names(table.columns)
    empty = pl.DataFrame(schema=dict.fromkeys(map(str, names), pl.String) | {RAGGED: pl.Boolean})
    batches = [batch.select(empty.columns) for batch in table.batches(list(names))] if names else []
    frame = pl.concat([empty, *batches]).with_columns(tidy(pl.col(pl.String)))
    cells = pl.DataFrame([as_text(frame[str(position)]).alias(name) for position, name in names.items()])
    if cells.is_empty():
        return _Part(cells, {}, [])

    verdicts = {name: may_be_mailed(name, cells[name], table.name) for name in cells.columns}
    consents = {name: verdict for name, verdict in verdicts.items() if verdict is not None}
    # In a row with too many cells, what stands under the column of consent may be anything.
    allowed = ~frame[RAGGED] & (not lists_refusals(table.part))
    for verdict in consents.values():
        allowed &= verdict
    ids = _id_columns(cells.drop(consents))
    if addresses := [name for name in ids if "email" in concepts_of(name)]:
        has_address = cells.select(pl.any_horizontal(pl.col(addresses).is_not_null())).to_series()
        has_phone = any("phone" in concepts_of(name) for name in ids)
        ids = ids if has_phone else {name: values.set(~has_address, None) for name, values in ids.items()}
    return _Part(cells.with_columns(allowed.alias(_ALLOWED)), ids, list(consents))


def _distinct_names(columns: list[str]) -> dict[int, str]:
    """By position. They become the headers of a CSV file, so none may start like a formula."""
    names: dict[int, str] = {}
    for position, column in enumerate(columns):
        if name := column.lstrip("=+-@^* \t\r\n"):
            names[position] = f"{name} {position + 1}" if name in names.values() else name
    return names


def _id_columns(cells: pl.DataFrame) -> dict[str, pl.Series]:
    """Reads the best-named column of customer ids, and those of addresses and phone numbers, as the importer does."""
    claims = {name: claim for name in cells.columns if (claim := ORDER_ROLES.claims(name).get("customer"))}
    named = sorted(claims, key=claims.__getitem__)
    phones = [name for name in named if "phone" in concepts_of(name)]
    addresses = _own_addresses([name for name in cells.columns if _holds_addresses(cells[name], name in named)], named)
    others = [name for name in named if not concepts_of(name) & {"phone", "email"}]
    # A bare "id" is the customer's only if nothing else is, and a name only if there is no id at all.
    is_name = {name: bool(concepts_of(name) & {"name"}) or claims[name].is_hint for name in others}
    bare = [name for name in cells.columns if tokens(name) == ["id"]]
    best = [*(name for name in others if not is_name[name]), *bare, *others][:1]
    ids = {name: as_stored(as_ids(cells[name], "customer")) for name in dict.fromkeys([*best, *addresses])}
    return ids | {name: as_stored(cells.select(as_phone_number(pl.col(name))).to_series()) for name in phones[:1]}


def _own_addresses(columns: list[str], named: list[str]) -> list[str]:
    """Of the columns that hold addresses, returns the customer's own. Another may say who referred them."""
    plainly_named = [name for name in named if name in columns and UNKNOWN not in concepts_of(name)]
    if len(columns) > 1 and not plainly_named:
        listed = " and ".join(map(repr, columns))
        raise InputError(f"{listed} all hold e-mail addresses. Rename the column with the customer's own to Email.")
    return plainly_named[:1] or columns


def _holds_addresses(cells: pl.Series, is_named: bool) -> bool:
    share = cells.str.contains(_ADDRESS).mean()
    return isinstance(share, float) and share > (0 if is_named else 0.9)


def _owners(database: Database, ids: list[str]) -> pl.DataFrame:
    """Returns the ids that are the shop's customers', each with the id under which their orders are stored."""
    customers = {one for chunk in database.customers_in_chunks(100_000) for one in chunk}
    with database.transaction() as connection:
        aliases = Aliases(database, connection, [one for one in ids if one not in customers])
    pairs = [(one, owner) for one in ids if (owner := aliases.owner_of(one)) in customers]
    return pl.DataFrame(pairs, {"id": pl.String, _OWNER: pl.String}, orient="row")
