"""What the workers do in training: read customers from the database, and turn their cuts into rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.engine.features import ProductTables
from buyagain.engine.history import END_OF_TIME, unpack
from buyagain.store.opening import Address, database_at
from buyagain_training.cuts import HELD_OUT_CUSTOMERS, end_of_training
from buyagain_training.rows import Rows, training_rows
from buyagain_training.sales import in_sample, lot_of
from buyagain_training.sheets import Cut, sheet_of


@dataclass(frozen=True)
class Lesson:
    """What all the tasks share. It goes to each worker once."""

    address: Address
    tables: Sequence[ProductTables]  # by layer, latest first
    columns: Sequence[str]
    split: Split
    share: float  # of the customers, that the trainer itself has read


@dataclass(frozen=True)
class Planned:
    """Cuts that the trainer has chosen. Dask would search a plain list, item by item, for futures."""

    customer_ids: list[str]
    cuts: list[Cut]


def planned_rows(lesson: Lesson, planned: Planned) -> Rows:
    distinct = list(dict.fromkeys(planned.customer_ids))
    histories = dict(zip(distinct, database_at(lesson.address).histories(distinct), strict=True))
    return _rows(lesson, planned.cuts, [histories[one] for one in planned.customer_ids])


def further_rows(lesson: Lesson, after: str, count: int) -> Rows:
    """One cut for each of the next so many customers, apart from those whom the trainer has read."""
    database, cuts, histories = database_at(lesson.address), [], []
    ids = [one for one in database.customers(after, count) if not in_sample(one, lesson.share)]
    ids = [one for one in ids if lesson.split.time or lot_of(one) >= HELD_OUT_CUSTOMERS]
    for customer_id, history in zip(ids, database.histories(ids), strict=True):
        if cut := _one_cut(lesson, int(lot_of(customer_id) * 2**32), history):
            cuts.append(cut)
            histories.append(history)
    return _rows(lesson, cuts, histories)


def _one_cut(lesson: Lesson, number: int, history: bytes) -> Cut | None:
    """Their last order or, with real dates, any that is before the split and after some layer's tables."""
    past, ends = unpack(history, end_of_training(lesson.split)), [one.as_of for one in lesson.tables]
    dated = lesson.split.time is not None
    later = np.flatnonzero(past.times > max(past.times.min(initial=END_OF_TIME), min(ends) if dated else -END_OF_TIME))
    if not len(later):
        return None
    order = later[number % len(later) if dated else -1]
    at, products = int(past.times[order]), past.products[past.starts[order] : past.starts[order + 1]]
    layer = next(layer for layer, end in enumerate(ends) if end < at) if dated else 0
    return Cut(number, at, int(past.offsets[order]), products, layer)


def _rows(lesson: Lesson, cuts: list[Cut], histories: list[bytes]) -> Rows:
    """A history that has since been erased, or been given products that the tables lack, is passed over."""
    pairs = [
        (cut, history)
        for cut, history in zip(cuts, histories, strict=True)
        if 0 < unpack(history, cut.at).products.max(initial=0) < len(lesson.tables[0].rows)
    ]
    if not pairs:
        return Rows.none(len(lesson.columns))
    return training_rows(*sheet_of(pairs, lesson.tables), lesson.columns)[1]


def size_of(rows: Rows) -> int:
    return len(rows.x)
