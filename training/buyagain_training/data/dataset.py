"""A shop's order history in memory: all of it, or that of a sample of the customers."""

import hashlib
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from buyagain.bundle.manifest import UNLIMITED, DataSummary, Traits
from buyagain.engine.history import DAY, SECOND, pack, unpack
from buyagain.engine.kernel import Ints, Longs, Mask, kernel
from buyagain.engine.reorder.columns import Clock
from buyagain.inference.catalogue import Catalogue, Groups
from buyagain.inference.words import Names
from buyagain.store.records import Calendar

_LATEST_SHARES, _LATEST_ORDERS = np.array([0.08, 0.015]), (3, 1)


def customer_hash(customer_id: str, salt: bytes = b"") -> float:
    """A number from 0 to 1 that depends on the id alone, so that a customer keeps their side of a split."""
    return int.from_bytes(hashlib.blake2b(customer_id.encode(), digest_size=4, salt=salt).digest(), "little") / 2**32


def in_sample(customer_id: str, share: float) -> bool:
    return share >= 1 or customer_hash(customer_id, b"sample") < share


class Sampling(NamedTuple):
    """The dataset holds this `share` of the shop's customers, so that their histories take about `max_bytes`."""

    max_bytes: int = UNLIMITED
    share: float = 1


class NameFeatures(NamedTuple):
    """What the products' names say."""

    words: sparse.csr_array  # [product key, word]: TF-IDF weights.
    names: Names
    inferred: list[list[str | None]]  # A category, then a department, for each product that has none.


class Dataset:
    """Customers are numbered from 0. Their orders stand end to end in `orders`, and are known by position."""

    def __init__(
        self,
        histories: dict[str, bytes],
        catalogue: Catalogue,
        texts: NameFeatures,
        calendar: Calendar,
        sampling: Sampling | None = None,
    ) -> None:
        self.ids, self.histories = list(histories), list(histories.values())
        self.catalogue, self.texts, self.calendar = catalogue, texts, calendar
        self.sampling = sampling or Sampling()
        self.orders = unpack(b"".join(self.histories))
        counts = [len(unpack(history).times) for history in self.histories]
        self.first_orders: Longs = np.append(0, np.cumsum(counts))  # By customer, with the end of the last one's.
        self.customers: Longs = np.repeat(np.arange(len(counts)), counts)  # By order.
        self.customer_hashes = np.array(list(map(customer_hash, histories)))

    @property
    def all_orders(self) -> Mask:
        return np.ones(len(self.customers), np.bool_)

    @property
    def no_orders(self) -> Mask:
        return np.zeros(len(self.customers), np.bool_)

    def before(self, time: int) -> "Dataset":
        """The dataset as it would have been then. There must be an earlier order."""
        pasts = (b"".join(pack(unpack(history, time))) for history in self.histories)
        histories = {customer_id: past for customer_id, past in zip(self.ids, pasts, strict=True) if past}
        return Dataset(histories, self.catalogue, self.texts, self.calendar, self.sampling)

    @cached_property
    def sizes(self) -> Longs:
        return np.diff(self.orders.starts)

    def local_times(self) -> Longs:
        """By order: on the shop's clock."""
        return self.orders.times + self.orders.offsets * np.int64(60 * SECOND)

    def follows(self) -> Mask:
        """By order: whether it is not the customer's first."""
        return np.append(False, np.diff(self.customers) == 0)

    @cached_property
    def candidate_counts(self) -> Longs:
        """By order: the distinct products in the customer's orders before it."""
        before = np.append(0, np.add.reduceat(self.first_purchases, self.orders.starts[:-1], dtype=np.int64).cumsum())
        return np.asarray(before[:-1] - before[self.first_orders[self.customers]], np.int64)

    @cached_property
    def first_purchases(self) -> Mask:
        """By line: whether its product is new to the customer."""
        orders = self.orders
        return _first_purchases(orders.products, orders.starts, self.first_orders, len(self.catalogue.products))

    @cached_property
    def groups(self) -> Groups:
        return self.catalogue.groups(Groups(*map(self.catalogue.codes, self.texts.inferred)))

    @cached_property
    def traits(self) -> Traits:
        orders, catalogue = self.orders, self.catalogue
        times_of_day = np.unique(self.local_times() % DAY, return_counts=True)[1]
        # Dates without a time all fall on one time of day, or on two where UTC and daylight saving meet.
        timed = np.sort(times_of_day)[-2:].sum() < len(orders.times) * 0.75
        sold = np.bincount(orders.products, minlength=len(catalogue.products))
        return Traits(
            clock=Clock.sequence if self.calendar == "sequence" else Clock.hours if timed else Clock.days,
            categories=bool(sold[self.groups.aisles > 0].sum() > sold.sum() / 2),
            departments=bool(sold[self.groups.departments > 0].sum() > sold.sum() / 2),
            quantities=bool((orders.quantities != 1).any()),
            prices=bool((orders.prices > 0).any()),
        )

    def lately(self, known: Mask) -> tuple[Mask, Mask]:
        """The latest known orders, and the very latest. Without real dates, those nearest the ends of histories."""
        if self.calendar == "dates":
            times = self.orders.times
            starts = np.quantile(times[known] if known.any() else times, 1 - _LATEST_SHARES, method="lower")
            return known & (times >= starts[0]), known & (times >= starts[1])
        depths = self.first_orders[1:][self.customers] - np.arange(len(known))
        depths -= depths[known].min(initial=len(known))
        return known & (depths < _LATEST_ORDERS[0]), known & (depths < _LATEST_ORDERS[1])

    def purchases(self, known: Mask) -> sparse.csr_array:
        """[customer, product key]: the number of known orders that hold it."""
        lines = np.repeat(known, self.sizes)
        cells = np.repeat(self.customers[known].astype(np.int32), self.sizes[known]), self.orders.products[lines]
        shape = len(self.histories), len(self.catalogue.products)
        return sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape)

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


@kernel
def _first_purchases(products: Ints, starts: Longs, first_orders: Longs, count: int) -> Mask:
    firsts, seen_by = np.zeros(len(products), np.bool_), np.full(count, -1)
    for customer in range(len(first_orders) - 1):
        for line in range(starts[first_orders[customer]], starts[first_orders[customer + 1]]):
            firsts[line], seen_by[products[line]] = seen_by[products[line]] != customer, customer
    return firsts
