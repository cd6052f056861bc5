"""What an order's status, or the kind of a row, says about whether something was bought."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from buyagain.vocabulary.lexicon import UNKNOWN, Lexicon, read_data, tokens

_DATA = read_data(Path(__file__).with_suffix(".toml"))
_STATUSES, _KINDS, _AVAILABILITY = (Lexicon(_DATA[name]) for name in ("status", "kind", "availability"))
_YES, _NO = ({" ".join(tokens(word)) for word in _DATA["flag"][name].split(",")} for name in ("yes", "no"))

Flags = TypeVar("Flags", np.bool_, NDArray[np.bool_])  # Of one order, or of each row of a file.


class Meaning(StrEnum):
    PURCHASE = "purchase"
    PENDING = "pending"  # It is unpaid, unless another column says that it was paid or sent.
    UNPAID = "unpaid"
    CANCELLED = "cancelled"
    RETURN = "return"
    IGNORE = "ignore"  # The row is something else, such as a view or a shipment.


def meaning_of_status(word: str) -> Meaning | None:
    """None where the word is not known."""
    concepts = _STATUSES.read(word)
    if "partly" in concepts:
        return Meaning.PURCHASE
    if "not" in concepts:
        if concepts & {"cancelled", "return", "fulfilled", "shipping"}:
            return Meaning.PURCHASE
        return Meaning.UNPAID if "payment" in concepts else None
    for meaning in (Meaning.CANCELLED, Meaning.RETURN, Meaning.UNPAID):
        if meaning in concepts:
            return meaning
    may_wait_for_payment = "payment" in concepts or concepts <= {"waiting", "purchase"}
    if "waiting" in concepts and may_wait_for_payment and not concepts & {"shipping", "fulfilled"}:
        return Meaning.PENDING
    return Meaning.PURCHASE if concepts and UNKNOWN not in concepts else None


def meaning_of_payment(word: str) -> Meaning | None:
    flag = as_flag(word)
    return meaning_of_status(word) if flag is None else Meaning.PURCHASE if flag else Meaning.PENDING


def meaning_of_shipment(word: str) -> Meaning | None:
    """None where it adds nothing to the order's status."""
    meaning = meaning_of_status(word)
    is_unpaid = meaning in (Meaning.PENDING, Meaning.UNPAID) and is_about_payment(word)
    return meaning if is_unpaid or meaning in (Meaning.CANCELLED, Meaning.RETURN) else None


ORDER_READERS = {"status": meaning_of_status, "payment": meaning_of_payment, "fulfilment": meaning_of_shipment}


def awaits_payment(found: Mapping[Meaning, Flags], is_paid: Flags) -> Flags:
    """`found` says which meanings an order's words have, and `is_paid` whether any says that it was paid or sent."""
    return found[Meaning.UNPAID] | (found[Meaning.PENDING] & ~is_paid)


def meaning_of_order(words: Mapping[str, str | None], given: Mapping[str, str], unknown: Meaning) -> Meaning:
    """A purchase, unpaid or cancelled, from its words by role. `given` has the shop's own meanings, by word."""
    meanings = set()
    for role, word in words.items():
        if word:
            meaning = given.get(word.casefold()) or given.get(f"wc-{word}") or ORDER_READERS[role](word)
            meanings.add(meaning or (Meaning.PURCHASE if role == "fulfilment" else unknown))
    if meanings & {Meaning.CANCELLED, Meaning.RETURN, Meaning.IGNORE}:
        return Meaning.CANCELLED
    is_paid = np.bool_(any(map(is_paid_or_sent, filter(None, words.values()))))
    is_unpaid = awaits_payment({one: np.bool_(one in meanings) for one in Meaning}, is_paid)
    return Meaning.UNPAID if is_unpaid else Meaning.PURCHASE


def meaning_of_kind(word: str) -> Meaning | None:
    """A kind tells sales from returns in a ledger, purchases from views in a log, and lines from other rows."""
    concepts = _KINDS.read(word)
    if Meaning.IGNORE in concepts:
        return Meaning.IGNORE
    if concepts and UNKNOWN not in concepts:
        return Meaning.RETURN if Meaning.RETURN in concepts else Meaning.PURCHASE
    as_status = meaning_of_status(word)
    return Meaning.RETURN if as_status is Meaning.CANCELLED else as_status


def names_a_line(kind: str) -> bool:
    """Whether the kind sets an order's lines apart from its other rows, as "Line Item" does."""
    return _KINDS.read(kind) == {"line"}


def names_a_checkout(kind: str) -> bool:
    """Whether it is a payment that names what was bought, as PayPal's "Website Payment" does."""
    return _KINDS.read(kind) == {"checkout"}


def is_about_payment(status: str) -> bool:
    """In any column, "Awaiting payment" says that an order is unpaid. "Pending" may be about its shipment."""
    return "payment" in _STATUSES.read(status)


def is_about_shipping(word: str) -> bool:
    return _STATUSES.read(word) == {"shipping"}


def is_paid_or_sent(status: str) -> bool:
    concepts = _STATUSES.read(status)
    is_purchase = meaning_of_status(status) is Meaning.PURCHASE
    return is_purchase and bool(concepts & {"payment", "fulfilled", "partly"}) and not concepts & {"not", "waiting"}


def as_flag(word: str) -> bool | None:
    """None where the word is neither yes nor no."""
    text = " ".join(tokens(word))
    return True if text in _YES else False if text in _NO else None


def as_availability(word: str) -> bool | None:
    """Whether a word such as "in stock" says that a product can be bought. None where it is not known."""
    concepts = _AVAILABILITY.read(word)
    return False if "no" in concepts else True if concepts - {"listed"} == {"yes"} else as_flag(word)


def is_about_listing(text: str) -> bool:
    """Whether a word or a column's name, such as "published", says nothing about the stock."""
    return "listed" in _AVAILABILITY.read(text)
