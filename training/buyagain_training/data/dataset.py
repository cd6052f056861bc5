"""A shop's order history in memory: all of it, or that of a sample of the customers.

Many functions in this package take `known`, a mask over the orders. It says which orders they may read, and so keeps
the orders that are to be predicted out of the features.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from buyagain.bundle.manifest import UNLIMITED, DataSummary, DataTraits
from buyagain.engine.history import DAY, SECOND, pack, unpack
from buyagain.engine.kernel import Ints, Longs, Mask, kernel
from buyagain.engine.reorder.columns import Clock
from buyagain.engine.silence import silent_spells
from buyagain.inference.catalogue import Catalogue, CategoryCodes
from buyagain.inference.silence import Silence, in_order_of_time
from buyagain.inference.words import Names
from buyagain.store.records import Calendar

# These say which orders are recent, and which very recent. With real dates they are shares of all orders. Without,
# they are numbers of orders at the end of each history.
_RECENT_SHARES = np.array([0.08, 0.015])
_RECENT_ORDERS = (3, 1)
_RARE_GAP_SHARE = 0.005  # So many of the gaps between orders, at either end, are too few to learn from.


def customer_hash(customer_id: str, salt: bytes = b"") -> float:
    """Returns a number from 0 to 1 that depends on the id alone, so that a customer keeps their side of a split."""
    digest = hashlib.blake2b(customer_id.encode(), digest_size=4, salt=salt).digest()
    return int.from_bytes(digest, "little") / 2**32


def in_sample(customer_id: str, share: float) -> bool:
    """Says whether a sample of this share holds the customer. The salt makes that independent of the test split."""
    return share >= 1 or customer_hash(customer_id, b"sample") < share


class Sampling(NamedTuple):
    """The dataset holds this `share` of the shop's customers, so that their histories take about `max_bytes`."""

    max_bytes: int = UNLIMITED
    share: float = 1


class NameFeatures(NamedTuple):
    """What is derived from the products' names."""

    words: sparse.csr_array  # TF-IDF weights, with a row for each product key and a column for each word.
    names: Names
    inferred: list[list[str | None]]  # The categories, then the departments, inferred for products that have none.


class Dataset:
    """Customers are numbered from 0. An order is known by its index in `orders`, sorted by customer and then time."""

    def __init__(
        self,
        histories: dict[str, bytes],
        catalogue: Catalogue,
        texts: NameFeatures,
        calendar: Calendar,
        sampling: Sampling | None = None,
        left_out: Sequence[str] = (),
        timezone: str | None = None,
        whole_histories: dict[str, bytes] | None = None,
    ) -> None:
        """`left_out` has the ids of the products that were dropped from `whole_histories` to give these histories."""
        self.left_out, self._whole_histories = list(left_out), whole_histories
        self.ids, self.histories = list(histories), list(histories.values())
        self.catalogue, self.texts, self.calendar = catalogue, texts, calendar
        self.sampling, self.timezone = sampling or Sampling(), timezone
        self.orders = unpack(b"".join(self.histories))
        order_counts = [len(unpack(history).times) for history in self.histories]
        # Customer `c` owns orders `first_orders[c]:first_orders[c + 1]`, and `customers` gives each order's owner.
        self.first_orders: Longs = np.append(0, np.cumsum(order_counts))
        self.customers: Longs = np.repeat(np.arange(len(order_counts)), order_counts)
        self.customer_hashes = np.array(list(map(customer_hash, histories)))

    @property
    def all_orders(self) -> Mask:
        return np.ones(len(self.customers), np.bool_)

    @property
    def no_orders(self) -> Mask:
        return np.zeros(len(self.customers), np.bool_)

    def before(self, time: int) -> "Dataset":
        """Returns the orders before that time, of which there must be one. The catalogue stays as it is."""
        histories = _before(dict(zip(self.ids, self.histories, strict=True)), time)
        whole = self._whole_histories and _before(self._whole_histories, time)
        return Dataset(
            histories, self.catalogue, self.texts, self.calendar, self.sampling, self.left_out, self.timezone, whole
        )

    def described_by(self, catalogue: Catalogue, texts: NameFeatures) -> "Dataset":
        """Returns the same orders, with other descriptions of the same products."""
        histories = dict(zip(self.ids, self.histories, strict=True))
        whole = self._whole_histories
        return Dataset(histories, catalogue, texts, self.calendar, self.sampling, self.left_out, self.timezone, whole)

    def whole(self) -> "Dataset":
        """Returns the orders as they were placed. A stop for fuel holds nothing to offer, but it is still an order."""
        if not self._whole_histories:
            return self
        return Dataset(self._whole_histories, self.catalogue, self.texts, self.calendar, self.sampling)

    @cached_property
    def sizes(self) -> Longs:
        """The number of lines in each order."""
        return np.diff(self.orders.starts)

    def local_times(self) -> Longs:
        """Returns each order's time on the shop's clock."""
        return self.orders.times + self.orders.offsets * np.int64(60 * SECOND)

    def after_first(self) -> Mask:
        """Marks every order but each customer's first."""
        return np.append(False, np.diff(self.customers) == 0)

    @cached_property
    def candidate_counts(self) -> Longs:
        """For each order, the number of distinct products in the customer's earlier orders."""
        # This counts first purchases across all customers, so the count at a customer's first order is taken off.
        totals = np.append(0, np.add.reduceat(self.first_purchases, self.orders.starts[:-1], dtype=np.int64).cumsum())
        return np.asarray(totals[:-1] - totals[self.first_orders[self.customers]], np.int64)

    @cached_property
    def first_purchases(self) -> Mask:
        """For each order line, whether its product is new to the customer."""
        orders = self.orders
        return _first_purchases(orders.products, orders.starts, self.first_orders, len(self.catalogue.products))

    @cached_property
    def groups(self) -> CategoryCodes:
        """Each product's aisle and department, with inferred ones where the catalogue has none."""
        inferred = CategoryCodes(*map(self.catalogue.codes, self.texts.inferred))
        return self.catalogue.groups(inferred)

    @cached_property
    def traits(self) -> DataTraits:
        """Which kinds of information the orders hold. The features that need any other kind are switched off."""
        orders = self.orders
        orders_by_time_of_day = np.unique(self.local_times() % DAY, return_counts=True)[1]
        # Dates without a time all fall on one time of day, or on two where UTC and daylight saving meet.
        has_hours = np.sort(orders_by_time_of_day)[-2:].sum() < len(orders.times) * 0.75
        sales = np.bincount(orders.products, minlength=len(self.catalogue.products))
        return DataTraits(
            clock=Clock.sequence if self.calendar == "sequence" else Clock.hours if has_hours else Clock.days,
            categories=bool(sales[self.groups.aisles > 0].sum() > sales.sum() / 2),
            departments=bool(sales[self.groups.departments > 0].sum() > sales.sum() / 2),
            quantities=bool((orders.quantities != 1).any()),
            prices=bool((orders.prices > 0).any()),
            gaps=self._usual_gaps(),
        )

    @cached_property
    def silence(self) -> Silence:
        """Which products the service would have held back as silent, at any time."""
        if self.calendar != "dates":
            return Silence()
        orders = self.orders
        sales = in_order_of_time(orders.times, self.customers.astype(np.int32), orders.starts, orders.products)
        return Silence(silent_spells(sales))

    def _usual_gaps(self) -> tuple[float, float] | None:
        gaps = np.diff(self.orders.times)[self.after_first()[1:]] / DAY
        if self.calendar == "sequence" or not len(gaps):
            return None
        shortest, longest = np.quantile(gaps, [_RARE_GAP_SHARE, 1 - _RARE_GAP_SHARE]).round(2).tolist()
        return shortest, longest

    def recent_orders(self, known: Mask) -> tuple[Mask, Mask]:
        """Marks the recent known orders, and the very recent. Without real dates, recent is near a history's end."""
        if self.calendar == "dates":
            times = self.orders.times
            starts = np.quantile(times[known] if known.any() else times, 1 - _RECENT_SHARES, method="lower")
            return known & (times >= starts[0]), known & (times >= starts[1])
        # An order's depth is its distance from the end of its history. The shallowest known order gets depth 0.
        depths = self.first_orders[1:][self.customers] - np.arange(len(known))
        depths -= depths[known].min(initial=len(known))
        return known & (depths < _RECENT_ORDERS[0]), known & (depths < _RECENT_ORDERS[1])

    def products_of(self, order: int) -> np.ndarray:
        return self.orders.products[self.orders.starts[order] : self.orders.starts[order + 1]]

    def summary(self) -> DataSummary:
        digest = hashlib.sha256()
        for history in self.histories:
            digest.update(history)
        return DataSummary(
            customers=len(self.histories),
            orders=len(self.orders.times),
            lines=len(self.orders.products),
            fingerprint=digest.hexdigest()[:16],
        )


def _before(histories: dict[str, bytes], time: int) -> dict[str, bytes]:
    pasts = ((customer_id, b"".join(pack(unpack(history, time)))) for customer_id, history in histories.items())
    return {customer_id: past for customer_id, past in pasts if past}


@kernel
def _first_purchases(products: Ints, starts: Longs, first_orders: Longs, product_count: int) -> Mask:
    is_first = np.zeros(len(products), np.bool_)
    last_buyer = np.full(product_count, -1)
    for customer in range(len(first_orders) - 1):
        for line in range(starts[first_orders[customer]], starts[first_orders[customer + 1]]):
            key = products[line]
            is_first[line] = last_buyer[key] != customer
            last_buyer[key] = customer
    return is_first
