"""Nets a customer's returns against their purchases. Both stay stored as they came, and only the result is served."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from buyagain.engine.history import DAY, pack, unpack
from buyagain.store.orders.identity import Order, split_id
from buyagain.store.orders.versions import State, Version

_LONGEST_RETURN = 366 * DAY
_MIN_SHARE_OF_PRICE = 1 / 3
_NOTHING = 1e-6  # Quantities are rounded, so a line that has less than this share left is returned in full.


def net_returns(orders: Sequence[Order], returns: Sequence[Order], dated: bool) -> None:
    """Sets `returned` in each order that something was returned from."""
    by_product: dict[int, list[Order]] = defaultdict(list)
    for order in sorted(orders, key=lambda one: (one.latest.placed_at, one.latest.sequence), reverse=True):
        for key in frozenset().union(*(version.products for version in order.versions)):
            by_product[key] += [] if order.is_repeat else [order]
    bought = {order: _most_bought(order) for order in orders}
    credits = sorted((one.latest for one in returns if not one.is_repeat), key=attrgetter("placed_at", "order_id"))
    for credit in (one for one in credits if not one.from_api):
        for key, quantity in quantities_of(credit.packed).items():
            for order in _purchases_for(credit, key, quantity, by_product[key], bought, dated):
                if _corrects_the_price(credit, order.latest, key):
                    break
                # If the purchase was cancelled or deleted, this is its refund, and takes nothing from any other.
                left = bought[order][key] - order.returned.get(key, 0) if order.is_served else quantity
                if (taken := min(quantity, left)) > 0:
                    order.returned[key] = order.returned.get(key, 0) + taken
                    quantity -= taken
    for credit in (one for one in credits if one.from_api):
        for order in (one for one in orders if one.is_served and one.answers_to(credit.order_id)):
            if not dated or order.is_near(credit):
                _take_off(order, credit, bought[order])


def _take_off(order: Order, credit: Version, bought: dict[int, float]) -> None:
    """A webhook's refunds. An export may have taken them off already, or hold them as returns, and they count once."""
    baskets = [quantities_of(one.packed) for one in order.versions if one.from_api or one == order.latest]
    for key, quantity in quantities_of(credit.packed).items():
        if ordered := max(basket.get(key, 0) for basket in baskets):
            order.returned[key] = max(order.returned.get(key, 0), bought[key] - ordered + quantity)


def _purchases_for(
    credit: Version, key: int, quantity: float, orders: list[Order], bought: dict[Order, dict[int, float]], dated: bool
) -> list[Order]:
    """The order that a return names. Or else the earlier orders, latest first, after any of that very quantity."""
    earlier = [order for order in orders if _could_return(credit, order.latest, dated)]
    named_id = split_id(credit.order_id)[0]
    if named := [order for order in earlier if any(split_id(one.order_id)[0] == named_id for one in order.versions)]:
        return named[:1]
    earlier = [order for order in earlier if order.latest.state != State.UNPAID]
    latest_is_called_off = bool(earlier) and not earlier[0].is_served
    exact = [
        order for order in earlier if order.is_served and bought[order][key] == quantity and key not in order.returned
    ]
    if latest_is_called_off:
        return earlier[:1]
    return list(dict.fromkeys([*exact[:1], *(order for order in earlier if order.is_served)]))


def _corrects_the_price(credit: Version, purchase: Version, key: int) -> bool:
    """A credit of a small part of the price is for an overcharge or a flaw, and the customer keeps the goods."""
    credited, paid = (lines.prices[lines.products == key] for lines in map(unpack, (credit.packed, purchase.packed)))
    return bool(len(paid) and 0 < credited[0] < _MIN_SHARE_OF_PRICE * paid[0])


def _could_return(credit: Version, purchase: Version, dated: bool) -> bool:
    if not dated:
        return purchase.placed_at <= credit.placed_at
    is_same_day = credit.day == purchase.day and not (credit.has_time and purchase.has_time)
    is_same_receipt = credit.order_id == purchase.order_id and credit.is_near(purchase)
    return is_same_day or is_same_receipt or 0 <= credit.placed_at - purchase.placed_at <= _LONGEST_RETURN


def _most_bought(order: Order) -> dict[int, float]:
    """By product, the most that any version holds. A later one may have had the return taken off already."""
    most: dict[int, float] = defaultdict(float)
    for version in order.versions:
        for key, quantity in quantities_of(version.packed).items():
            most[key] = max(most[key], quantity)
    return most


def quantities_of(packed: bytes) -> dict[int, float]:
    order = unpack(packed)
    return dict(zip(order.products.tolist(), order.quantities.tolist(), strict=True))


def net_lines(order: Order) -> bytes | None:
    """The order as it is served. It is None where all of it was returned."""
    packed = order.current.packed
    if not order.returned:
        return packed
    lines, most = unpack(packed), _most_bought(order)
    left = np.array([most[key] - order.returned.get(key, 0) for key in lines.products.tolist()], np.float32)
    kept = left > _NOTHING * lines.quantities
    if not kept.any():
        return None
    net = lines._replace(
        starts=np.array([0, kept.sum()]),
        products=lines.products[kept],
        quantities=np.minimum(left, lines.quantities)[kept],
        prices=lines.prices[kept],
    )
    return pack(net)[0]
