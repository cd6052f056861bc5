"""Explains the products in a basket with plain facts from the customer's history."""

from functools import lru_cache
from typing import Any

import numpy as np

from buyagain.engine.history import unpack
from buyagain.engine.purchase_facts import RECENT_ORDERS, purchase_facts

_BROKEN_RHYTHM = 3  # A rhythm is broken after this many of its gaps without a purchase.


def explain(history: bytes, at: int, offset: int, keys: list[int], dated: bool) -> list[dict[str, Any]]:
    """Returns an `Explanation` as a dict for each product. Days are counted on the shop's calendar, if `dated`."""
    past = unpack(history, at)
    recent_orders = min(len(past.times), RECENT_ORDERS)
    facts = purchase_facts(past, np.array(keys, np.int32), at, offset).tolist()
    explanations = []
    for purchases, in_recent_orders, days, span, days_since in facts:
        every_days = round(span / (days - 1)) if dated and days > 1 else None
        days_since_last = days_since if dated and days else None
        explanations.append(
            {
                "text": _in_words(purchases, in_recent_orders, recent_orders, every_days, days_since_last),
                "purchases": purchases,
                "recent_orders": recent_orders,
                "in_recent_orders": in_recent_orders,
                "every_days": every_days,
                "days_since_last": days_since_last,
            }
        )
    return explanations


@lru_cache(maxsize=4096)
def _in_words(
    purchases: int, in_recent_orders: int, recent_orders: int, every_days: int | None, days_since_last: int | None
) -> str:
    if not purchases:
        return "not bought before"
    if recent_orders == 1:
        frequency = "in the only order so far"
    elif in_recent_orders:
        frequency = f"in {in_recent_orders} of the last {recent_orders} orders"
    else:
        frequency = f"in {purchases} earlier {'order' if purchases == 1 else 'orders'}"
    if days_since_last is None:
        return frequency

    phrases = [frequency]
    if every_days is not None and days_since_last <= _BROKEN_RHYTHM * every_days:
        phrases.append("about every day" if every_days == 1 else f"about every {every_days} days")
    named_days = {0: "last bought today", 1: "last bought yesterday"}
    phrases.append(named_days.get(days_since_last, f"last {days_since_last} days ago"))
    return ", ".join(phrases)
