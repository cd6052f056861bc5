"""Sorts the rows into purchases, cancellations, returns, and those that say nothing of an order."""

from typing import NamedTuple

import numpy as np

from buyagain import clock
from buyagain.engine.kernel import Mask
from buyagain_training.ingest.exports import rough_instants
from buyagain_training.ingest.parsed_rows import ParsedRows
from buyagain_training.ingest.parsing.dates import UNREADABLE
from buyagain_training.ingest.screening import Screen, unfit_ids

_TOTALS = r"(?i)^(sub|grand )?totals?:?$"
_MIN_REFUND_SHARE = 0.8  # A negative price that is less than this share of the product's is a discount on it.


class RowKinds(NamedTuple):
    """All by row."""

    bought: Mask
    cancelled: Mask
    emptied: Mask  # The line is there, but nothing is left of it.
    returned: Mask
    has_valid_time: Mask  # These tell when their export was made.

    @property
    def describes_order(self) -> Mask:
        return self.bought | self.cancelled | self.emptied | self.returned


def sort_rows(parsed: ParsedRows) -> tuple[Screen, RowKinds]:
    """The screen counts every row that is no purchase, returns too."""
    rows, statuses, quantities = parsed.rows, parsed.statuses, parsed.quantities
    customers, products, ids, nothing = map(rows.column, ("customer", "product", "order", ""))
    screen, when = Screen(rows), "date" if parsed.dated else "sequence"
    unfit_keys = unfit_ids(customers) | unfit_ids(ids)
    no_product = (products.codes == 0) | products.holds(_TOTALS)
    unreadable = parsed.times.times == UNREADABLE
    from_the_future = ~unreadable & (rough_instants(parsed.times) > clock.latest_possible())
    # A credit note's own status may be "refunded", and that cancels nothing.
    is_credit = (quantities < 0) | statuses.returned
    is_cancelled = statuses.cancelled & ~(statuses.refunded & is_credit)

    screen.leave_out(rows.ragged, "more cells than the header", nothing)
    if rows.orphans is not None:
        screen.leave_out(rows.orphans, "its order is not in the table of orders", ids)
    screen.leave_out(customers.codes == 0, "no customer")
    screen.leave_out(parsed.repeated, "the same line again")
    screen.leave_out(parsed.children, "part of another line")
    cancelled = screen.leave_out(is_cancelled, "cancelled or failed")
    not_bought = screen.leave_out(quantities <= 0, "quantity zero or less")
    not_bought |= screen.leave_out(is_credit | statuses.taken_back | (parsed.prices < 0), "return or discount")
    screen.leave_out(statuses.ignored, "not a purchase")
    screen.leave_out(no_product, "no product")
    screen.leave_out(unfit_keys | unfit_ids(products), "id too long or with a line break", nothing)
    screen.leave_out(unreadable, f"unreadable {when}{' or time' * ('time' in rows.columns)}", rows.columns[when])
    screen.leave_out(np.isinf(quantities), "unreadable quantity", rows.column("quantity"))
    screen.leave_out(from_the_future, "dated in the future")
    screen.check()

    # A cancellation needs no date if it has an id.
    cancelled &= ~unfit_keys & ~(unreadable & (ids.codes == 0)) & ~is_credit
    not_bought &= ~unfit_keys & ~unreadable & ~statuses.ignored
    emptied = not_bought & ~is_credit & ((quantities == 0) | statuses.taken_back)
    returned = not_bought & ~emptied & (is_credit | _is_refund(parsed, screen.kept))
    returned &= ~no_product & ~unfit_ids(products) & ~from_the_future & np.isfinite(quantities) & (quantities != 0)
    return screen, RowKinds(screen.kept, cancelled, emptied, returned, ~rows.ragged & ~unreadable & ~from_the_future)


def _is_refund(parsed: ParsedRows, bought: Mask) -> Mask:
    """Whether a row's price is minus about what its product usually costs."""
    products, prices = parsed.rows.columns["product"], parsed.prices
    if not (prices < 0).any():
        return np.zeros(len(prices), np.bool_)
    priced = bought & (prices > 0)
    sums = np.bincount(products.codes[priced], prices[priced], len(products.values))
    means = sums / np.maximum(np.bincount(products.codes[priced], minlength=len(products.values)), 1)
    return np.asarray((prices < 0) & (-prices >= _MIN_REFUND_SHARE * means[products.codes]))
