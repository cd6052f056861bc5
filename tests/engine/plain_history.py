"""What the plain twins share: a history as lists, and a few small formulas."""

from datetime import timedelta

import numpy as np

from buyagain.engine.reorder.columns import Clock

UNKNOWN = -1


class History:
    """A request's orders, oldest first, with only as much detail of time as the model's clock has."""

    def __init__(self, request):
        self.request = request
        self.baskets = [list(order.lines) for order in request.orders]
        self.sizes = [len(basket) for basket in self.baskets]
        self.count = len(self.baskets)
        self.items = list(dict.fromkeys(item for basket in self.baskets for item in basket))
        self.days_ago = [self._days_ago(number, order.placed) for number, order in enumerate(request.orders)]
        self.hours = [self._hour(order.placed) for order in request.orders]
        self.weekdays = [self._weekday(order.placed) for order in request.orders]
        self.hour, self.weekday = self._hour(request.at), self._weekday(request.at)
        self._orders_with = {
            item: [order for order, basket in enumerate(self.baskets) if item in basket] for item in self.items
        }

    def _days_ago(self, number, placed):
        if self.request.clock == Clock.sequence:
            return self.count - number
        if self.request.clock == Clock.days:
            return max((self.request.at.date() - placed.date()).days, 0)
        return (self.request.at - placed) / timedelta(days=1)

    def _hour(self, time):
        return time.hour + time.minute / 60 + time.second / 3600 if self.request.clock == Clock.hours else 0

    def _weekday(self, time):
        return 0 if self.request.clock == Clock.sequence else time.weekday()

    def orders_with(self, item):
        return self._orders_with.get(item, [])

    def orders_since(self, order):
        return self.count - 1 - order

    def new_in(self, order):
        """Returns the products of an order that the customer had not bought before."""
        return [item for item in self.baskets[order] if self.orders_with(item)[0] == order]

    def relative_position(self, item, order):
        """Returns the middle of the product's place in the cart, on a scale from 0 to 1."""
        return (self.baskets[order].index(item) + 0.5) / self.sizes[order]

    def decay(self, factor):
        """Returns a weight for each order: 1 for the last, and `factor` times less for each step back."""
        return [factor ** self.orders_since(order) for order in range(self.count)]

    def rate(self, item, weights):
        """Returns the weighted share of the orders that hold the product."""
        return share(self.orders_with(item), weights)

    @property
    def tables_age(self):
        as_of = self.request.tables_as_of
        return max((self.request.at - as_of) / timedelta(days=1), 0) if as_of else 0


def share(orders, weights):
    return sum(weights[order] for order in orders) / sum(weights)


def mean(values, default=UNKNOWN):
    values = list(values)
    return sum(values) / len(values) if values else default


def weighted_mean(values, weights):
    if not values:
        return UNKNOWN
    return sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(weights)


def unit(vector):
    """A missing vector is zero, and stays zero."""
    return vector / (np.linalg.norm(vector) or 1)


def cosine(a, b):
    return float(np.dot(unit(a), unit(b)))
