"""Fits the discovery forest on whole orders, and the cart forest on orders that are cut in two."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from buyagain.chunks import in_chunks
from buyagain.engine.candidates import Cart
from buyagain.engine.choice import among
from buyagain.engine.forest import sigmoid
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs
from buyagain.engine.model import Model
from buyagain.engine.suggestion_columns import DISCOVER_NAMES, HINT_NAMES, Hint
from buyagain.engine.suggestions import NO_KEYS, Adviser, Hints
from buyagain_training.batches import on_all_cores
from buyagain_training.cuts import Layer
from buyagain_training.learners.boosting import Trees, boost
from buyagain_training.progress import step
from buyagain_training.rows import Rows
from buyagain_training.sales import Sales
from buyagain_training.sheets import moment_of

_TREES = {
    "discovery": Trees(240, 0.08, min_data_in_leaf=100, lambda_l2=100, feature_fraction_bynode=0.3),
    "cart": Trees(480, 0.11, lambda_l2=100, feature_fraction_bynode=1, feature_fraction=0.35),
}
_FOLDS = 8  # one stops the boosting
_LEAST_HITS = 50
_BLOCK = 500  # orders
_KEPT_FROM, _LEAST_KEPT = 0.25, 0.1  # a miss is kept in proportion to its first guess, between these
_SHORT_CART = 2.5  # products; a longer one is kept less often
_ANONYMOUS, _AT_CHECKOUT = 0.1, 0.1  # shares of the cart's examples


class Stage(NamedTuple):
    """Cuts, with an adviser whose tables have seen none of them."""

    cuts: Longs
    adviser: Adviser
    cart_order: bool


# By customer. On a small shop, a reorder forest is far too sure of the customers that it was fitted on.
ModelFor = Callable[[int], Model]
Example = Callable[[Sales, Stage, int, np.random.Generator], tuple[Hints, Ints] | None]  # and the products to find


def latest_layers(layers: Sequence[Layer], most_orders: int) -> list[Layer]:
    """The fewest that hold so many orders, and no more orders than that."""
    chosen, random = [], np.random.default_rng(0)
    for known, cuts in layers:
        chosen.append(Layer(known, np.sort(random.permutation(cuts)[:most_orders])))
        if (most_orders := most_orders - len(cuts)) <= 0:
            break
    return chosen


def as_added(sales: Sales, order: int, cart_order: bool, random: np.random.Generator) -> Ints:
    """Sorted lines would teach that the rest of a cart comes later in the alphabet."""
    return sales.products_of(order).copy() if cart_order else random.permutation(sales.products_of(order))


def fit_suggestions(sales: Sales, stages: Sequence[Stage], model_for: ModelFor, cart_cuts: int) -> dict[str, str]:
    """LightGBM's text of each forest that there is enough to fit. Each order gives up to `cart_cuts` carts."""
    forests = {}
    tasks = (("discovery", DISCOVER_NAMES, _discovery, 1), ("cart", HINT_NAMES, partial(_cart, model_for), cart_cuts))
    for name, columns, example, repeats in tasks:
        with step(f"{name.capitalize()} model"):
            repeated = [stage._replace(cuts=stage.cuts.repeat(repeats)) for stage in stages]
            fitted, unseen = (list(_rows(sales, repeated, example, columns, aside)) for aside in (False, True))
            if sum(rows.bought.sum() for rows in fitted) >= _LEAST_HITS:
                start = partial(_column, columns.index(Hint.first_guess.name))
                forests[name] = boost(_TREES[name], columns, fitted, unseen, start).model_to_string()
            del fitted, unseen
    return forests


def _column(number: int, x: Floats) -> Doubles:
    return x[:, number].astype(np.float64)


def _discovery(sales: Sales, stage: Stage, order: int, _: np.random.Generator) -> tuple[Hints, Ints]:
    moment = moment_of(sales, order, stage.adviser.tables)
    return stage.adviser.hints(*moment[:3], Cart(NO_KEYS, NO_KEYS, False), None), sales.products_of(order)


def _cart(
    model_for: ModelFor, sales: Sales, stage: Stage, order: int, random: np.random.Generator
) -> tuple[Hints, Ints] | None:
    """At checkout one product has been taken out. Before it, the cart is the first part of the order."""
    products, moment = as_added(sales, order, stage.cart_order, random), moment_of(sales, order, stage.adviser.tables)
    if len(products) < 2:
        return None
    if at_checkout := random.random() < _AT_CHECKOUT:
        forgotten = random.integers(len(products))
        shown, rest = np.delete(products, forgotten), products[forgotten : forgotten + 1]
    else:
        shown, rest = np.split(products, [1 + int(random.beta(2, 2) * (len(products) - 1))])
    if random.random() > ((_SHORT_CART + 2) / (len(shown) + 2)) ** 2:  # or long carts would bring most of the hits
        return None
    moment = moment._replace(history=b"") if random.random() < _ANONYMOUS else moment
    ranking = model_for(int(sales.customers[order])).rank(*moment, merits=False)
    return stage.adviser.hints(*moment[:3], Cart(shown, NO_KEYS, at_checkout), ranking), rest


def _rows(sales: Sales, stages: Sequence[Stage], example: Example, columns: list[str], aside: bool) -> Iterator[Rows]:
    numbers = [HINT_NAMES.index(name) for name in columns]

    def block(task: tuple[Stage, Longs]) -> Rows:
        stage, cuts = task
        random = np.random.default_rng(cuts[0])
        found = [one for order in cuts.tolist() if (one := example(sales, stage, order, random))]
        x = np.concatenate([np.zeros((0, len(HINT_NAMES)), np.float32), *(hints.x for hints, _ in found)])
        bought = np.concatenate([np.zeros(0, bool), *(among(hints.keys, rest) for hints, rest in found)])
        chances = np.where(bought, 1, np.clip(sigmoid(_column(Hint.first_guess, x)) / _KEPT_FROM, _LEAST_KEPT, 1))
        kept = random.random(len(x)) < chances
        targets, weights = bought[kept].astype(np.float32), (1 / chances[kept]).astype(np.float32)
        return Rows(x[kept].take(numbers, 1), targets, weights, bought[kept], targets, bought[kept])

    chosen = [(one, one.cuts[(sales.customers[one.cuts] % _FOLDS == 0) == aside]) for one in stages]
    return on_all_cores(block, [(one, some) for one, cuts in chosen for some in in_chunks(cuts, _BLOCK)])
