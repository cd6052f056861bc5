"""Builds the API's responses for discovery, the cart, similar products and products that are bought together."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from buyagain import clock
from buyagain.engine.basket.quantities import usual_quantities
from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.item_graph import SAME_ORDER, Demand
from buyagain.engine.suggestions.ranker import Suggestions
from buyagain.inference.control import control_ranking
from buyagain.inference.predictor import Json, Offer, PredictionRequest, Predictor, as_item
from buyagain.schemas import CartQuery, Filters, ListQuery


def discover(predictor: Predictor, request: PredictionRequest, history: bytes, query: ListQuery) -> Json:
    """Returns a `Discoveries` as a dict."""
    if request.control:  # Their most bought products are not new to them, so either kind of control gets nothing.
        return {"user_id": request.user_id, "items": [], "model_version": predictor.version}
    time, offset = predictor.time_of(request, history)
    ranker, count = predictor.offer(time, query).ranker, query.count
    ranked = ranker.discover(predictor.goods_in(history), time, offset, predictor.excluded(request), count)
    items = predictor.items(ranked.keys[:count], probability=ranked.probabilities[:count])
    return {"user_id": request.user_id, "items": items, "model_version": predictor.version}


def next_in_cart(
    predictor: Predictor, request: PredictionRequest, history: bytes, product_ids: Sequence[str], query: CartQuery
) -> Json:
    """Returns a `CartSuggestions` as a dict. What is unknown or no goods is ignored, and repeats count once."""
    time, offset = predictor.time_of(request, history)
    goods, count = predictor.goods_in(history), query.count
    keys = dict.fromkeys(predictor.catalogue.keys.get(product_id, 0) for product_id in product_ids)
    in_cart = np.array([key for key in keys if key and not predictor.is_left_out(key)], np.int32)
    cart = Cart(in_cart, predictor.excluded(request), query.checkout)
    offer = predictor.offer(time, query)
    if request.control:
        usual, _ = control_ranking(request.control, offer.policy, goods, time, np.append(in_cart, cart.excluded))
        ranked = Suggestions(usual.keys, usual.probabilities, np.zeros(len(usual.keys), np.bool_), 0)
    else:
        reorders = predictor.rank(goods, time, offset, basket_probabilities=False)
        ranked = offer.ranker.next_in_cart(goods, time, offset, cart, reorders, count)
    items = predictor.items(ranked.keys[:count], probability=ranked.probabilities[:count], new=ranked.new[:count])
    if query.checkout:
        quantities = usual_quantities(history, time, ranked.keys[:count], predictor.tables)
        for item, quantity in zip(items, quantities.tolist(), strict=True):
            item["quantity"] = quantity
    return {"user_id": request.user_id or None, "items": items, "model_version": predictor.version}


def similar(predictor: Predictor, product_id: str, query: ListQuery) -> Json:
    """Returns a `SimilarProducts` as a dict."""
    key = predictor.catalogue.key_of(product_id)
    excluded = predictor.catalogue.keys_in(query.exclude)
    keys, similarities = offer_now(predictor, query).substitutes.most_similar(key, query.count + len(excluded))
    if excluded:
        kept = np.flatnonzero(~np.isin(keys, excluded))[: query.count]
        keys, similarities = keys[kept], similarities[kept]
    items = predictor.items(keys, similarity=similarities)
    return {"product_id": product_id, "items": items, "model_version": predictor.version}


def bought_with(predictor: Predictor, product_id: str, query: ListQuery) -> Json:
    """Returns a `BoughtWith` as a dict."""
    key = predictor.catalogue.key_of(product_id)
    excluded = set(predictor.catalogue.keys_in(query.exclude))
    items = list(islice(rules_from(predictor, offer_now(predictor, query), key, excluded), query.count))
    return {"product_id": product_id, "items": items, "model_version": predictor.version}


def offer_now(predictor: Predictor, filters: Filters) -> Offer:
    """Every stored order counts, also one from a storefront whose clock is ahead."""
    return predictor.offer(clock.latest_possible(), filters)


def rules_from(predictor: Predictor, offer: Offer, key: int, excluded: set[int]) -> Iterator[Json]:
    """Yields the association rules that lead from a product to others on offer, best first."""
    graph, availability = offer.ranker.graph, offer.ranker.availability
    products = predictor.catalogue.products
    row = predictor.tables.rows[key]
    order_share = float(graph.demand[row, Demand.order_share])

    other_rows = graph.links[row, slice(*SAME_ORDER)]
    other_keys = availability.keys[other_rows].tolist()
    other_shares = graph.demand[:, Demand.order_share][other_rows].tolist()
    confidences = graph.strengths[row, slice(*SAME_ORDER)].tolist()
    for other, other_share, confidence in zip(other_keys, other_shares, confidences, strict=True):
        if availability.offered[other] and other not in excluded:
            rule = {"support": confidence * order_share, "confidence": confidence, "lift": confidence / other_share}
            yield as_item(products[other]) | rule
