"""A dated shop whose customers keep a rhythm, with a few whose every order is spelt out."""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np

from buyagain.bundle.registry import ModelRegistry
from buyagain.client import Client
from buyagain.clock import to_engine_time
from buyagain.store.opening import open_database
from buyagain_training import pipeline
from buyagain_training.data.loading import read_dataset
from buyagain_training.presets import FAST
from tests.support import experiments
from tests.support.exports import import_files
from tests.support.processes import Service
from tests.support.shop import write_csv

READ_KEY, WRITE_KEY = "r" * 16, "w" * 16
DAYS = 300
START = datetime(2024, 1, 1, 10, tzinfo=UTC)
END = START + timedelta(DAYS)
GOODS = {"tea": "=Tea", "jam": "Jam", "oats": "Oats", "soap": "Soap", "rice": "Rice", "figs": "Figs", "salt": "Salt"}

# By customer: the days before the end on which they ordered, and the price of each line.
NAMED = {
    "due@shop.example": (range(208, 11, -14), 2),
    "fresh@shop.example": (range(281, 0, -28), 2),
    "late@shop.example": (range(220, 19, -10), 2),
    "big@shop.example": (range(200, 59, -7), 1234.56),
    "small@shop.example": (range(200, 59, -7), 1),
    "new@shop.example": ([3], 2),
    "gone@shop.example": ([280], 2),
}


def write_orders(path, customers=150):
    """The named customers have tea in every order and jam in every other. Every order also has postage."""
    random, rows = np.random.default_rng(0), []

    def add(customer, day, products, price):
        number, placed = len(rows), (START + timedelta(day)).isoformat()
        for product in [*products, "post"]:
            name, aisle = GOODS.get(product, "Postage"), "drinks" if product == "tea" else "pantry"
            rows.append((customer, f"o{number}", placed, product, name, aisle, 1 + 2 * (product == "tea"), price))

    for customer, (days_before, price) in NAMED.items():
        for number, days in enumerate(days_before):
            add(customer, DAYS - days, ["tea", "jam"][: 1 + number % 2], price)
    for customer in range(customers):
        gap, day, usual = random.uniform(5, 30), random.uniform(0, 100), random.choice(list(GOODS), 4, replace=False)
        while day < DAYS and random.random() > 0.015:
            add(f"c{customer}", day, usual[random.random(4) < [1, 0.6, 0.3, 0.1]], 2)
            day += gap * random.gamma(25, 1 / 25)
    write_csv(path, "customer,order,date,sku,name,category,quantity,price", rows)
    return path


def trained_shop(path):
    with open_database(f"sqlite:///{path / 'buyagain.db'}", create=True) as database:
        import_files([write_orders(path / "orders.csv")], database)
        dataset = read_dataset(database)
    trained = pipeline.train(dataset, ModelRegistry(path / "models"), FAST._replace(suggestion_orders=0))
    return SimpleNamespace(path=path, dataset=dataset, bundle=trained.bundle, scores=trained.evaluation.due)


@contextmanager
def serving(dated, folder):
    """Serves a copy of the trained shop, with keys."""
    path = shutil.copytree(dated.path, folder / "work")
    service = Service(cwd=path, api_keys=f"read:{READ_KEY},write:{WRITE_KEY}")
    with service, Client(service.url, WRITE_KEY) as client, open_database(f"sqlite:///{path}/buyagain.db") as database:

        def finished_experiment():
            return experiments.running(database, started_at=to_engine_time(END - timedelta(70), UTC)[0], weeks=8)

        yield SimpleNamespace(
            path=path, service=service, client=client, database=database, finished_experiment=finished_experiment
        )
