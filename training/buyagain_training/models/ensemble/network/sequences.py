"""Lays out the network's input as sequences: one for each product, aisle and department, and one of the orders.

A segment is a run of consecutive orders of one customer. It has a step for each order, which holds the features from
just before that order. A product's sequence starts at the first step at which it is a candidate, and every sequence
ends with its segment.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from buyagain.engine.declarations import Need
from buyagain.engine.kernel import Floats, Ints, Longs, kernel
from buyagain.engine.reorder.columns import CUSTOMER_COLUMNS, Feature
from buyagain.engine.reorder.features import ProductTables, candidate_features
from buyagain_training.data.candidates import Query

MAX_STEPS = 24  # A segment is no longer than this. Earlier orders still reach the network, through the features.
BATCH_ROWS = 10_000

# The network reads only features of the customer's own history. The product tables have seen most of the orders that
# it trains on, so they would leak its labels. The optional features only summarise orders that it sees for itself.
# A stored network has a weight for each input in turn, so features that were added after a release stay out too.
_INPUTS = [feature for feature in Feature if feature.needs is Need.HISTORY and feature.released]
ORDER_INPUTS = np.array([feature for feature in _INPUTS if feature < CUSTOMER_COLUMNS])
PRODUCT_INPUTS = np.array(
    [Feature.gap, Feature.orders, *(feature for feature in _INPUTS if feature >= CUSTOMER_COLUMNS)]
)


class Level(NamedTuple):
    """The sequences of one level of the hierarchy, end to end, with a row for each step of each."""

    lengths: Longs  # The length of each sequence.
    sequences: Longs  # For each row, its sequence.
    steps: Longs  # For each row, its index in its sequence.
    parents: Longs  # For each row, the row for the same order one level up.


class SequenceBatch(NamedTuple):
    levels: list[Level]  # These are the products, the aisles, the departments and the orders.
    product_inputs: Floats
    order_inputs: Floats
    products: Ints  # For each product sequence, the product's row in the tables.
    rows: list[list[Longs]]  # For each segment and step, the product-level rows of its candidates.
    keys: list[Ints]  # For each segment, its last step's candidates. Those of an earlier step are a prefix of them.


def lay_out(segments: Sequence[Sequence[Query]]) -> SequenceBatch:
    """Every query must have at least one earlier order."""
    tables = segments[0][0].tables._replace(steps=0)  # This skips the optional features.
    features = [
        [candidate_features(query.history, query.at, query.offset, tables) for query in segment] for segment in segments
    ]
    keys = [segment[-1][0] for segment in features]
    matrices = [[x for _, x in segment] for segment in features]
    lengths = np.concatenate([_product_lengths(segment) for segment in matrices])
    product_inputs, rows = _product_inputs(matrices, lengths)
    # The customer's columns are the same in all the rows of a step.
    order_inputs = np.array([x[0] for segment in matrices for x in segment])[:, ORDER_INPUTS]
    levels = _levels(keys, lengths, tables)
    return SequenceBatch(levels, product_inputs, order_inputs, tables.rows[np.concatenate(keys)], rows, keys)


def _product_lengths(segment: list[Floats]) -> Longs:
    """Returns the length of each product's sequence. Each step only appends candidates to those of the one before."""
    candidate_counts = np.array([len(x) for x in segment])
    first_steps = candidate_counts.searchsorted(np.arange(candidate_counts[-1]), "right")
    return len(segment) - first_steps


def _product_inputs(segments: list[list[Floats]], lengths: Longs) -> tuple[Floats, list[list[Longs]]]:
    """Regroups the feature rows, which come step by step, into product sequences. Also returns where each row went."""
    ends = lengths.cumsum()
    inputs = np.empty((ends[-1], len(PRODUCT_INPUTS)), np.float32)
    rows, first_sequence = [], 0
    for segment in segments:
        segment_rows = []
        for step, x in enumerate(segment):
            # All of a segment's sequences end together, so a step is equally far from the end of each.
            step_rows = ends[first_sequence : first_sequence + len(x)] - len(segment) + step
            _copy_rows(x, PRODUCT_INPUTS, inputs, step_rows)
            segment_rows.append(step_rows)
        rows.append(segment_rows)
        first_sequence += len(segment[-1])
    return inputs, rows


def _levels(keys: list[Ints], lengths: Longs, tables: ProductTables) -> list[Level]:
    """Groups the product sequences by aisle, those by department, and those by segment."""
    all_keys = np.concatenate(keys)
    segment_numbers = np.repeat(np.arange(len(keys)), list(map(len, keys)))
    # Sequences have the same parent if their paths have the same first `depth` columns.
    paths = np.column_stack([segment_numbers, tables.departments[all_keys], tables.aisles[all_keys]])
    levels = []
    for depth in (3, 2, 1):
        prefixes = paths[:, :depth]
        codes = np.ravel_multi_index(tuple(prefixes.T), prefixes.max(axis=0) + 1)
        _, first_children, parents = np.unique(codes, return_index=True, return_inverse=True)
        # A parent's sequence is as long as its longest child's.
        parent_lengths = np.zeros(len(first_children), np.int64)
        np.maximum.at(parent_lengths, parents, lengths)
        levels.append(_level(lengths, parent_lengths.cumsum()[parents]))
        paths, lengths = paths[first_children], parent_lengths
    # A row of the top level is its own parent.
    return [*levels, _level(lengths, lengths.cumsum())]


def _level(lengths: Longs, parent_ends: Longs) -> Level:
    """`parent_ends` holds, for each sequence, the row at which its parent's sequence ends."""
    sequences = np.repeat(np.arange(len(lengths)), lengths)
    starts = lengths.cumsum() - lengths
    steps = np.arange(len(sequences)) - starts[sequences]
    return Level(lengths, sequences, steps, (parent_ends - lengths)[sequences] + steps)


@kernel
def _copy_rows(x: Floats, columns: Longs, target: Floats, rows: Longs) -> None:
    """Does `target[rows] = x[:, columns]` without the temporary array."""
    for candidate, row in enumerate(rows):
        for target_column, column in enumerate(columns):
            target[row, target_column] = x[candidate, column]
