"""Builds the `ItemGraph` from the known orders."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.kernel import Doubles, Floats, Ints, Mask, frozen
from buyagain.engine.suggestions.item_graph import ALONGSIDE, FOLLOWS, LINKS, NEAR, PEERS, SWITCHES, Demand, ItemGraph
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.cart_order import added_next, has_cart_order
from buyagain_training.item_features.cooccurrence import customer_matrix, order_matrix, partners_in
from buyagain_training.item_features.tables import ItemRelations

_TASTES = 32
_PRIOR = 100  # orders at a product's overall share, that its latest shares start from


class Links(NamedTuple):
    """The parts of a market that are slow to find, so that layers share them."""

    links: Ints
    strengths: Floats
    tastes: Floats
    order_shares: Doubles
    buyer_shares: Doubles
    cart_order: bool


def find_links(dataset: Dataset, known: Mask, relations: ItemRelations, neighbours: Neighbours) -> Links:
    products, customers = len(dataset.catalogue.products), customer_matrix(dataset, known)
    links, strengths = np.zeros((products, LINKS), np.int32), np.zeros((products, LINKS), np.float32)

    def put(span: tuple[int, int], others: Ints, values: np.ndarray) -> None:
        links[:, slice(*span)], strengths[:, slice(*span)] = others, np.maximum(values, 0) * (others > 0)

    rules, peers = (
        partners_in(order_matrix(dataset, known), len(range(*ALONGSIDE))),
        partners_in(customers, len(range(*PEERS))),
    )
    put(ALONGSIDE, rules.products, rules.confidences)
    buyers = peers.shares[:, None] * customers.shape[0]
    put(PEERS, peers.products, (peers.confidences - peers.shares[peers.products]) * buyers / (buyers + 20))
    put(NEAR, *neighbours.lists(len(range(*NEAR))))
    put(SWITCHES, *relations.switching)
    if cart_order := has_cart_order(dataset, known):
        put(FOLLOWS, *added_next(dataset, known, len(range(*FOLLOWS))))
    return Links(frozen(links), frozen(strengths), _tastes(customers), rules.shares, peers.shares, cart_order)


def item_graph_of(dataset: Dataset, known: Mask, links: Links) -> ItemGraph:
    products, sizes, count = dataset.orders.products, dataset.sizes, len(dataset.catalogue.products)
    firsts = dataset.first_purchases

    def share(orders: Mask, lines: Mask | bool = True, prior: Doubles | float = 0) -> Doubles:
        sold = np.bincount(products[np.repeat(orders, sizes) & lines], minlength=count)
        return np.asarray((sold + _PRIOR * prior) / (orders.sum() + _PRIOR), np.float64)

    later = known & (dataset.candidate_counts > 0)
    (lately, very_lately), overall, first_rate = dataset.lately(known), share(known), share(later, firsts)
    lately_share, buyer_share = share(lately, prior=overall), links.buyer_shares + 1e-4
    first_rate = (first_rate + share(lately & later, firsts, first_rate)) / 2
    late_products = products[np.repeat(lately, sizes)]
    parts = np.bincount(late_products, np.repeat(1 / sizes[lately], sizes[lately]), count)
    columns = {
        Demand.part_of_order: (parts + 5 * known.sum() / max(sizes[known].sum(), 1))
        / (np.bincount(late_products, minlength=count) + 5),
        Demand.order_share: links.order_shares,
        Demand.buyer_share: buyer_share,
        Demand.lately_share: lately_share,
        Demand.very_lately_share: share(very_lately, prior=lately_share),
        Demand.first_rate: first_rate / np.maximum(1 - buyer_share, 0.2),
        Demand.first_share: share(very_lately & later, firsts, first_rate),
        Demand.aisle_share: np.bincount(dataset.groups.aisles, overall)[dataset.groups.aisles]
        / max(overall.sum(), 1e-9),
    }
    demand = np.column_stack([columns[column] for column in Demand]).astype(np.float32)
    heat = lately_share + columns[Demand.very_lately_share]
    popular = np.argsort(-heat, kind="stable")[: np.count_nonzero(heat)].astype(np.int32)
    return ItemGraph(frozen(demand), links.links, links.strengths, links.tastes, frozen(popular))


def _tastes(customers: sparse.csr_array) -> Floats:
    """A truncated SVD, with heavy buyers and best sellers damped."""
    tastes = np.zeros((customers.shape[1], _TASTES), np.float32)
    if customers.nnz:
        rows, columns = (sparse.diags_array((customers.sum(axis=axis) + 5) ** -0.35) for axis in (1, 0))
        rank = min(_TASTES + 1, *customers.shape)
        axes = randomized_svd((rows @ customers @ columns).astype(np.float32), rank, n_iter=3, random_state=0)[2]
        tastes[:, : rank - 1] = axes[1:].T  # the first says only how much a product sells
    return frozen(tastes)
