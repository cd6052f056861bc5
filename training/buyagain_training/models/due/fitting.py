"""Fits both hazard models on the orders before a time."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from buyagain.bundle.due import StoredDueModel, StoredHazards, StoredPopulation
from buyagain.engine.due.columns import OrderFeature, ProductFeature
from buyagain.engine.kernel import frozen
from buyagain.engine.reorder.columns import SUBSTITUTES
from buyagain.engine.reorder.features import ProductTables
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.switching import Switching
from buyagain_training.item_features.tables import ItemRelations, tables_of
from buyagain_training.models.due.hazards import Recipe, count_trees, fit_hazards
from buyagain_training.models.due.population import fit_population
from buyagain_training.models.due.rows import rows_for_orders, rows_for_products
from buyagain_training.models.gbdt import GbdtParams
from buyagain_training.presets import DueParams

TablesAt = Callable[[int], ProductTables]

_TABLE_SHARES = (0.2, 0.45, 0.7)  # Product tables are computed after these shares of the orders.

_FOREST = GbdtParams(200, 0.1, min_data_in_leaf=200, lambda_l2=200, feature_fraction=0.5, feature_fraction_bynode=1)

ORDER_RECIPE = Recipe(
    prior={
        OrderFeature.constant: 0.0,
        OrderFeature.lifetime_odds: 1.0,
        OrderFeature.month_odds: 0.0,
        OrderFeature.season_odds: 0.0,
        OrderFeature.gap_odds: 0.0,
        OrderFeature.log_start: 0.0,
        OrderFeature.one_visit: 0.0,
        OrderFeature.shop_season: 0.0,
    },
    prior_strength=100,
    # A forest would use the shop's season to learn the dates of its training rows by heart.
    forest_columns=[one for one in OrderFeature if one not in (OrderFeature.constant, OrderFeature.shop_season)],
    params=_FOREST._replace(learning_rate=0.08, num_leaves=12, min_data_in_leaf=300, lambda_l2=300),
)
PRODUCT_RECIPE = Recipe(
    prior={
        ProductFeature.constant: 0.0,
        ProductFeature.log_length: 1.0,
        ProductFeature.log_start: 0.0,
        ProductFeature.log_order_rate: 1.0,
        ProductFeature.log_share: 1.0,
        ProductFeature.log_rate: 0.0,
        ProductFeature.log_purchases: 0.0,
        ProductFeature.log_repeat_rate: 0.0,
    },
    prior_strength=30,
    forest_columns=[one for one in ProductFeature if one is not ProductFeature.constant],
    params=_FOREST._replace(num_leaves=24),
)


class TreeCounts(NamedTuple):
    """None leaves the number to the latest snapshots, and 0 means the simple model alone."""

    orders: int | None = None
    products: int | None = None


def end_of_data(dataset: Dataset) -> int:
    """Returns the time up to which the orders are complete.

    A few orders may come long after the rest, such as tests of the API after an old export. The time between them
    must not teach that everyone has left.
    """
    times = dataset.orders.times
    earlier, late = np.quantile(times, [0.78, 0.98], method="lower").tolist()
    return min(int(times.max()) + 1, late + (late - earlier) // 3 + 1)


def table_cache(dataset: Dataset) -> TablesAt:
    """Returns a function that gives the product tables of the orders before a time, and remembers them."""
    shape = len(dataset.catalogue.products), SUBSTITUTES
    no_products, no_rates = frozen(np.zeros(shape, np.int32)), frozen(np.zeros(shape, np.float32))
    no_relations = ItemRelations(no_rates, Switching(no_products, no_rates))
    return cache(lambda time: tables_of(dataset, dataset.orders.times < time, no_relations, columns=()))


def table_times_before(dataset: Dataset, end: int) -> list[int]:
    times = dataset.orders.times[dataset.orders.times < end]
    return sorted({time + 1 for time in np.quantile(times, _TABLE_SHARES, method="lower").tolist()})


def fit_due_model(
    dataset: Dataset, end: int, table_times: list[int], tables_at: TablesAt, params: DueParams, trees: TreeCounts
) -> tuple[StoredDueModel, TreeCounts]:
    """Nothing from `end` on reaches the model. There must be an earlier order."""
    population = fit_population(dataset, end)
    rows = rows_for_orders(dataset, population, end, params)
    order_trees = count_trees(rows, ORDER_RECIPE) if trees.orders is None else trees.orders
    model = StoredDueModel(
        population=StoredPopulation.of(population),
        orders=fit_hazards(rows, ORDER_RECIPE, order_trees),
        products=StoredHazards(weights={}, forest=None),
    )
    rows = rows_for_products(dataset, model.parse(), table_times, tables_at, end, params)
    product_trees = count_trees(rows, PRODUCT_RECIPE) if trees.products is None else trees.products
    model.products = fit_hazards(rows, PRODUCT_RECIPE, product_trees)
    return model, TreeCounts(order_trees, product_trees)
