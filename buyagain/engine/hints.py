"""The one feature function of the suggestion forests. Discovery is the case of an empty cart and no old candidates."""

from typing import NamedTuple

import numpy as np

from buyagain.engine.candidates import Cart, Pool, gather, likeliest_new
from buyagain.engine.cart_habits import cart_habit_columns
from buyagain.engine.columns import HOUR_LIFTS, WEEKDAY_LIFTS
from buyagain.engine.features import ProductTables, day_part, look_up, tables_age
from buyagain.engine.habits import UNKNOWN, Timeline, timeline
from buyagain.engine.history import unpack_words
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs, kernel
from buyagain.engine.market import Demand, Market, Stock, dots, lengths
from buyagain.engine.numbering import renumber
from buyagain.engine.suggestion_columns import DEMAND, HINT_NAMES, SOURCES, STATISTICS, Hint

_WIDTH = len(HINT_NAMES)
_OLD = 64  # candidates from the reorder model, unless more are asked for
_USUAL_SIZE = 8
_DECAY = 0.9  # for each older order


class Own(NamedTuple):
    """By the customer's product, in order of first purchase."""

    keys: Ints
    rates: Floats  # the share of orders that hold it, the latest counting most
    novelty: Floats  # the weight of the order that it was first in; nothing for the customer's first
    last_orders: Longs


@kernel
def hint_features(
    words: Ints,
    at: int,
    offset: int,
    tables: ProductTables,
    market: Market,
    stock: Stock,
    cart: Cart,
    ranked: Ints,
    chances: Doubles,
    new_count: int,
) -> tuple[Ints, Floats, int]:
    """The candidates' keys and rows, and how many at the start are old. `ranked` is empty, or the reorder model's."""
    orders = unpack_words(words, at)
    lines, keys = renumber(orders.products)
    past = timeline(orders, lines, at, offset, tables.clock)
    own = _own(past, keys)
    pool = gather(keys, own.rates, cart, tables, market, stock, new_count)
    own_chances = np.zeros(pool.first_new, np.float32)
    ranked_slots = renumber(np.concatenate((keys, ranked)))[0][len(keys) :]
    for place, slot in enumerate(ranked_slots):
        own_chances[slot] = chances[place]
    old = _old_slots(pool, ranked_slots, stock)[: max(_OLD, new_count)]
    new, guesses = likeliest_new(pool, len(keys) > 0, tables, market, stock, new_count)
    slots, guesses = np.concatenate((old, new)), np.concatenate((own_chances[old], guesses))
    x, chosen = np.zeros((len(slots), _WIDTH), np.float32), pool.keys[slots]
    for c, slot in enumerate(slots):
        for source in range(SOURCES):
            x[c, source] = pool.sources[slot, source]
        x[c, Hint.first_guess] = np.log((guesses[c] + 1e-7) / (1 + 1e-7 - guesses[c]))
        x[c, Hint.tables_age] = tables_age(tables, at)
    rows = look_up(tables.rows, chosen)
    _product_columns(x, past, tables.statistics, market.demand, rows)
    _customer_columns(x, past, own)
    own_rows = look_up(tables.rows, keys)
    _fashion_columns(x, past, market.demand, own_rows)
    _taste_columns(x, own_rows, own.rates, tables.vectors, market.tastes, rows)
    everything = np.concatenate((keys, cart.keys, chosen))
    _category_columns(x, past, own, look_up(tables.aisles, everything), Hint.aisle_rate.value)
    _category_columns(x, past, own, look_up(tables.departments, everything), Hint.department_rate.value)
    for c in range(len(x)):
        x[c, Hint.aisle_lift] = x[c, Hint.aisle_rate] / (
            x[c, Hint.mean_size] * x[c, DEMAND + Demand.aisle_share] + 0.01
        )
    if len(cart.keys):
        _cart_columns(x, cart, pool, own, own_chances)
        _cart_likeness_columns(x, look_up(tables.rows, cart.keys), tables.vectors, market.tastes, rows)
        cart_habit_columns(x, past, own.rates, pool, old)
    return chosen, x, len(old)


@kernel
def _own(past: Timeline, keys: Ints) -> Own:
    count = len(past.recency)
    rates, novelty, last_orders = (
        np.zeros(len(keys), np.float32),
        np.zeros(len(keys), np.float32),
        np.full(len(keys), -1),
    )
    for order in range(count):
        weight = max(_DECAY ** (count - 1 - order), 1e-6) * (1 - _DECAY) / (1 - _DECAY**count)
        for own in past.candidates[past.starts[order] : past.starts[order + 1]]:
            rates[own] += weight
            if order and last_orders[own] < 0:
                novelty[own] = past.recency[order] / (1 - past.recency[0])
            last_orders[own] = order
    return Own(keys, rates, novelty, last_orders)


@kernel
def _old_slots(pool: Pool, ranked_slots: Ints, stock: Stock) -> Longs:
    free = stock.offered[pool.keys[: pool.first_new]]
    free[pool.cart] = False
    free[pool.excluded] = False
    return ranked_slots[free[ranked_slots]].astype(np.int64)


@kernel
def _product_columns(x: Floats, past: Timeline, statistics: Floats, demand: Floats, rows: Ints) -> None:
    weekday, part = int(past.weekdays[-1]), day_part(past.hours[-1])
    for c, row in enumerate(rows):
        for column in range(demand.shape[1]):
            x[c, DEMAND + column] = demand[row, column]
        for column in range(WEEKDAY_LIFTS):
            x[c, STATISTICS + column] = statistics[row, column]
        x[c, Hint.weekday_lift] = statistics[row, WEEKDAY_LIFTS + weekday]
        x[c, Hint.hour_lift] = statistics[row, HOUR_LIFTS + part]
        x[c, Hint.peer_lift] = x[c, Hint.peers] / demand[row, Demand.buyer_share]
        x[c, Hint.rule_lift] = x[c, Hint.rule_best] / (demand[row, Demand.order_share] + 1e-6)


@kernel
def _customer_columns(x: Floats, past: Timeline, own: Own) -> None:
    count = len(past.recency)
    if count == 0:
        return
    before_last = past.candidates[: past.starts[count - 1]].max() + 1 if count > 1 else 0
    recent_new = own.novelty.sum() if count > 1 else len(own.keys) / 2
    for c in range(len(x)):
        x[c, Hint.orders], x[c, Hint.gap] = count, past.ages[count - 1]
        x[c, Hint.mean_size], x[c, Hint.distinct_products] = len(past.candidates) / count, len(own.keys)
        x[c, Hint.recent_new], x[c, Hint.last_new] = recent_new, len(own.keys) - before_last


@kernel
def _fashion_columns(x: Floats, past: Timeline, demand: Floats, own_rows: Ints) -> None:
    if len(own_rows) == 0:
        return
    last, spikes, best, shares, usual = past.candidates[past.starts[-2] :], 0.0, -9.0, 0.0, 0.0
    for own in last:
        now, always = demand[own_rows[own], Demand.very_lately_share], demand[own_rows[own], Demand.order_share]
        spike = np.log((now + 2e-4) / (always + 2e-4))
        spikes, best, shares = spikes + spike, max(best, spike), shares + now
    for row in own_rows:
        usual += demand[row, Demand.order_share]
    for c in range(len(x)):
        x[c, Hint.last_order_spike], x[c, Hint.last_order_best_spike] = spikes / len(last), best
        x[c, Hint.last_order_share], x[c, Hint.usual_share] = shares / len(last), usual / len(own_rows)


@kernel
def _direction(table: Floats, rows: Ints, weights: Floats) -> Floats:
    """Of the rows' weighted sum."""
    total = np.zeros(table.shape[1], np.float32)
    for i, row in enumerate(rows):
        weight = weights[i]
        for axis in range(len(total)):
            total[axis] += weight * table[row, axis]
    total /= np.float32(np.sqrt((total * total).sum()) + 1e-12)
    return total


@kernel
def _taste_columns(x: Floats, own_rows: Ints, rates: Floats, vectors: Floats, tastes: Floats, rows: Ints) -> None:
    weights = np.sqrt(rates)
    usual, taste = (
        dots(vectors, rows, _direction(vectors, own_rows, weights)),
        dots(tastes, rows, _direction(tastes, own_rows, weights)),
    )
    for c, length in enumerate(lengths(tastes, rows)):
        x[c, Hint.like_usual], x[c, Hint.taste], x[c, Hint.taste_cosine] = usual[c], taste[c], taste[c] / length


@kernel
def _category_columns(x: Floats, past: Timeline, own: Own, categories: Ints, first_column: int) -> None:
    """`categories` holds those of the customer's products, of the cart's and of the candidates."""
    groups, distinct = renumber(categories)
    first_candidate, shift = len(groups) - len(x), first_column - Hint.aisle_rate
    sums = np.zeros((len(distinct), Hint.department_rate.value), np.float32)
    sums[:, Hint.aisle_orders_since.value] = sums[:, Hint.aisle_places_back.value] = 1_000
    for i in range(len(own.keys)):
        row = sums[groups[i]]
        row[Hint.aisle_rate] += own.rates[i]
        row[Hint.aisle_products] += 1
        row[Hint.aisle_recent_new] += own.novelty[i]
        row[Hint.aisle_orders_since] = min(row[Hint.aisle_orders_since], len(past.recency) - 1 - own.last_orders[i])
    for i in range(len(own.keys), first_candidate):
        sums[groups[i], Hint.aisle_in_cart] += 1
        sums[groups[i], Hint.aisle_places_back] = first_candidate - 1 - i
    for c in range(len(x)):
        for column in range(Hint.aisle_rate.value, Hint.department_rate.value):
            x[c, column + shift] = sums[groups[first_candidate + c], column]


@kernel
def _cart_columns(x: Floats, cart: Cart, pool: Pool, own: Own, own_chances: Floats) -> None:
    size, taken, everything = len(cart.keys), own_chances[pool.cart].sum(), own_chances.sum()
    new_share = (pool.cart >= len(own.keys)).sum() / size
    # A long cart promises a long rest, and at checkout one product is missing. The forest need not learn those.
    one_in_all = -np.log(np.exp(x[:, Hint.first_guess.value]).sum() + 1.5)
    for c in range(len(x)):
        usual = x[c, Hint.mean_size] if len(own.keys) else _USUAL_SIZE
        x[c, Hint.first_guess] += one_in_all if cart.at_checkout else 0.7 * np.log((size + 1) / (usual + 1))
        x[c, Hint.cart_size], x[c, Hint.at_checkout] = size, cart.at_checkout
        x[c, Hint.cart_against_usual] = size / x[c, Hint.mean_size] if len(own.keys) else UNKNOWN
        x[c, Hint.cart_new_share], x[c, Hint.cart_chance] = new_share, taken / size
        x[c, Hint.chances_left], x[c, Hint.last_chance] = everything - taken, own_chances[pool.cart[-1]]


@kernel
def _cart_likeness_columns(x: Floats, cart_rows: Ints, vectors: Floats, tastes: Floats, rows: Ints) -> None:
    even = np.ones(len(cart_rows), np.float32)
    middle, last = (
        dots(vectors, rows, _direction(vectors, cart_rows, even)),
        dots(vectors, rows, vectors[cart_rows[-1]].copy()),
    )
    taste = dots(tastes, rows, _direction(tastes, cart_rows, even))
    for c, length in enumerate(lengths(tastes, rows)):
        x[c, Hint.like_cart], x[c, Hint.like_last], x[c, Hint.taste_of_cart] = middle[c], last[c], taste[c] / length
