"""A name that is typed by hand comes in several spellings, such as "oat milk" and "Oat Milk"."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from buyagain_training.ingest.parsing.columns import Column
from buyagain_training.ingest.recognition.names import concepts_of

# An id such as "a0Bx7" may differ from another in its case alone, so it is no name.
_NAME = r"^[^@\d]{3,}$|^[^@]*\pL[^@]* |^[^@]* [^@]*\pL"


def holds_ids(source: str) -> bool:
    return bool(concepts_of(source) & {"id", "number", "sku", "barcode"})


def usual_spellings(column: Column, may_be_name: pl.Series, stored: Callable[[], Collection[str]]) -> dict[str, str]:
    """By spelling, the one that takes its place: one that is stored, or else the commonest.

    A spelling that is stored itself stays, since orders are known by it. `may_be_name` is by code.
    """
    rows = np.bincount(column.codes, minlength=len(column.values))
    names = pl.DataFrame({"name": column.values, "rows": rows}).filter(may_be_name & column.values.str.contains(_NAME))
    if not len(names):
        return {}
    known = pl.DataFrame({"name": list(stored())}, schema={"name": pl.String})
    folded = pl.col("name").str.to_lowercase().str.replace_all(r"\s+", " ")
    ranked = pl.concat([known.sort("name"), names.sort("rows", descending=True, maintain_order=True).select("name")])
    usual = ranked.group_by(folded=folded).agg(usual=pl.col("name").first())
    others = names.join(known, "name", "anti").with_columns(folded=folded).join(usual, "folded")
    return dict(others.filter(pl.col("name") != pl.col("usual")).select("name", "usual").rows())
