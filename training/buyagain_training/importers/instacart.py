"""The folder of Kaggle's Instacart Market Basket Analysis, as CSV files or their zips."""

from pathlib import Path

import polars as pl

from buyagain.errors import InputError
from buyagain.store.database import Database
from buyagain.store.importing import importing
from buyagain.store.records import OrderToPredict
from buyagain_training.importers.csv_table import Table, read_table
from buyagain_training.importers.relative_times import with_times
from buyagain_training.importers.saving import ShopData, Summary, save
from buyagain_training.progress import step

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

    def __init__(self, folder: Path) -> None:
        self._paths = _find_files(folder)
        with step("Reading files", 3) as advance:
            self._products = self._read_products()
            self._orders = self._read_orders()
            advance(1)
            parts = []
            for name in ("order_products__prior", "order_products__train"):
                parts.append(self._read_lines(name))
                advance(1)
            self._lines, self._repeats = self._in_cart_order(pl.concat(parts))

    def _read(self, name: str) -> Table:
        return read_table(self._paths[name], _FILES[name])

    def _read_products(self) -> pl.DataFrame:
        products = self._read("products")
        products.check_ids("product_id", unique="product_id")
        for level in ("aisle", "department"):
            table, key = self._read(f"{level}s"), f"{level}_id"
            table.check_ids(key, unique=key)
            products.refuse(~pl.col(key).is_in(table.frame[key].implode()), key, f"is not in {table.name}")
            products.frame = products.frame.join(table.frame.drop("row"), key, "left", maintain_order="left")
        return products.frame.select("department", id="product_id", name="product_name", category="aisle")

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
        table.frame = table.frame.sort("user_id", "order_number", "row")
        later = (pl.col("user_id") == pl.col("user_id").shift()).fill_null(False)
        again = later & (pl.col("order_number") == pl.col("order_number").shift())
        table.refuse(again, "order_number", "is there twice for one user_id")
        table.parse_whole("days_since_prior_order", 10_000, required=later)
        if not table.frame.select((kind != "test").any()).item():
            raise InputError(f"{table.name} has no prior or train orders")
        known = kind != "test"
        return table.frame.with_columns(order=pl.when(known).then(known.cum_sum() - 1))

    def _read_lines(self, name: str) -> pl.DataFrame:
        table = self._read(name)
        table.parse_whole("add_to_cart_order", _LARGEST)
        orders = self._orders.lazy().select("order_id", "order").drop_nulls()
        products = self._products.lazy().select(product_id="id").with_row_index("product")
        table.frame = (
            table.frame.lazy()
            .join(orders, "order_id", "left", maintain_order="left")
            .join(products, "product_id", "left", maintain_order="left")
        ).collect()
        orders_file, products_file = self._paths["orders"].name, self._paths["products"].name
        table.refuse(pl.col("order").is_null(), "order_id", f"is not a prior or train order in {orders_file}")
        table.refuse(pl.col("product").is_null(), "product_id", f"is not in {products_file}")
        return table.frame.select("order", "product", "add_to_cart_order")

    def _in_cart_order(self, lines: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """Each product once an order, and the number of rows that repeated one."""
        order = pl.col("order").cast(pl.UInt64) * 2**32
        lines = lines.sort(order + pl.col("add_to_cart_order"), maintain_order=True)
        distinct = lines.filter((order + pl.col("product")).is_first_distinct()).drop("add_to_cart_order")
        # Files that were cut short, as by a spreadsheet's row limit, would teach the model wrong gaps.
        table = Table(self._paths["orders"].name, self._orders)
        without_lines = ~pl.col("order").is_in(distinct["order"].unique().implode())
        table.refuse(without_lines, "order_id", "has no lines in either order_products file")
        return distinct, len(lines) - len(distinct)

    def import_into(self, database: Database) -> Summary:
        with importing(database, dated=False, timezone="UTC") as writes:
            orders = with_times(self._orders, writes)
            known, to_predict = orders.drop_nulls("order"), orders.filter(pl.col("order").is_null())
            data = ShopData(
                products=self._products,
                orders=known.select("order_id", "placed_at", customer_id="user_id", offset=0, sequence="order_number"),
                lines=self._lines,
                to_predict=[OrderToPredict(*row) for row in to_predict["user_id", "order_id", "placed_at"].rows()],
                skipped={"product repeated in an order": self._repeats},
            )
            return save(data, writes)


def _find_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Give the folder that holds Instacart's orders.csv.")
    present = {path.name.lower(): path for path in folder.iterdir()}
    found = {}
    for name in _FILES:
        # macOS unzips each of Kaggle's files into a folder of the same name.
        options = (present.get(f"{name}{suffix}") for suffix in (".csv", ".csv.zip", ".zip"))
        if path := next(filter(None, options), None):
            found[name] = path / path.name if path.is_dir() else path
    if missing := [f"{name}.csv" for name in _FILES if name not in found]:
        raise InputError(f"{folder} has no {', '.join(missing)} (plain or zipped)")
    return found
