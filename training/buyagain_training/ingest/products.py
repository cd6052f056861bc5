"""Each product's name, category and department, from the order lines and a catalogue file."""

import numpy as np
import polars as pl

from buyagain import clock
from buyagain.engine.history import MINUTE
from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain.errors import InputError
from buyagain.limits import MAX_NAME_LENGTH
from buyagain_training.ingest.catalogues import TEXTS
from buyagain_training.ingest.parsing.columns import Column


def product_facts(
    columns: dict[str, Column], kept: Mask, is_line: Mask, times: Longs, listed: pl.DataFrame | None
) -> tuple[pl.DataFrame, Ints]:
    """The products in order of id, and for each code of the product column its position among them.

    The `kept` rows describe their products. The other lines, which are cancelled, returned or replaced, only fill gaps.
    """
    sales = np.flatnonzero(kept).astype(np.int32)
    by_time = sales[np.argsort(times[sales], kind="stable")]
    products = _latest(columns, by_time)
    # A text is as new as the latest sale that has it. Where two exports have the same sale, the newer export wins by
    # a microsecond for each minute that it runs past it.
    sold_at = times[products["row"].to_numpy()]
    described_at = sold_at + (times[by_time[-1:]].max(initial=0) - sold_at) // MINUTE
    products = products.with_columns(described_at=pl.Series(np.minimum(described_at, clock.now())))
    if listed is not None and len(products) and not listed["id"].is_in(products["id"].implode()).any():
        raise no_product_in_common(products["id"][0])
    unsold = _latest(columns, np.flatnonzero(is_line & ~kept)).join(products, "code", "anti")
    products = pl.concat([products, unsold.with_columns(described_at=pl.lit(0, pl.Int64))])
    if listed is not None:
        # The catalogue counts as later than any order.
        products = products.join(listed, "id", "full", coalesce=True).with_columns(
            *(pl.coalesce(f"{text}_right", text).alias(text) for text in TEXTS),
            described_at=pl.max_horizontal("described_at", "described_at_right"),
        )
    products = products.sort("id").with_row_index("position")
    positions = np.zeros(len(columns["product"].values), np.int32)
    sold = products.drop_nulls("code")
    positions[sold["code"].to_numpy()] = sold["position"].to_numpy()
    return tidied(products.select(pl.exclude("position", "code", "row", "^.*_right$"))), positions


def tidied(products: pl.DataFrame) -> pl.DataFrame:
    return products.with_columns(pl.col(TEXTS).str.replace_all(r"\s+", " ").str.head(MAX_NAME_LENGTH))


def no_product_in_common(example: str) -> InputError:
    return InputError(
        f"the catalogue has none of the products in the orders, such as {example!r}. "
        "Name its column of ids with --catalogue-column product=NAME."
    )


def _latest(columns: dict[str, Column], rows: np.ndarray) -> pl.DataFrame:
    """For each product in these rows, the last of each fact that is not blank."""
    products = columns["product"]

    def last_rows(some: np.ndarray) -> np.ndarray:
        last = np.full(len(products.values), -1, np.int64)
        last[products.codes[some]] = some  # of repeated indices, NumPy assigns the last
        return last

    last = last_rows(rows)
    codes = np.flatnonzero(last >= 0)
    frame = pl.DataFrame({"id": products.values.gather(codes), "code": codes, "row": last[codes]})
    for fact in TEXTS:
        values = pl.Series([None] * len(codes), dtype=pl.String)
        if column := columns.get(fact):
            found = last_rows(rows[column.codes[rows] > 0])[codes]
            values = column.values.gather(np.where(found < 0, 0, column.codes[found]))
        frame = frame.with_columns(values.alias(fact))
    return frame
