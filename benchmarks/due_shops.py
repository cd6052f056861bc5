"""Shops whose customers order in different ways: CDNOW's real ones, and three kinds of simulated ones."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from buyagain.engine.history import DAY, Orders, pack
from buyagain.inference.catalogue import Catalogue
from buyagain.store.records import Product
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.names import fit_name_features

START = 19_000  # The first day of a simulated shop, which is a Saturday.
PRODUCTS = 300


def dataset_of(customers):
    """From a list of (day, product keys, price) for each customer."""
    histories = {}
    for number, orders in enumerate(customers):
        if orders:
            days, baskets, prices = zip(*orders, strict=True)
            sizes = list(map(len, baskets))
            columns = Orders(
                times=(np.array(days) * DAY).astype(np.int64),
                offsets=np.zeros(len(days), np.int32),
                starts=np.cumsum([0, *sizes]),
                products=np.concatenate(baskets).astype(np.int32),
                quantities=np.ones(sum(sizes), np.float32),
                prices=np.repeat(prices, sizes).astype(np.float32),
            )
            histories[str(number)] = b"".join(pack(columns))
    catalogue = Catalogue((key, Product(f"p{key}", None, str(key % 20), None)) for key in range(1, PRODUCTS + 1))
    return Dataset(histories, catalogue, fit_name_features(catalogue), "dates")


def cdnow(name="CDNOW_master.txt"):
    """The log names no products, so every order holds the same one."""
    lines = (Path(find_spec("lifetimes").origin).with_name("datasets") / name).read_text().splitlines()
    rows = [(cells[0], cells[-3], float(cells[-1])) for cells in map(str.split, lines) if cells[0].isdigit()]
    frame = pl.DataFrame(rows, ["customer", "date", "spend"], orient="row")
    frame = frame.with_columns(day=pl.col("date").str.to_date("%Y%m%d").cast(pl.Int64)).sort("customer", "day")
    grouped = frame.group_by("customer", maintain_order=True).agg("day", "spend")
    return dataset_of(
        [(day, [1], spend) for day, spend in zip(days, spends, strict=True)] for _, days, spends in grouped.iter_rows()
    )


def simulate(customers, days, mean_gap, regularity=1.0, churn=0.0, drift=0.0, seasons=0.0, newcomers=0.5, seed=0):
    """Gaps are Gamma with the shape `regularity`, on a clock that runs faster in the busy season.

    After each order a customer leaves with a probability around `churn`, and their log rate moves by about `drift`.
    """
    random = np.random.default_rng(seed)
    pace = np.exp(seasons * np.cos(2 * np.pi * (np.arange(days + 1) - (days - 40)) / 365) ** 3)
    shop_clock = np.cumsum(pace / pace.mean())
    lasts_for = random.uniform(0.3, 4, PRODUCTS + 1) * mean_gap

    def customer():
        usual = random.choice(np.arange(1, PRODUCTS + 1), random.integers(3, 25), replace=False)
        liking, bought_on = random.beta(1, 2, len(usual)), np.full(len(usual), -1e6)
        gap, leaving = mean_gap / random.gamma(1.5, 1 / 1.5), random.beta(1, 1 / churn) if churn else 0
        time = random.uniform(0, days) if random.random() < newcomers else random.uniform(0, gap)
        orders = []
        while time < shop_clock[-1]:
            day = START + np.interp(time, shop_clock, np.arange(days + 1))
            chosen = random.random(len(usual)) < liking * np.minimum((day - bought_on) / lasts_for[usual], 1)
            bought_on[chosen] = day
            orders.append((day, np.unique([*usual[chosen], random.integers(1, PRODUCTS + 1)]), 3.0))
            if random.random() < leaving:
                break
            gap = max(gap * np.exp(drift * random.normal()), 1)
            time += random.gamma(regularity, gap / regularity)
        return orders

    return dataset_of(customer() for _ in range(customers))


SHOPS = {
    "CDNOW": cdnow,
    "CDNOW sample": lambda: cdnow("CDNOW_sample.txt"),
    "wholesaler": lambda: simulate(5000, 740, 50, regularity=1.5, churn=0.12, drift=0.15, seasons=0.45, newcomers=0.7),
    "small shop": lambda: simulate(250, 400, 25, regularity=4, churn=0.04, drift=0.05),
    "random visits": lambda: simulate(2000, 365, 20),
}
