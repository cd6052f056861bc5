"""Turns the two hazard models into probabilities for any window, and into a date.

A model gives each interval's hazard: the probability of the event in it, if there has been none before. Hazards only
ever add up, so a longer window can never have a lower probability.
"""

from typing import NamedTuple

import numpy as np

from buyagain.engine.due.columns import ORDER_EDGES, PRODUCT_EDGES
from buyagain.engine.due.orders import Population, order_rows
from buyagain.engine.due.products import PRODUCT_EDGE_POSITIONS, fill_interval_columns, product_rows
from buyagain.engine.history import DAY, MINUTE, Orders, local_day
from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, kernel
from buyagain.engine.numbering import argsort_descending
from buyagain.engine.reorder.features import ProductTables
from buyagain.engine.trees.forest import Forest, log_odds
from buyagain.engine.trees.simd import BLOCK_SIZE

SHORTLIST = BLOCK_SIZE  # This many products cost the forest kernel no more than one does.
# The range is meant to hold 80%. It aims a little higher, since holidays and the like move later orders out of it.
RANGE_SHARE = 0.82

_EVEN_HAZARD = float(np.log(2))  # This cumulative hazard is a probability of one half.
_MAX_SHARE = 0.97  # Rounding a range to whole days must not carry its end far into the tail.
_MAX_LOG_ODDS = 20.0
_MAX_PROBABILITY = 0.999  # However regular a customer is, they can move house.


class HazardModel(NamedTuple):
    weights: Doubles  # The simple model's weight for each of a row's first columns.
    forest: Forest  # Its output is added to the simple model's log-odds. It has no trees where it would not help.


class Timing(NamedTuple):
    """When a customer will order."""

    customer: Floats  # The first of their `order_rows`.
    hazards: Doubles  # The cumulative hazard of an order, at each of `ORDER_EDGES`.

    def probability(self, within: float) -> float:
        return probability_within(self.hazards, float(within))


class LikelyDays(NamedTuple):
    """The range of the next order's day, and its median, in days since 1970 on the shop's calendar.

    They assume an order within the longest window. The range holds as near `RANGE_SHARE` of those as whole days allow.
    """

    earliest: int
    median: int
    latest: int
    probability: float  # That the range holds the next order, without that assumption.


def days_of_next_order(timing: Timing, at: int, offset: int) -> LikelyDays | None:
    """Returns None if the customer is more likely than not to place no order in the longest window."""
    return LikelyDays(*_likely_days(timing.hazards, at, offset)) if timing.hazards[-1] >= _EVEN_HAZARD else None


class DueModel(NamedTuple):
    population: Population
    orders: HazardModel
    products: HazardModel

    def timing(self, past: Orders, at: int, offset: int) -> Timing:
        """There must be an order, and all must be before `at`."""
        return Timing(*_timing(past, at, offset, self.population, self.orders))

    def likeliest(
        self, past: Orders, at: int, timing: Timing, within: float, tables: ProductTables, offered: Mask, count: int
    ) -> tuple[Ints, Doubles]:
        """Returns the keys of the `count` products likeliest to be bought in the window, and their probabilities."""
        return _likeliest(past, at, *timing, float(within), tables, offered, count, self.products)


@kernel
def interval_hazards(model: HazardModel, x: Floats) -> Doubles:
    """Returns -log(1 - p) for each row's probability p. It writes the simple model's log-odds into the first column."""
    for row in range(len(x)):
        simple = 0.0
        for column in range(1, len(model.weights)):
            simple += model.weights[column] * x[row, column]
        x[row, 0] = simple
    hazards = log_odds(model.forest, x)
    for row in range(len(x)):
        hazards[row] = np.log1p(np.exp(min(max(hazards[row] + x[row, 0], -_MAX_LOG_ODDS), _MAX_LOG_ODDS)))
    return hazards


@kernel
def _timing(past: Orders, at: int, offset: int, population: Population, model: HazardModel) -> tuple[Floats, Doubles]:
    x = order_rows(past, at, offset, population)
    cumulative = np.zeros(len(ORDER_EDGES))
    for interval, hazard in enumerate(interval_hazards(model, x)):
        cumulative[interval + 1] = cumulative[interval] + hazard
    return x[0], cumulative


@kernel
def _interpolate(value: float, points: Doubles, results: Doubles) -> float:
    """Does what `np.interp` does for one value, which in Numba is slow to compile and to run."""
    for end in range(1, len(points)):
        if value < points[end]:
            share = max(value - points[end - 1], 0) / (points[end] - points[end - 1])
            return float(results[end - 1] + share * (results[end] - results[end - 1]))
    return float(results[-1])


@kernel
def probability_within(hazards: Doubles, within: float) -> float:
    """Within an interval, the rate of ordering is taken to be constant."""
    return float(min(-np.expm1(-_interpolate(within, ORDER_EDGES.copy(), hazards)), _MAX_PROBABILITY))


@kernel
def _likely_days(hazards: Doubles, at: int, offset: int) -> tuple[int, int, int, float]:
    edges, total = ORDER_EDGES.copy(), -np.expm1(-hazards[-1])
    now = (at + offset * MINUTE) / DAY
    today = local_day(at, offset)

    def time_at(share: float) -> float:
        return now + _interpolate(-np.log1p(-min(share, _MAX_SHARE) * total), hazards, edges)

    median = int(np.floor(time_at(0.5)))
    first = max(min(int(np.floor(time_at((1 - RANGE_SHARE) / 2) + 0.5)), median), today)
    share_before = -np.expm1(-_interpolate(first - now, edges, hazards)) / total
    last = max(int(np.floor(time_at(share_before + RANGE_SHARE) + 0.5)) - 1, median)
    by_last = -np.expm1(-_interpolate(last + 1 - now, edges, hazards))
    return first, median, last, by_last - share_before * total


@kernel
def _likeliest(
    past: Orders,
    at: int,
    customer: Floats,
    order_hazards: Doubles,
    within: float,
    tables: ProductTables,
    offered: Mask,
    count: int,
    model: HazardModel,
) -> tuple[Ints, Doubles]:
    keys, x = product_rows(past, at, customer, tables, offered, max(count, SHORTLIST))
    order_hazard = _interpolate(within, ORDER_EDGES.copy(), order_hazards)
    cumulative = np.zeros(len(keys))
    for interval in range(len(PRODUCT_EDGES) - 1):
        if PRODUCT_EDGES[interval] < within:
            # Where the window ends inside an interval, it gets the share of it in which the orders fall.
            at_start = order_hazards[PRODUCT_EDGE_POSITIONS[interval]]
            at_end = order_hazards[PRODUCT_EDGE_POSITIONS[interval + 1]]
            share = min((order_hazard - at_start) / (at_end - at_start), 1)
            fill_interval_columns(x, interval, order_hazards)
            for place, hazard in enumerate(interval_hazards(model, x)):
                cumulative[place] += share * hazard

    order_probability = probability_within(order_hazards, within)
    best = argsort_descending(cumulative)[:count]
    best_keys, probabilities = np.empty(len(best), np.int32), np.empty(len(best))
    for rank, place in enumerate(best):
        best_keys[rank] = keys[place]
        probabilities[rank] = min(-np.expm1(-cumulative[place]), order_probability)
    return best_keys, probabilities
