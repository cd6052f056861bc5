"""Fits the discovery forest on whole orders, and the cart forest on orders that are cut in two."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from buyagain.chunks import in_chunks
from buyagain.engine.basket.choice import among
from buyagain.engine.kernel import Doubles, Floats, Ints, Longs
from buyagain.engine.reorder.model import Model
from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.columns import DISCOVER_NAMES, SUGGESTION_NAMES, SuggestionFeature
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionCandidates, SuggestionRanker
from buyagain.engine.trees.forest import sigmoid
from buyagain_training.data.candidates import query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.splits import Window
from buyagain_training.models.gbdt import GbdtParams, boost
from buyagain_training.runtime.parallel import on_all_cores
from buyagain_training.runtime.progress import step

_TREES = {
    "discovery": GbdtParams(240, 0.08, min_data_in_leaf=100, lambda_l2=100, feature_fraction_bynode=0.3),
    "cart": GbdtParams(480, 0.11, lambda_l2=100, feature_fraction_bynode=1, feature_fraction=0.35),
}
_FOLDS = 8  # one stops the boosting
_MIN_HITS = 50
_BLOCK = 500  # orders
_KEPT_FROM, _MIN_KEPT = 0.25, 0.1  # a miss is kept in proportion to its first guess, between these
_SHORT_CART = 2.5  # products; a longer one is kept less often
_ANONYMOUS, _AT_CHECKOUT = 0.1, 0.1  # shares of the cart's examples


class SuggestionWindow(NamedTuple):
    """Cuts, with an adviser whose tables have seen none of them."""

    targets: Longs
    ranker: SuggestionRanker
    cart_order: bool


# By customer. On a small shop, a reorder forest is far too sure of the customers that it was fitted on.
ModelFor = Callable[[int], Model]
Example = Callable[
    [Dataset, SuggestionWindow, int, np.random.Generator], tuple[SuggestionCandidates, Ints] | None
]  # and the products to find


def latest_windows(windows: Sequence[Window], max_orders: int) -> list[Window]:
    """The fewest that hold so many orders, and no more orders than that."""
    chosen, random = [], np.random.default_rng(0)
    for known, targets in windows:
        chosen.append(Window(known, np.sort(random.permutation(targets)[:max_orders])))
        if (max_orders := max_orders - len(targets)) <= 0:
            break
    return chosen


def as_added(dataset: Dataset, order: int, cart_order: bool, random: np.random.Generator) -> Ints:
    """Sorted lines would teach that the rest of a cart comes later in the alphabet."""
    return dataset.products_of(order).copy() if cart_order else random.permutation(dataset.products_of(order))


def fit_suggestions(
    dataset: Dataset, windows: Sequence[SuggestionWindow], model_for: ModelFor, carts_per_order: int
) -> dict[str, str]:
    """LightGBM's text of each forest that there is enough to fit. Each order gives up to `carts_per_order` carts."""
    forests = {}
    tasks = (
        ("discovery", DISCOVER_NAMES, _discovery, 1),
        ("cart", SUGGESTION_NAMES, partial(_cart, model_for), carts_per_order),
    )
    for name, columns, example, repeats in tasks:
        with step(f"{name.capitalize()} model"):
            repeated = [window._replace(targets=window.targets.repeat(repeats)) for window in windows]
            fitted, validation = (
                list(_rows(dataset, repeated, example, columns, is_validation)) for is_validation in (False, True)
            )
            if sum(rows.bought.sum() for rows in fitted) >= _MIN_HITS:
                start = partial(_column, columns.index(SuggestionFeature.first_guess.name))
                forests[name] = boost(_TREES[name], columns, fitted, validation, start).model_to_string()
            del fitted, validation
    return forests


def _column(number: int, x: Floats) -> Doubles:
    return x[:, number].astype(np.float64)


def _discovery(
    dataset: Dataset, window: SuggestionWindow, order: int, _: np.random.Generator
) -> tuple[SuggestionCandidates, Ints]:
    query = query_for(dataset, order, window.ranker.tables)
    return window.ranker.candidates(*query[:3], Cart(NO_KEYS, NO_KEYS, False), None), dataset.products_of(order)


def _cart(
    model_for: ModelFor, dataset: Dataset, window: SuggestionWindow, order: int, random: np.random.Generator
) -> tuple[SuggestionCandidates, Ints] | None:
    """At checkout one product has been taken out. Before it, the cart is the first part of the order."""
    products, query = (
        as_added(dataset, order, window.cart_order, random),
        query_for(dataset, order, window.ranker.tables),
    )
    if len(products) < 2:
        return None
    if at_checkout := random.random() < _AT_CHECKOUT:
        forgotten = random.integers(len(products))
        shown, rest = np.delete(products, forgotten), products[forgotten : forgotten + 1]
    else:
        shown, rest = np.split(products, [1 + int(random.beta(2, 2) * (len(products) - 1))])
    if random.random() > ((_SHORT_CART + 2) / (len(shown) + 2)) ** 2:  # or long carts would bring most of the hits
        return None
    query = query._replace(history=b"") if random.random() < _ANONYMOUS else query
    ranking = model_for(int(dataset.customers[order])).rank(*query, basket_probabilities=False)
    return window.ranker.candidates(*query[:3], Cart(shown, NO_KEYS, at_checkout), ranking), rest


def _rows(
    dataset: Dataset, windows: Sequence[SuggestionWindow], example: Example, columns: list[str], is_validation: bool
) -> Iterator[TrainingMatrix]:
    numbers = [SUGGESTION_NAMES.index(name) for name in columns]

    def block(task: tuple[SuggestionWindow, Longs]) -> TrainingMatrix:
        window, targets = task
        random = np.random.default_rng(targets[0])
        found = [one for order in targets.tolist() if (one := example(dataset, window, order, random))]
        x = np.concatenate(
            [np.zeros((0, len(SUGGESTION_NAMES)), np.float32), *(candidates.x for candidates, _ in found)]
        )
        bought = np.concatenate([np.zeros(0, bool), *(among(candidates.keys, rest) for candidates, rest in found)])
        probabilities = np.where(
            bought, 1, np.clip(sigmoid(_column(SuggestionFeature.first_guess, x)) / _KEPT_FROM, _MIN_KEPT, 1)
        )
        kept = random.random(len(x)) < probabilities
        labels, weights = bought[kept].astype(np.float32), (1 / probabilities[kept]).astype(np.float32)
        return TrainingMatrix(x[kept].take(numbers, 1), labels, weights, bought[kept], labels, bought[kept])

    chosen = [(one, one.targets[(dataset.customers[one.targets] % _FOLDS == 0) == is_validation]) for one in windows]
    return on_all_cores(block, [(one, some) for one, targets in chosen for some in in_chunks(targets, _BLOCK)])
