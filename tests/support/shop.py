"""A simulated shop in Instacart's layout, with habits that a model can learn."""

import csv
from typing import NamedTuple

import numpy as np

from buyagain.engine.history import DAY, HOUR, Orders, pack
from buyagain.inference.catalogue import Catalogue
from buyagain.store.records import Product
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.names import fit_name_features

PRODUCTS, AISLES, THEMES = 240, 12, 8


class Order(NamedTuple):
    order_id: int
    user_id: int
    kind: str
    number: int
    day: int  # 0 is a Sunday
    hour: int
    gap: int | None
    products: list[int]


def theme(product):
    """Customers keep to a theme, so products of one theme share baskets."""
    return product % THEMES


def simulate(customers=300, seed=0):
    """Each product runs out at its own pace, and each customer has favourites."""
    random, orders = np.random.default_rng(seed), []
    lasts_for = random.uniform(2, 30, PRODUCTS + 1)
    everything = np.arange(1, PRODUCTS + 1)
    for user in range(1, customers + 1):
        own = everything[theme(everything) == theme(user)]
        usual = random.choice(own, random.integers(4, 16), replace=False)
        liking, bought_on = random.beta(1, 1.5, len(usual)), np.full(len(usual), -99)
        day, gap, count = int(random.integers(7)), None, int(random.integers(4, 14))
        for number in range(1, count + 1):
            chosen = random.random(len(usual)) < liking * np.minimum((day - bought_on) / lasts_for[usual], 1)
            bought_on[chosen] = day
            products = list(dict.fromkeys([*usual[chosen].tolist(), int(random.choice(own))]))
            kind = "prior" if number < count else "test" if user % 4 == 0 else "train"
            orders.append(Order(len(orders) + 1, user, kind, number, day, int(random.integers(7, 22)), gap, products))
            gap = int(random.integers(1, 25))
            day += gap
    return orders


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])


def write_folder(folder, orders):
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "aisles.csv", "aisle_id,aisle", [(a, f"aisle {a}") for a in range(AISLES)])
    write_csv(folder / "departments.csv", "department_id,department", [(d, f"department {d}") for d in range(3)])
    products = [(p, f'Crème, "no. {p}"', p % AISLES, p % 3) for p in range(1, PRODUCTS + 1)]
    write_csv(folder / "products.csv", "product_id,product_name,aisle_id,department_id", products)
    write_csv(
        folder / "orders.csv",
        "order_id,user_id,eval_set,order_number,order_dow,order_hour_of_day,days_since_prior_order",
        [(*o[:4], o.day % 7, f"{o.hour:02}", None if o.gap is None else float(min(o.gap, 30))) for o in orders],
    )
    for kind in ("prior", "train"):
        lines = [(o.order_id, p, i, 0) for o in orders if o.kind == kind for i, p in enumerate(o.products, 1)]
        write_csv(folder / f"order_products__{kind}.csv", "order_id,product_id,add_to_cart_order,reordered", lines)
    return folder


def history_of(*orders):
    """From (time, product keys) pairs."""
    products = [key for _, keys in orders for key in keys]
    columns = Orders(
        times=np.array([time for time, _ in orders], np.int64),
        offsets=np.zeros(len(orders), np.int32),
        starts=np.cumsum([0, *(len(keys) for _, keys in orders)]),
        products=np.array(products, np.int32),
        quantities=np.ones(len(products), np.float32),
        prices=np.full(len(products), np.nan, np.float32),
    )
    return b"".join(pack(columns))


def dataset_of(orders, dated):
    """Without a database. A product's key is its number."""
    by_user = {}
    for order in orders:
        by_user.setdefault(str(order.user_id), []).append((order.day * DAY + order.hour * HOUR, order.products))
    products = [(p, Product(str(p), None, str(p % AISLES), str(p % 3))) for p in range(1, PRODUCTS + 1)]
    catalogue = Catalogue(products)
    return Dataset(
        {user: history_of(*theirs) for user, theirs in by_user.items()},
        catalogue,
        fit_name_features(catalogue),
        "dates" if dated else "weekdays",
    )
