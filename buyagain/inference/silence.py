"""Which products have gone silent, at any time, by the shop's latest orders."""

import time
import zlib
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from buyagain import clock
from buyagain.engine.history import END_OF_TIME, SECOND, products_of, unpack
from buyagain.engine.kernel import Ints, Longs, Mask, frozen
from buyagain.engine.silence import Sales, Spells, silent_spells
from buyagain.store.database import Database
from buyagain.store.recent_sales import MAX_ORDERS, Sale, latest_sales, sales_put_since

_CUSTOMER_NUMBERS = 2**20  # Customers are told apart by a hash, so that no id stays in memory.
_OVERLAP = 3 * SECOND  # An order may be committed this long after it arrived, or arrive where the clock is behind.
_MAX_SHARE_OF_TIME = 0.02  # That is spent on finding spells again for new orders that end none.


class Silence:
    def __init__(self, spells: Spells | None = None) -> None:
        self._spells = spells or Spells(np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.int64))
        self._changes: list[int] = np.unique(np.append(self._spells.starts, self._spells.ends)).tolist()
        self._still_silent = set(self._spells.keys[self._spells.ends == END_OF_TIME].tolist())

    def period_of(self, at: int) -> int:
        """Times with the same number have the same silent products."""
        return bisect_left(self._changes, at)

    def keys_at(self, at: int) -> Ints:
        keys, starts, ends = self._spells
        return keys[(starts < at) & (at <= ends)]

    def back_since(self, time: int, in_stock: Mask) -> Ints:
        """The products whose silence has ended after that time: by a sale, or because the shop has them in stock."""
        keys, _, ends = self._spells
        keys, ends = keys[keys < len(in_stock)], ends[keys < len(in_stock)]
        return np.unique(keys[(ends > time) & ((ends < END_OF_TIME) | in_stock[keys])])

    def still_holds_any(self, keys: Sequence[int]) -> bool:
        """Whether a sale of these would end a spell."""
        return not self._still_silent.isdisjoint(keys)

    def selling(self, offered: Mask, at: int) -> Mask:
        """Takes the products that are silent at that time out of `offered`."""
        silent = self.keys_at(at)
        silent = silent[silent < len(offered)]
        if not len(silent):
            return offered
        selling = offered.copy()
        selling[silent] = False
        return frozen(selling)


def in_order_of_time(times: Longs, customers: Ints, starts: Longs, products: Ints, most: int | None = None) -> Sales:
    """Sorts orders, and keeps the latest `most`."""
    order = np.argsort(times, kind="stable")[-most if most else 0 :]
    sizes = np.diff(starts)[order]
    new_starts = np.append(0, np.cumsum(sizes))
    lines = np.arange(new_starts[-1]) + np.repeat(starts[order] - new_starts[:-1], sizes)
    return Sales(times[order], customers[order], new_starts, products[lines])


class SalesWatch:
    """Keeps `silence` in step with a database. Orders with made-up dates show no silence, so it then stays empty."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.silence = Silence()
        self._sales: Sales | None = None
        self._read_at = 0
        self._seen: set[tuple[str, str]] = set()  # The orders of the last reading, which the next one overlaps.
        self._waiting: list[Sale] = []
        self._idle_until = 0.0

    def reload(self) -> None:
        """Reads the latest orders afresh, as is needed after an import."""
        read_at, self._sales, self._waiting = clock.now(), None, []
        if self._database.shop().calendar not in ("dates", None):
            self.silence = Silence()
            return
        self._seen = {sale[:2] for sale in sales_put_since(self._database, read_at - _OVERLAP)}
        self._find_spells(latest_sales(self._database))
        self._read_at = read_at

    def poll(self) -> None:
        """Adds the orders that the API has taken since. One that ends a spell counts at once, and the others soon."""
        if self._sales is None:
            return
        read_at = clock.now()
        found = sales_put_since(self._database, self._read_at - _OVERLAP)
        new = [sale for sale in found if sale[:2] not in self._seen]
        self._seen, self._read_at = {sale[:2] for sale in found}, read_at
        self._waiting += new
        ends_a_spell = any(self.silence.still_holds_any(products_of(packed)) for _, _, packed in new)
        if ends_a_spell or (self._waiting and time.monotonic() > self._idle_until):
            started = time.monotonic()
            self._find_spells(self._waiting)
            self._waiting = []
            self._idle_until = started + (time.monotonic() - started) / _MAX_SHARE_OF_TIME

    def _find_spells(self, further: Sequence[Sale]) -> None:
        orders = unpack(b"".join(packed for _, _, packed in further))
        hashes = (zlib.crc32(customer_id.encode()) % _CUSTOMER_NUMBERS for customer_id, _, _ in further)
        sales = Sales(orders.times, np.fromiter(hashes, np.int32), orders.starts, orders.products)
        if old := self._sales:
            sales = Sales(
                np.append(old.times, sales.times),
                np.append(old.customers, sales.customers),
                np.append(old.starts, sales.starts[1:] + old.starts[-1]),
                np.append(old.products, sales.products),
            )
        self._sales = in_order_of_time(*sales, most=MAX_ORDERS)
        self.silence = Silence(silent_spells(self._sales))


def read_silence(database: Database) -> Silence:
    watch = SalesWatch(database)
    watch.reload()
    return watch.silence
