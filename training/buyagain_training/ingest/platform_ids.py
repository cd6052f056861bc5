"""The ids that an export shares with its platform's webhooks, by which both end in one history."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from buyagain.engine.kernel import Longs, Mask
from buyagain.ids import is_hashed_address
from buyagain.platforms.events import Platform, qualified
from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.catalogues import as_cart_ids
from buyagain_training.ingest.recognition.names import concepts_of
from buyagain_training.ingest.recognition.readings import Reading
from buyagain_training.ingest.rows import Rows

_PRODUCT_IDS = "cart_id", "listing_id"


def platform_of(readings: Sequence[Reading]) -> Platform | None:
    platforms = {reading.layout.platform for reading in readings if reading.layout} - {None}
    return platforms.pop() if len(platforms) == 1 else None


def note_conventions(reading: Reading, rows: Rows) -> None:
    """Records whether the export knows customers by an id, so that webhooks do the same. `rows` are hashed by now."""
    if sources := reading.sources.get("customer"):
        customers = rows.columns["customer"].values.drop_nulls()
        # Where addresses stand in for the guests' ids, they may be the most. Alone, a column of ids may hold addresses.
        is_named_so = len(sources) > 1 and "id" in concepts_of(sources[0])
        # A mistyped address is not hashed, and must not change how every later order finds its customer.
        are_addresses = 2 * sum(map(is_hashed_address, customers)) >= len(customers)
        has_numbers = customers.str.contains(r"^\d{1,20}$").any()
        reading.answers.has_customer_ids = is_named_so or has_numbers or not are_addresses
        reading.answers.platform = reading.layout.platform if reading.layout else None


def follow_cart_ids(rows: Rows, known: KnownShop, renamed: dict[str, str]) -> None:
    """Gives a row the product that events have stored for its variant, where that has another id."""
    if not known.cart_ids:
        return
    products, names = rows.columns["product"], rows.column("name")
    stored = pl.DataFrame({"id": list(known.cart_ids), "cart_id": list(known.cart_ids.values())})
    stored = stored.with_columns(pl.col("id").replace({old: new for new, old in renamed.items()}))
    by_cart_id = dict(stored.filter(pl.col("cart_id").is_unique()).select("cart_id", "id").rows())
    own = rows.column("cart_id").changed(
        lambda ids: as_cart_ids(ids).replace_strict(by_cart_id, default=None, return_dtype=pl.String)
    )
    # Variants that share a SKU go by their names, apart from the one that came first.
    is_apart = names.values.is_in(stored["id"].implode()).fill_null(False).to_numpy()[names.codes]
    is_apart &= products.values.is_in(stored["id"].implode()).fill_null(False).to_numpy()[products.codes]
    rows.columns["product"] = own.where(own.codes > 0, names.where(is_apart, products))


def with_cart_ids(products: pl.DataFrame, rows: Rows, sold: Mask, times: Longs, known: KnownShop) -> pl.DataFrame:
    """Each product takes them from its latest sale, unless it has a cart id already."""
    if "cart_id" not in rows.columns:
        return products
    columns = {"id": rows.columns["product"]} | {role: rows.column(role).changed(as_cart_ids) for role in _PRODUCT_IDS}
    some = np.flatnonzero(sold & (columns["cart_id"].codes > 0))
    some = some[np.argsort(times[some], kind="stable")]
    codes = pl.DataFrame({name: column.codes[some] for name, column in columns.items()}).unique("id", keep="last")
    found = pl.DataFrame({name: column.values.gather(codes[name]) for name, column in columns.items()})
    joined = products.join(found.filter(~pl.col("id").is_in(list(known.cart_ids))), "id", "left", maintain_order="left")
    if "cart_id" in products.columns:
        return joined.with_columns(cart_id=pl.coalesce("cart_id", "cart_id_right")).drop("cart_id_right")
    return joined


def platform_ids(rows: Rows, platform: Platform | None) -> dict[str, str]:
    """By an order's id in the files. One that a spreadsheet has rounded is left out."""
    if not platform or "platform_id" not in rows.columns:
        return {}
    orders, numbers = rows.column("order"), rows.columns["platform_id"].changed(as_cart_ids)
    codes = pl.DataFrame({"order": orders.codes, "number": numbers.codes}).filter(pl.all_horizontal(pl.all() > 0))
    # A spreadsheet may also have written several orders' long ids as one round number.
    codes = codes.unique().filter(pl.col("order").is_unique(), pl.col("number").is_unique())
    pairs = zip(orders.values.gather(codes["order"]), numbers.values.gather(codes["number"]), strict=True)
    return {order_id: qualified(platform, number) for order_id, number in pairs}
