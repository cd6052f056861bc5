"""Kaggle's submission file: `order_id,products`, with the products and None separated by spaces."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from buyagain.errors import InputError

HEADER = "order_id,products\n"

# The format has no escapes for a space, and a spreadsheet runs a cell that starts like a formula.
_PLAIN_ID = re.compile(r'(?!None$)[^\s,"=+@-][^\s,"]*')


def rows(baskets: Iterable[Mapping[str, Any]]) -> str:
    """Returns a CSV line for each basket. The baskets should have been chosen with None as an item."""
    lines = []
    for basket in baskets:
        products = [_checked_id(item["product_id"]) for item in basket["items"]]
        if basket["include_none"] or not products:
            products.append("None")
        lines.append(f"{_checked_id(basket['order_id'])},{' '.join(products)}\n")
    return "".join(lines)


def _checked_id(identifier: str) -> str:
    if not _PLAIN_ID.fullmatch(identifier):
        raise InputError(
            f"the Kaggle format cannot hold the id {identifier!r}: an id must not be None, "
            "hold a space, comma or quote, or start with one of = + - @"
        )
    return identifier
