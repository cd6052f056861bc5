"""Builds the API's responses about stored orders, products and the active model."""

from collections.abc import Iterable

import numpy as np

from buyagain.bundle.manifest import Manifest
from buyagain.clock import to_datetime
from buyagain.engine.history import Orders
from buyagain.engine.kernel import Longs, Mask
from buyagain.engine.suggestions.item_graph import Demand
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import NO_FILTERS, Json, Predictor, as_item
from buyagain.inference.suggestions import offer_now
from buyagain.schemas import ActiveModel, HeldBack, Product

_ALL_KEYS = slice(None)


def stored_order(catalogue: Catalogue, order_id: str, order: Orders) -> Json:
    """Returns a `StoredOrder` as a dict."""
    products, recommendable = catalogue.products, catalogue.recommendable
    # The numbers stay float32, so that JSON shows 0.1 and not 0.10000000149. NaN shows as null.
    items = [
        as_item(products[key]) | {"quantity": quantity, "price": price, "recommendable": bool(recommendable[key])}
        for key, quantity, price in zip(order.products.tolist(), order.quantities, order.prices, strict=True)
    ]
    placed_at = to_datetime(int(order.times[0]), int(order.offsets[0]))
    return {"order_id": order_id, "placed_at": placed_at, "items": items}


def stored_products(predictor: Predictor, keys: Iterable[int]) -> list[Product]:
    wanted = list(keys)
    catalogue, masks = predictor.catalogue, held_back_masks(predictor, np.array(wanted, np.int64))
    found = []
    for place, key in enumerate(wanted):
        product = catalogue.products[key]
        flags = {"available": product.available is not False, "recommendable": bool(catalogue.recommendable[key])}
        held_back = next((reason for reason, mask in masks.items() if mask[place]), None)
        found.append(Product(product_id=product.id, held_back=held_back, **product._asdict() | flags))
    return found


def held_back_masks(predictor: Predictor, keys: Longs | slice = _ALL_KEYS) -> dict[HeldBack, Mask]:
    """Marks which of those products are not offered now, each under one reason."""
    catalogue, selling = predictor.catalogue, offer_now(predictor, NO_FILTERS).policy.offered[keys]
    exists, offered = catalogue.exists[keys], catalogue.offered[keys]
    recommendable, refused = catalogue.recommendable[keys], catalogue.refused[keys]
    return {
        "silent": exists & offered & ~selling,
        "unavailable": exists & recommendable & ~offered,
        "not goods": exists & ~recommendable & ~refused,
        "not recommendable": exists & refused,
    }


def active_model(manifest: Manifest) -> ActiveModel:
    derived = {"model_version": manifest.version, "clock": manifest.traits.clock.name}
    return ActiveModel.model_validate(manifest.model_dump() | manifest.data.model_dump() | derived)


def keys_by_sales(predictor: Predictor) -> Longs:
    """Returns all product keys, with the recent best sellers first."""
    rows = predictor.tables.rows[1:]  # Key 0 is not a product.
    shares = predictor.bundle.items.graph.demand[rows, Demand.lately_share]
    return 1 + np.argsort(-shares, kind="stable")
