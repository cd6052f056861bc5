"""Names that say one thing where the values show another."""

import re

from buyagain.vocabulary.lexicon import tokens
from buyagain.vocabulary.statuses import as_flag, meaning_of_kind, meaning_of_status
from buyagain_training.ingest.recognition.choosing.chooser import Chooser
from buyagain_training.ingest.recognition.names import ORDER_ROLES, Claim, concepts_of

_OF_AN_ORDER = {"order"}, {"order", "line"}, {"receipt"}, {"order", "title"}
_USUAL_COUNT = 24
_SMALL_NUMBER = r"^-?\d{1,3}([.,]0+)?$"


def correct_claims(chooser: Chooser) -> None:
    for column in chooser.free():
        claims = chooser.claims[column]
        if "product" in claims and _counts_items(chooser, column):
            chooser.claims[column] = {"quantity": claims.get("quantity", Claim(rank=9, is_hint=True))}
        elif "customer" in claims and (_is_house_number(chooser, column) or _holds_statuses(chooser, column)):
            chooser.claims[column] = {}
        elif _is_range_of_products(chooser, column):
            chooser.claims[column] = {"category": Claim(rank=9, is_hint=False)}
    for column in chooser.free():
        if concepts_of(column) in _OF_AN_ORDER and _says_what_was_ordered(chooser, column):
            chooser.claims[column] = ORDER_ROLES.claims("product")


def _is_range_of_products(chooser: Chooser, column: str) -> bool:
    """Beside a finer column for the product, "Product line" is a category, and no line of an order."""
    if "".join(tokens(column)) != "productline":
        return False
    count = len(chooser.sample.distinct(column))
    return any(len(chooser.sample.distinct(one)) > count for one in chooser.named("product") + chooser.named("name"))


def _says_what_was_ordered(chooser: Chooser, column: str) -> bool:
    """In a sheet that is kept by hand, "Order" holds "2 x Oat milk"."""
    if chooser.named("product") or chooser.named("name") or not chooser.sample.has_words(column):
        return False
    return not all(map(meaning_of_kind, chooser.sample.distinct(column)[:10]))


def _counts_items(chooser: Chooser, column: str) -> bool:
    """Such as "Items sold" or "No. of items". A bare "Item" may have small numbers as its ids."""
    words = tokens(column)
    is_plural = any(re.fullmatch("(item|product|article)s", word) for word in words)
    is_worded_so = "of" in words or (is_plural and not concepts_of(column) & {"id", "number", "sku", "barcode"})
    is_nested = "." in column.strip(".") and " " not in column
    if not is_worded_so or is_nested or "id" in words or not chooser.sample.matches(column, _SMALL_NUMBER):
        return False
    return (chooser.sample.numbers(column) <= _USUAL_COUNT).sum() >= chooser.sample.count(column) / 2


def _holds_statuses(chooser: Chooser, column: str) -> bool:
    """Such as "Member" with yes and no, or "Membership" with active and expired."""
    words = chooser.sample.distinct(column)[:10]
    return bool(words) and all(
        len(word) > 1 and (as_flag(word) is not None or meaning_of_status(word)) for word in words
    )


def _is_house_number(chooser: Chooser, column: str) -> bool:
    if concepts_of(column) - {"customer", "user", "billing"} != {"number"} or len(chooser.named("customer")) < 2:
        return False
    return any("address" in one and "email" not in one for one in chooser.neighbours(column, 2, 0))
