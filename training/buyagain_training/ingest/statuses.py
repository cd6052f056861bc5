"""What each row's status, kind and flags say: that it is a purchase, or what else it is."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from buyagain.engine.kernel import Mask
from buyagain.vocabulary.statuses import (
    ORDER_READERS,
    Meaning,
    as_flag,
    awaits_payment,
    is_about_payment,
    is_about_shipping,
    is_paid_or_sent,
    meaning_of_kind,
    meaning_of_status,
    names_a_checkout,
    names_a_line,
)
from buyagain_training.ingest.options import MEANINGS
from buyagain_training.ingest.parsing.columns import Column, plain
from buyagain_training.ingest.questions import Question, Questions, examples
from buyagain_training.ingest.recognition.mapping import Mapping
from buyagain_training.ingest.rows import Rows

_A_DATE = r"[1-9]\d*[-/.年]\d+[-/.月]\d|\pL{3}.* (19|20)\d\d|^[1-9]\d{7,12}$"
_NO_REASON = r"(?i)(0+|none|na|not (cancell?ed|rejected|applicable))$"
_MAX_WORDS = 1_000  # A column with more is no status. It is asked about without reading them all.
_SHOWN = 12


class Statuses(NamedTuple):
    """All by row."""

    cancelled: Mask  # For good, or because it is unpaid.
    unpaid: Mask  # Of those, the ones that may yet be paid.
    refunded: Mask  # Of those, the ones whose status says that the money went back.
    returned: Mask  # The row is a return, from some earlier purchase.
    taken_back: Mask  # The row is a purchase, which a flag says was returned.
    ignored: Mask


def read_statuses(rows: Rows, given: dict[str, str], questions: Questions) -> Statuses:
    """`given` has the user's meanings, by word. Each word that is not known adds to the `questions`."""
    declared = {
        word: one for mapping in rows.mappings if mapping.layout for word, one in mapping.layout.statuses.items()
    }
    answers = {word.casefold(): Meaning(meaning) for word, meaning in (declared | given).items()}
    found = {meaning: np.zeros(len(rows), np.bool_) for meaning in Meaning}
    is_paid, refunded = np.zeros((2, len(rows)), np.bool_)
    # A row that is left out anyway raises no question.
    matters = ~rows.ragged & ((rows.column("customer").codes > 0) | ~rows.column("customer").codes.any())
    for role, meaning_of in _readers(rows).items():
        column = rows.columns[role]
        words = column.values[1:_MAX_WORDS].to_list()
        meanings = [answers.get(word.casefold()) or meaning_of(word) for word in words]
        # A shipment's status only adds to the order's, so its other words do no harm.
        if None in meanings and role != "fulfilment":
            # Nor does the kind of a row that names no product.
            has_bearing = rows.column("product").codes > 0 if role == "kind" and "product" in rows.columns else True
            counts = np.bincount(column.codes[matters & has_bearing], minlength=len(column.values))
            unknown = {word: int(counts[code]) for code, word in enumerate(words, 1) if not meanings[code - 1]}
            questions += [_question(role, +Counter(unknown))] if any(unknown.values()) else []
        for meaning in (set(Meaning) - {Meaning.PURCHASE}).intersection(meanings):
            # A status of "refunded" is that of the purchase itself. A kind of "refund" is a row of its own.
            marked = refunded if meaning is Meaning.RETURN and role != "kind" else found[meaning]
            marked |= _rows_where(column, [one is meaning for one in meanings])
        is_paid |= _rows_where(column, [is_paid_or_sent(word) for word in words])
    cancelled = found[Meaning.CANCELLED] | _flags(rows.column("cancelled")) | _has_reason_to_cancel(rows)
    unpaid = awaits_payment(found, is_paid) & ~cancelled & ~refunded
    # "Is return" marks a return, and "Returned" a purchase.
    flagged, flags_purchases = _flags(rows.column("returned")), _by_table(rows, _flags_purchases)
    in_table_of_returns = _by_table(rows, lambda mapping: mapping.table.is_of_returns)
    for table in np.unique(rows.tables[in_table_of_returns & rows.column("quantity").holds("^-")]):
        in_table_of_returns[rows.tables == table] = False  # Its signs say which of its rows are returns.
    return Statuses(
        cancelled=cancelled | refunded | unpaid,
        unpaid=unpaid,
        refunded=refunded & ~cancelled,
        returned=found[Meaning.RETURN] | (flagged & ~flags_purchases) | in_table_of_returns,
        taken_back=flagged & flags_purchases,
        ignored=found[Meaning.IGNORE] | _checkouts_with_lines(rows),
    )


def _has_reason_to_cancel(rows: Rows) -> Mask:
    """In a column of reasons, any text but a "no" says that the row was cancelled."""
    holds_reasons = _by_table(rows, lambda mapping: mapping.has_concept("cancelled", "reason"))
    if not holds_reasons.any():
        return holds_reasons
    reasons = rows.column("cancelled")
    is_reason = [as_flag(word) is not False and not re.match(_NO_REASON, word) for word in reasons.values[1:]]
    return holds_reasons & _rows_where(reasons, is_reason)


def _checkouts_with_lines(rows: Rows) -> Mask:
    kinds, orders = rows.column("kind"), rows.column("order").codes
    words = kinds.values[1:_MAX_WORDS]
    is_checkout = _rows_where(kinds, list(map(names_a_checkout, words)))
    if not is_checkout.any():
        return is_checkout
    return is_checkout & np.isin(orders, orders[_rows_where(kinds, list(map(names_a_line, words)))])


def _by_table(rows: Rows, holds: Callable[[Mapping], bool]) -> Mask:
    return np.asarray(np.array(list(map(holds, rows.mappings)))[rows.tables])


def _flags_purchases(mapping: Mapping) -> bool:
    return not any(
        re.fullmatch("is(return|refund)|(return|refund)flag", plain(one)) for one in mapping.sources.get("returned", [])
    )


def _readers(rows: Rows) -> dict[str, Callable[[str], Meaning | None]]:
    """By role, for those that the rows have."""
    kinds = rows.column("kind").values[1:_MAX_WORDS]
    kind_reader = _of_a_delivered_row if _ships_whole_orders(rows) else meaning_of_kind
    readers = {
        **ORDER_READERS,
        "line_status": _of_a_line,
        "kind": _of_a_row_beside_lines if any(map(names_a_line, kinds)) else kind_reader,
    }
    return {role: reader for role, reader in readers.items() if role in rows.columns}


def _ships_whole_orders(rows: Rows) -> bool:
    """A row for postage stands beside its order's other rows. A way of delivery is on all of them."""
    kinds, orders = rows.column("kind"), rows.column("order").codes
    if not kinds.codes[~rows.ragged].all():
        return False  # The goods have no word, so the column marks what is not goods.
    is_shipping = _rows_where(kinds, list(map(is_about_shipping, kinds.values[1:_MAX_WORDS])))
    shipped = np.unique(orders[is_shipping & (orders > 0)])
    return bool(len(shipped) and np.isin(shipped, orders[~is_shipping]).mean() < 0.5)


def _of_a_delivered_row(word: str) -> Meaning | None:
    meaning = meaning_of_kind(word)
    return Meaning.PURCHASE if meaning in (None, Meaning.IGNORE) and is_about_shipping(word) else meaning


def _of_a_line(word: str) -> Meaning | None:
    """A line that is pending waits to be sent."""
    meaning = meaning_of_status(word)
    return Meaning.PURCHASE if meaning is Meaning.PENDING and not is_about_payment(word) else meaning


def _of_a_row_beside_lines(word: str) -> Meaning | None:
    """Where some rows are marked as lines, a "sale" or a "transaction" is the order's total or its payment."""
    meaning = meaning_of_kind(word)
    names_goods = names_a_line(word) or names_a_checkout(word)
    return Meaning.IGNORE if meaning is Meaning.PURCHASE and not names_goods else meaning


def _rows_where(column: Column, by_word: list[bool]) -> Mask:
    by_code = np.zeros(len(column.values), np.bool_)
    by_code[1 : len(by_word) + 1] = by_word
    return np.asarray(by_code[column.codes])


def _flags(column: Column) -> Mask:
    """A yes, a date, or a word such as "cancelled"."""
    called_off = Meaning.CANCELLED, Meaning.RETURN
    words = column.values[1:_MAX_WORDS]
    said = [bool(as_flag(word)) or meaning_of_status(word) in called_off for word in words]
    return _rows_where(column, said) | column.holds(_A_DATE)


def _question(role: str, rows_by_word: Counter[str]) -> Question:
    words = [word for word, _ in rows_by_word.most_common(_SHOWN)]
    listed = ", ".join(f"{examples([word])} (rows: {rows_by_word[word]:,})" for word in words)
    more = f", and {len(rows_by_word) - _SHOWN:,} more" if len(rows_by_word) > _SHOWN else ""
    text = (
        f"I do not know what these words for the {role.replace('_', ' ')} mean: {listed}{more}. Give --status "
        f"WORD=MEANING for each, where MEANING is one of: {', '.join(MEANINGS)}. If the column has no bearing on what "
        f"was bought, give --column {role}= instead."
    )
    return Question(text, [part for word in words for part in ("--status", f"{word[:200]}=MEANING")])
