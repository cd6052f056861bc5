"""A training set for the tests of models."""

from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain_training.data.splits import choose_split, trainable_orders, training_windows
from buyagain_training.data.training_set import make_folds
from buyagain_training.item_features.tables import find_relations


def training_set_of(dataset):
    split = choose_split(dataset)
    windows = training_windows(dataset, split, 10**6)
    relations = find_relations(dataset, windows[-1].known)
    return make_folds(dataset, windows, trainable_orders(dataset, split), relations, REORDER_NAMES).with_rows()
