"""What a catalogue file says of each product: its texts, its price and links, and whether it can be bought."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from buyagain.limits import MAX_ID_LENGTH, MAX_URL_LENGTH
from buyagain.schemas import URL_PATTERN
from buyagain.vocabulary.statuses import as_availability, as_flag, is_about_listing
from buyagain_training.ingest.parsing.amounts import as_numbers, read_amounts
from buyagain_training.ingest.parsing.columns import Column, as_ids, as_text
from buyagain_training.ingest.questions import OpenQuestionsError, Question, examples
from buyagain_training.ingest.rows import Rows
from buyagain_training.ingest.screening import unfit_ids

TEXTS = ["name", "category", "department"]
_A_DATE = r"[1-9]\d*[-/.]\d+[-/.]\d"


def listed_products(rows: Rows, decimal: str | None) -> pl.DataFrame:
    """A row for each product, with its `id`, the fields that the store takes, and the time that they date from."""
    columns = {
        role: column.changed(partial(as_ids, what=role) if role == "product" else as_text)
        for role, column in rows.columns.items()
    }
    rows.columns = columns
    ids = columns["product"]
    prices = np.full(len(rows), np.nan)
    if "price" in columns:
        prices = read_amounts({"price": columns["price"]}, decimal, None)[0]["price"].astype(np.float64).round(4)
    frame = pl.DataFrame(
        {
            "id": _cells(ids),
            **{role: _cells(rows.column(role)) for role in TEXTS},
            "price": pl.Series(np.where(np.isfinite(prices) & (prices >= 0), prices, np.nan)).fill_nan(None),
            **{role: _cells(rows.column(role).changed(_as_urls)) for role in ("url", "image_url")},
            "cart_id": _cells(rows.column("cart_id").changed(as_cart_ids)),
            "recommendable": _read(rows.column("recommendable"), "recommendable", as_flag),
            "is_available": _read(rows.column("available"), "available", as_availability),
            "is_only_listed": _only_listed(rows),
            "is_in_stock": _stock(rows),
            "is_discontinued": _read(rows.column("discontinued"), "discontinued", _as_discontinued),
        }
    ).filter((ids.codes > 0) & ~rows.ragged & ~unfit_ids(ids))
    # A product may have a row for each warehouse, and is in stock if any has it.
    products = frame.group_by("id", maintain_order=True).agg(
        pl.exclude("is_in_stock").drop_nulls().last(), pl.col("is_in_stock").max()
    )
    signs = pl.col("is_available"), pl.col("is_in_stock"), ~pl.col("is_discontinued")
    is_gone = pl.any_horizontal(sign.eq_missing(False) for sign in signs)
    says_it_is_there = pl.col("is_in_stock") | (pl.col("is_available") & ~pl.col("is_only_listed"))
    saved_at = rows.saved_at[0]
    return products.select(
        pl.exclude("^is_.*$"),
        # That a product is listed, or is not discontinued, does not say that it is there.
        available=pl.when(is_gone).then(False).when(says_it_is_there).then(True),
        stocked_at=pl.when(pl.coalesce(signs).is_not_null()).then(saved_at),
        listed_at=pl.when(pl.coalesce("price", "url", "image_url").is_not_null()).then(saved_at),
        described_at=pl.when(pl.coalesce(TEXTS).is_not_null()).then(saved_at),
    )


def _cells(column: Column) -> pl.Series:
    return column.values.gather(column.codes)


def as_cart_ids(cells: pl.Series) -> pl.Series:
    """One that a spreadsheet has rounded is dropped, since it would put another product in the cart."""
    ids = cells.str.strip_prefix("'").str.replace(r"^(\d+)\.0+$", "$1")
    is_usable = ~ids.str.contains(r"^(0|\d([.,]\d+)?[Ee]\+\d\d)?$") & (ids.str.len_chars() <= MAX_ID_LENGTH)
    return ids.set(~is_usable.fill_null(False), None)


def _as_urls(cells: pl.Series) -> pl.Series:
    """Of several pictures the first counts. What is no web address is dropped."""
    urls = cells.str.replace(r"[,;|] ?(https?:)?//.*$", "").str.replace_all(" ", "%20")
    is_url = urls.str.contains(URL_PATTERN) & (urls.str.len_chars() <= MAX_URL_LENGTH)
    return urls.set(~is_url.fill_null(False), None)


def _as_discontinued(word: str) -> bool | None:
    if (flag := as_flag(word)) is not None:
        return flag
    is_available = as_availability(word)
    return True if re.search(_A_DATE, word) else None if is_available is None else not is_available


def _only_listed(rows: Rows) -> pl.Series:
    column = rows.column("available")
    by_name = any(map(is_about_listing, rows.mappings[0].sources.get("available", [])))
    by_word = [False, *(by_name or is_about_listing(word) for word in column.values[1:])]
    return pl.Series(by_word).gather(column.codes)


def _stock(rows: Rows) -> pl.Series:
    """A count, or a word such as "in stock". A blank means that the stock is not counted."""
    column = rows.column("stock")
    counts = as_numbers(column.values.str.strip_chars("<>+ "))
    words = column.changed(lambda cells: cells.set(counts.is_not_null(), None))
    return (counts > 0).gather(column.codes).fill_null(_read(words, "stock", as_availability))


def _read(column: Column, role: str, meaning_of: Callable[[str], bool | None]) -> pl.Series:
    meanings = pl.Series([None, *map(meaning_of, column.values[1:])], dtype=pl.Boolean)
    if len(unknown := column.values.filter(meanings.is_null()).drop_nulls()):
        text = (
            f"I do not know whether {examples(unknown)} in the catalogue means yes or no for the role {role}. "
            f"Name another column with --catalogue-column {role}=NAME, "
            f"or say that there is none with --catalogue-column {role}="
        )
        raise OpenQuestionsError(Question(text, ["--catalogue-column", f"{role}="]))
    return meanings.gather(column.codes)
