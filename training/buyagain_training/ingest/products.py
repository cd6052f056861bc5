"""Each product's name, category and department, from the order lines and a catalogue file."""

from functools import partial

import numpy as np
import polars as pl

from buyagain import clock
from buyagain.engine.history import MINUTE
from buyagain.engine.kernel import Ints, Longs
from buyagain.errors import InputError
from buyagain.limits import MAX_NAME_LENGTH
from buyagain_training.ingest.parsing.columns import Column, as_ids, as_text
from buyagain_training.ingest.rows import Rows
from buyagain_training.ingest.screening import unfit_ids

_FACTS = ["name", "category", "department"]


def product_facts(
    columns: dict[str, Column], kept: Ints, others: Ints, times: Longs, catalogue: Rows | None
) -> tuple[pl.DataFrame, Ints]:
    """The products in order of id, and for each code of the product column its position among them.

    The `kept` rows describe their products. The `others`, which are cancelled or replaced, give only ids.
    """
    by_time = kept[np.argsort(times[kept], kind="stable")]
    products = _latest(columns, by_time)
    # A text is as new as the latest sale that has it. Where two exports have the same sale, the newer export wins by
    # a microsecond for each minute that it runs past it.
    sold_at = times[products["row"].to_numpy()]
    described_at = sold_at + (times[by_time[-1:]].max(initial=0) - sold_at) // MINUTE
    products = products.with_columns(described_at=pl.Series(np.minimum(described_at, clock.now())))
    unsold = np.setdiff1d(columns["product"].codes[others], products["code"].to_numpy()).astype(np.int64)
    unsold_products = pl.DataFrame({"id": columns["product"].values.gather(unsold), "code": unsold})
    has_sales, products = len(products) > 0, pl.concat([products, unsold_products], how="diagonal")
    if catalogue:
        facts = {
            role: column.changed(partial(as_ids, what=role) if role == "product" else as_text)
            for role, column in catalogue.columns.items()
        }
        listed = _latest(
            facts, np.flatnonzero((facts["product"].codes > 0) & ~catalogue.ragged & ~unfit_ids(facts["product"]))
        )
        if has_sales and not listed["id"].is_in(products["id"].implode()).any():
            raise InputError(
                f"the catalogue has none of the products in the orders, such as {products['id'][0]!r}. "
                "Name its column of ids with --catalogue-column product=NAME."
            )
        listed_at = catalogue.saved_at[0]
        # The catalogue counts as later than any order.
        products = products.join(listed.with_columns(listed=True), "id", "full", coalesce=True).with_columns(
            *(pl.coalesce(f"{fact}_right", fact).alias(fact) for fact in _FACTS),
            described_at=pl.when("listed").then(pl.max_horizontal("described_at", listed_at)).otherwise("described_at"),
        )
    products = products.sort("id").with_row_index("position")
    positions = np.zeros(len(columns["product"].values), np.int32)
    sold = products.drop_nulls("code")
    positions[sold["code"].to_numpy()] = sold["position"].to_numpy()
    return products.select(
        "id", pl.col(_FACTS).str.replace_all(r"\s+", " ").str.head(MAX_NAME_LENGTH), "described_at"
    ), positions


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
    for fact in _FACTS:
        values = pl.Series([None] * len(codes), dtype=pl.String)
        if column := columns.get(fact):
            found = last_rows(rows[column.codes[rows] > 0])[codes]
            values = column.values.gather(np.where(found < 0, 0, column.codes[found]))
        frame = frame.with_columns(values.alias(fact))
    return frame
