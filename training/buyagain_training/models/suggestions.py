"""Fits the two suggestion forests.

The discovery forest learns which new products an order holds. The cart forest learns the rest of an order from a part.
"""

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
from buyagain.engine.suggestions.item_graph import Availability
from buyagain.engine.suggestions.ranker import NO_KEYS, SuggestionCandidates, SuggestionRanker
from buyagain.engine.trees.forest import NO_TREES, Forest, sigmoid
from buyagain_training.data.candidates import query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.splits import Window
from buyagain_training.item_features.item_graph import build_item_graph
from buyagain_training.item_features.snapshots import ItemSnapshot
from buyagain_training.item_features.tables import identity_rows, tables_of
from buyagain_training.models.gbdt import GbdtParams, boost
from buyagain_training.runtime.parallel import on_all_cores
from buyagain_training.runtime.progress import step

_PARAMS = {
    "discovery": GbdtParams(240, 0.08, min_data_in_leaf=100, lambda_l2=100, feature_fraction_bynode=0.3),
    "cart": GbdtParams(480, 0.11, lambda_l2=100, feature_fraction_bynode=1, feature_fraction=0.35),
}
_FOLDS = 8  # One fold of customers is for early stopping.
_MIN_POSITIVES = 50
_BLOCK_ORDERS = 500
_ORDERS_OF_FULL_WEIGHT = 150  # A customer with more orders has them sampled.
# A negative is kept in proportion to its prior probability, and always at or above this one.
_ALWAYS_KEPT_PRIOR = 0.25
_MIN_KEEP_PROBABILITY = 0.1
_SHORT_CART = 2.5  # A cart with more products than this is kept less often.
_ANONYMOUS_SHARE, _CHECKOUT_SHARE = 0.1, 0.1  # These are shares of the cart forest's examples.


class SuggestionWindow(NamedTuple):
    """Target orders, with a ranker whose tables have seen none of them."""

    targets: Longs
    ranker: SuggestionRanker
    has_cart_order: bool  # Whether an order's lines are in the order of adding.


class _Example(NamedTuple):
    candidates: SuggestionCandidates
    positives: Ints  # The keys of the products to find.


# Gives the reorder model for a customer. It is an out-of-fold one if there is one, since on a small shop a forest is
# overconfident about the customers that it was trained on.
ModelFor = Callable[[int], Model]
# Makes an example from a target order, or returns None to skip it.
_MakeExample = Callable[[Dataset, SuggestionWindow, int, np.random.Generator], _Example | None]


def latest_windows(dataset: Dataset, windows: Sequence[Window], max_orders: int) -> list[Window]:
    """Takes windows, latest first, until they hold `max_orders` targets. The last one is sampled to fit."""
    random = np.random.default_rng(0)
    chosen, orders_left = [], max_orders
    order_counts = np.diff(dataset.first_orders)[dataset.customers]
    for known, all_targets in windows:
        # A trade account's many orders would teach the forests that what it buys is what everyone does.
        draws = np.random.default_rng(0).random(len(all_targets))
        targets = all_targets[draws * order_counts[all_targets] < _ORDERS_OF_FULL_WEIGHT]
        chosen.append(Window(known, np.sort(random.permutation(targets)[:orders_left])))
        orders_left -= len(targets)
        if orders_left <= 0:
            break
    return chosen


def suggestion_window(
    dataset: Dataset,
    window: Window,
    snapshot: ItemSnapshot,
    columns: Sequence[str],
    forests: Sequence[Forest] = (NO_TREES, NO_TREES),
) -> SuggestionWindow:
    """The snapshot must have seen none of the window's targets. Every recommendable product counts as available."""
    discovery_forest, cart_forest = forests
    tables = tables_of(dataset, window.known, snapshot.relations, columns)
    graph = build_item_graph(dataset, window.known, snapshot.links)
    availability = Availability(identity_rows(dataset), dataset.catalogue.recommendable)
    ranker = SuggestionRanker(discovery_forest, cart_forest, tables, graph, availability)
    return SuggestionWindow(window.targets, ranker, snapshot.links.has_cart_order)


def in_cart_order(dataset: Dataset, order: int, has_cart_order: bool, random: np.random.Generator) -> Ints:
    """Returns an order's products in the order of adding, or shuffled if the data does not have that order.

    Lines that an export has sorted would teach that the rest of a cart comes later in the alphabet.
    """
    products = dataset.products_of(order)
    return products.copy() if has_cart_order else random.permutation(products)


def fit_suggestions(
    dataset: Dataset, windows: Sequence[SuggestionWindow], model_for: ModelFor, carts_per_order: int
) -> dict[str, str]:
    """Returns LightGBM's text of each forest, by name. A forest with too few positives to learn from is left out."""
    texts = {}
    tasks = (
        ("discovery", DISCOVER_NAMES, _discovery_example, 1),
        ("cart", SUGGESTION_NAMES, partial(_cart_example, model_for), carts_per_order),
    )
    for name, columns, make_example, repeats in tasks:
        with step(f"{name.capitalize()} model"):
            repeated = [window._replace(targets=window.targets.repeat(repeats)) for window in windows]
            if text := _fit_forest(dataset, repeated, make_example, columns, _PARAMS[name]):
                texts[name] = text
    return texts


def _fit_forest(
    dataset: Dataset,
    windows: Sequence[SuggestionWindow],
    make_example: _MakeExample,
    columns: list[str],
    params: GbdtParams,
) -> str | None:
    """The forest corrects the prior log-odds, which are the feature `first_guess`."""
    train = list(_rows(dataset, windows, make_example, columns, validation=False))
    validation = list(_rows(dataset, windows, make_example, columns, validation=True))
    if sum(rows.bought.sum() for rows in train) < _MIN_POSITIVES:
        return None
    prior_log_odds = partial(_column, columns.index(SuggestionFeature.first_guess.name))
    return boost(params, columns, train, validation, prior_log_odds).model_to_string()


def _column(number: int, x: Floats) -> Doubles:
    return x[:, number].astype(np.float64)


def _discovery_example(dataset: Dataset, window: SuggestionWindow, order: int, _: np.random.Generator) -> _Example:
    history, at, offset, _tables = query_for(dataset, order, window.ranker.tables)
    candidates = window.ranker.candidates(history, at, offset, Cart(NO_KEYS, NO_KEYS, False), None)
    return _Example(candidates, dataset.products_of(order))


def _cart_example(
    model_for: ModelFor, dataset: Dataset, window: SuggestionWindow, order: int, random: np.random.Generator
) -> _Example | None:
    """The cart is the first part of the order or, at checkout, all of it but one product."""
    products = in_cart_order(dataset, order, window.has_cart_order, random)
    if len(products) < 2:
        return None
    at_checkout = random.random() < _CHECKOUT_SHARE
    if at_checkout:
        forgotten = random.integers(len(products))
        in_cart, rest = np.delete(products, forgotten), products[forgotten : forgotten + 1]
    else:
        cart_size = 1 + int(random.beta(2, 2) * (len(products) - 1))
        in_cart, rest = products[:cart_size], products[cart_size:]
    # Long carts are sampled, or they would bring most of the positives.
    keep_probability = ((_SHORT_CART + 2) / (len(in_cart) + 2)) ** 2
    if random.random() > keep_probability:
        return None
    history, at, offset, tables = query_for(dataset, order, window.ranker.tables)
    if random.random() < _ANONYMOUS_SHARE:
        history = b""
    model = model_for(int(dataset.customers[order]))
    ranking = model.rank(history, at, offset, tables, basket_probabilities=False)
    return _Example(window.ranker.candidates(history, at, offset, Cart(in_cart, NO_KEYS, at_checkout), ranking), rest)


def _rows(
    dataset: Dataset,
    windows: Sequence[SuggestionWindow],
    make_example: _MakeExample,
    columns: list[str],
    validation: bool,
) -> Iterator[TrainingMatrix]:
    """Yields the rows of the validation customers, or else those of the training customers."""
    column_numbers = [SUGGESTION_NAMES.index(name) for name in columns]

    def make_block(task: tuple[SuggestionWindow, Longs]) -> TrainingMatrix:
        window, targets = task
        random = np.random.default_rng(targets[0])
        examples = [example for order in targets.tolist() if (example := make_example(dataset, window, order, random))]
        return _sampled_rows(examples, column_numbers, random)

    tasks = []
    for window in windows:
        in_validation = dataset.customers[window.targets] % _FOLDS == 0
        tasks += [(window, chunk) for chunk in in_chunks(window.targets[in_validation == validation], _BLOCK_ORDERS)]
    return on_all_cores(make_block, tasks)


def _sampled_rows(examples: list[_Example], column_numbers: list[int], random: np.random.Generator) -> TrainingMatrix:
    """Labels the examples' candidates, and applies negative sampling."""
    if not examples:
        return TrainingMatrix.empty(len(column_numbers))
    x = np.concatenate([candidates.x for candidates, _ in examples])
    bought = np.concatenate([among(candidates.keys, positives) for candidates, positives in examples])
    priors = sigmoid(_column(SuggestionFeature.first_guess, x))
    keep_probabilities = np.where(bought, 1, np.clip(priors / _ALWAYS_KEPT_PRIOR, _MIN_KEEP_PROBABILITY, 1))
    kept = random.random(len(x)) < keep_probabilities
    labels = bought[kept].astype(np.float32)
    return TrainingMatrix(
        x=x[kept].take(column_numbers, 1),
        labels=labels,
        weights=(1 / keep_probabilities[kept]).astype(np.float32),
        bought=bought[kept],
        # Nothing reads these two in a suggestion's rows. They only need the right length.
        order_reorders=labels,
        in_latest_order=bought[kept],
    )
