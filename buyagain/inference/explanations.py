"""Plain facts from a customer's history about the products in a basket."""

from typing import Any

import numpy as np

from buyagain.engine.history import local_day, unpack

_RECENT = 10  # orders


def explain(history: bytes, at: int, offset: int, keys: list[int], dated: bool) -> list[dict[str, Any]]:
    """An `Explanation` for each product. Days are counted on the shop's calendar."""
    past = unpack(history, at)
    days = [local_day(*clock) for clock in zip(past.times.tolist(), past.offsets.tolist(), strict=True)]
    lines = np.flatnonzero(np.isin(past.products, keys))
    orders: dict[int, list[int]] = {key: [] for key in keys}
    for key, order in zip(
        past.products[lines].tolist(), (past.starts.searchsorted(lines, "right") - 1).tolist(), strict=True
    ):
        orders[key].append(order)
    today, recent = local_day(at, offset), min(len(days), _RECENT)
    facts = []
    for holding in orders.values():
        dates = sorted({days[order] for order in holding})
        in_recent = sum(order >= len(days) - recent for order in holding[-recent:])
        every = round((dates[-1] - dates[0]) / (len(dates) - 1)) if dated and len(dates) > 1 else None
        ago = max(today - dates[-1], 0) if dated and dates else None
        facts.append(
            {
                "text": _in_words(len(holding), in_recent, recent, every, ago),
                "purchases": len(holding),
                "recent_orders": recent,
                "in_recent_orders": in_recent,
                "every_days": every,
                "days_since_last": ago,
            }
        )
    return facts


def _in_words(purchases: int, in_recent: int, recent: int, every: int | None, ago: int | None) -> str:
    if not purchases:
        return "not bought before"
    if recent == 1:
        often = "in the only order so far"
    elif in_recent:
        often = f"in {in_recent} of the last {recent} orders"
    else:
        often = f"in {purchases} earlier order{'s' * (purchases > 1)}"
    if ago is None:
        return often
    rhythm = [] if every is None else ["about every day" if every == 1 else f"about every {every} days"]
    last = {0: "last bought today", 1: "last bought yesterday"}.get(ago, f"last {ago} days ago")
    return ", ".join([often, *rhythm, last])
