"""Shopify's lists of customers and of products. They have the numbers and pictures that its export of orders lacks."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from buyagain.errors import InputError
from buyagain.limits import MAX_WHOLE_BYTES
from buyagain.platforms import shopify
from buyagain.platforms.events import Account, ListingEvent
from buyagain.platforms.payloads import hashed_addresses
from buyagain.schemas import describe_validation_error
from buyagain.store.database import Database
from buyagain.store.importing import importing
from buyagain.vocabulary.statuses import as_flag
from buyagain_training.ingest.parsing.amounts import read_amounts
from buyagain_training.ingest.parsing.columns import as_ids, as_text, plain
from buyagain_training.ingest.readers.files import FileReader, modified_at
from buyagain_training.ingest.recognition.mapping import Columns, Mapping
from buyagain_training.ingest.rows import read_rows

Kind = Literal["customers", "products", "storefront"]
Row = dict[str, Any]

_HEAD_BYTES = 8_192
_STOREFRONT = re.compile(r'\W*"products"\s*:\s*\[.*"handle"', re.DOTALL)
_MARKS: dict[Kind, list[str]] = {
    "customers": ["First Name", "Accepts Email Marketing", "Total Orders"],
    "products": ["Handle", "Option1 Value", "Variant SKU"],
}
_CUSTOMER_COLUMNS = {"id": "Customer ID", "email": "Email", "phone": "Phone"}
_PRODUCT_COLUMNS = {
    "handle": "Handle",
    "title": "Title",
    "product_type": "Type",
    "status": "Status",
    "published": "Published",
    "image": "Image Src",
    **{f"option{number}": f"Option{number} Value" for number in (1, 2, 3)},
    "sku": "Variant SKU",
    "price": "Variant Price",
    "variant_image": "Variant Image",
    "tracker": "Variant Inventory Tracker",
    "policy": "Variant Inventory Policy",
    "quantity": "Variant Inventory Qty",
}


class _Storefront(BaseModel):
    products: list[shopify.Product]


class ShopifyList(NamedTuple):
    name: str
    accounts: list[Account]
    listings: list[ListingEvent]

    @property
    def variants(self) -> int:
        return sum(len(listing.variants) for listing in self.listings)

    def save(self, database: Database) -> int:
        """Counts the customers who got their numbers."""
        with importing(database, None) as writes:
            fingerprint = hashlib.sha256(repr(self).encode()).hexdigest()
            writes.begin(self.name, fingerprint, exports=0, as_of=0, timezone=None)
            writes.put_listings("shopify", self.listings)
            linked = writes.link_shopify_accounts(self.accounts)
        database.wait_for_workers(catalogue=True)
        return linked


def kind_of_list(path: Path) -> Kind | None:
    """It looks only at the start of the file, since every file of orders passes through here too."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError:
        return None  # The reader of orders says what is wrong with it.
    if _STOREFRONT.match(head):
        return "storefront"
    lines = list(map(plain, head.splitlines()))
    found = (kind for kind, marks in _MARKS.items() for line in lines if all(plain(one) in line for one in marks))
    return next(found, None)


def read_list(path: Path, kind: Kind, encoding: str | None = None) -> ShopifyList:
    try:
        if kind == "customers":
            return ShopifyList(path.name, list(_accounts(_rows(path, kind, _CUSTOMER_COLUMNS, encoding))), [])
        if kind == "storefront":
            products = _storefront(path)
        else:
            products = list(_products(_rows(path, kind, _PRODUCT_COLUMNS, encoding)))
        return ShopifyList(path.name, [], [product.as_event(modified_at(path)) for product in products])
    except ValidationError as error:
        reason = describe_validation_error(error.errors()).replace("the body", "it")
        raise InputError(f"{path.name}: {reason}") from None


def _rows(path: Path, kind: Kind, names: dict[str, str], encoding: str | None) -> list[Row]:
    wanted = {plain(name): field for field, name in names.items()}

    def named_fields(row: Sequence[str]) -> set[str]:
        return {wanted[name] for name in map(plain, row) if name in wanted}

    with ExitStack() as archives:
        table = FileReader(archives, named_fields, encoding).tables(path)[0]
        sources = {field: [name] for field, name in names.items() if Columns(table.columns).has(name)}
        if (key := next(iter(names))) not in sources:
            raise InputError(f"{path.name} has no column {names[key]!r}. Export the {kind} from Shopify again.")
        rows = read_rows([Mapping(table, sources)])
    # Shopify puts an apostrophe before a number, so that a spreadsheet keeps it as text.
    columns = {field: rows.column(field).changed(lambda cells: as_text(cells.str.strip_prefix("'"))) for field in names}
    if kind == "customers":
        columns["id"] = columns["id"].changed(lambda ids: as_ids(ids, "customer"))
    cells = {field: column.values.gather(column.codes).to_list() for field, column in columns.items()}
    amounts = {field: columns[field] for field in sources if field in ("price", "quantity")}
    for field, numbers in read_amounts(amounts, None, None)[0].items() if amounts else ():
        cells[field] = [round(number, 4) if math.isfinite(number) else None for number in numbers.tolist()]
    whole = zip(rows.ragged, *cells.values(), strict=True)
    return [dict(zip(cells, row, strict=True)) for is_ragged, *row in whole if not is_ragged]


def _accounts(rows: list[Row]) -> Iterator[Account]:
    for row in rows:
        if row["id"] and row["id"].isdecimal():
            yield Account(row["id"], hashed_addresses([row["email"]], [row["phone"]]))


def _storefront(path: Path) -> list[shopify.Product]:
    if path.stat().st_size > MAX_WHOLE_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_WHOLE_BYTES:,} bytes for a JSON document")
    products = _Storefront.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf")).products
    # Its times are those of the last edit, and its stock is as of the download.
    for product in products:
        product.updated_at = None
        for variant in product.variants:
            variant.updated_at = None
    return products


def _products(rows: list[Row]) -> Iterator[shopify.Product]:
    """A product's own fields are on one of its rows. The others have a further variant or a further picture."""
    with_handles = sorted((row for row in rows if row["handle"]), key=lambda row: row["handle"])
    for _, group in groupby(with_handles, lambda row: row["handle"]):
        own = list(group)
        first = next((row for row in own if row["title"]), own[0])
        is_published = as_flag(first["published"] or "yes") is not False
        yield shopify.Product.model_validate(
            {
                **{name: first[name] for name in ("handle", "title", "product_type")},
                "status": (first["status"] or "active").lower() if is_published else "draft",
                "images": [{"src": row["image"]} for row in (first, *own)],
                "variants": [_variant(row) for row in own if row["option1"] or row["sku"]],
            }
        )


def _variant(row: Row) -> Row:
    return {
        "title": " / ".join(filter(None, (row["option1"], row["option2"], row["option3"]))),
        "sku": row["sku"],
        "price": row["price"],
        "featured_image": {"src": row["variant_image"]},
        "inventory_management": row["tracker"],
        "inventory_policy": (row["policy"] or "").lower(),
        "inventory_quantity": row["quantity"],
    }
