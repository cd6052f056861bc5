"""The folder of Kaggle's Instacart Market Basket Analysis, as CSV files or their zips."""

from pathlib import Path

import numpy as np
import polars as pl

from buyagain.engine.kernel import Ints
from buyagain.engine.lines import Lines, merge_lines
from buyagain.errors import InputError
from buyagain.store.importing import Import
from buyagain.store.orders.moves import Numbering
from buyagain.store.orders.versions import State
from buyagain.store.records import Calendar, OrderToPredict
from buyagain_training.ingest.parsing.columns import as_stored
from buyagain_training.ingest.parsing.zones import place
from buyagain_training.ingest.readers.files import modified_at
from buyagain_training.ingest.readers.strict_table import StrictTable, read_in_parts, read_table
from buyagain_training.ingest.saving import ShopData
from buyagain_training.ingest.sources.relative_times import with_times
from buyagain_training.runtime.progress import Advance, step

_LINE_COLUMNS = ["order_id", "product_id", "add_to_cart_order"]
_FILES = {
    "orders": [
        "order_id", "user_id", "eval_set", "order_number", "order_dow", "order_hour_of_day",
        "days_since_prior_order",
    ],
    "products": ["product_id", "product_name", "aisle_id", "department_id"],
    "aisles": ["aisle_id", "aisle"],
    "departments": ["department_id", "department"],
    "order_products__prior": _LINE_COLUMNS,
    "order_products__train": _LINE_COLUMNS,
}  # fmt: skip
_LARGEST = 1_000_000


class InstacartFolder:
    """Read and checked in full before the database is touched."""

    calendar: Calendar = "weekdays"

    def __init__(self, folder: Path, timezone: str | None = None, encoding: str | None = None) -> None:
        self._paths, self._timezone, self._encoding = _find_files(folder), timezone, encoding
        self.description = f"the folder {folder.resolve().name}"
        with step("Reading files", 3) as advance:
            self._products = self._read_products()
            self._orders = self._read_orders()
            advance(1)
            self._lines = self._in_cart_order(*self._read_lines(advance))

    def _read(self, name: str) -> StrictTable:
        return read_table(self._paths[name], _FILES[name], self._encoding)

    def _read_products(self) -> pl.DataFrame:
        products = self._read("products")
        products.check_ids("product_id", unique="product_id")
        for level in ("aisle", "department"):
            table, key = self._read(f"{level}s"), f"{level}_id"
            table.check_ids(key, unique=key)
            products.refuse(~pl.col(key).is_in(table.frame[key].implode()), key, f"is not in {table.name}")
            products.frame = products.frame.join(table.frame.drop("row"), key, "left", maintain_order="left")
        return products.frame.select(
            pl.col("department").replace("missing", None),
            id="product_id",
            name="product_name",
            category=pl.col("aisle").replace("missing", None),
        )

    def _read_orders(self) -> pl.DataFrame:
        """By customer and then in sequence; `order` numbers those that have lines."""
        table = self._read("orders")
        table.check_ids("order_id", "user_id", unique="order_id")
        kind = pl.col("eval_set").str.to_lowercase()
        table.refuse(
            ~kind.is_in(["prior", "train", "test"]).fill_null(False),
            "eval_set",
            "is not prior, train or test",
        )
        table.parse_whole("order_number", _LARGEST)
        table.parse_whole("order_dow", 6)
        table.parse_whole("order_hour_of_day", 23)
        table.frame = table.frame.with_columns(as_stored(table.frame["user_id"])).sort("user_id", "order_number", "row")
        later = (pl.col("user_id") == pl.col("user_id").shift()).fill_null(False)
        again = later & (pl.col("order_number") == pl.col("order_number").shift())
        table.refuse(again, "order_number", "is there twice for one user_id")
        table.parse_whole("days_since_prior_order", 10_000, required=later)
        if not table.frame.select((kind != "test").any()).item():
            raise InputError(f"{table.name} has no prior or train orders")
        known = kind != "test"
        return table.frame.with_columns(order=pl.when(known).then(known.cum_sum() - 1))

    def _read_lines(self, advance: Advance) -> list[Ints]:
        """Each row's order, product and place in the cart. Only those numbers are kept of a part, not its text."""
        numbers = {
            "order": _number_in(self._orders.drop_nulls("order")["order_id"], "order_id"),
            "product": _number_in(self._products["id"], "product_id"),
        }
        orders_file, products_file = self._paths["orders"].name, self._paths["products"].name
        columns: dict[str, list[Ints]] = {"order": [], "product": [], "add_to_cart_order": []}
        for name in ("order_products__prior", "order_products__train"):
            with read_in_parts(self._paths[name], _LINE_COLUMNS, self._encoding) as parts:
                for part in parts:
                    part.parse_whole("add_to_cart_order", _LARGEST)
                    part.frame = part.frame.with_columns(**numbers)
                    part.refuse(
                        pl.col("order").is_null(), "order_id", f"is not a prior or train order in {orders_file}"
                    )
                    part.refuse(pl.col("product").is_null(), "product_id", f"is not in {products_file}")
                    for column, arrays in columns.items():
                        arrays.append(part.frame[column].to_numpy())
            advance(1)
        return [np.concatenate(columns.pop(column)) for column in list(columns)]

    def _in_cart_order(self, orders: Ints, products: Ints, places: Ints) -> Lines:
        known = self._orders.select("row", "order_id", "order").drop_nulls()
        # Files that were cut short, as by a spreadsheet's row limit, would teach the model wrong gaps.
        without_lines = np.ones(len(known), np.bool_)
        without_lines[orders] = False
        table = StrictTable(self._paths["orders"].name, known)
        table.refuse(pl.Series(without_lines), "order_id", "has no lines in either order_products file")
        ones, unknown = (np.broadcast_to(np.float32(value), len(orders)) for value in (1, np.nan))
        return merge_lines(orders, products, ones, unknown, places)

    def data(self, stored: Import | None) -> ShopData:
        orders = with_times(self._orders, stored).with_columns(
            offset=pl.lit(None, pl.Int64), zone=pl.lit(None, pl.String)
        )
        orders, zone = place(orders, self._timezone, (stored and stored.timezone) or "UTC")
        known, tests = orders.drop_nulls("order"), orders.filter(pl.col("order").is_null())
        to_predict = tests.filter(pl.col("stored").is_null())["user_id", "order_id", "placed_at"]
        known = known.select("user_id", "order_id", "placed_at", "offset", "order_number")
        # The files do not say when they were made, so all have one time, and the later import wins.
        known = known.with_columns(as_of=0, export=0, has_id=True, state=pl.lit(State.PLACED.value), replaced=False)
        return ShopData(
            timezone=zone,
            products=self._products.with_columns(described_at=modified_at(self._paths["products"])),
            orders=known.rename({"user_id": "customer_id", "order_number": "sequence"}),
            lines=self._lines,
            numbering=[Numbering.UNIQUE],
            to_predict=[OrderToPredict(*row) for row in to_predict.rows()],
            skipped={"test order whose products are in the database": len(tests) - len(to_predict)},
        )


def _number_in(ids: pl.Series, column: str) -> pl.Expr:
    """Null for any other id. A join would hash all the ids again for each part."""
    return pl.col(column).cast(pl.Enum(ids), strict=False).to_physical().cast(pl.Int32)


def is_instacart(path: Path) -> bool:
    """Even with files missing, which `InstacartFolder` will then name."""
    names = {one.name.lower().partition(".")[0] for one in path.iterdir()} if path.is_dir() else set()
    return bool(names & {"order_products__prior", "order_products__train"}) or {"orders", "aisles"} <= names


def _find_files(folder: Path) -> dict[str, Path]:
    present = {path.name.lower(): path for path in folder.iterdir()}
    found = {}
    for name in _FILES:
        # macOS unzips each of Kaggle's files into a folder of the same name.
        options = (present.get(f"{name}{suffix}") for suffix in (".csv", ".csv.zip", ".zip", ".csv.gz"))
        if path := next(filter(None, options), None):
            found[name] = path / path.name if path.is_dir() else path
    if missing := [f"{name}.csv" for name in _FILES if name not in found]:
        raise InputError(f"{folder} has no {', '.join(missing)} (plain or zipped)")
    return found
