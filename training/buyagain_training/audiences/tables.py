"""Lays an audience out as a table, with a row for each customer, since that is what mailing tools import."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from buyagain.inference.audiences import Member

_CUSTOMER_COLUMNS = {
    "user_id": pl.String,
    "status": pl.String,
    "order_probability": pl.Float64,
    "next_order_date": pl.Date,
    "days_since_last": pl.Int64,
    "usual_gap_days": pl.Int64,
    "spend_at_stake": pl.Float64,
    "products": pl.String,
    "model_version": pl.String,
}
_PRODUCT_COLUMNS = {
    "id": pl.String,
    "name": pl.String,
    "probability": pl.Float64,
    "quantity": pl.Float64,
    "reason": pl.String,
    "price": pl.Float64,
    "url": pl.String,
    "image_url": pl.String,
}


def audience_table(members: Iterable[Member], limit: int, model_version: str, has_groups: bool = False) -> pl.DataFrame:
    """`limit` is the most products that a customer has."""
    numbers = range(1, limit + 1)
    products = {f"product_{number}_{name}": kind for number in numbers for name, kind in _PRODUCT_COLUMNS.items()}
    columns = _CUSTOMER_COLUMNS | products | ({"group": pl.String} if has_groups else {})
    return pl.DataFrame([_row(one, limit, model_version) for one in members], pl.Schema(columns), orient="row")


def _row(member: Member, limit: int, model_version: str) -> list[Any]:
    summary = member.summary
    names = dict.fromkeys(one.product.name or one.product.id for one in member.reminders)
    cells = [
        member.customer_id,
        summary["status"],
        summary["order_probability"],
        summary["next_order"] and summary["next_order"]["date"],
        summary["days_since_last"],
        summary["usual_gap_days"],
        member.spend_at_stake,
        "; ".join(names) or None,
        model_version,
    ]
    for product, probability, quantity, reason in member.reminders:
        cells += [product.id, product.name, probability, quantity, reason]
        cells += [product.price, product.url, product.image_url]
    cells += [None] * (len(_PRODUCT_COLUMNS) * (limit - len(member.reminders)))
    return [*cells, member.group] if member.group else cells
