"""A catalogue that is imported without any orders."""

from collections.abc import Callable
from contextlib import ExitStack

import polars as pl

from buyagain.errors import InputError
from buyagain.store.database import Database
from buyagain.store.importing import importing
from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.catalogues import listed_products
from buyagain_training.ingest.options import Options
from buyagain_training.ingest.products import no_product_in_common, tidied
from buyagain_training.ingest.questions import Questions
from buyagain_training.ingest.recognition.tables import Tables, in_given_order, read_catalogue
from buyagain_training.ingest.rows import read_rows
from buyagain_training.runtime.progress import step

_MAX_NEW_PRODUCTS = 50  # A longer list that shares no id with the shop more likely has its ids in another column.


class CatalogueFile:
    def __init__(self, options: Options, known: KnownShop, show: Callable[[Tables], None] = lambda _: None) -> None:
        with step("Reading files"), ExitStack() as archives:
            self.tables = Tables([], catalogue=read_catalogue(options, known, archives))
            Questions(one for reading in self.tables.catalogue for one in reading.questions()).stop_if_any()
            rows = read_rows(in_given_order(self.tables.catalogue))
        show(self.tables)
        self.description = rows.mappings[0].table.name
        self.products = tidied(listed_products(rows, options.decimal))
        if not len(self.products):
            raise InputError(f"{self.description} lists no product with an id")
        is_guessed = "product" not in self.tables.catalogue[0].answers.columns
        are_all_new = known.product_names and not known.count_products(self.products["id"].to_list())
        if is_guessed and are_all_new and len(self.products) > _MAX_NEW_PRODUCTS:
            raise no_product_in_common(next(iter(known.product_names)))

    def save(self, database: Database) -> None:
        with importing(database, None) as writes:
            fingerprint = f"catalogue {self.products.select(pl.struct(pl.all()).hash().sum()).item()}"
            writes.begin(self.description, fingerprint, exports=0, as_of=0, timezone=None)
            writes.remember_layouts({one.answers.key: one.answers.as_stored() for one in self.tables.catalogue})
            writes.put_products(self.products.iter_rows(named=True))
        database.wait_for_workers(catalogue=True)
