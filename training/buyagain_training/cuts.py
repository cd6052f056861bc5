"""Which orders are predicted in training, and which orders the product tables may see for each.

A cut is an order to predict from the customer's earlier ones. Splits by customer, splits by time and
extra rows from earlier orders all come down to layers of cuts.
"""

from collections.abc import Sequence
from datetime import UTC
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from buyagain.bundle.manifest import Split
from buyagain.clock import to_datetime, to_engine_time
from buyagain.engine.history import END_OF_TIME
from buyagain.engine.kernel import Longs, Mask
from buyagain_training.sales import Sales
from buyagain_training.thinning import rows_after_thinning

HELD_OUT_CUSTOMERS = 1 / 7
_HELD_OUT_ORDERS = 0.15
_LEAST_HELD_OUT, _MOST_HELD_OUT = 300, 20_000
_MOST_EACH = 100  # of one customer's cuts in a layer, or a till's shared account would fill it
_DEPTHS = (0, 1, 2, 3, 4, 6, 9, 14, 22, 35, 55, 90)  # where layers by customer end, in orders from the last
_LEAST_KNOWN = 0.15  # the share of orders that their tables need
_FIRST_TRAINED_ORDERS = 0.3  # the share of dated orders that only feed histories and tables
_PERIODS = 8


class Layer(NamedTuple):
    known: Mask  # by order; never holds a cut or anything that came after one
    cuts: Longs


def choose_split(sales: Sales, rival: Split | None = None) -> Split:
    """`rival` is the split of a model to be compared with, which must not have seen the held-out orders either."""
    if sales.calendar != "dates":
        return Split(by="customer")
    times = sales.orders.times
    time = to_datetime(int(np.quantile(times, 1 - _HELD_OUT_ORDERS, method="higher")))
    if rival and rival.time and time < rival.time <= to_datetime(int(times.max())):
        time = rival.time
    return Split(by="time", time=time)


def end_of_training(split: Split) -> int:
    return to_engine_time(split.time, UTC)[0] if split.time else END_OF_TIME


def held_out(sales: Sales, split: Split) -> Layer:
    """The orders that no forest is fitted on."""
    if split.time is None:
        theirs = sales.lots < HELD_OUT_CUSTOMERS
        # Where there are few such customers, up to half of each one's orders.
        depths = np.clip(np.diff(sales.first_orders) // 2, 1, -(-_LEAST_HELD_OUT // max(int(theirs.sum()), 1)))
        known, cuts = _from_the_end(sales, 0, np.where(theirs, depths, 1))
        return Layer(known, _spread(sales, cuts[theirs[sales.customers[cuts]]], np.ones(len(known)), _MOST_HELD_OUT))
    known = sales.orders.times < end_of_training(split)
    return Layer(known, _spread(sales, np.flatnonzero(~known & has_past(sales)), np.ones(len(known)), _MOST_HELD_OUT))


def not_held_out(sales: Sales, split: Split) -> Mask:
    """The orders that a model may learn from."""
    known = held_out(sales, split).known
    return known if split.time else known | (sales.lots[sales.customers] >= HELD_OUT_CUSTOMERS)


def training_layers(sales: Sales, split: Split, most_rows: int) -> list[Layer]:
    """Latest first, with at most about `most_rows` training rows in all."""
    rows = rows_after_thinning(sales)
    if split.time is None:
        return _layers_by_customer(sales, rows, most_rows, not_held_out(sales, split))
    times = sales.orders.times
    before = times[times < end_of_training(split)]
    if not len(before):
        return []
    starts = np.quantile(before, np.linspace(_FIRST_TRAINED_ORDERS, 1, _PERIODS, endpoint=False), method="higher")
    bounds, later = np.unique(np.append(starts, before.max() + 1)), has_past(sales)
    layers = []
    for start, end in zip(bounds[-2::-1], bounds[:0:-1], strict=True):
        cuts = np.flatnonzero((start <= times) & (times < end) & later)
        layers.append(Layer(times < start, _spread(sales, cuts, rows, most_rows // (len(bounds) - 1))))
    return [layer for layer in layers if len(layer.cuts)]


def _layers_by_customer(sales: Sales, rows: Longs, most_rows: int, allowed: Mask) -> list[Layer]:
    """Each customer's last order, then earlier ones, for as long as there is room."""
    layers: list[Layer] = []
    for after, depth in pairwise(_DEPTHS):
        known, cuts = _from_the_end(sales, after, depth)
        cuts = cuts[sales.lots[sales.customers[cuts]] >= HELD_OUT_CUSTOMERS]
        if not len(cuts) or (layers and (rows[cuts].sum() > most_rows or known.mean() < _LEAST_KNOWN)):
            break
        layer = Layer(known & allowed, _spread(sales, cuts, rows, most_rows))
        layers += _in_halves(sales, layer, after, allowed) if sales.calendar == "sequence" else [layer]
        most_rows -= int(rows[cuts].sum())
    return layers


def _in_halves(sales: Sales, layer: Layer, after: int, allowed: Mask) -> list[Layer]:
    """With no dates, only other customers' latest orders show what sells now. So each half sees the other's."""
    as_late, odd = _from_the_end(sales, 0, after).known if after else allowed, sales.customers % 2 == 1
    halves = [Layer(layer.known | (as_late & allowed & ~own), layer.cuts[own[layer.cuts]]) for own in (odd, ~odd)]
    return [half for half in halves if len(half.cuts)]


def known_to_all(layers: Sequence[Layer]) -> Mask:
    return np.asarray(np.logical_and.reduce([layer.known for layer in layers]))


def _from_the_end(sales: Sales, after: int, depths: int | np.ndarray) -> Layer:
    """Cuts at each customer's last `depths` orders, apart from the last `after`. None of those orders is known."""
    firsts, times = sales.first_orders, sales.orders.times
    starts = np.maximum(firsts[1:] - depths, firsts[:-1])[sales.customers]
    positions = np.arange(len(times))
    chosen = (starts <= positions) & (positions < firsts[1:][sales.customers] - after)
    return Layer(times < times[starts], np.flatnonzero(chosen & has_past(sales)))


def has_past(sales: Sales) -> Mask:
    """By order: whether the customer has a strictly earlier one."""
    times = sales.orders.times
    return times > times[sales.first_orders[sales.customers]]


def _spread(sales: Sales, cuts: Longs, costs: np.ndarray, budget: int) -> Longs:
    """Cuts within a budget: every customer's first, then every customer's second, and so on."""
    customers = sales.customers[cuts]
    turns = np.arange(len(cuts)) - np.searchsorted(customers, customers)
    order = np.lexsort((np.random.default_rng(0).random(len(cuts)), turns))
    queue = cuts[order[turns[order] < _MOST_EACH]]
    return np.sort(queue[costs[queue].cumsum() <= budget])
