"""Lays runs of a customer's orders out as sequences: one for each product, aisle and department, and one of orders.

A window is the moments just before some consecutive orders. A product's sequence starts at the first moment after it
was bought, and all sequences end with their window.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from buyagain.engine.declarations import Need
from buyagain.engine.kernel import Floats, Ints, Longs, kernel
from buyagain.engine.reorder.columns import CUSTOMER_COLUMNS, Feature
from buyagain.engine.reorder.features import candidate_features
from buyagain_training.data.candidates import Query

WINDOW = 24  # moments; the features bring in what came before
BATCH_ROWS = 10_000

# The product tables have seen most of the orders that the network learns from, so it may not read them.
# It reads no optional step either, since it is shown each order itself.
# Stored networks have a weight for each of these features in turn, so a new feature is not among them.
_OWN = [column for column in Feature if column.needs is Need.HISTORY and column.released]
ORDER_INPUTS = np.array([column for column in _OWN if column < CUSTOMER_COLUMNS])
PRODUCT_INPUTS = np.array([Feature.gap, Feature.orders, *(column for column in _OWN if column >= CUSTOMER_COLUMNS)])


class Level(NamedTuple):
    """Sequences end to end. All but `lengths` are by row."""

    lengths: Longs
    sequences: Longs
    steps: Longs  # from the start of the sequence
    parents: Longs  # the row for the same moment, one level up


class Batch(NamedTuple):
    levels: list[Level]  # products, aisles, departments, orders
    product_inputs: Floats
    order_inputs: Floats
    products: Ints  # each product sequence's row in the tables
    rows: list[list[Longs]]  # by window and moment: the rows of its candidates
    keys: list[Ints]  # by window: its last moment's candidates, which start with those of each earlier one


def lay_out(windows: Sequence[Sequence[Query]]) -> Batch:
    """Every moment must have a history."""
    tables = windows[0][0].tables._replace(steps=0)
    features = [[candidate_features(*query[:3], tables) for query in window] for window in windows]
    keys = [window[-1][0] for window in features]
    counts = [np.array([len(keys) for keys, _ in window]) for window in features]
    lengths = np.concatenate([len(one) - one.searchsorted(np.arange(one[-1]), "right") for one in counts])
    ends, first = lengths.cumsum(), 0
    inputs, rows = np.empty((ends[-1], len(PRODUCT_INPUTS)), np.float32), []
    for window in features:
        rows.append([ends[first : first + len(x)] - len(window) + step for step, (_, x) in enumerate(window)])
        for where, (_, x) in zip(rows[-1], window, strict=True):
            _copy(x, PRODUCT_INPUTS, inputs, where)
        first += len(window[-1][0])
    order_inputs = np.array([x[0] for window in features for _, x in window])[:, ORDER_INPUTS]

    all_keys = np.concatenate(keys)
    paths = np.column_stack(
        [np.repeat(np.arange(len(keys)), list(map(len, keys))), tables.departments[all_keys], tables.aisles[all_keys]]
    )
    levels = []
    for depth in (3, 2, 1):
        codes = np.ravel_multi_index(tuple(paths[:, :depth].T), paths[:, :depth].max(axis=0) + 1)
        _, firsts, parents = np.unique(codes, return_index=True, return_inverse=True)
        parent_lengths = np.zeros(len(firsts), np.int64)
        np.maximum.at(parent_lengths, parents, lengths)
        levels.append(_level(lengths, parent_lengths.cumsum()[parents]))
        paths, lengths = paths[firsts], parent_lengths
    return Batch([*levels, _level(lengths, lengths.cumsum())], inputs, order_inputs, tables.rows[all_keys], rows, keys)


def _level(lengths: Longs, parent_ends: Longs) -> Level:
    sequences = np.repeat(np.arange(len(lengths)), lengths)
    steps = np.arange(len(sequences)) - (lengths.cumsum() - lengths)[sequences]
    return Level(lengths, sequences, steps, (parent_ends - lengths)[sequences] + steps)


@kernel
def _copy(x: Floats, columns: Longs, target: Floats, rows: Longs) -> None:
    for c, row in enumerate(rows):
        for i, column in enumerate(columns):
            target[row, i] = x[c, column]
