"""Counts the plain facts about a customer's purchases that explanations give."""

import numpy as np

from buyagain.engine.history import Orders, local_day
from buyagain.engine.kernel import Ints, Longs, kernel
from buyagain.engine.numbering import renumber

RECENT_ORDERS = 10


@kernel
def purchase_facts(past: Orders, keys: Ints, at: int, offset: int) -> Longs:
    """Returns a row for each of the distinct keys. Days are counted on the shop's calendar.

    A row holds the product's purchases, those in the recent orders, the days with a purchase, the days from the first
    of those to the last, and the days since the last.
    """
    numbers, _ = renumber(np.concatenate((keys, past.products)))
    facts = np.zeros((len(keys), 5), np.int64)
    last_days = np.zeros(len(keys), np.int64)
    today = local_day(at, offset)
    for order in range(len(past.times)):
        day = local_day(past.times[order], past.offsets[order])
        for line in range(past.starts[order], past.starts[order + 1]):
            item = numbers[len(keys) + line]
            if item >= len(keys):
                continue
            if not facts[item, 0] or day > last_days[item]:
                facts[item, 2] += 1
                facts[item, 3] += day - last_days[item] if facts[item, 0] else 0
                facts[item, 4] = max(today - day, 0)
                last_days[item] = day
            facts[item, 0] += 1
            facts[item, 1] += order >= len(past.times) - RECENT_ORDERS
    return facts
