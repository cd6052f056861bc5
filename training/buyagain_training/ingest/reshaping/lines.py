"""Rows that are no line of their own: one that was delivered twice, and the child of another."""

import numpy as np
import polars as pl

from buyagain.engine.kernel import Mask
from buyagain_training.ingest.rows import Rows


def fold_repeats(rows: Rows) -> Mask:
    """Gives the rows whose line id an earlier row of their table has. That one takes the values of the last.

    Without line ids, rows that look the same add up.
    """
    if "line" not in rows.columns:
        return np.zeros(len(rows), np.bool_)
    roles = "line", "customer", "order", "date", "product", "kind", "quantity"
    frame = pl.DataFrame({role: rows.column(role).codes for role in roles}).with_columns(
        table=rows.tables, is_negative=rows.column("quantity").holds(r"^[-(]|-$")
    )
    with_ids = frame.filter(pl.col("line") > 0)
    # A line's number within its order is no id: two rows with different quantities may be two shipments of it.
    is_position = with_ids["line"].n_unique() < with_ids.n_unique(["line", "order", "customer"])
    key = pl.struct(pl.all() if is_position else pl.exclude("quantity"))
    row = pl.int_range(pl.len())
    repeats = frame.with_columns(key=key.hash(), row=row).filter(pl.col("line") > 0, pl.col("key").is_duplicated())
    ends = repeats.group_by("key").agg(first=pl.col("row").min(), last=pl.col("row").max())
    for column in rows.columns.values():
        column.codes[ends["first"]] = column.codes[ends["last"]]
    is_repeat = np.zeros(len(rows), np.bool_)
    is_repeat[repeats["row"]], is_repeat[ends["first"]] = True, False
    return is_repeat


def fold_children(rows: Rows) -> Mask:
    """Gives the rows that have a parent. The parent has the price and the quantity, and stands for them.

    A bundle has several children. An only child is the variant that was bought, and its parent takes its product.
    """
    if not {"parent", "line", "product"} <= rows.columns.keys():
        return np.zeros(len(rows), np.bool_)
    lines, parents, products = (rows.columns[role] for role in ("line", "parent", "product"))
    frame = pl.DataFrame({"table": rows.tables, "order": rows.column("order").codes, "product": products.codes})
    frame = frame.with_row_index()
    pairs = frame.with_columns(id=parents.values.gather(parents.codes)).join(
        frame.with_columns(id=lines.values.gather(lines.codes)), ["table", "order", "id"], suffix="_parent"
    )
    pairs = pairs.filter(pl.col("index") != pl.col("index_parent"))
    variants = pairs.filter(pl.col("product").n_unique().over("index_parent") == 1)
    products.codes[variants["index_parent"]] = variants["product"]
    if names := rows.columns.get("name"):
        # The parent's name is the better one, unless it would be that of several variants.
        shared = variants.filter(pl.col("product").n_unique().over("product_parent") > 1)
        names.codes[shared["index_parent"]] = names.codes[shared["index"]]
    is_child = np.zeros(len(rows), np.bool_)
    is_child[pairs["index"]] = True
    return is_child
