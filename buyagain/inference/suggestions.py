"""Builds the API's responses for discovery, the cart, similar products and products that are bought together."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.item_graph import SAME_ORDER, Demand
from buyagain.inference.predictor import Json, PredictionRequest, Predictor


def discover(predictor: Predictor, request: PredictionRequest, history: bytes, count: int) -> Json:
    """Returns a `Discoveries` as a dict."""
    time, offset = predictor.time_of(request, history)
    ranked = predictor.ranker.discover(history, time, offset, predictor.excluded(request), count)
    items = predictor.items(ranked.keys[:count], probability=ranked.probabilities[:count])
    return {"user_id": request.user_id, "items": items, "model_version": predictor.version}


def next_in_cart(
    predictor: Predictor,
    request: PredictionRequest,
    history: bytes,
    product_ids: Sequence[str],
    checkout: bool,
    count: int,
) -> Json:
    """Returns a `CartSuggestions` as a dict. Unknown products in the cart are ignored, and repeats count once."""
    time, offset = predictor.time_of(request, history)
    keys_by_id = predictor.catalogue.keys
    cart_keys = [keys_by_id[product_id] for product_id in dict.fromkeys(product_ids) if product_id in keys_by_id]
    cart = Cart(np.array(cart_keys, np.int32), predictor.excluded(request), checkout)
    reorders = predictor.rank(history, time, offset, basket_probabilities=False)
    ranked = predictor.ranker.next_in_cart(history, time, offset, cart, reorders, count)
    items = predictor.items(ranked.keys[:count], probability=ranked.probabilities[:count], new=ranked.new[:count])
    return {"user_id": request.user_id or None, "items": items, "model_version": predictor.version}


def similar(predictor: Predictor, product_id: str, exclude: Sequence[str], count: int) -> Json:
    """Returns a `SimilarProducts` as a dict."""
    key = predictor.catalogue.key_of(product_id)
    excluded = predictor.catalogue.keys_in(exclude)
    keys, similarities = predictor.substitutes.most_similar(key, count + len(excluded))
    if excluded:
        kept = np.flatnonzero(~np.isin(keys, excluded))[:count]
        keys, similarities = keys[kept], similarities[kept]
    items = predictor.items(keys, similarity=similarities)
    return {"product_id": product_id, "items": items, "model_version": predictor.version}


def bought_with(predictor: Predictor, product_id: str, exclude: Sequence[str], count: int) -> Json:
    """Returns a `BoughtWith` as a dict."""
    key = predictor.catalogue.key_of(product_id)
    excluded = set(predictor.catalogue.keys_in(exclude))
    items = list(islice(rules_from(predictor, key, excluded), count))
    return {"product_id": product_id, "items": items, "model_version": predictor.version}


def rules_from(predictor: Predictor, key: int, excluded: set[int]) -> Iterator[Json]:
    """Yields the association rules that lead from a product to others on offer, best first."""
    graph, availability = predictor.ranker.graph, predictor.ranker.availability
    products = predictor.catalogue.products
    row = predictor.ranker.tables.rows[key]
    order_share = float(graph.demand[row, Demand.order_share])

    other_rows = graph.links[row, slice(*SAME_ORDER)]
    other_keys = availability.keys[other_rows].tolist()
    other_shares = graph.demand[:, Demand.order_share][other_rows].tolist()
    confidences = graph.strengths[row, slice(*SAME_ORDER)].tolist()
    for other, other_share, confidence in zip(other_keys, other_shares, confidences, strict=True):
        if availability.offered[other] and other not in excluded:
            yield {
                "product_id": products[other].id,
                "name": products[other].name,
                "support": confidence * order_share,
                "confidence": confidence,
                "lift": confidence / other_share,
            }
