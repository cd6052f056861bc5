"""The product tables, as they would have stood with only some of the orders known."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from buyagain.engine.declarations import Need
from buyagain.engine.history import END_OF_TIME
from buyagain.engine.kernel import Floats, Ints, Mask, frozen
from buyagain.engine.reorder.columns import REORDER_NAMES, SUBSTITUTES, steps_for
from buyagain.engine.reorder.features import ProductTables
from buyagain.inference.catalogue import ItemFeatures, product_tables
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.embeddings import item2vec
from buyagain_training.item_features.statistics import product_statistics
from buyagain_training.item_features.switching import Switching, observed_switching


class ItemRelations(NamedTuple):
    """The item2vec vectors and the switches between products. They are slow to compute, so windows share them."""

    vectors: Floats
    switching: Switching


def find_relations(dataset: Dataset, known: Mask) -> ItemRelations:
    return ItemRelations(item2vec(dataset, known), observed_switching(dataset, known, SUBSTITUTES))


def reads_relations(columns: Collection[str]) -> bool:
    """Says whether any of these features is computed from the item relations."""
    return bool(steps_for(columns) & (1 << Need.EMBEDDINGS | 1 << Need.REPLACEMENT))


def item_features(dataset: Dataset, known: Mask, relations: ItemRelations) -> ItemFeatures:
    # Without real dates the tables have no age, which a time in the far future stands for.
    as_of = int(dataset.orders.times[known].max()) if dataset.calendar == "dates" and known.any() else END_OF_TIME
    statistics = product_statistics(dataset, known, relations.switching.rates)
    return ItemFeatures(statistics, relations.vectors, relations.switching.products, as_of)


def identity_rows(dataset: Dataset) -> Ints:
    """Maps product keys to rows of the tables. In training they are the same."""
    return frozen(np.arange(len(dataset.catalogue.products), dtype=np.int32))


def tables_of(
    dataset: Dataset, known: Mask, relations: ItemRelations, columns: Collection[str] = REORDER_NAMES
) -> ProductTables:
    """Returns the tables that the feature function needs to compute these columns."""
    features = item_features(dataset, known, relations)
    return product_tables(dataset.traits, identity_rows(dataset), dataset.groups, features, columns)
