"""Reads or imports a shop's files, and gives the orders as plain values."""

import hashlib
from pathlib import Path

import polars as pl

from buyagain.clock import to_datetime
from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.options import Options
from buyagain_training.ingest.saving import save
from buyagain_training.ingest.sources.opening import open_source
from buyagain_training.ingest.summary import summarise

SAMPLES = Path(__file__).parents[1] / "exports"
ANA, BEN = (hashlib.sha256(f"{name}@example.com".encode()).hexdigest() for name in ("ana", "ben"))


def read(*paths, **options):
    return open_source(paths, Options(**options)).data(None)


def summary_of(*paths, **options):
    source = open_source(paths, Options(**options))
    return summarise(source, source.data(None))


def import_source(source, database):
    return summarise(source, *save(source, database))


def import_files(paths, database, **options):
    return import_source(open_source(paths, Options(**options), KnownShop(database)), database)


def orders_in(data):
    """By customer and order id: the local time, and each product's quantity in cart order."""
    found, ids = {}, data.products["id"].to_list()
    for i, order in enumerate(data.orders.rows(named=True)):
        if not data.purchases[i]:
            continue
        lines = range(data.starts[i], data.starts[i + 1])
        items = [(ids[data.lines.products[line]], round(float(data.lines.quantities[line]), 3)) for line in lines]
        found[order["customer_id"], order["order_id"]] = (
            to_datetime(order["placed_at"], order["offset"]).isoformat(),
            items,
        )
    return found


def cancelled_in(data):
    return data.orders.filter(pl.col("state").is_in(["cancelled", "unpaid"]))["customer_id", "order_id"].rows()
