"""Explains the products in a basket with plain facts from the customer's history."""

from typing import Any

import numpy as np

from buyagain.engine.history import Orders, local_day, unpack

_RECENT_ORDERS = 10
_BROKEN_RHYTHM = 3  # A rhythm is broken after this many of its gaps without a purchase.


def explain(history: bytes, at: int, offset: int, keys: list[int], dated: bool) -> list[dict[str, Any]]:
    """Returns an `Explanation` as a dict for each product. Days are counted on the shop's calendar, if `dated`."""
    past = unpack(history, at)
    times_and_offsets = zip(past.times.tolist(), past.offsets.tolist(), strict=True)
    order_days = [local_day(time, order_offset) for time, order_offset in times_and_offsets]
    today = local_day(at, offset)
    recent_orders = min(len(order_days), _RECENT_ORDERS)
    first_recent_order = len(order_days) - recent_orders

    explanations = []
    for orders in _orders_by_product(past, keys).values():
        in_recent_orders = sum(order >= first_recent_order for order in orders[-recent_orders:])
        days = sorted({order_days[order] for order in orders})
        every_days = round((days[-1] - days[0]) / (len(days) - 1)) if dated and len(days) > 1 else None
        days_since_last = max(today - days[-1], 0) if dated and days else None
        explanations.append(
            {
                "text": _in_words(len(orders), in_recent_orders, recent_orders, every_days, days_since_last),
                "purchases": len(orders),
                "recent_orders": recent_orders,
                "in_recent_orders": in_recent_orders,
                "every_days": every_days,
                "days_since_last": days_since_last,
            }
        )
    return explanations


def _orders_by_product(past: Orders, keys: list[int]) -> dict[int, list[int]]:
    """Returns, for each key, the indices of the orders that hold the product, oldest first."""
    lines = np.flatnonzero(np.isin(past.products, keys))
    line_keys = past.products[lines].tolist()
    line_orders = (past.starts.searchsorted(lines, "right") - 1).tolist()
    orders: dict[int, list[int]] = {key: [] for key in keys}
    for key, order in zip(line_keys, line_orders, strict=True):
        orders[key].append(order)
    return orders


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
