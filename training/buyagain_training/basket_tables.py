"""Baskets as a table with a row for each item, written a chunk at a time."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from buyagain.inference.predictor import Json
from buyagain.schemas import BasketOptions

_COLUMNS = pl.Schema(
    {
        "user_id": pl.String,
        "rank": pl.Int32,
        "product_id": pl.String,
        "name": pl.String,
        "probability": pl.Float64,
        "quantity": pl.Float64,
        "model_version": pl.String,
        "substitute_for": pl.String,
        "new": pl.Boolean,
        "explanation": pl.String,
        "price": pl.Float64,
        "url": pl.String,
        "image_url": pl.String,
        "group": pl.String,
    }
)


def write_parquet(tables: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Writes the tables as one file. Polars cannot append to Parquet, so each goes to a temporary file first."""
    with TemporaryDirectory() as scratch:
        parts = []
        for number, table in enumerate(tables):
            parts.append(Path(scratch, f"{number}.parquet"))
            table.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False).sink_parquet(file)


def basket_table(baskets: list[Json], options: BasketOptions, with_group: bool = False) -> pl.DataFrame:
    """The columns `new`, `explanation` and `group` are there only if they are asked for."""
    rows = [
        (
            basket["user_id"],
            rank,
            item["product_id"],
            item["name"],
            item["probability"],
            item["quantity"],
            basket["model_version"],
            item.get("substitute_for"),
            item.get("new"),
            item["explanation"]["text"] if options.explain else None,
            item["price"],
            item["url"],
            item["image_url"],
            basket.get("group"),
        )
        for basket in baskets
        for rank, item in enumerate(basket["items"], 1)
    ]
    table = pl.DataFrame(rows, _COLUMNS, orient="row")
    optional_columns = {"new": options.include_new, "explanation": options.explain, "group": with_group}
    return table.drop(name for name, wanted in optional_columns.items() if not wanted)
