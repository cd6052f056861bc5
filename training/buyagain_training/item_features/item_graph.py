"""Builds the `ItemGraph` from the known orders."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, frozen
from buyagain.engine.suggestions.item_graph import (
    FOLLOWS,
    LINKS,
    NEAR,
    SAME_BUYERS,
    SAME_ORDER,
    SWITCHES,
    Demand,
    ItemGraph,
)
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.cart_order import added_next, has_cart_order
from buyagain_training.item_features.cooccurrence import (
    Baskets,
    customer_matrix,
    customer_weights,
    order_baskets,
    top_cooccurring,
)
from buyagain_training.item_features.tables import ItemRelations

_LATENT_FACTORS = 32
_PRIOR_ORDERS = 100  # A share of orders is smoothed as if there were this many more orders at its prior.
_PRIOR_BUYERS = 20  # This shrinks the links of a product that has few buyers towards zero.
_PRIOR_SALES = 5  # This smooths a product's share of an order's lines towards the shop's.


class Links(NamedTuple):
    """The parts of an item graph that are slow to compute, so that several windows share them."""

    links: Ints
    strengths: Floats
    latent_factors: Floats
    order_shares: Doubles
    buyer_shares: Doubles
    has_cart_order: bool


def find_links(dataset: Dataset, known: Mask, relations: ItemRelations, neighbours: Neighbours) -> Links:
    product_count = len(dataset.catalogue.products)
    links = np.zeros((product_count, LINKS), np.int32)
    strengths = np.zeros((product_count, LINKS), np.float32)

    def put(span: tuple[int, int], others: Ints, values: np.ndarray) -> None:
        links[:, slice(*span)] = others
        strengths[:, slice(*span)] = np.maximum(values, 0) * (others > 0)

    same_order = top_cooccurring(order_baskets(dataset, known), _width(SAME_ORDER))
    put(SAME_ORDER, same_order.products, same_order.confidences)

    purchases = customer_matrix(dataset, known)
    same_buyers = top_cooccurring(Baskets.of_different_customers(purchases), _width(SAME_BUYERS))
    buyers = same_buyers.supports[:, None] * purchases.shape[0]
    beyond_chance = same_buyers.confidences - same_buyers.supports[same_buyers.products]
    put(SAME_BUYERS, same_buyers.products, beyond_chance * buyers / (buyers + _PRIOR_BUYERS))

    put(NEAR, *neighbours.lists(_width(NEAR)))
    put(SWITCHES, *relations.switching)
    if cart_order := has_cart_order(dataset, known):
        put(FOLLOWS, *added_next(dataset, known, _width(FOLLOWS)))
    factors = _latent_factors(purchases)
    return Links(frozen(links), frozen(strengths), factors, same_order.supports, same_buyers.supports, cart_order)


def build_item_graph(dataset: Dataset, known: Mask, links: Links) -> ItemGraph:
    """Adds each product's demand, from the known orders, to the links."""

    def order_share(orders: Mask, prior: Doubles | float = 0) -> Doubles:
        """Returns, for each product, the smoothed share of these orders that hold it. Each customer counts once."""
        keys = dataset.orders.products[np.repeat(orders, dataset.sizes)]
        weights = customer_weights(dataset.customers[orders])
        sales = np.bincount(keys, np.repeat(weights, dataset.sizes[orders]), len(dataset.catalogue.products))
        return _smoothed(sales, weights.sum(), prior)

    def share_of_trials(orders: Mask, prior: Doubles | float = 0) -> Doubles:
        """Returns, for each product, the smoothed share of these orders in which it is new to the customer."""
        keys = dataset.orders.products[np.repeat(orders, dataset.sizes) & dataset.first_purchases]
        return _smoothed(np.bincount(keys, minlength=len(dataset.catalogue.products)), orders.sum(), prior)

    recent, very_recent = dataset.recent_orders(known)
    overall_share = order_share(known)
    recent_share = order_share(recent, prior=overall_share)
    very_recent_share = order_share(very_recent, prior=recent_share)

    # A trial is a first purchase. Everything in a customer's first order is one, so those orders are left out.
    repeat_orders = known & (dataset.candidate_counts > 0)
    overall_trial_share = share_of_trials(repeat_orders)
    recent_trial_share = share_of_trials(recent & repeat_orders, prior=overall_trial_share)
    trial_share = (overall_trial_share + recent_trial_share) / 2

    buyer_share = links.buyer_shares + 1e-4  # The ranker divides by it.
    aisles = dataset.groups.aisles
    columns = {
        Demand.part_of_order: _share_of_lines(dataset, known, recent),
        Demand.order_share: links.order_shares,
        Demand.buyer_share: buyer_share,
        Demand.lately_share: recent_share,
        Demand.very_lately_share: very_recent_share,
        Demand.first_rate: trial_share / np.maximum(1 - buyer_share, 0.2),
        Demand.first_share: share_of_trials(very_recent & repeat_orders, prior=trial_share),
        Demand.aisle_share: np.bincount(aisles, overall_share)[aisles] / max(overall_share.sum(), 1e-9),
    }
    demand = np.column_stack([columns[column] for column in Demand]).astype(np.float32)
    popularity = recent_share + very_recent_share
    popular = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)].astype(np.int32)
    return ItemGraph(frozen(demand), links.links, links.strengths, links.latent_factors, frozen(popular))


def _smoothed(sales: np.ndarray, orders: float, prior: Doubles | float) -> Doubles:
    return np.asarray((sales + _PRIOR_ORDERS * prior) / (orders + _PRIOR_ORDERS), np.float64)


def _width(span: tuple[int, int]) -> int:
    return span[1] - span[0]


def _share_of_lines(dataset: Dataset, known: Mask, recent: Mask) -> Doubles:
    """Returns, for each product, the smoothed mean of 1 / size over the recent orders that hold it."""
    sizes, product_count = dataset.sizes, len(dataset.catalogue.products)
    keys = dataset.orders.products[np.repeat(recent, sizes)]
    sums = np.bincount(keys, np.repeat(1 / sizes[recent], sizes[recent]), product_count)
    sales = np.bincount(keys, minlength=product_count)
    prior_sum = _PRIOR_SALES * known.sum() / max(sizes[known].sum(), 1)
    return np.asarray((sums + prior_sum) / (sales + _PRIOR_SALES), np.float64)


def _latent_factors(purchases: sparse.csr_array) -> Floats:
    """Takes a truncated SVD of the customer by product matrix, with heavy buyers and best sellers damped."""
    factors = np.zeros((purchases.shape[1], _LATENT_FACTORS), np.float32)
    if purchases.nnz:
        customer_damping = sparse.diags_array((purchases.sum(axis=1) + 5) ** -0.35)
        product_damping = sparse.diags_array((purchases.sum(axis=0) + 5) ** -0.35)
        damped = (customer_damping @ purchases @ product_damping).astype(np.float32)
        rank = min(_LATENT_FACTORS + 1, *purchases.shape)
        components = randomized_svd(damped, rank, n_iter=3, random_state=0)[2]
        # The first component says only how much a product sells, so it is dropped.
        factors[:, : rank - 1] = components[1:].T
    return frozen(factors)
