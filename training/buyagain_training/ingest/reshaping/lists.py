"""Several products in one cell, as in "Oat milk, 2 x Rye loaf". The values show whether a comma parts two products."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import chain, pairwise

import numpy as np
import polars as pl

from buyagain.engine.kernel import Longs
from buyagain_training.ingest.options import NO_SEPARATOR
from buyagain_training.ingest.parsing.columns import Column
from buyagain_training.ingest.questions import OpenQuestionsError, Question, examples
from buyagain_training.ingest.reshaping.packed import literal
from buyagain_training.ingest.rows import Rows

_BRACKETS = "[]"  # As a separator, this stands for lists that are written as in JSON.
_SEPARATORS = "\n", "|", ";", ",", "、", "，", " + ", " / "  # noqa: RUF001
_TIMES, _COUNT = "[x*\N{MULTIPLICATION SIGN}]", r"(?P<count>\d{1,4}(?:\.\d{1,3})?)"
_COUNTED = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"{_COUNT} ?{_TIMES}(?: |(?<=\N{{MULTIPLICATION SIGN}}))(?P<name>.+)",
        rf"(?P<name>.+?)(?: x| ?[*\N{{MULTIPLICATION SIGN}}]) ?{_COUNT}",
        rf"(?P<name>.+?) ?[(\[](?:{_TIMES}|qty:?|quantity:?)? ?{_COUNT}{_TIMES}?[)\]]",
        rf"(?P<name>.+?) ?[:=] ?{_COUNT}",
        rf"{_COUNT} (?P<name>\D.*)",
    )
]
_PLURAL = re.compile(r"(?i)(s|\(s\)|list|basket|cart|details|produkte|producten|prodotti|articoli|artikelen)$")
_FOOTER = r"(?i:\n *(?:(?:sub|grand )?total|tax|shipping|discount|coupon|transaction id|payment \w+) ?:.*)"
_REMARK = r" \(Amount: \pL{0,3}\p{Sc}?[\d.,]*\d(?: \pL{3})?"
_SIDE_BY_SIDE = "name", "quantity", "price", "total", "category", "department", "variant", "variant_id"
_SAMPLE = 20_000  # Distinct cells.
_SURE, _POSSIBLE = 0.5, 0.15  # Shares of the later parts of cells that also start a cell, as products would.


def tidy_receipts(rows: Rows) -> None:
    """A form may put a whole receipt in a cell, with a remark after each item and the totals below."""
    products = rows.column("product")
    if not products.values.head(_SAMPLE).str.contains(f"{_FOOTER}|{_REMARK}").any():
        return
    for role in filter(rows.columns.__contains__, ("product", "name")):
        rows.columns[role] = rows.columns[role].changed(_as_plain_list)


def _as_plain_list(cells: pl.Series) -> pl.Series:
    items = cells.str.replace_all("\r\n", "\n", literal=True).str.replace_all(_FOOTER, "")
    items = items.str.replace_all(rf"(?m)^(.+?){_REMARK}, Quantity: (\d+)(.*)\)$", "$2 x $1 ($3)")
    items = items.str.replace_all(rf"(?m)^(.+?){_REMARK}(.*)\)$", "1 x $1 ($2)")
    return items.str.replace_all(" ()", "", literal=True).str.replace_all("(, ", "(", literal=True)


def find_separator(rows: Rows, remembered: str | None, known_products: Collection[str]) -> str | None:
    """None if the cells are no lists, or nothing shows whether they are."""
    if "product" not in rows.columns:
        return None
    cells = rows.columns["product"].values[1 : _SAMPLE + 1]
    if len(cells) and cells.str.contains(r"(?s)^\[.*\]$").all() and isinstance(literal(cells[0]), list):
        return _BRACKETS
    if remembered or not len(cells) or not _has_a_row_for_each_order(rows):
        return remembered
    header = rows.mappings[0].sources.get("product", [""])[0]
    is_plural = bool(_PLURAL.search(header))
    separators = [one for one in _SEPARATORS if cells.str.contains(one, literal=True).any()]
    if is_plural and cells.str.contains(" ").any() and cells.str.contains(r"^\S*\d\S*( \S*\d\S*)*$").all():
        separators.append(" ")
    scores = {one: _evidence([_split(cell, one) for cell in cells], known_products) for one in separators}
    best = max(scores, key=scores.__getitem__, default=None)
    if best and scores[best] >= _SURE:
        return best
    if _all_counted_by(cells.to_list(), _COUNTED[:1]) and not best:
        return ","
    if best and (is_plural or scores[best] >= _POSSIBLE):
        shown = examples(cells.filter(cells.str.contains(best, literal=True)))
        raise OpenQuestionsError(
            Question(
                f"cells of {header!r} such as {shown} may each list several products. If they do, give "
                f"--list-separator {best!r}. If each is one product, give --list-separator {NO_SEPARATOR}.",
                ["--list-separator", best if is_plural else "SEPARATOR"],
            )
        )
    return None


def _has_a_row_for_each_order(rows: Rows) -> bool:
    roles = ("order", "customer") if "order" in rows.columns else ("customer", "date", "time", "sequence")
    keys = pl.DataFrame({role: rows.column(role).codes for role in roles}).filter(pl.col("customer") > 0)
    return keys.n_unique() >= 0.8 * len(keys)


def _evidence(lists: list[list[str]], known_products: Collection[str]) -> float:
    """In a list any product can come first. In "Tea, green" and "Beans, baked" the later parts never do."""
    parts = list(chain.from_iterable(lists))
    starts = [some[0] for some in lists if some]
    if pattern := _all_counted_by(starts, _COUNTED[:1]) or _all_counted_by(parts, _COUNTED[1:3]):
        # The separator that finds the most items is the right one.
        return 1 + sum(map(bool, map(pattern.fullmatch, parts))) / len(lists)
    firsts = set(map(_name_in, starts))
    later = [_name_in(part) for some in lists for part in some[1:]]
    return sum(name in firsts or name in known_products for name in later) / max(len(later), 1)


def _all_counted_by(parts: Sequence[str], patterns: Sequence[re.Pattern[str]]) -> re.Pattern[str] | None:
    """The way of writing a quantity that nearly all the parts have, if there is one."""
    return next((one for one in patterns if sum(map(bool, map(one.fullmatch, parts))) >= 0.8 * len(parts)), None)


def _name_in(part: str) -> str:
    return next((match["name"] for pattern in _COUNTED if (match := pattern.fullmatch(part))), part)


def _split(cell: str, separator: str) -> list[str]:
    """A separator in brackets, as in "Tea (green, loose)", parts nothing."""
    if separator == _BRACKETS:
        entries = literal(cell)
        return [str(one).strip() for one in entries if one is not None] if isinstance(entries, list) else [cell]
    parts: list[str] = []
    depth = 0
    for piece in cell.split(separator):
        if depth > 0 and len(parts[-1]) < 1_000:
            parts[-1] += separator + piece
        else:
            parts.append(piece)
            depth = 0
        depth += piece.count("(") - piece.count(")")
    return [text for part in parts if (text := part.strip())]


def split_lists(rows: Rows, separator: str) -> Rows:
    """Gives each product a row. Other cells of a row are split too if they have as many parts, and are else blank."""
    products = rows.columns["product"]
    lists = [[], *(_split(cell, separator) for cell in products.values[1:])]
    lists = _with_names_whole(lists, separator)
    sizes = np.array([max(len(some), 1) for some in lists])[products.codes]
    origins = np.repeat(np.arange(len(rows)), sizes)
    places = np.arange(len(origins)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    split = rows.taken(origins)
    for role in filter(rows.columns.__contains__, _SIDE_BY_SIDE):
        column = rows.columns[role]
        theirs = [[], *(_split(cell, separator) for cell in column.values[1:])]
        theirs = _with_names_whole(theirs, separator) if role == "name" else theirs
        split.columns[role] = _side_by_side(column, theirs, origins, places, sizes[origins])
    parts = _parts(products, lists, origins, places, sizes[origins])
    names, counts = _take_counts(parts.values[1:].to_list())
    split.columns["product"] = parts.changed(lambda _: pl.Series([None, *names], dtype=pl.String))
    if any(counts):
        split.columns["quantity"] = parts.changed(lambda _: pl.Series([None, *counts], dtype=pl.String))
    if rows.mappings[0].sources.get("name") == rows.mappings[0].sources.get("product", [])[:1]:
        split.columns["name"] = split.columns["product"]
    # With a row for each order, the row's id is the order's.
    if line_ids := split.columns.pop("line", None):
        split.columns.setdefault("order", line_ids)
    return split


def _with_names_whole(lists: list[list[str]], separator: str) -> list[list[str]]:
    """Puts a name that holds the separator together again."""
    if separator == _BRACKETS:
        return lists
    parts = list(chain.from_iterable(lists))
    if _all_counted_by([some[0] for some in lists if some], _COUNTED[:1]):
        continuing = {part for part in parts if not _COUNTED[0].fullmatch(part)}
    else:
        # In "Tea, green" the part "green" always follows "Tea", which never ends a cell.
        before = defaultdict(set)
        for some in lists:
            for previous, part in pairwise(["", *some]):
                before[part].add(previous)
        ends, counts = {"", *(some[-1] for some in lists if some)}, Counter(parts)
        continuing = {part for part, found in before.items() if not found & ends and counts[part] >= 3 * len(found)}
    whole = []
    for some in lists:
        whole.append(own := some[:1])
        for part in some[1:]:
            if part in continuing:
                own[-1] += f"{separator.strip()} {part}"
            else:
                own.append(part)
    return whole


def _parts(column: Column, lists: list[list[str]], origins: Longs, places: Longs, sizes: Longs) -> Column:
    """By new row, the part at its place. It is blank where the cell has another number of parts than the products."""
    lengths = np.array(list(map(len, lists)))
    texts = Column.of_texts(pl.Series([None, *chain.from_iterable(lists)], dtype=pl.String))
    codes = column.codes[origins]
    starts = np.cumsum(lengths) - lengths + 1
    return Column(texts.codes[np.where(lengths[codes] == sizes, starts[codes] + places, 0)], texts.values)


def _side_by_side(column: Column, lists: list[list[str]], origins: Longs, places: Longs, sizes: Longs) -> Column:
    """Where there is one product the cell stays whole, since its comma may be a decimal one."""
    parts = _parts(column, lists, origins, places, sizes)
    is_bracketed = np.array([False, *column.values[1:].str.starts_with("[")])[column.codes[origins]]
    return parts.where((sizes > 1) | is_bracketed, Column(column.codes[origins], column.values))


def _take_counts(parts: list[str]) -> tuple[list[str], list[str | None]]:
    """Takes a number for the quantity if nearly all parts have one, or if the same name also comes with another."""
    names, counts = list(parts), list[str | None]([None] * len(parts))
    usual, bare = _all_counted_by(parts, _COUNTED), set(parts)
    for pattern in [usual] if usual else _COUNTED[:3]:
        matches = list(map(pattern.fullmatch, parts))
        forms = Counter(match["name"] for match in matches if match)
        for position, match in enumerate(matches):
            if match and counts[position] is None and (usual or forms[match["name"]] > 1 or match["name"] in bare):
                names[position], counts[position] = match["name"], match["count"]
    return names, counts
