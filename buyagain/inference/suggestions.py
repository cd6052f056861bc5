"""The answers beyond the next basket, in the API's shape."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.item_graph import ALONGSIDE, Demand
from buyagain.inference.predictor import Json, PredictionRequest, Predictor


def discover(predictor: Predictor, request: PredictionRequest, history: bytes, count: int) -> Json:
    """A `Discoveries`."""
    time, offset = predictor.time_of(request, history)
    keys, probabilities, *_ = predictor.ranker.discover(history, time, offset, predictor.excluded(request), count)
    items = predictor.items(keys[:count], probability=probabilities[:count])
    return {"user_id": request.user_id, "items": items, "model_version": predictor.version}


def next_in_cart(
    predictor: Predictor,
    request: PredictionRequest,
    history: bytes,
    product_ids: Sequence[str],
    checkout: bool,
    count: int,
) -> Json:
    """A `CartSuggestions`. A product that the shop does not have tells nothing, and is passed over."""
    (time, offset), known = predictor.time_of(request, history), predictor.catalogue.keys
    in_cart = np.array([known[one] for one in dict.fromkeys(product_ids) if one in known], np.int32)
    cart, ranking = (
        Cart(in_cart, predictor.excluded(request), checkout),
        predictor.rank(history, time, offset, basket_probabilities=False),
    )
    keys, probabilities, new, _ = predictor.ranker.next_in_cart(history, time, offset, cart, ranking, count)
    items = predictor.items(keys[:count], probability=probabilities[:count], new=new[:count])
    return {"user_id": request.user_id or None, "items": items, "model_version": predictor.version}


def similar(predictor: Predictor, product_id: str, exclude: Sequence[str], count: int) -> Json:
    """A `SimilarProducts`."""
    excluded = predictor.catalogue.keys_in(exclude)
    keys, similarity = predictor.substitutes.most_similar(predictor.catalogue.key_of(product_id), count + len(excluded))
    kept = np.flatnonzero(~np.isin(keys, excluded))[:count] if excluded else slice(None)
    items = predictor.items(keys[kept], similarity=similarity[kept])
    return {"product_id": product_id, "items": items, "model_version": predictor.version}


def bought_with(predictor: Predictor, product_id: str, exclude: Sequence[str], count: int) -> Json:
    """A `BoughtWith`."""
    rules = rules_from(predictor, predictor.catalogue.key_of(product_id), set(predictor.catalogue.keys_in(exclude)))
    return {"product_id": product_id, "items": list(islice(rules, count)), "model_version": predictor.version}


def rules_from(predictor: Predictor, key: int, excluded: set[int]) -> Iterator[Json]:
    """The association rules that lead from a product to others on offer, strongest first."""
    _, _, tables, graph, availability = predictor.ranker
    row, products = tables.rows[key], predictor.catalogue.products
    rows, confidences = graph.links[row, slice(*ALONGSIDE)], graph.strengths[row, slice(*ALONGSIDE)]
    shares = graph.demand[:, Demand.order_share]
    own_share = float(shares[row])
    for other, confidence, share in zip(
        availability.keys[rows].tolist(), confidences.tolist(), shares[rows].tolist(), strict=True
    ):
        if availability.offered[other] and other not in excluded:
            statistics = {"support": confidence * own_share, "confidence": confidence, "lift": confidence / share}
            yield {"product_id": products[other].id, "name": products[other].name, **statistics}
