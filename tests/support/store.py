"""A shop's database that tests import into and write to in their own process, and read back in plain values."""

import os
from datetime import UTC, datetime
from itertools import count

import sqlalchemy as sa

from buyagain.clock import to_datetime, to_engine_time
from buyagain.engine.history import unpack
from buyagain.ids import stored_id
from buyagain.store import schema
from buyagain.store.backup import open_backup, write_backup
from buyagain.store.known_shop import KnownShop
from buyagain.store.live import Item, NewOrder, Writer
from buyagain.store.opening import open_database
from buyagain.store.restore import restore_backup
from buyagain.store.undo import undo_import
from buyagain_training.ingest.options import Options
from buyagain_training.ingest.sources.catalogue_file import CatalogueFile
from buyagain_training.ingest.sources.instacart import InstacartFolder
from tests.support.exports import import_files, import_source

HEADER = "customer,order,date,sku,qty,status"
NO_IDS = "customer,date,sku,qty,status"


def engine_time(text):
    return to_engine_time(datetime.fromisoformat(text), None)


def export(*rows, header=HEADER):
    """The text of a file. A row may leave out the quantity and the status."""
    width = header.count(",")
    return "\n".join([header, *(row + "," * (width - row.count(",")) for row in rows)]) + "\n"


class Store:
    """No service runs beside it, so nothing waits for workers."""

    def __init__(self, url, folder):
        self.database, self._folder, self._numbers = open_database(url, create=True), folder, count()
        self.database.wait_for_workers = lambda **_: None
        self.writer = Writer(self.database)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.database.__exit__()

    def import_files(self, *texts, names=None, **options):
        folder = self._folder / f"import-{next(self._numbers)}-{id(self)}"
        folder.mkdir(parents=True)
        paths = [folder / name for name in names or (f"orders{number}.csv" for number in range(len(texts)))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return import_files(paths, self.database, **options)

    def import_rows(self, *rows, header=HEADER, **options):
        return self.import_files(export(*rows, header=header), **options)

    def import_catalogue(self, text, saved_at=None, **options):
        """`saved_at` is the file's time, as text."""
        path = self._folder / f"products-{next(self._numbers)}-{id(self)}.csv"
        path.write_text(text, encoding="utf-8")
        seconds = datetime.fromisoformat(saved_at or now_text()).timestamp()
        os.utime(path, (seconds, seconds))
        CatalogueFile(Options(catalogue=path, **options), KnownShop(self.database)).save(self.database)

    def put(self, customer, order_id, placed_at, items, updated_at=None):
        """`items` is a text such as "tea jam*2"."""
        lines = [
            Item(name, float(quantity or 1), None)
            for name, _, quantity in (one.partition("*") for one in items.split())
        ]
        updated = updated_at and engine_time(updated_at)[0]
        return self.writer.put_order(
            NewOrder(stored_id(customer), order_id, *engine_time(placed_at), lines, updated)
        ).result

    def delete(self, customer, order_id):
        self.writer.delete_order(stored_id(customer), order_id)

    def erase(self, customer):
        self.writer.erase(stored_id(customer))

    def merge(self, customer, other):
        self.writer.merge(stored_id(customer), stored_id(other))

    def undo(self):
        return undo_import(self.database)

    def backup(self):
        path = self._folder / f"backup-{next(self._numbers)}-{id(self)}"
        write_backup(self.database, path)
        return path

    def restore(self, path, replace=True):
        with open_backup(path) as backup:
            return restore_backup(backup, self.database, replace)

    def orders(self, customer):
        """Oldest first: each order's id, its time on the shop's clock, and its items as `put` takes them."""
        products, found = dict(self.database.products()), []
        for order_id, packed in reversed(self.database.latest_orders(stored_id(customer), 0, 10_000)):
            order = unpack(packed)
            time = to_datetime(int(order.times[0]), int(order.offsets[0])).strftime("%Y-%m-%d %H:%M")
            lines = zip(order.products.tolist(), order.quantities.tolist(), strict=True)
            items = (products[key].id + (f"*{quantity:g}" if quantity != 1 else "") for key, quantity in lines)
            found.append((order_id, time.removesuffix(" 00:00"), " ".join(items)))
        return found

    def everything(self):
        return {customer: self.orders(customer) for customer in self.database.customers("", 10_000)}

    def products(self):
        return {product.id: product for _, product in self.database.products() if product.id}

    def dump(self):
        """Every row of every table, as text."""
        with self.database.transaction() as connection:
            return repr([connection.execute(sa.select(table)).all() for table in schema.metadata.tables.values()])


def now_text():
    return datetime.now(UTC).isoformat()


def dump(url):
    with open_database(url, create=True) as database, database.transaction() as connection:
        return {name: sorted(connection.execute(table.select())) for name, table in schema.metadata.tables.items()}


def import_folder(folder, url):
    with open_database(url, create=True) as database:
        return import_source(InstacartFolder(folder), database)
