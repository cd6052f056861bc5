"""The product tables, as they would have stood with only some of the orders known."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from buyagain.catalogue import ProductFacts, product_tables
from buyagain.engine.columns import REORDER_NAMES, STEP_COLUMNS, SUBSTITUTES, Step
from buyagain.engine.features import ProductTables
from buyagain.engine.history import END_OF_TIME
from buyagain.engine.kernel import Floats, Ints, Mask, frozen
from buyagain_training.embeddings import item2vec
from buyagain_training.sales import Sales
from buyagain_training.statistics import product_statistics
from buyagain_training.switching import Switching, observed_switching


class Relations(NamedTuple):
    """Between products. They are slow to find, so layers share those of the earliest."""

    vectors: Floats
    switching: Switching


def find_relations(sales: Sales, known: Mask) -> Relations:
    return Relations(item2vec(sales, known), observed_switching(sales, known, SUBSTITUTES))


def reads_relations(columns: Collection[str]) -> bool:
    return any(name in columns for name in STEP_COLUMNS[Step.embeddings] + STEP_COLUMNS[Step.replacement])


def product_facts(sales: Sales, known: Mask, relations: Relations) -> ProductFacts:
    as_of = int(sales.orders.times[known].max()) if sales.calendar == "dates" and known.any() else END_OF_TIME
    statistics = product_statistics(sales, known, relations.switching.rates)
    return ProductFacts(statistics, relations.vectors, relations.switching.products, as_of)


def identity_rows(sales: Sales) -> Ints:
    """In training, a product's row is its key."""
    return frozen(np.arange(len(sales.catalogue.products), dtype=np.int32))


def tables_of(
    sales: Sales, known: Mask, relations: Relations, columns: Collection[str] = REORDER_NAMES
) -> ProductTables:
    return product_tables(
        sales.traits, identity_rows(sales), sales.groups, product_facts(sales, known, relations), columns
    )
