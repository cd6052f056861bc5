"""Plays a shop's events and exports in any order, with repeats, and compares the result with what happened."""

import random

import pytest

from buyagain.ids import stored_id
from buyagain.store.orders.returns import quantities_of
from tests.support import platforms
from tests.support.platforms import ANA, BEN, GUEST, JAM, OAT, RYE, Sale

GOODS = [OAT, JAM, RYE]
_DAY = 24 * 60
EXPORTS = {
    "shopify": platforms.shopify_export,
    "matrixify": platforms.matrixify_export,
    "webtoffee": platforms.webtoffee_export,
    "advanced": platforms.advanced_export,
}


def life_of(number, day, chance, has_refunds, buyers):
    """An order's states, each of which the platform tells of."""
    items = {goods: chance.randint(1, 4) for goods in chance.sample(GOODS, chance.randint(1, 2))}
    states = [Sale(number, chance.choice(buyers), items, day, state=chance.choice(["paid", "pending"]))]
    for _ in range(chance.randint(0, 4)):
        sale, minutes, goods = states[-1], chance.choice([1, 90, _DAY + 7]), chance.choice(GOODS)
        options = [sale.later(minutes, state="paid"), sale.later(minutes, buyer=chance.choice(buyers))]
        options.append(sale.later(minutes, items=sale.items | {goods: sale.items.get(goods, 0) + 1}))
        if not has_refunds:
            options.append(sale.later(minutes, items={goods: 1}))
        elif sale.state == "paid":
            options += [sale.refunding(one, 1, minutes) for one in sale.items if sale.left(one)]
        states.append(chance.choice(options))
    if chance.random() < 0.2:
        states.append(states[-1].later(state=chance.choice(["cancelled", "refunded"])))
    return states


def events_of(states, is_shopify, chance):
    """The last one is that of the order's final state, or of its deletion. Also says whether it was deleted."""
    last = states[-1]
    is_deleted = chance.random() < 0.15
    if not is_shopify:
        events = [("order.updated", platforms.woo_order(sale)) for sale in states]
        return events + [("order.deleted", {"id": last.number})] * is_deleted, is_deleted
    events = [("refunds/create", platforms.shopify_refund(last, index)) for index in range(len(last.refunds))]
    events += [("orders/updated", platforms.shopify_order(sale)) for sale in states]
    return events + [("orders/delete", {"id": platforms.shopify_id(last)})] * is_deleted, is_deleted


def export_at(day, lives):
    """The orders as they stood just before that day's own order, with that order."""
    time = Sale(0, ANA, {}, day).placed_at
    past = ([sale for sale in states if sale.updated_at <= time] for states in lives)
    return [states[-1] for states in past if states]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layout", EXPORTS)
def test_the_history_is_what_happened(layout, seed, shop):
    chance, is_shopify = random.Random(f"{layout} {seed}"), layout in ("shopify", "matrixify")
    buyers = [with_real_number(ANA, is_shopify), with_real_number(BEN, is_shopify), GUEST]
    first_number = chance.choice([1, 1001])
    lives = [life_of(first_number + day, day, chance, is_shopify, buyers) for day in range(6)]
    steps, expected = [], {}
    for states in lives:
        events, is_deleted = events_of(states, is_shopify, chance)
        # Any but the last may be lost, and any may come twice.
        steps += [event for event in events[:-1] for _ in range(chance.choice([0, 1, 1, 2]))]
        steps += events[-1:] * chance.randint(1, 2)
        last = states[-1]
        left = {goods.name: last.left(goods) for goods in last.items if last.left(goods)}
        if last.state == "paid" and left and not is_deleted:
            expected[str(last.number)] = last.buyer.email, left
    steps += [("import", EXPORTS[layout](*export_at(day, lives))) for day in chance.sample(range(6), 2)]
    chance.shuffle(steps)
    if layout == "advanced":
        steps += [("customer.updated", {"id": one.number, "email": one.email}) for one in buyers[:2]]
    for topic, payload in steps:
        shop.load(payload) if topic == "import" else shop.send(topic, payload)
    assert history(shop, buyers, is_shopify) == expected
    assert sum(map(len, shop.everything().values())) == len(expected)
    assert len(shop.products()) <= len(GOODS)


def with_real_number(person, is_shopify):
    return person._replace(number=person.number * 10**9) if is_shopify else person


def history(shop, buyers, is_shopify):
    """By order number, its buyer and its quantities by name. Accounts are read by their numbers."""
    products, found = dict(shop.database.products()), {}
    for buyer in buyers:
        customer_id = f"{'shopify:' * is_shopify}{buyer.number}" if buyer.number else stored_id(buyer.email)
        for order_id, packed in shop.database.latest_orders(customer_id, 0, 100):
            quantities = {products[key].name: quantity for key, quantity in quantities_of(packed).items()}
            found[order_id.lstrip("#")] = buyer.email, quantities
    return found
