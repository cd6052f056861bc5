"""The reorder model's columns by the idea that they come from. A comparison leaves out one group at a time."""

from buyagain.engine.reorder.columns import REORDER_NAMES, STEP_COLUMNS, Statistic, Step


def _holding(*words: str) -> list[str]:
    return [name for name in REORDER_NAMES if any(word in name for word in words)]


GROUPS = {
    "last five orders": ["recent_purchases", "recent_chance_rate"],
    "streaks": _holding("streak"),
    "longest and median gap": ["own_longest_gap", "overdue_for_longest", *STEP_COLUMNS[Step.median_gap]],
    "cart position": _holding("cart_position"),
    "weekday and hour": _holding("weekday", "hour"),
    "co-occurrence": STEP_COLUMNS[Step.companions],
    "replacement": STEP_COLUMNS[Step.replacement],
    "None-order history": _holding("none_rate"),
    "aisle and department": _holding("aisle_", "department_"),
    "embeddings": STEP_COLUMNS[Step.embeddings],
    "product names": ["name_pull"],
    "product timing": ["product_pull", "product_timing_lift"],
    "pace": [
        *_holding("line"),
        "rate_in_large_orders",
        "stock",
        "expected_in_gap",
        "recent_volume",
        "days_since_large",
    ],
    "latest sales": ["product_trend", "product_spike", "product_silence", "tables_age"],
    "quantities and prices": _holding("quantity", "price"),
}

FROM_TABLES = {
    *Statistic.names(),
    *_holding("_lift"),
    *GROUPS["replacement"],
    *GROUPS["embeddings"],
    *("tables_age", "overdue_for_product", "last_price_ratio"),
}


def columns_without(*groups: str) -> list[str]:
    return [name for name in REORDER_NAMES if not any(name in GROUPS[group] for group in groups)]
