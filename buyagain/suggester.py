"""The answers beyond the next basket, in the API's shape."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from buyagain.engine.candidates import Cart
from buyagain.engine.market import ALONGSIDE, Demand
from buyagain.predictor import Json, Predictor, Question


def discover(predictor: Predictor, question: Question, history: bytes, count: int) -> Json:
    """A `Discoveries`."""
    time, offset = predictor.time_of(question, history)
    keys, chances, *_ = predictor.adviser.discover(history, time, offset, predictor.excluded(question), count)
    items = predictor.items(keys[:count], probability=chances[:count])
    return {"user_id": question.user_id, "items": items, "model_version": predictor.version}


def next_in_cart(
    predictor: Predictor, question: Question, history: bytes, product_ids: Sequence[str], checkout: bool, count: int
) -> Json:
    """A `CartSuggestions`. A product that the shop does not have tells nothing, and is passed over."""
    (time, offset), known = predictor.time_of(question, history), predictor.catalogue.keys
    in_cart = np.array([known[one] for one in dict.fromkeys(product_ids) if one in known], np.int32)
    cart, ranking = (
        Cart(in_cart, predictor.excluded(question), checkout),
        predictor.rank(history, time, offset, merits=False),
    )
    keys, chances, new, _ = predictor.adviser.next_in_cart(history, time, offset, cart, ranking, count)
    items = predictor.items(keys[:count], probability=chances[:count], new=new[:count])
    return {"user_id": question.user_id or None, "items": items, "model_version": predictor.version}


def similar(predictor: Predictor, product_id: str, exclude: Sequence[str], count: int) -> Json:
    """A `SimilarProducts`."""
    excluded = predictor.catalogue.keys_in(exclude)
    keys, likeness = predictor.substitutes.most_alike(predictor.catalogue.key_of(product_id), count + len(excluded))
    kept = np.flatnonzero(~np.isin(keys, excluded))[:count] if excluded else slice(None)
    items = predictor.items(keys[kept], similarity=likeness[kept])
    return {"product_id": product_id, "items": items, "model_version": predictor.version}


def bought_with(predictor: Predictor, product_id: str, exclude: Sequence[str], count: int) -> Json:
    """A `BoughtWith`."""
    rules = rules_from(predictor, predictor.catalogue.key_of(product_id), set(predictor.catalogue.keys_in(exclude)))
    return {"product_id": product_id, "items": list(islice(rules, count)), "model_version": predictor.version}


def rules_from(predictor: Predictor, key: int, excluded: set[int]) -> Iterator[Json]:
    """The association rules that lead from a product to others on offer, strongest first."""
    _, _, tables, market, stock = predictor.adviser
    row, products = tables.rows[key], predictor.catalogue.products
    rows, confidences = market.links[row, slice(*ALONGSIDE)], market.strengths[row, slice(*ALONGSIDE)]
    shares = market.demand[:, Demand.order_share]
    own_share = float(shares[row])
    for other, confidence, share in zip(
        stock.keys[rows].tolist(), confidences.tolist(), shares[rows].tolist(), strict=True
    ):
        if stock.offered[other] and other not in excluded:
            measures = {"support": confidence * own_share, "confidence": confidence, "lift": confidence / share}
            yield {"product_id": products[other].id, "name": products[other].name, **measures}
