"""Training rows: the serving feature function, called at past orders."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from buyagain.engine.choice import among
from buyagain.engine.features import ProductTables, candidate_features
from buyagain.engine.kernel import Floats, Longs, Mask, frozen
from buyagain_training.sales import Sales
from buyagain_training.statistics import product_statistics


class Moment(NamedTuple):
    """The arguments with which serving would have been asked about an order, just as it was placed."""

    history: bytes
    at: int
    offset: int
    tables: ProductTables


class Example(NamedTuple):
    x: Floats  # [candidate, feature]
    bought: Mask


def product_tables(sales: Sales, known: Mask, vectors: Floats) -> ProductTables:
    """In training, a product's row is its key."""
    rows = frozen(np.arange(len(sales.catalogue.products), dtype=np.int32))
    return sales.catalogue.tables(sales.traits, rows, product_statistics(sales, known), vectors)


def moment_of(sales: Sales, order: int, tables: ProductTables) -> Moment:
    history = sales.histories[sales.customers[order]]
    return Moment(history, int(sales.orders.times[order]), int(sales.orders.offsets[order]), tables)


def examples(sales: Sales, cuts: Longs, tables: ProductTables) -> Iterator[Example]:
    for order in cuts.tolist():
        keys, x = candidate_features(*moment_of(sales, order, tables))
        yield Example(x, among(keys, sales.products_of(order)))
