"""What a user's method may return to `backtest`."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

from buyagain.errors import InputError
from buyagain.schemas import Discoveries, Discovery
from buyagain_training.library.shop import import_orders
from buyagain_training.library.user_methods import MethodRunner
from buyagain_training.presets import FAST

NAMES = {70: "Tea", 80: "Milk", 90: "Jam", 91: "Jam", 99: "Wine"}
ORDERS = [[70, 80, 90, 91, 99], [80, 70, 99], [80, 99], [70]]


@pytest.fixture(scope="module")
def basket_of():
    """Gives the basket that a method is scored with for the last order. An unknown product is an empty id."""
    rows = [("a", f"2025-01-2{day}", one, NAMES[one]) for day, order in enumerate(ORDERS) for one in order]
    catalogue = pd.DataFrame({"product_id": [99], "recommendable": [False]})
    frame = pd.DataFrame(rows, columns=["customer_id", "date", "product_id", "product_name"])
    shop = import_orders(frame, {"catalogue": catalogue})
    dataset, _ = shop.dataset(FAST)
    runner = MethodRunner(shop, dataset)

    def basket_of(method):
        prediction = runner.predictions("mine", method, [3], None)[3]
        return [dataset.catalogue.products[key].id for key in prediction.ranked]

    return basket_of


ITEMS = [Discovery(product_id=one, name=None, probability=0.5) for one in ("80", "70")]


@pytest.mark.parametrize(
    "method",
    [
        lambda history: history["product_id"].value_counts().head(2),
        lambda history: history["product_id"].value_counts().index[:2],
        lambda history: history["product_id"].value_counts().head(2).reset_index(),
        lambda history: history["product_id"].value_counts().head(2).to_dict(),
        lambda history: history.groupby("product_id")[["quantity"]].sum().nlargest(2, "quantity"),
        lambda history: history.loc[history["order_number"] == 2, "product_id"],
        lambda history: history[history["order_number"] == 2],
        lambda history: Counter(history["product_id"]).most_common(2),
        lambda history: pd.Series(Counter(history["product_id"])).nlargest(2),
        lambda history: pl.Series("product_id", history["product_id"].tolist()).value_counts(sort=True).head(2),
        lambda _: pl.Series([80, 70]),
        lambda _: np.array([80.0, np.nan, 70.0]),
        lambda _: (one for one in ("80.0", " 80", b"70")),
        lambda _: [(0.9, "80"), (0.5, "70")],
        lambda _: [(80,), (70,)],
        lambda _: [{"product_id": 80}, {"product_id": 70}],
        lambda _: ITEMS,
        lambda _: Discoveries(user_id="a", items=ITEMS, model_version="1"),
        lambda _: ["Milk", "Tea"],
        lambda _: [99, 80, 70],  # The first is not recommendable.
    ],
)
def test_a_basket_may_come_in_any_clear_form(basket_of, method):
    assert basket_of(method) == ["80", "70"]


def test_an_unknown_product_is_a_miss_and_a_basket_may_be_empty(basket_of):
    assert basket_of(lambda _: ["gone", 80]) == ["", "80"]
    assert basket_of(lambda _: []) == []


def test_a_method_with_any_keywords_gets_them_all(basket_of):
    assert basket_of(lambda history, **context: [80] * (context.keys() == {"at", "user_id", "cutoff"})) == ["80"]


def test_a_history_lacks_what_is_not_recommendable(basket_of):
    histories = []
    basket_of(lambda history: histories.append(history) or [])
    assert histories[0]["product_id"].tolist() == ["70", "80", "90", "91", "80", "70", "80"]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda _: None, "returned None"),
        (lambda _: ["Jam"], "which 2 products have"),
        (lambda _: [(80, 70)], "not clear which is the product"),
        (lambda _: [["80", "70"]], "not clear which is the product"),
        (lambda history: history[["quantity"]], "no product_id column"),
        (lambda history: history["product_id"].value_counts() > 1, "true or false"),
        (lambda history: history["quantity"] > 0, "a bool in place of a product"),
        (lambda history: history["product_id"].value_counts().values, "such as '3', is not a product id"),
        (lambda _: (1 / zero for zero in [0]), "failed for customer 'a': ZeroDivisionError"),
    ],
)
def test_anything_else_is_refused_by_the_methods_name(basket_of, method, message):
    with pytest.raises(InputError, match=f"'mine'.*{message}"):
        basket_of(method)
